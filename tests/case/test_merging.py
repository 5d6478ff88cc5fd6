"""Inputs that are added one by one give the flows and events of one reading of them all."""

import numpy as np
import pytest

from nidscli.case import neighbours
from nidscli.errors import NidsError
from nidscli.flows.case import parts
from nidscli.flows.conversations import COUNTERS
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from samples.wire import Connection, Wire
from tests.case.builders import add, cut, events_of, flows_of, frames_of, read
from tests.cli.scanning import ORDINARY
from tests.flows.netflow import builders as netflow
from tests.protocols import builders as protocols
from tests.protocols.logs_builders import conn, write_zeek, zeek_row

COUNTED = ("src_port", "dst_port", FIRST_SEEN, LAST_SEEN, *COUNTERS, "src2dst_tcp_flags", "dst2src_tcp_flags")
CLIENT, SERVER = "192.168.10.21", "203.0.113.7"
each_order = pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 2, 3, 1)], ids=str)


@pytest.fixture(scope="module")
def whole():
    return read(ORDINARY)


@each_order
def test_captures(whole, tmp_path, order):
    pieces = cut(ORDINARY, tmp_path, 4)
    for number in order:
        add(tmp_path / "case", pieces[number])
    held = read(tmp_path / "case")
    assert flows_of(held) == flows_of(whole) and events_of(held) == events_of(whole)
    assert sum(account.flows for account in held.inputs) == len(whole.table)


@each_order
def test_when_only_the_next_capture_is_read_again(whole, tmp_path, monkeypatch, order):
    monkeypatch.setattr(neighbours, "FREE_WORK", 0)
    monkeypatch.setattr(parts, "PART_ROWS", 150)
    pieces = cut(ORDINARY, tmp_path, 4)
    for number in order:
        add(tmp_path / "case", pieces[number])
    held, shown = read(tmp_path / "case"), ("dns", "http", "tls", "login", "address", "smb", "file")
    assert flows_of(held, COUNTED) == flows_of(whole, COUNTED) and events_of(held, shown) == events_of(whole, shown)


@each_order
def test_captures_that_are_gone(whole, tmp_path, order):
    pieces = cut(ORDINARY, tmp_path, 4)
    for number in order:
        add(tmp_path / "case", pieces[number], gone=True)
    held = read(tmp_path / "case")
    assert flows_of(held, COUNTED) == flows_of(whole, COUNTED)
    for name in ("src2dst_stddev_ps", "dst2src_min_ps", "dst2src_psh_packets"):
        assert held.table[name] == pytest.approx(whole.table[name], rel=1e-4)


def test_a_connection_that_outlasts_the_active_timeout_loses_no_packet(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "FREE_WORK", 0)
    monkeypatch.setattr(parts, "PART_ROWS", 4)
    talk = Connection(wire := Wire(seed=0), 0, CLIENT, SERVER, 80)
    for number in range(130):
        talk.ask(protocols.request(f"/{number}"))
        talk.answer(protocols.response())
        talk.wait(30)
    wire.save(capture := tmp_path / "whole.pcap")
    for piece in cut(capture, tmp_path, 11):
        add(tmp_path / "case", piece)
    held, whole = read(tmp_path / "case"), read(capture)
    assert [held.table[name].sum() for name in COUNTERS] == [whole.table[name].sum() for name in COUNTERS]
    assert len(held.table) == len(whole.table) == 3 and events_of(held, ["http"]) == events_of(whole, ["http"])


def test_a_reply_finds_its_request_though_that_capture_is_gone(tmp_path):
    wire = Wire(seed=0)
    wire.resolve(0, CLIENT, "example.org", SERVER)
    web = Connection(wire, 1, CLIENT, SERVER, 80)
    web.ask(protocols.request("/a"))
    web.answer(protocols.response(404))
    wire.save(capture := tmp_path / "whole.pcap")
    header, frames = frames_of(capture)
    for number, frame in enumerate(frames):
        (piece := tmp_path / f"{number}.pcap").write_bytes(header + frame)
        add(tmp_path / "case", piece, gone=True)
    held, whole = read(tmp_path / "case"), read(capture)
    assert events_of(held, ("dns", "http")) == events_of(whole, ("dns", "http")) != {}
    assert flows_of(held, COUNTED) == flows_of(whole, COUNTED) and len(held.events["dialogue"]) == 2


@pytest.mark.parametrize("gone", [False, True])
def test_a_late_piece_from_the_middle_of_a_flow_is_no_duplicate(tmp_path, monkeypatch, gone):
    monkeypatch.setattr(neighbours, "FREE_WORK", 0)
    talk = Connection(wire := Wire(seed=0), 0, CLIENT, SERVER, 4000)
    for _ in range(60):
        talk.ask(b"ping")
        talk.wait(1)
    wire.save(capture := tmp_path / "whole.pcap")
    pieces = cut(capture, tmp_path, 7)
    for number in (0, 1, 2, 4, 5, 6, 3):
        add(tmp_path / "case", pieces[number], gone=gone)
    assert flows_of(read(tmp_path / "case"), COUNTED) == flows_of(read(capture), COUNTED)


def test_captures_that_overlap_count_each_packet_once(whole, tmp_path):
    for piece in cut(ORDINARY, tmp_path, 3, overlap=200):
        add(tmp_path / "case", piece)
    assert flows_of(read(tmp_path / "case")) == flows_of(whole)


