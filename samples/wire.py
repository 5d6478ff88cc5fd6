"""Conversations as an office's switch would see them. They are only ever written to a file."""

import struct
from ipaddress import ip_address
from random import Random

from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapWriter

LAN = "192.168.10."
GATEWAY = LAN + "1"
START = 1_772_442_000  # 2026-03-02 09:00 UTC
MSS = 1448
HEADERS = 66  # Ethernet, IP, and TCP with timestamps


class Wire:
    def __init__(self, seed):
        self.random = Random(seed)
        self.frames = []
        self.last_port = {}

    def send(self, at, source, target, transport, keep=None):
        """One packet, `at` seconds into the capture, of which the first `keep` bytes are stored."""
        hops = 0 if source.startswith(LAN) else 8 + int(ip_address(source)) % 11
        header = IP(src=source, dst=target, id=self.random.getrandbits(16), flags="DF", ttl=64 - hops)
        frame = bytes(Ether(src=_mac(source), dst=_mac(target)) / header / transport)
        self.frames.append((round(at * 1e6), frame[:keep], len(frame)))

    def client_port(self, host):
        offset = self.last_port.get(host) or self.random.randrange(28_000)
        self.last_port[host] = offset + self.random.randint(1, 6)
        return 32_768 + self.last_port[host] % 28_000

    def round_trip(self, one, other):
        outside = [host for host in (one, other) if not host.startswith(LAN)]
        usual = 0.009 + int(ip_address(outside[0])) % 17 * 0.004 if outside else 0.0005
        return usual * self.random.uniform(0.9, 1.3)

    def exchange(self, at, client, server, port, request, reply, delay=0.0):
        """A UDP request and its reply; gives the time of the reply."""
        client_port = self.client_port(client)
        self.send(at, client, server, UDP(sport=client_port, dport=port) / request)
        at += self.round_trip(client, server) + delay
        self.send(at, server, client, UDP(sport=port, dport=client_port) / reply)
        return at

    def resolve(self, at, client, name, answer, kind="A", server=GATEWAY, delay=0.0):
        number, question = self.random.getrandbits(16), DNSQR(qname=name, qtype=kind)
        record = DNSRR(rrname=name, type=kind, ttl=300, rdata=answer)
        reply = DNS(id=number, qr=1, ra=1, qd=question, an=record).compress()
        return self.exchange(at, client, server, 53, DNS(id=number, qd=question), reply, delay)

    def ping(self, at, client, server, count):
        number = self.random.getrandbits(16)
        for sequence in range(1, count + 1):
            sent, filler = at + sequence - 1, bytes(range(56))
            self.send(sent, client, server, ICMP(type=8, id=number, seq=sequence) / filler)
            answered = sent + self.round_trip(client, server)
            self.send(answered, server, client, ICMP(type=0, id=number, seq=sequence) / filler)

    def save(self, path):
        with RawPcapWriter(str(path), linktype=1, endianness="<") as writer:
            writer.write_header(None)
            for at, frame, length in sorted(self.frames):
                writer.write_packet(frame, sec=START + at // 10**6, usec=at % 10**6, wirelen=length)


class Connection:
    """One TCP connection, from its handshake on. To keep the file small, opaque payloads are stored cut short."""

    def __init__(self, wire, at, client, server, port):
        self.wire, self.at = wire, at
        self.ends = (client, wire.client_port(client)), (server, port)
        self.next = [wire.random.getrandbits(31), wire.random.getrandbits(31)]
        self.round_trip = wire.round_trip(client, server)
        self.last_sender = 0
        self._segment(0, "S")
        self._segment(1, "SA")
        self._segment(0, "A")

    def ask(self, data):
        """The client sends these bytes, or this many opaque ones."""
        self._stream(0, data)

    def answer(self, data):
        self._stream(1, data)

    def wait(self, seconds):
        self._segment(1 - self.last_sender, "A")
        self.at += seconds

    def close(self, by_server=False):
        self._segment(int(by_server), "FA")
        self._segment(int(not by_server), "FA")
        self._segment(int(by_server), "A")

    def start_tls(self, server_name, certificate_bytes=None):
        self.ask(client_hello(self.wire.random, server_name))
        self.answer(_server_hello(self.wire.random))
        self.answer(certificate_bytes or self.wire.random.randint(2400, 4200))
        self.ask(80)

    def start_ssh(self, client_banner):
        self.ask(f"SSH-2.0-{client_banner}\r\n".encode())
        self.answer(b"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n")
        for asked, answered in ((904, 1112), (48, 492), (68, 52)):  # algorithms, keys, the request to log in
            self.ask(asked)
            self.answer(answered)

    def _stream(self, sender, data):
        opaque = isinstance(data, int)
        data = bytes(data)
        for count, start in enumerate(range(0, len(data), MSS), 1):
            last = start + MSS >= len(data)
            self._segment(sender, "PA" if last else "A", data[start : start + MSS], HEADERS if opaque else None)
            if count % 3 == 0 and not last:
                self._segment(1 - sender, "A")
                self.last_sender = sender  # the sender does not wait for it

    def _segment(self, sender, flags, payload=b"", keep=None):
        (source, source_port), (target, target_port) = self.ends[sender], self.ends[1 - sender]
        # The capture is taken in the office, so only what comes from outside takes long to arrive.
        from_afar = sender != self.last_sender and (not source.startswith(LAN) or target.startswith(LAN))
        self.at += self.round_trip * from_afar + self.wire.random.uniform(0.00003, 0.0004)
        self.last_sender = sender
        stamp = ("Timestamp", (int(self.at * 1000) + 1_000_000, 0 if flags == "S" else int(self.at * 1000) + 999_990))
        opening = [("MSS", 1460), ("SAckOK", b""), stamp, ("NOP", None), ("WScale", 7)]
        segment = TCP(
            sport=source_port,
            dport=target_port,
            flags=flags,
            seq=self.next[sender],
            ack=0 if flags == "S" else self.next[1 - sender],
            window=64_240 if "S" in flags else 502,
            options=opening if "S" in flags else [("NOP", None), ("NOP", None), stamp],
        )
        self.wire.send(self.at, source, target, segment / payload, keep)
        self.next[sender] += len(payload) + ("S" in flags or "F" in flags)


def client_hello(random, server_name):
    name = server_name.encode()
    extensions = (
        _extension(0, _sized(b"\0" + _sized(name)))
        + _extension(10, _sized(bytes.fromhex("001d00170018")))
        + _extension(13, _sized(bytes.fromhex("040308040401050308050501")))
        + _extension(16, _sized(b"\x02h2\x08http/1.1"))
        + _extension(43, bytes.fromhex("0403040303"))
        + _extension(51, _sized(b"\0\x1d" + _sized(random.randbytes(32))))
    )
    ciphers = _sized(bytes.fromhex("130113021303c02bc02fc02cc030cca9cca8"))
    return _hello(random, 1, ciphers + b"\x01\0" + _sized(extensions))


def _server_hello(random):
    extensions = _extension(43, b"\x03\x04") + _extension(51, b"\0\x1d" + _sized(random.randbytes(32)))
    return _hello(random, 2, b"\x13\x01\0" + _sized(extensions))


def _hello(random, kind, rest):
    body = b"\x03\x03" + random.randbytes(32) + b"\x20" + random.randbytes(32) + rest
    return b"\x16\x03\x03" + _sized(bytes([kind, 0]) + _sized(body))


def _extension(kind, body):
    return struct.pack("!H", kind) + _sized(body)


def _sized(body):
    return struct.pack("!H", len(body)) + body


def _mac(host):
    address = ip_address(host)
    if address.is_multicast:
        return "01:00:5e:" + (int(address) & 0x7FFFFF).to_bytes(3, "big").hex(":")
    return f"02:00:00:00:0a:{ip_address(host if host.startswith(LAN) else GATEWAY).packed[-1]:02x}"
