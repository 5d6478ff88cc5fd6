"""Files as people save them, damaged files, and tables that need a column map."""

import csv
import gzip
import io
import json
import random
import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nidscli.errors import InputError
from nidscli.flows.read import NidsError, read_inputs
from nidscli.flows.table import FIRST_SEEN
from nidscli.flows.tables import sources
from nidscli.flows.tables.layout import EXAMPLE_MAP
from nidscli.flows.tables.reader import detect
from tests.flows.tables.builders import (
    LOGS,
    Flow,
    argus_row,
    as_rows,
    delimited,
    json_lines,
    read_content,
    some_flows,
    stamp,
    unsw_row,
    written,
    zeek_row,
    zeek_tsv,
)

FLOWS = some_flows(30)
ARGUS = LOGS["argus"](FLOWS)
HEADER, BODY = ARGUS.split("\n", 1)
reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def rewritten(change=lambda row: row, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(map(change, csv.reader(io.StringIO(ARGUS))))
    return text.getvalue()


def with_cells(separator=",", **cells):
    return delimited(
        [argus_row(flow, **{name: cell(flow) for name, cell in cells.items()}) for flow in FLOWS], separator
    )


SAVED = {
    "byte order mark and CRLF": "\ufeff" + ARGUS.replace("\n", "\r\n"),
    "old Mac line ends": ARGUS.replace("\n", "\r"),
    "no last line end": ARGUS.rstrip(),
    "semicolons": rewritten(delimiter=";"),
    "tabs": rewritten(delimiter="\t"),
    "all quoted": rewritten(quoting=csv.QUOTE_ALL),
    "padded": ARGUS.replace(",", " , "),
    "recased header": HEADER.upper().replace("SRC", "Src ") + "\n" + BODY,
    "titles": "sep=,\nFlows of Tuesday,,,\n\n" + ARGUS,
    "blank rows": ARGUS.replace("\n", "\n\n" + "," * 13 + "\n  \n"),
    "empty last column": ARGUS.replace("\n", ",\n"),
    "empty last column in rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "columns reversed": rewritten(lambda row: row[::-1]),
    "sorted, header and all": "".join(sorted(ARGUS.splitlines(keepends=True))),
    "decimal comma": with_cells(";", Dur=lambda flow: f"{flow.duration / 1000}".replace(".", ",")),
    "thousands": with_cells(";", SrcBytes=lambda flow: f"{flow.frames(0):,}"),
    "counts with a point": with_cells(Dport=lambda flow: float(flow.dport)),
    "day first": with_cells(StartTime=lambda flow: stamp(flow.start, "%d.%m.%Y %H:%M:%S.%f")),
    "month first": with_cells(StartTime=lambda flow: stamp(flow.start, "%m/%d/%y %I:%M:%S.%f %p")),
    "month's name": with_cells(";", StartTime=lambda flow: stamp(flow.start, "%b %d, %Y %H:%M:%S.%f UTC")),
    "Kibana": with_cells(";", StartTime=lambda flow: stamp(flow.start, "%b %d, %Y @ %H:%M:%S.%f")),
    "time zone": with_cells(StartTime=lambda flow: stamp(flow.start - 19_800_000, "%d-%b-%Y %H:%M:%S.%f -05:30")),
    "Unix times": with_cells(StartTime=lambda flow: flow.start / 1000),
}


@pytest.mark.parametrize("variant", SAVED)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_flows(tmp_path, variant):
    table, account = read_content(tmp_path, SAVED[variant])
    assert account.complete
    assert as_rows(table) == as_rows(read_content(tmp_path, ARGUS)[0])


def test_one_telling_date_decides_for_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 5000)
    rows = [argus_row(Flow(), StartTime="01/02/2024 00:00")] * 900 + [argus_row(Flow(), StartTime="01/13/2024 00:00")]
    days = read_content(tmp_path, delimited(rows))[0][FIRST_SEEN].astype("datetime64[ms]").astype("datetime64[D]")
    assert set(days.astype(str)) == {"2024-01-02", "2024-01-13"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_cells(StartTime=lambda _: "01/02/2024 10:00"), "'01/02/2024 10:00' may have the day or the month first"),
        (with_cells(StartTime=lambda flow: f"{13 - flow.sport % 2}/{12 + flow.sport % 2}/2024"), "some dates have"),
        (with_cells(StartTime=lambda _: "45244.9259"), "spreadsheet's day numbers"),
        (with_cells(StartTime=lambda _: "1.7E+09"), "spreadsheet has rounded"),
        (with_cells(";", SrcBytes=lambda _: "1.000"), "'SrcBytes' is '1.000'"),
        (ARGUS.encode("utf-16"), "UTF-16"),
        ("Date first seen  Duration Proto  Src IP Addr:Port  Dst IP Addr:Port\n", "nfdump -o csv"),
        ("   StartTime  Flgs  Proto  SrcAddr  Sport  Dir  DstAddr\n", "ra -c ,"),
        (zeek_tsv([{"ts": 1, "query": "example.org"}]).replace("conn", "notes"), "'notes' log, which holds no"),
        ("Dear reader,\nthis is a letter.\n", "not a capture"),
        (random.Random(0).randbytes(3000), "not a capture"),
        (b"PAR1 and no more", "damaged or cut short"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_what_cannot_be_read_names_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_content(tmp_path, content)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (delimited([argus_row(Flow(src="10.0.0"))], header=False), "'SrcAddr' is '10.0.0'"),
        (delimited([argus_row(Flow(src=""))], header=False), "an address or the time is empty"),
        (delimited([argus_row(Flow(), TotPkts="#VALUE!")], header=False), "'TotPkts' is '#VALUE!'"),
        (delimited([argus_row(Flow(), Label='"open')], header=False), "a quote is not closed"),
        ("2023/11/14 22:13:20,1.5,tcp\n", "does not have 14 columns"),
    ],
)
def test_a_bad_row_is_counted_and_loses_no_other(tmp_path, row, cause):
    table, account = read_content(tmp_path, HEADER + "\n" + row + BODY)
    assert (len(table), account.skipped) == (30, {"unreadable row": 1})
    assert cause in account.problems[0]


