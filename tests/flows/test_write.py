import csv
import io
from dataclasses import replace
from ipaddress import ip_address

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nidscli.errors import InputError
from nidscli.flows import write
from nidscli.flows.addresses import pack_address, unique_hosts
from nidscli.flows.table import COLUMNS, FIRST_SEEN, LAST_SEEN, MISSING, FlowTable, concatenate
from tests.flows.tables.builders import Flow, addresses, argus_row, as_rows, delimited, read_content, written

FORMATS = ("csv", "parquet", "jsonl")
HOSTS = ("0.0.0.0", "10.0.0.1", "255.255.255.255", "::1", "2001:db8::7", "ff02::fb")
NAMES = ("=cmd|' /C calc'!A0", 'a,"b"', "x;@SUM(1)", "bücher.example", None)


def metered(count=50):
    rng = np.random.default_rng(0)
    hosts, _ = unique_hosts(np.array([pack_address(ip_address(host)) for host in HOSTS], np.uint64))
    columns = {
        name: rng.random(count) * 1500 if kind is np.float32 else rng.integers(1, 200, count)
        for name, kind in COLUMNS.items()
        if name not in ("bidirectional_duration_ms", "icmp_type", "icmp_code", "counts_scaled", "estimated_split")
    }
    columns |= {end: np.resize(np.arange(len(hosts)), count) for end in ("src_ip", "dst_ip")}
    columns |= {FIRST_SEEN: np.arange(count), LAST_SEEN: np.arange(count) + 1_700_000_000, "protocol": [6] * count}
    columns["vlan_id"][::3], columns["src2dst_min_ps"][::4], columns["src2dst_bytes"][0] = MISSING, np.nan, 1 << 45
    words = {"service": ["tls", None], "server_name": NAMES, "uid": ["C1", "1785133986132363", None]}
    texts = {name: pa.array(np.resize(np.array(cells, object), count), pa.string()) for name, cells in words.items()}
    return (
        FlowTable(
            columns={},
            hosts=hosts,
            labels=np.resize(np.array(["benign", "scan", "unknown"], object), count),
            names={"requested_server_name": np.resize(np.array(NAMES, object), count)},
        )
        .with_columns(**columns)
        .with_texts(**texts)
    )


def assert_same(table, other):
    for name in COLUMNS.keys() - {"src_ip", "dst_ip"}:
        np.testing.assert_array_equal(table[name], other[name], name, strict=True)
    assert as_rows(table) == as_rows(other)


@pytest.mark.parametrize("format", FORMATS)
def test_our_files_read_back_to_the_same_table(tmp_path, monkeypatch, format):
    monkeypatch.setattr(write, "_BATCH_ROWS", 16)
    table = metered()
    back, account = read_content(tmp_path, written(table, format))
    assert (account.format, account.complete) == ("nids", True)
    assert_same(back, table)
    assert addresses(back, "src_ip") == addresses(table, "src_ip") == [row["src_ip"] for row in as_rows(table)]


@pytest.mark.parametrize("format", FORMATS)
def test_flows_without_addresses_times_or_a_split_read_back(tmp_path, format):
    totals = {name: cell for name, cell in argus_row(Flow()).items() if name != "SrcPkts"}
    bare = FlowTable(columns={}).with_columns(protocol=[17], bidirectional_duration_ms=[40])
    table = concatenate([bare, read_content(tmp_path, delimited([totals]))[0]])
    assert_same(read_content(tmp_path, written(table, format))[0], table)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_no_flows_is_a_file_with_the_same_columns(tmp_path, format):
    table, account = read_content(tmp_path, written(FlowTable(columns={}), format))
    assert (len(table), account.format, account.complete) == (0, "nids", True)


def test_derived_columns_and_nulls():
    table = metered()
    row = as_rows(table)[3]
    assert row["bidirectional_bytes"] == table["src2dst_bytes"][3] + table["dst2src_bytes"][3]
    assert (row["bidirectional_duration_ms"], row["vlan_id"], row["icmp_type"]) == (1_700_000_000, None, None)
    assert [(row["src_ip"], row["ip_version"]) for row in as_rows(table)[:2]] == [("::1", 6), ("0.0.0.0", 4)]


def test_hostile_text_stays_text_in_a_spreadsheet_and_a_terminal():
    table = replace(metered(4), names={"user_agent": np.array([*NAMES[:3], "\x1b[2J\n=1"], object)})
    content = written(table, "csv").decode()
    cells = [row["user_agent"] for row in csv.DictReader(io.StringIO(content))]
    assert cells == ["'=cmd|' /C calc'!A0", 'a,"b"', "x;'@SUM(1)", "\\x1b[2J\\n=1"]
    assert b"\x1b" not in written(table, "jsonl")


@pytest.mark.parametrize("format", FORMATS)
def test_a_scans_verdicts_are_not_read_back_as_the_truth(tmp_path, format):
    table = metered(3)
    added = {
        "score": np.array([0.25, np.nan, 1], np.float32),
        "label": np.array(["attack"] * 3),
        "attack_class": pa.array(["dos", None, "dos"]).dictionary_encode(),
        "finding": np.array(["F1", None, ""], object),
    }
    back, account = read_content(tmp_path, written(table, format, **added), keep_own_columns=True)
    assert back.labels.tolist() == table.labels.tolist() and not back.own.keys() & added.keys()
    assert read_content(tmp_path, written(replace(table, labels=None), format, **added))[0].labels is None
    assert "true_label" in account.notes[0]


def test_added_columns_come_last_with_nulls():
    added = {"score": np.array([0.25, np.nan], np.float32), "finding": np.array(["F1", None], object)}
    lines = written(metered(2), "csv", **added).splitlines()
    assert [line.split(b",")[-2:] for line in lines] == [[b"score", b"finding"], [b"0.25", b"F1"], [b"", b""]]


def test_parquet_of_a_later_version_is_refused(tmp_path):
    columns, content = pq.read_table(io.BytesIO(written(metered(), "parquet"))), io.BytesIO()
    assert columns.schema.metadata == {b"nids.flows.version": b"1"}
    pq.write_table(columns.replace_schema_metadata({"nids.flows.version": "2"}), content)
    with pytest.raises(InputError, match="a newer nids wrote it"):
        read_content(tmp_path, content.getvalue())
