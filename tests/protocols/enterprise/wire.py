"""Dialogues as packets, and the events that are read from those."""

import struct
from itertools import count

from tests.flows.captures.builders import CLIENT, SERVER, ipv4

SYN, PUSH, ACK = 2, 8, 16
_client_ports = count(40000)


def packets(port, turns, size=1460, client=CLIENT, server=SERVER, client_port=None):
    """A TCP connection. Its first two packets are the handshake."""
    ports, hosts, sent = (client_port or next(_client_ports), port), (client, server), [1000, 5000]

    def packet(side, flags, payload=b""):
        header = struct.pack(
            "!HHIIBBHI", ports[side], ports[1 - side], sent[side], sent[1 - side], 0x50, flags, 8192, 0
        )
        sent[side] += len(payload) or 1
        return ipv4(header + payload, 6, src=hosts[side], dst=hosts[1 - side])

    return [packet(0, SYN), packet(1, SYN | ACK)] + [
        packet(number % 2, PUSH | ACK, turn[at : at + size])
        for number, turn in enumerate(turns)
        for at in range(0, len(turn), size)
    ]


def without(frames, content):
    kept = [frame for frame in frames if content not in frame]
    assert len(kept) < len(frames)
    return kept


def rows(reading, event_type, *names):
    found = reading.events[event_type].select(names).to_pylist() if event_type in reading.events else []
    return [tuple(row.values()) if len(names) > 1 else row[names[0]] for row in found]