@pytest.mark.parametrize(
    ("name", "separator", "one", "other"),
    [
        ("aws-vpc bare", " ", 5, 7),  # the source port and the protocol
        ("aws-vpc bare", " ", 1, 2),
        ("aws-vpc cloudwatch", " ", 7, 8),
        ("unsw-nb15", ",", 4, 6),
        ("aws-vpc bare", " ", 8, 9),  # packets and bytes
        ("rwcut", "|", 6, 8),
    ],
)
def test_without_a_header_a_later_row_in_another_order_is_not_read(tmp_path, name, separator, one, other):
    log = LOGS[name]([Flow(sport=port) for port in range(50000, 50005)])
    *rows, last = [line for line in log.splitlines() if line[0] != "#" and "sIP" not in line]
    cells = last.split(separator)
    cells[one], cells[other] = cells[other], cells[one]
    assert read_content(tmp_path, "\n".join([*rows, last, ""]))[1].complete
    _, account = read_content(tmp_path, "\n".join([*rows, separator.join(cells), ""]))
    assert account.skipped == {"unreadable row": 1}


def test_a_traceroute_row_is_harmless_only_where_zeek_wrote_it(tmp_path):
    row = '{"ts":1700000000.5,"src":"10.0.0.1","dst":"192.0.2.7","proto":"icmp"}\n'
    (tmp_path / "conn.log").write_text(LOGS["zeek json"]([Flow()]) + row)
    (tmp_path / "traceroute.00:00:00-01:00:00.log").write_text(row)
    (tmp_path / "config.log").write_text('{"ts":1700000000.5,"id":"Site::local_nets","old_value":"","new_value":"x"}\n')
    assert all(account.complete for account in read_inputs([str(tmp_path)]).inputs)
    (tmp_path / "packets.log").write_text(row)
    assert not all(account.complete for account in read_inputs([str(tmp_path)]).inputs)


@pytest.mark.parametrize("cell", ["junk", "#VALUE!"])
def test_a_bad_first_row_without_a_header_is_no_title(tmp_path, cell):
    rows = [unsw_row(Flow(src=cell)), unsw_row(Flow())]
    assert read_content(tmp_path, delimited(rows, header=False))[1].skipped == {"unreadable row": 1}


def test_json_with_damage_and_changing_types(tmp_path):
    rows = [zeek_row(flow) for flow in FLOWS]
    rows[9]["id.resp_p"] = "8080"
    table, account = read_content(tmp_path, json_lines(rows[:20]) + "[" * 10**5 + "\n7\n" + json_lines(rows[20:])[:-9])
    assert (len(table), table["dst_port"][9], account.skipped) == (29, 8080, {"unreadable row": 3})


