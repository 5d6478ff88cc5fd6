"""Dialogues as packets, and the events that are read from those."""

from ipaddress import ip_address

from tests.flows.captures.builders import CLIENT, SERVER
from tests.protocols.builders import Connection, cells


def packets(port, turns, size=1460, client=CLIENT, server=SERVER, client_port=None):
    """A TCP connection, without times. Two packets open it, and two close it."""
    hosts = {ip_address(CLIENT).packed: ip_address(client).packed, ip_address(SERVER).packed: ip_address(server).packed}
    connection = Connection(port, client_port, size=size).talk(*turns).close()
    return [packet[:12] + hosts[packet[12:16]] + hosts[packet[16:20]] + packet[20:] for _, packet in connection.packets]


def without(frames, content):
    kept = [frame for frame in frames if content not in frame]
    assert len(kept) < len(frames)
    return kept


def rows(reading, event_type, *names):
    return cells(reading.events, event_type, *names)
