from hashlib import sha256
from random import Random

import pytest

from nidscli.flows.dissection import dissector as limits
from tests.flows.captures.builders import SECOND, fragments, pcap, read, tcp
from tests.protocols.builders import ACK, SYN, Connection, cells, dissect, dissector_of, request, response

BODY = Random(0).randbytes(3000)
WHOLE = [("/a", "example.org", 200), ("/b", "example.org", 404)]


def exchanges(events):
    return cells(events, "http", "uri", "host", "status_code")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("first_sequence", [1000, 2**32 - 20])
def test_shuffled_repeated_and_overlapping_segments_give_the_same_bytes(seed, first_sequence):
    random, connection = Random(seed), Connection(first_sequence=first_sequence)
    for number, turn in enumerate((request("/a"), response(body=BODY), request("/b"), response(404))):
        first, at = len(connection.packets), 0
        while at < len(turn):
            back, size = min(random.choice((0, 0, 5, 60)), at), random.randint(1, 30)
            connection.segment(number % 2, turn[at - back : at + size], back=back)
            at += size
        sent = connection.packets[first:]
        connection.packets[first:] = random.sample(sent * 2, 2 * len(sent))
    events = dissect(connection, batch=random.choice((3, 1000)), hash_files=True)
    assert exchanges(events) == WHOLE
    assert cells(events, "file", "sha256") == [sha256(BODY).hexdigest()]


def test_a_segment_cannot_rewrite_what_was_sent():
    connection = Connection().send(b"GET /real").segment(0, b"/fake HTTP/1.1\r\n\r\n", back=5)
    assert cells(dissect(connection), "http", "uri") == ["/real"]


@pytest.mark.parametrize("lost", [[4], [5], [4, 5], [0, 1]])
def test_losses_in_a_body_or_the_handshake_cost_no_message(lost):
    packets = Connection().talk(request("/a"), response(body=BODY), request("/b"), response(404)).packets
    events = dissect([packet for number, packet in enumerate(packets) if number not in lost])
    assert exchanges(events) == WHOLE
    assert cells(events, "http", "response_body_len") == [len(BODY), 0]


def test_a_capture_that_starts_in_a_body_finds_the_next_message():
    packets = Connection(8080).talk(request("/a"), response(body=BODY * 20), request("/b"), response(404)).packets
    events = dissect(packets[5:])
    assert exchanges(events) == WHOLE[1:]
    assert cells(events, "dialogue", "service", "dst_port") == [("http", 8080)]


def test_ports_that_are_used_again_start_a_new_connection():
    first = Connection(80, 40000).talk(request("/a"), response(body=b"a", content_length=999))
    for handshake, first_sequence in ((True, 500), (False, 1 << 30)):
        second = Connection(80, 40000, handshake, first_sequence=first_sequence, time_ns=SECOND).send(request("/b"))
        assert cells(dissect(first.packets + second.packets), "http", "uri") == ["/a", "/b"]


def test_a_fragmented_segment_keeps_its_place(tmp_path):
    packets = [packet for _, packet in Connection().talk(request("/a", cookie="c" * 2000), response()).packets]
    packets[2:3] = fragments(packets[2], 800)
    assert exchanges(read(tmp_path, pcap(packets)).events) == WHOLE[:1]


def test_half_open_connections_take_no_state():
    dissector = dissector_of([tcp(port, 80, flags) for port in range(1, 3000) for flags in (SYN, ACK)], batch=100)
    assert len(dissector._tracks) < 500
    assert dissector.finish() == {}


def test_ended_connections_are_freed():
    connections = [
        Connection(time_ns=60 * SECOND * number).talk(request(), response()).close() for number in range(300)
    ]
    dissector = dissector_of([packet for each in connections for packet in each.packets], batch=6)
    assert len(dissector._tracks) < 30
    assert cells(dissector.finish(), "http", "status_code") == [200] * 300


def test_past_the_caps_old_connections_give_up_what_they_hold(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LIVE_CONNECTIONS", 40)
    monkeypatch.setattr(limits, "MAX_WAITING_BYTES", 5000)
    packets = []
    for number in range(200):
        unfinished = Connection(time_ns=number).send(
            b"GET /%d HTTP/1.1\r\n" % number, b"lost", b"x" * 900 * (number < 99)
        )
        packets += [packet for packet in unfinished.packets if b"lost" not in packet[1]]
    dissector = dissector_of(packets, batch=4)
    assert len(dissector._tracks) < 100
    assert dissector._waiting_bytes() < 15_000
    assert sorted(cells(dissector.finish(), "http", "uri")) == sorted(f"/{number}" for number in range(200))


def test_the_dialogues_of_unknown_protocols_can_be_left_out():
    unknown = Connection(9999, 40001).talk(b"\x01\x02" * 20, b"\x03" * 30)
    packets = unknown.packets + Connection().talk(request(), response()).packets
    every, known = (dissector_of(packets).finish(wanted)["dialogue"].to_pylist() for wanted in (True, False))
    assert [row["service"] for row in every] == [None, "http"]
    assert known == every[1:]