@pytest.mark.parametrize(
    "spell", [json.dumps, lambda rows: json.dumps(rows, indent=2), lambda rows: "".join(map(json.dumps, rows))]
)
def test_json_as_other_programs_spell_it(tmp_path, spell):
    table, account = read_content(tmp_path, spell([zeek_row(flow) for flow in FLOWS]))
    assert (len(table), account.complete) == (30, True)


def test_any_layout_may_come_as_parquet(tmp_path):
    content = io.BytesIO()
    columns = pyarrow.csv.read_csv(io.BytesIO(ARGUS.replace("/", "-").encode()))
    assert pa.types.is_timestamp(columns["StartTime"].type)
    pq.write_table(columns, content)
    assert as_rows(read_content(tmp_path, content.getvalue())[0]) == as_rows(read_content(tmp_path, ARGUS)[0])


def test_a_compressed_log_that_is_cut_is_read_up_to_the_cut(tmp_path):
    packed = gzip.compress(LOGS["zeek tsv"](some_flows(3000)).encode())
    table, account = read_content(tmp_path, packed[: len(packed) // 2])
    assert 1000 < len(table) < 2000 and "cut short" in account.problems[0] and not account.skipped


def test_an_endless_row_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(sources, "MAX_ROW_BYTES", 1 << 20)
    table, account = read_content(tmp_path, ARGUS + "x" * (2 << 20))
    assert len(table) == 30 and "longer than 1 MiB" in account.problems[0]


@pytest.mark.parametrize(
    "name",
    [
        "zeek tsv",
        "zeek json",
        "argus",
        "aws-vpc",
        "aws-vpc json",
        "nfdump csv",
        "nfdump json",
        "azure nsg",
        "fortigate",
        "cisco-asa",
    ],
)
def test_the_size_of_blocks_changes_nothing(tmp_path, monkeypatch, name):
    content = LOGS[name](some_flows(900)).replace("\n", "\r\n")
    whole, _ = read_content(tmp_path, content)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 9001)
    pieces, account = read_content(tmp_path, content)
    assert account.complete and written(pieces, "csv") == written(whole, "csv")


UNFAMILIAR = (
    "Time,Source,Destination,Port,Protocol,Seconds,Packets,Bytes,Verdict,Jitter,TTL\n"
    "01/02/2024 10:00,10.0.0.1,10.0.0.2,53,UDP,0.25,1,30,ok,3,64\n"
    "01/02/2024 10:01,10.0.0.1,10.0.0.2,53,UDP,0.5,2,60,DNS Flood,4,64\n"
)


def with_map(folder, description, content=UNFAMILIAR):
    (folder / "map.toml").write_text(description)
    return read_content(folder, content, column_map=folder / "map.toml", keep_own_columns=True)


def test_an_unknown_table_is_answered_with_a_map_that_works(tmp_path):
    with pytest.raises(InputError, match=r"'Time', 'Source'.*--column-map") as error:
        read_content(tmp_path, UNFAMILIAR)
    options = 'date_order = "month-first"\nbytes = "payload"\nclasses = { benign = "OK" }\n'
    table, account = with_map(tmp_path, options + error.value.cause.partition("such as: ")[2])
    assert "\n" not in str(error.value)

    first = as_rows(table)[0]
    assert (first[FIRST_SEEN], first["bidirectional_duration_ms"], first["src2dst_bytes"]) == (1704189600000, 250, 58)
    assert (table.labels.tolist(), list(table.own)[-1], account.format) == (["benign", "dns_flood"], "jitter", "table")


def test_a_map_may_name_only_the_label(tmp_path):
    table, _ = with_map(tmp_path, 'columns.label = "y"', "a,b,y\n1,x,0\n2,z,1\n")
    assert (table.labels.tolist(), table.own["b"].tolist()) == (["benign", "attack"], ["x", "z"])


def test_a_map_that_forgets_the_addresses_does_not_lose_them(tmp_path):
    table, account = with_map(tmp_path, 'columns.dst_port = "Port"')
    assert len(table.hosts) == 2 and "'Source' was read as src_ip" in account.notes[0]


def test_a_map_reads_a_firewalls_pairs(tmp_path):
    columns = 'words.denied = "drop"\ncolumns = { src_ip = "a", dst_ip = "b", dst_port = "p", denied = "did" }'
    (row,) = as_rows(with_map(tmp_path, columns, 'fw: a=10.0.0.1 b="10.0.0.2" p=22 did=Drop\n')[0])
    assert (row["dst_ip"], row["src2dst_packets"], row["dst2src_packets"]) == ("10.0.0.2", 1, 0)


def test_a_map_reads_nested_json(tmp_path):
    rows = [{"source": {"ip": "10.0.0.1"}, "destination": {"ip": "10.0.0.2", "port": 22}}]
    columns = '[columns]\nsrc_ip = "source/ip"\ndst_ip = "destination/ip"\ndst_port = "destination/port"'
    (row,) = as_rows(with_map(tmp_path, columns, json_lines(rows))[0])
    assert (row["src_ip"], row["dst_ip"], row["dst_port"]) == ("10.0.0.1", "10.0.0.2", 22)


def test_a_known_log_beside_a_map_is_still_read(tmp_path):
    table, account = with_map(tmp_path, EXAMPLE_MAP, ARGUS)
    assert (len(table), account.format) == (30, "argus") and "does not fit" in account.notes[0]


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("[columns", "map.toml: not a valid column map"),
        ('src_ip = "Source"', r"columns go under \[columns\]"),
        ('columns.source_ip = "Source"', "did you mean 'src_ip'"),
        ('columns.src_ip = "Sauce"', "no column 'Sauce'.*its columns are 'Time'"),
        ('duration_unit = "hours"\n' + EXAMPLE_MAP, "one of s, ms, us, ns"),
        ("one_way = 'yes'\n" + EXAMPLE_MAP, "one_way is 'yes'"),
        ("", "names no columns"),
        (f"blank.duration = {10**400}\n" + EXAMPLE_MAP, "take numbers"),
        ('columns.denied = "Verdict"', "needs an expression under"),
        ('words.denied = "(?=x)"\ncolumns.denied = "Verdict"', "not a valid column map"),
    ],
)
def test_a_faulty_map_names_its_fault(tmp_path, description, cause):
    with pytest.raises(NidsError, match=cause):
        with_map(tmp_path, description)


