import pytest

from nidscli.errors import InputError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.labelled import read_labelled
from tests.flows.tables.builders import LOGS, START_MS, Flow

FLOWS = [
    Flow("10.0.0.9", 4000, "10.0.0.1", 22, START_MS),
    Flow("10.0.0.1", 22, "10.0.0.9", 4001, START_MS + 1),
    Flow("10.0.0.9", 4002, "10.0.0.1", 80, START_MS + 2),
    Flow("10.0.0.9", 4003, "10.0.0.2", 22, START_MS + 3),
    Flow("10.0.0.3", 4004, "10.0.0.1", 22, START_MS + 4),
]
HEADER = "file,class,attacker,victim,ports,rest\n"


def read_manifest(folder, text):
    (folder / "a.log").write_text(LOGS["zeek tsv"](FLOWS))
    (folder / "manifest.csv").write_text(text)
    return read_labelled([str(folder / "manifest.csv")], ReadOptions())


@pytest.mark.parametrize(
    ("rows", "initials"),
    [
        ("a.log,benign,,,,", "bbbbb"),
        ("a.log,scan,*,,,benign", "sssss"),
        ("a.log,scan", "sssss"),
        ("a.log,scan,10.0.0.9,,,", "ssssb"),
        ("a.log,scan,10.0.0.9,10.0.0.1,,unknown", "sssuu"),
        ("a.log,scan,10.0.0.9,10.0.0.1,22,benign", "ssbbb"),
        ("a.log,scan,10.0.0.2/31,10.0.0.1;10.0.0.9,21;22,benign", "bbbss"),
        ("a.log,scan,10.0.0.9,,22,benign\n./a.log,dos,10.0.0.9,,,benign", "ssdsb"),
    ],
)
def test_the_labelling_rule(tmp_path, rows, initials):
    (entry,) = read_manifest(tmp_path, HEADER + rows)
    assert "".join(label[0] for label in entry.table.labels) == initials
    assert entry.attack_class == ("scan" if "s" in initials else None)


def test_a_manifest_that_a_spreadsheet_saved(tmp_path):
    text = "\ufeffOur captures\r\nFile; Class ;Source;Fold;Ports;Licence\r\n;;\r\n"
    text += f'{tmp_path}/a.log;Scan;lab;2;"80;81";MIT\r\n'
    (entry,) = read_manifest(tmp_path, text)
    assert (entry.source, entry.fold, entry.origin, entry.from_manifest) == ("lab", 2, {"licence": "MIT"}, True)
    assert entry.table.labels.tolist() == ["benign", "benign", "scan", "benign", "benign"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.log,,,,,", "line 2 needs both"),
        ("a.log,scan,10.0.0,,,", "line 2: '10.0.0'"),
        ("a.log,scan,*,,,maybe", "line 2: rest is 'maybe'"),
        ("a.log,scan,10.0.0.9,,22,benign,23", "line 2 has more cells"),
        ("a.log,scan,10.0.0.90,,,", "line 2 selects no flow of a.log"),
        ("a.log,scan,10.0.0.9,,,\na.log,dos,10.0.0.9,,8080,", "line 3 selects no flow"),
        ("gone.pcap,scan,*,,,", "gone.pcap: no such file"),
        ("", "names no files"),
        ("a\0.log,scan,*,,,", "damaged, or in UTF-16"),
    ],
)
def test_a_faulty_manifest_names_its_fault(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path, HEADER + row)


@pytest.mark.parametrize(
    ("header", "cell", "cause"),
    [
        ("attacker_ip", "*", "no column attacker, but has 'attacker_ip'"),
        ("atacker", "*", "no column attacker"),
        ("Bad host", "10.0.0.9", "no column attacker"),
        ("victimIP", "10.0.0.1", "no column victim"),
        ("dst port", "22", "no column ports"),
        ("folds", "2", "no column fold"),
        ("attacker,Attacker", "*,*", "two columns named attacker"),
    ],
)
def test_a_misspelt_column_is_refused(tmp_path, header, cell, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path, f"file,class,{header}\na.log,scan,{cell}\n")


def test_other_columns_are_notes(tmp_path):
    (entry,) = read_manifest(tmp_path, "file,class,folder,report,attack tool\na.log,scan,old,7,nmap\n")
    assert len(entry.origin) == 3


@pytest.mark.parametrize(
    ("row", "initials", "attacks"),
    [
        ("poisoning,10.9.9.9,,,benign", "bbbbb", ("poisoning",)),
        ("poisoning,10.0.0.3", "bbbbu", ("poisoning",)),
        ("unknown", "uuuuu", ()),
    ],
)
def test_poisoning_and_unknown_rows_label_no_attack_flow_and_are_not_benign(tmp_path, row, initials, attacks):
    (entry,) = read_manifest(tmp_path, f"{HEADER}a.log,{row}")
    assert "".join(label[0] for label in entry.table.labels) == initials
    assert entry.attack_classes == attacks and not entry.is_benign


def test_a_header_that_was_recognised_is_also_understood(tmp_path):
    (entry,) = read_manifest(tmp_path, "fi-le,cl ass\na.log,scan\n")
    assert (entry.name, entry.attack_class) == ("a.log", "scan")


def test_tables_bring_their_own_labels_and_accounts(tmp_path):
    (tmp_path / "labelled").write_text(LOGS["nf"](FLOWS) + "a row,that is cut\n")
    (tmp_path / "plain").write_text(LOGS["argus"](FLOWS))
    labelled, plain = read_labelled([str(tmp_path / "labelled"), str(tmp_path / "plain")], ReadOptions())
    assert (labelled.table.labels.tolist(), labelled.complete, labelled.from_manifest) == (["benign"] * 5, False, False)
    assert (plain.table.labels, plain.complete) == (None, True)
