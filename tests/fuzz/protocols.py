"""The target for reassembly and the protocol parsers: sound dialogues, damaged inside their payloads."""

import struct
from functools import cache

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.protocols.events import schema
from tests.flows.captures.builders import ethernet, pcap, timed
from tests.fuzz.mutations import EDGES, damage_bytes
from tests.protocols import builders
from tests.protocols.enterprise import dialogues, wire
from tests.protocols.samples import samples

_TCP, _UDP = 6, 17


@cache
def _seeds():
    enterprise = [wire.packets(*dialogue(), client_port=40000) for dialogue in dialogues.DIALOGUES]
    return [[packet for _, packet in timed(packets)] for packets in (*samples().values(), *enterprise)]


def _with_payload(packet, header, payload):
    changed = bytearray(packet[:header] + payload[: 60000 - header])
    struct.pack_into("!H", changed, 2, len(changed))
    if packet[9] == _UDP:
        struct.pack_into("!H", changed, 24, len(changed) - 20)
    return bytes(changed)


def _damaged(packet, random):
    header, choice = 40 if packet[9] == _TCP else 28, random.random()
    if choice < 0.1 and packet[9] == _TCP:  # its place in the stream, and its flags
        sequence = int.from_bytes(packet[24:28]) + random.choice((-1, 1)) * random.choice(EDGES)
        return packet[:24] + (sequence % 2**32).to_bytes(4) + packet[28:33] + random.randbytes(1) + packet[34:]
    if len(packet) == header:
        return packet
    payload = damage_bytes(packet[header:], random)
    if choice < 0.7:  # the stream keeps its layout, so that the damage reaches a parser
        payload = payload[: len(packet) - header].ljust(len(packet) - header, b"\0")
    return _with_payload(packet, header, payload)


def make_dialogue(random):
    rate, packets = random.choice((0.1, 0.3, 0.8)), []
    for seed in random.sample(_seeds(), 3):
        packets += [_damaged(packet, random) if random.random() < rate else packet for packet in seed * 2]
    if random.random() < 0.2:  # damage behind QUIC's encryption
        frames = damage_bytes(builders.crypto_frame(0, builders.client_hello()), random)[:9000]
        packets.append(_with_payload(samples()["quic"][0][1], 28, builders.quic_initial(frames)))
    for _ in range(random.choice((0, 0, 2, 9))):
        packet = packets.pop(random.randrange(len(packets)))
        if random.random() < 0.5 or not packets:
            packets.insert(random.randrange(len(packets) + 1), packet)
    claim = damage_bytes(builders.arp(2, bytes(6), "10.0.0.1", "10.0.0.2"), random)
    frames = [*map(ethernet, packets), ethernet(claim, 0x806)]
    return pcap(frames, builders.ETHERNET, snap_length=random.choice((None, None, random.randrange(40, 300))))


def check_dialogue(path, thorough):
    reading = read_inputs([str(path)], ReadOptions(meter="compiled", hash_files=path.stat().st_size % 2 == 0))
    assert reading.inputs[0].unaccounted == 0
    for event_type, table in reading.events.items():
        table.validate(full=True)
        assert table.select(schema(event_type).names).schema == schema(event_type)
