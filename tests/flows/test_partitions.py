"""Flows, events and accounts are the same for every size of lot and number of partitions, in memory and on disk."""

import gzip
import io
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from nidscli.flows import partitions
from nidscli.flows.captures import first_pass, frames
from nidscli.flows.event_filters import event_filter
from nidscli.flows.netflow.sequences import LOST_RECORDS
from nidscli.flows.read import read_inputs
from nidscli.flows.table import FIRST_SEEN
from nidscli.flows.write_events import write_segment_events
from nidscli.tasks import spill
from tests.cli.scanning import ATTACKS
from tests.flows.captures.builders import ethernet, fragments, pcap, tagged, tcp, traffic, udp, write
from tests.flows.division import OPTIONS, assert_undivided, read_divided, result
from tests.flows.every_format.writers import WRITERS
from tests.flows.netflow.builders import v5, v5_record
from tests.flows.tables.builders import some_flows
from tests.protocols.builders import Connection, cells, request, response
from tests.protocols.enterprise.builders import SECRET
from tests.protocols.enterprise.dialogues import PROGRAM, lines
from tests.protocols.enterprise.test_every_protocol import everything
from tests.protocols.enterprise.wire import packets
from tests.protocols.logs_builders import SERVER, conn, write_zeek, zeek_row


def test_an_offices_capture():
    reading = assert_undivided([ATTACKS], lot=2000)
    assert {"dns", "http", "tls", "smb", "login", "address", "sender"} <= reading.events.keys()
    assert any(kind == "AP" and user for kind, user in cells(reading.events, "login", "request_type", "user"))


def test_names_alone_are_those_of_a_whole_dissection():
    options = replace(OPTIONS, names_only=True, unknown_dialogues=False)
    flows = result(read_inputs([str(ATTACKS)], OPTIONS))[0]
    assert result(read_inputs([str(ATTACKS)], options))[0] == flows
    assert read_divided([str(ATTACKS)], options, 0, 8, lot=2000)[0][0] == flows


def test_data_connections_find_their_control_connections(tmp_path):
    active = packets(2121, lines("", "220 Hi", "EPRT |1|10.0.0.1|6000|", "200 Ok", "RETR a.exe", "150 Go"))
    active += packets(6000, [PROGRAM], client="10.0.0.9", server="10.0.0.1", client_port=20)
    capture = pcap(everything() + packets(50000, [PROGRAM]) + active)
    reading = assert_undivided(write(tmp_path, capture), replace(OPTIONS, hash_files=True), lot=20)
    files = cells(reading.events, "file", "service", "name", "sha256")
    assert [name for service, name, digest in files if service == "ftp" and digest] == ["loot.exe", "a.exe"]


def test_no_payload_reaches_the_disk_as_it_is(tmp_path, monkeypatch):
    written, write_items = [], spill._write
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def read_back(folder, items):
        kept = write_items(folder, items)
        written.extend(bytes(frame) for item in kept for frame in spill._frames(item))
        return kept

    monkeypatch.setattr(spill, "_write", read_back)
    (capture,) = write(tmp_path, pcap(everything()))
    read_divided([capture], replace(OPTIONS, hash_files=True), 0, 4)
    assert SECRET in Path(capture).read_bytes()
    assert written and not any(SECRET in content for content in written)


def test_captures_that_overlap_beside_exports_and_damage(tmp_path):
    sent = traffic(900, conversations=60)
    pieces = [(sent[299][0], piece) for piece in fragments(udp(payload=bytes(100)), 32)]
    on_vlans = [(at * 10**6, tagged(tcp(port), vlan)) for at, (port, vlan) in enumerate([(1, 7), (1, 8), (2, 7)])]
    contents = [
        gzip.compress(pcap([*sent[600::2], (sent[-1][0], b"junk")])),
        gzip.compress(pcap(sent[600:750] + sent[751::2])[:-3]),
        gzip.compress(pcap(sent[:300] + pieces[2:])),
        pcap(pieces[:2] + sent[300:600]),
        pcap([udp(9, 2055, v5(v5_record()))]),
        pcap([])[:13],
        pcap(on_vlans, link=1),
    ]
    accounts = assert_undivided(write(tmp_path, *contents)).inputs
    assert accounts[0].duplicates + accounts[1].duplicates == 75
    assert [account.failed for account in accounts] == [False] * 5 + [True, False]


def test_an_unopened_mirror_is_seen_though_its_flows_lie_in_all_partitions(tmp_path):
    mirror = [udp(50000 + port, 9999, bytes(10) + ethernet(tcp(dst_port=port))) for port in range(60)]
    (account,) = assert_undivided(write(tmp_path, pcap(mirror + [tcp(port) for port in range(1, 21)]))).inputs
    assert account.problems[0].startswith("75% of the packets")