def test_reading_and_writing_do_not_import_pandas(tmp_path):
    for name in ("zeek json", "argus", "nfstream"):
        (tmp_path / name).write_text(LOGS[name](FLOWS))
    (tmp_path / "parquet").write_bytes(written(read_content(tmp_path, ARGUS)[0], "parquet"))
    program = (
        "import io, sys; from nidscli.flows.read import read_inputs; from nidscli.flows.write import write_flows\n"
        "table = read_inputs(sys.argv[1:]).table\n"
        "for format in ('csv', 'parquet', 'jsonl'): write_flows(table, io.BytesIO(), format)\n"
        "print(len(table), 'pandas' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True)
    assert output.stdout == "30 False\n"


@reusing_folder
@given(st.binary(min_size=1, max_size=300), st.sampled_from([b"", b"PAR1", b'{"', b"[{", HEADER.encode() + b"\n"]))
def test_arbitrary_bytes_give_flows_or_an_input_error(tmp_path, noise, start):
    assert detect(start + noise) in (None, "table")
    with suppress(InputError):
        read_content(tmp_path, start + noise, input_format="table")


JUNK = (b'"', b"\n", b",", b"\t", b"\0", b"\xff", b"-", b"1e999", b"9" * 30, b"null", b"[", b"{}", b"0x", b"#fields\t")


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randrange(1, 6)):
        place = rng.randrange(len(content))
        content[place : place + rng.choice((0, 1, 5, 40))] = rng.choice((*JUNK, rng.randbytes(2)))
    return bytes(content[: rng.choice((None, rng.randrange(1, len(content) + 1)))])


@pytest.mark.parametrize("name", [*LOGS, "csv", "parquet", "jsonl"])
def test_damaged_logs_give_writable_flows_or_an_input_error(tmp_path, name):
    flows, rng = FLOWS[:6], random.Random(name)
    content = LOGS[name](flows).encode() if name in LOGS else written(read_content(tmp_path, ARGUS)[0], name)
    for _ in range(10):
        with suppress(InputError):
            table, account = read_content(tmp_path, damaged(content, rng), keep_own_columns=rng.random() < 0.5)
            assert len(as_rows(table)) == account.flows <= account.records
