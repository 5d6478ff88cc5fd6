import gzip
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nidscli.errors import InputError, NidsError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.read import read_inputs
from tests.flows.captures.builders import pcap, read, tcp, totals, traffic, write
from tests.protocols.logs_builders import conn, zeek_tsv

COMPILED = ReadOptions(meter="compiled")
CAPTURE = pcap(traffic(200))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (gzip.compress(b"", mtime=0), "empty"), (b"\x7fELF" + bytes(range(256)), "not a capture")],
)
def test_a_file_that_is_no_input(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_missing_file_an_empty_folder_and_an_unknown_format(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_inputs([str(tmp_path / "missing")])
    with pytest.raises(InputError, match="holds no files"):
        read_inputs([str(tmp_path)])
    with pytest.raises(NidsError, match="choose from pcap"):
        read(tmp_path, CAPTURE, input_format="cap")


def test_one_bad_file_does_not_lose_the_others(tmp_path):
    reading = read(tmp_path, bytes(range(256)), CAPTURE[:10], CAPTURE)
    assert [(account.failed, account.complete) for account in reading.inputs] == [(True, False)] * 2 + [(False, True)]
    assert (totals(reading.table)[1], reading.inputs[2].flows) == (200, len(reading.table))


def test_a_folder_is_walked_once_past_links_pipes_and_hidden_files(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    (path,) = write(inner, CAPTURE)
    (inner / "loop").symlink_to(tmp_path)
    (tmp_path / ".hidden").write_text("ignored")
    os.mkfifo(tmp_path / "pipe")
    capture, pipe = read_inputs([str(tmp_path), path], COMPILED).inputs
    assert (capture.path, capture.packets, pipe.problems) == (path, 200, ["it is not a regular file"])


@pytest.mark.parametrize("name", [".stolen", ".staging/a.pcap", ".git/objects/ab", ".DS_Store", ".gitignore"])
def test_a_capture_is_read_under_any_hidden_name(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(CAPTURE)
    assert [account.packets for account in read_inputs([str(tmp_path)], COMPILED).inputs] == [200]


def test_a_log_is_read_under_the_name_of_a_tools_file(tmp_path):
    (tmp_path / ".cmdline").write_text(zeek_tsv("conn", [conn()[1]]))
    (tmp_path / ".env_vars").write_text("PATH=/usr/bin\nZEEK_DEFAULT_LISTEN_ADDRESS=127.0.0.1\n")
    assert [account.records for account in read_inputs([str(tmp_path)]).inputs] == [1]


def test_traffic_does_not_pass_for_notes(tmp_path):
    (tmp_path / "LICENSE").write_bytes(CAPTURE)
    (tmp_path / "README").write_text(zeek_tsv("conn", [conn()[1]]))
    (tmp_path / "notes.txt").write_text("10.0.0.5 -> 10.0.0.9\n" * 20)
    accounts = read_inputs([str(tmp_path)], COMPILED).inputs
    assert [(one.packets + one.records, one.complete) for one in accounts] == [(200, True), (1, True), (0, False)]


def test_only_what_is_recognised_is_passed_over_in_a_folder(tmp_path):
    (tmp_path / ".git").mkdir()
    known = {
        ".DS_Store": b"\0\0\0\1Bud1\7",
        ".git/index": b"DIRC\0\0\0\2",
        "stderr.log": b"",
        "README.md": b"# Case 17\nTaken on 2024-05-10, by the NOC, at night.\n10.0.0.5 attacks 10.0.0.9\n",
        "a.pcap.sha256": b"A" * 64,
        "alert.png": b"\x89PNG\r\n\x1a\n",
        "SUMS": b"0" * 64 + b"  a\n",
    }
    for name, content in known.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="holds no captures or logs"):
        read_inputs([str(tmp_path)])
    (tmp_path / "a.pcap").write_bytes(CAPTURE)
    (tmp_path / ".unknown").write_bytes(bytes(range(256)))
    accounts = read_inputs([str(tmp_path)], COMPILED).inputs
    assert [(Path(account.path).name, account.complete) for account in accounts] == [
        (".unknown", False),
        ("a.pcap", True),
    ]


def test_a_copy_is_counted_once_even_if_it_is_compressed(tmp_path):
    reading = read(tmp_path, CAPTURE, CAPTURE, gzip.compress(CAPTURE))
    assert totals(reading.table)[1] == 200
    assert [(one.packets, one.duplicates, one.complete, one.unaccounted) for one in reading.inputs] == [
        (200, 0, True, 0),
        *[(0, 200, True, 0)] * 2,
    ]


def test_the_order_of_the_files_changes_nothing(tmp_path):
    packets = traffic(200)
    paths = write(tmp_path, pcap(packets[::2]), pcap(packets[1::2]))
    one, other = (read_inputs(order, COMPILED).table for order in (paths, paths[::-1]))
    assert one.hosts.tolist() == other.hosts.tolist()
    assert all(column.tobytes() == other[name].tobytes() for name, column in one.columns.items())


@pytest.mark.parametrize(
    ("head", "advice"),
    [
        (b"\x83\x10\0\x20\0\0\0\0\xe5\x71\x2d\xcb", "Argus.* ra "),
        (b"\xde\xad\xbe\xef\1\x0c\x10\0", "SiLK.* rwsilk2ipfix "),
        (b"\0\0\1\0".ljust(72, b"\0") + b"\2\0\2\xc0\x90\1\0\0", "ETL.* pktmon "),
        (b"GMBU\0\2", "NetMon.* editcap "),
    ],
)
def test_a_format_that_we_do_not_read_is_named_with_its_converter(tmp_path, head, advice):
    with pytest.raises(InputError, match=advice):
        read(tmp_path, head + bytes(200))


def test_units_that_are_neither_used_nor_recognised_make_an_input_incomplete():
    account = InputAccount(path="a", units=10, packets=6)
    account.skip("ARP", 3)
    assert (account.unaccounted, account.complete) == (1, False)
    account.skip_duplicates("mirrored", 1)
    assert account.complete
    account.units += 2
    account.skipped["of an unknown kind"] += 2
    account.close()
    assert account.problems == ["Not read: of an unknown kind (2)."]


def test_a_file_that_grows_is_read_and_hashed_as_it_was(tmp_path):
    (path,) = write(tmp_path, CAPTURE)

    def grow(*_):
        with Path(path).open("ab") as file:
            file.write(pcap([tcp()])[24:])

    (account,) = read_inputs([path], ReadOptions(meter="compiled", hash_inputs=True), grow).inputs
    assert (account.packets, account.sha256) == (200, hashlib.sha256(CAPTURE).hexdigest())
    assert "grew" in account.problems[0]


def test_standard_input_is_hashed_metered_and_read_again(tmp_path):
    script = """
import pathlib, numpy
from nidscli.flows.captures.evidence import write_evidence
from nidscli.flows.read import ReadOptions, read_inputs
reading = read_inputs(["-"], ReadOptions(hash_inputs=True, keep_packets=True))
(file,) = write_evidence(reading.captures, reading.table, numpy.zeros(len(reading.table), int), [pathlib.Path("out")])
print(reading.inputs[0].sha256, reading.inputs[0].meter, file.packets)
"""
    stored = gzip.compress(CAPTURE)
    run = subprocess.run([sys.executable, "-c", script], input=stored, cwd=tmp_path, capture_output=True, check=True)
    assert run.stdout.decode().split() == [hashlib.sha256(stored).hexdigest(), "nfstream", "200"]


def test_our_report_is_passed_over_unless_a_log_was_appended(tmp_path):
    report = '{\n  "schema_version": 1,\n  "tool": {\n    "name": "nids"\n  }\n}\n'
    (tmp_path / "a.pcap").write_bytes(CAPTURE)
    (tmp_path / "report.json").write_text(report)
    (tmp_path / "with-log.json").write_text(report + zeek_tsv("conn", [conn()[1]]))
    assert [Path(one.path).name for one in read_inputs([str(tmp_path)], COMPILED).inputs] == ["a.pcap", "with-log.json"]