def test_a_capture_that_was_cut_short_is_made_whole_by_all_of_it(whole, tmp_path):
    (growing := tmp_path / "live.pcap").write_bytes((content := ORDINARY.read_bytes())[: len(content) // 2 + 3])
    assert not add(tmp_path / "case", growing)[0].complete
    assert not read(tmp_path / "case").inputs[0].complete
    growing.write_bytes(content)
    add(tmp_path / "case", growing)
    held = read(tmp_path / "case")
    assert [account.complete for account in held.inputs] == [True]
    assert flows_of(held) == flows_of(whole) and events_of(held) == events_of(whole)


@pytest.mark.parametrize("gone", [False, True])
@pytest.mark.parametrize("order", [("conn", "dns", "http"), ("dns", "http", "conn")], ids=str)
def test_zeek_logs_find_each_other(tmp_path, order, gone):
    rows = [
        conn(0, "C1", 53, "udp", duration=0.1),
        zeek_row("dns", 0, "C1", 53, query="example.org", qtype=1, rcode=0, answers=[SERVER]),
        *(conn(number, f"C{number}", 80 + number % 2) for number in range(2, 30)),
        *(zeek_row("http", number, f"C{number}", method="GET", uri="/") for number in range(2, 30, 2)),
    ]
    whole, complete = read(write_zeek(tmp_path / "logs", rows)), []
    for name in order:
        complete += [account.complete for account in add(tmp_path / "case", tmp_path / f"logs/{name}.log", gone=gone)]
    held = read(tmp_path / "case")
    assert complete == ([True] * 3 if order[0] == "conn" else [False, False, True])
    assert all(account.complete for account in held.inputs)
    assert flows_of(held) == flows_of(whole) and events_of(held) == events_of(whole)


def test_rows_that_a_rotated_log_repeats_are_held_once(tmp_path):
    rows = [conn(number, f"C{number}") for number in range(1, 9)]
    for name, some in (("live", rows[:5]), ("rotated", rows[2:])):
        write_zeek(tmp_path / name, some)
        add(tmp_path / "case", tmp_path / name / "conn.log", gone=True)
    assert len(read(tmp_path / "case").table) == len(rows)


@pytest.mark.parametrize("gone", [False, True])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)], ids=str)
def test_netflow_records_of_one_flow_in_three_files(tmp_path, order, gone):
    records = [
        netflow.v5_record(CLIENT, SERVER, (50000, 443), 6, 1000, 31_000, 2, counts=(5, 500)),
        netflow.v5_record(SERVER, CLIENT, (443, 50000), 6, 1010, 31_010, 18, counts=(4, 900)),
        netflow.v5_record(CLIENT, SERVER, (50000, 443), 6, 40_000, 60_000, 17, counts=(2, 80)),
    ]
    files = [tmp_path / f"{number}.nf" for number in range(3)]
    for number, (file, record) in enumerate(zip(files, records, strict=True)):
        file.write_bytes(netflow.v5(record, sequence=number))
    whole = read(*files)
    for number in order:
        add(tmp_path / "case", files[number], gone=gone)
    held = read(tmp_path / "case")
    assert len(whole.table) == 1 and flows_of(held) == flows_of(whole)
    assert all(account.complete for account in held.inputs)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=str)
def test_a_template_from_another_file(tmp_path, order):
    ends = [(8, 4, CLIENT), (12, 4, SERVER), (7, 2, 50000), (4, 1, 6), (2, 4, 3), (1, 4, 300)]
    first, second = ([*ends, (11, 2, port)] for port in (80, 443))
    files = [tmp_path / "0.ipfix", tmp_path / "1.ipfix"]
    files[0].write_bytes(netflow.ipfix(netflow.described(first)))
    files[1].write_bytes(netflow.ipfix(netflow.data(second), sequence=1))
    for number in order:
        add(tmp_path / "case", files[number])
    held = read(tmp_path / "case")
    assert np.sort(held.table["dst_port"]).tolist() == [80, 443] and all(one.complete for one in held.inputs)


def test_a_template_and_a_sampling_rate_from_a_file_that_is_gone(tmp_path):
    ends = [(8, 4, CLIENT), (12, 4, SERVER), (7, 2, 50000), (4, 1, 6), (2, 4, 3), (1, 4, 300)]
    first, second = ([*ends, (11, 2, port)] for port in (80, 443))
    rate = netflow.described([(149, 4, 1), (34, 4, 100)], template_id=300, scopes=1)
    files = [tmp_path / "0.ipfix", tmp_path / "1.ipfix"]
    files[0].write_bytes(netflow.ipfix(rate, netflow.described(first)))
    files[1].write_bytes(netflow.ipfix(netflow.data(second), sequence=2))
    whole = read(*files)
    assert all(account.complete for file in files for account in add(tmp_path / "case", file, gone=True))
    assert flows_of(read(tmp_path / "case")) == flows_of(whole) and whole.table["sampling_rate"].tolist() == [100, 100]


def test_flows_without_times_are_refused(tmp_path):
    (table := tmp_path / "flows.csv").write_text(
        "IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,IN_BYTES,OUT_BYTES,IN_PKTS,OUT_PKTS,"
        "FLOW_DURATION_MILLISECONDS,TCP_FLAGS\n10.0.0.1,5000,10.0.0.2,80,6,100,100,2,2,5,27\n"
    )
    with pytest.raises(NidsError, match=r"flows\.csv: a case orders its flows by time"):
        add(tmp_path / "case", table)