def test_a_flood_makes_the_dissector_forget_only_what_it_does_not_follow(tmp_path, monkeypatch):
    talk = Connection().talk(request("/a"), response(), request("/b"), response(404)).packets
    flood = [(talk[at // 40][0], tcp(1 + at, 81)) for at in range(40 * len(talk))]
    paths = write(tmp_path, pcap(sorted(talk + flood, key=lambda packet: packet[0])))
    expected = result(read_inputs(paths, OPTIONS))
    monkeypatch.setattr(first_pass, "MAX_CONVERSATIONS", 30)
    monkeypatch.setattr("nidscli.flows.dissection.dissector._KEPT_HANDSHAKES", 2)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 16)
    assert result(read_inputs(paths, OPTIONS)) == expected
    assert cells(expected[1], "http", "uri", "status_code") == [("/a", 200), ("/b", 404)]


@pytest.mark.parametrize("surveyed", [1 << 19, 100])
def test_the_same_traffic_from_several_tools(tmp_path, monkeypatch, surveyed):
    monkeypatch.setattr(partitions, "SURVEYED_RECORDS", surveyed)
    flows = [replace(one, packets=(4, 4), bytes=(400, 600)) for one in some_flows(60)]
    names = [
        name
        for name in WRITERS
        if name.startswith(("zeek tsv", "ipfix", "netflow", "pcapng", "sflow", "suricata", "aws"))
    ]
    contents = [WRITERS[name](flows[2 * at :]) for at, name in enumerate(names)]
    paths = write(tmp_path, *(one.encode() if isinstance(one, str) else one for one in contents))
    assert sum(account.duplicates for account in assert_undivided(paths, lot=2000).inputs) > 60


def test_a_late_date_tells_how_to_read_those_of_earlier_lots(tmp_path):
    dates = ["03/04/2024 10:00:00"] * 300 + ["03/25/2024 10:00:00"]
    rows = [f"{date},10.0.0.1,{1000 + at},10.0.0.2,80,6,1,40,1" for at, date in enumerate(dates)]
    (tmp_path / "rows.csv").write_text(
        "\n".join(["StartTime,SrcAddr,Sport,DstAddr,Dport,Proto,TotPkts,TotBytes,Dur", *rows, ""])
    )
    assert assert_undivided([tmp_path / "rows.csv"]).table[FIRST_SEEN][0] == 1_709_546_400_000  # 4 March


def test_export_messages_out_of_order_at_a_lots_end_are_not_lost_and_a_missing_one_is(tmp_path):
    numbers = [number ^ 1 for number in range(200) if number != 120]
    messages = [v5(v5_record(ports=(1000 + number, 80)), sequence=number) for number in numbers]
    (account,) = assert_undivided(write(tmp_path, b"".join(messages))).inputs
    assert account.skipped == {LOST_RECORDS: 1}


@pytest.fixture
def zeek(tmp_path):
    """Rows that need one from another connection, and rows that name theirs only by its uid, or have other ends."""
    rows = [conn(at, f"C{at}", 443) for at in range(1, 40)]
    rows += [zeek_row("dns", 0, "C1", 443, query="first.example", answers=[SERVER])]
    rows += [zeek_row("dns", 5, f"C{at}", 53, query=f"{at}.example", answers=[SERVER]) for at in range(50, 55)]
    rows += [zeek_row("x509", 0, None, fingerprint="ab", certificate__subject="CN=one")]
    rows += [zeek_row("ssl", at, f"C{at}", 443, cert_chain_fps=["ab"]) for at in range(2, 12)]
    rows += [zeek_row("http", at, f"C{at}", 8080, uri="/through-a-proxy") for at in range(30, 40)]
    for at in range(12, 30, 2):
        rows += [zeek_row("ftp", at, f"C{at}", 443, user="bob", command="RETR", arg=f"ftp://x/{at}.exe", fuid=f"F{at}")]
        rows += [zeek_row("files", at + 1, None, fuid=f"F{at}", conn_uids=[f"C{at + 1}"], source="FTP_DATA")]
    return write_zeek(tmp_path / "zeek", rows)


def test_protocol_logs(zeek):
    events = assert_undivided([zeek]).events
    assert min(cells(events, "http", "flow")) >= 0
    assert cells(events, "tls", "subject") == ["CN=one"] * 10
    assert cells(events, "file", "name", "src_port") == [(f"{at}.exe", 50001 + at) for at in range(12, 30, 2)]


@pytest.mark.parametrize(("event_type", "hosts"), [("tls", []), ("dns", ["0.0.0.0/0"]), ("address", [])])
def test_events_are_written_in_one_order(monkeypatch, event_type, hosts):
    def written(reading):
        file = io.BytesIO()
        return write_segment_events(reading, event_filter(reading, hosts, None, None), "csv", event_type, file), file

    monkeypatch.setattr("nidscli.flows.write_events._BLOCK_ROWS", 8)
    monkeypatch.setattr("nidscli.flows.write_events._BATCH_ROWS", 32)
    count, file = written(read_inputs([str(ATTACKS)], OPTIONS))
    (its_count, its_file), _ = read_divided([str(ATTACKS)], OPTIONS, 1 << 28, 8, lot=5000, use=written)
    assert (its_count, its_file.getvalue()) == (count, file.getvalue())
    assert count > 10


def test_a_handshake_without_its_flow_is_not_given_to_a_ping(tmp_path):
    rows = [conn(0, "C1", 0, "icmp"), zeek_row("ssl", 1, "C2", 443, server_name="a.example")]
    assert cells(read_inputs([write_zeek(tmp_path, rows)], OPTIONS).events, "tls", "flow") == [-1]
