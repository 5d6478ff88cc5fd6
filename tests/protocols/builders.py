"""Connections as packets, the messages of the common protocols, and the events that are read from them."""

import struct
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from ipaddress import ip_address
from itertools import count

import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF, HKDFExpand

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures.conversations import Conversations
from nidscli.flows.captures.decode import decode
from nidscli.flows.captures.frames import FRAME
from nidscli.flows.dissection.dissector import Dissector
from nidscli.flows.dissection.parsing import parse
from nidscli.flows.events import stack_events
from nidscli.flows.lots import Lots, tables_of
from nidscli.flows.shuffle import ALL
from tests.flows.captures.builders import CLIENT, MILLISECOND, SERVER, START_NS, ipv4

FIN, SYN, RST, PUSH, ACK = 1, 2, 4, 8, 16
RAW_IP, ETHERNET = 101, 1
_client_ports = count()


class Connection:
    """`packets` are pairs of a time and an IP packet. Side 0 is the client."""

    def __init__(self, port=80, client_port=None, handshake=True, size=1460, first_sequence=1000, time_ns=0):
        self.ports = client_port or 33000 + next(_client_ports) % 30000, port
        self.size, self.time_ns, self.packets, self._next = size, time_ns, [], [first_sequence, 5000]
        if handshake:
            self.segment(0, flags=SYN).segment(1, flags=SYN | ACK)

    def segment(self, side, payload=b"", flags=PUSH | ACK, back=0):
        hosts, start = (CLIENT, SERVER), self._next[side] - back
        numbers = start % 2**32, self._next[1 - side] % 2**32
        header = struct.pack("!HHIIBBHI", self.ports[side], self.ports[1 - side], *numbers, 0x50, flags, 8192, 0)
        self._next[side] = max(self._next[side], start + len(payload) + bool(flags & (SYN | FIN)))
        self.packets.append((self.time_ns, ipv4(header + payload, 6, src=hosts[side], dst=hosts[1 - side])))
        return self.wait(0.001)

    def send(self, *parts, side=0):
        for part in parts:
            for at in range(0, len(part), self.size):
                self.segment(side, part[at : at + self.size])
        return self

    def reply(self, *parts):
        return self.send(*parts, side=1)

    def talk(self, *turns):
        for number, turn in enumerate(turns):
            self.send(turn, side=number % 2)
        return self

    def wait(self, seconds):
        self.time_ns += round(seconds * 1e9)
        return self

    def close(self):
        return self.segment(1, flags=FIN | ACK).segment(0, flags=FIN | ACK)


class WholeDissector(Dissector):
    """One that parses its messages itself."""

    def __init__(self, **options):
        self.lots, self.options = Lots(), ReadOptions(**options)
        super().__init__(self.lots, self.options)

    def finish(self, unknown_dialogues=True):
        super().finish()
        events, unparsed = parse(self.lots, replace(self.options, unknown_dialogues=unknown_dialogues), ALL)
        self.unparsed = self.lots.unparsed + unparsed
        return stack_events([events, *({lot.event_type: tables_of(lot.rows, ALL)[0]} for lot in self.lots.events)])


def dissector_of(packets, snap_length=None, batch=1 << 15, link=RAW_IP, **options):
    """Packets without a time are a millisecond apart."""
    packets = getattr(packets, "packets", packets)
    timed = [each if isinstance(each, tuple) else (at * MILLISECOND, each) for at, each in enumerate(packets)]
    dissector, conversations = WholeDissector(**options), Conversations()
    for first in range(0, len(timed), batch):
        times, contents = zip(*timed[first : first + batch], strict=True)
        frames, kept = np.zeros(len(times), FRAME), [content[:snap_length] for content in contents]
        frames["time_ns"], frames["link"] = np.array(times) + START_NS, link
        frames["captured"], frames["wire"] = list(map(len, kept)), list(map(len, contents))
        frames["start"] = np.cumsum(frames["captured"]) - frames["captured"]
        dissector.add(conversations.number(decode(np.frombuffer(bytearray().join(kept), np.uint8), frames)[0]))
    return dissector


def dissect(packets, **options):
    return dissector_of(packets, **options).finish()


def cells(events, event_type, *names):
    def plain(value):
        if isinstance(value, bytes):
            return str(ip_address(value).ipv4_mapped or ip_address(value))
        return value

    found = events[event_type].select(names).to_pylist() if event_type in events else []
    return [tuple(map(plain, row.values())) if len(names) > 1 else plain(row[names[0]]) for row in found]


def sized(content, width):
    return len(content).to_bytes(width) + content


def dns_name(name):
    return b"".join(sized(label.encode(), 1) for label in name.split(".")) + b"\0"


def dns(name, qtype=1, answers=None, rcode=0, identity=7):
    """A reply if it has `answers`, which are pairs of a type and a value."""
    flags = 0x0100 if answers is None else 0x8180 | rcode
    records = [b"\xc0\x0c" + struct.pack("!HHI", kind, 1, 60) + sized(value, 2) for kind, value in answers or ()]
    header = struct.pack("!6H", identity, flags, 1, len(records), 0, 0)
    return header + dns_name(name) + struct.pack("!HH", qtype, 1) + b"".join(records)


def _head(line, body, headers):
    lines = [line, *(f"{name.replace('_', '-').title()}: {value}" for name, value in headers.items())]
    if body and "transfer_encoding" not in headers and "content_length" not in headers:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + body


def request(uri="/", method="GET", body=b"", **headers):
    return _head(f"{method} {uri} HTTP/1.1", body, {"host": "example.org"} | headers)


def response(status=200, body=b"", **headers):
    return _head(f"HTTP/1.1 {status} Reason", body, headers if body or headers else {"content_length": 0})


def chunked(*chunks):
    return b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (*chunks, b""))


def words(*values):
    return struct.pack(f"!{len(values)}H", *values)


def record(content, kind=22):
    return bytes([kind, 3, 3]) + sized(content, 2)


def _hello(kind, session, middle, extensions):
    listed = b"".join(words(number) + sized(value, 2) for number, value in extensions.items())
    return bytes([kind]) + sized(b"\3\3" + bytes(range(32)) + sized(session, 1) + middle + sized(listed, 2), 3)


def client_hello(name="example.org", session=b"", padding=20):
    """With the offer of the example in JA4's specification."""
    ciphers = words(0x0A0A, 0x1301, 0x1302, 0x1303, 0xC02B, 0xC02F, 0xC02C, 0xC030, 0xCCA9, 0xCCA8, 0xC013, 0xC014)
    extensions = {0x1A1A: b"", 0x15: bytes(padding), 0: sized(b"\0" + sized(name.encode(), 2), 2)}
    extensions |= dict.fromkeys((0x1B, 0x33, 0x4469, 0x17, 0x2D, 5, 0x23, 0x12, 0xFF01, 0xB, 0xA), b"")
    extensions[0x10] = sized(b"\2h2\x08http/1.1", 2)
    extensions[0xD] = sized(words(0x403, 0x804, 0x401, 0x503, 0x805, 0x501, 0x806, 0x601), 2)
    extensions[0x2B] = sized(words(0x7A7A, 0x304, 0x303), 1)
    return _hello(1, session, sized(ciphers + words(0x9C, 0x9D, 0x2F, 0x35), 2) + b"\1\0", extensions)


def server_hello(session=b"", extensions=None):
    return _hello(2, session, b"\x13\1\0", extensions or {})


@cache
def certificate(subject="example.org", issuer="Authority", names=()):
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={name},O=Example") for name in (subject, issuer))
    period = datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, *period)
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(list(map(x509.DNSName, names))), critical=False)
    return builder.sign(key, None).public_bytes(serialization.Encoding.DER)


def chain(*certificates):
    return b"\x0b" + sized(sized(b"".join(sized(each, 3) for each in certificates), 3), 3)


def crypto_frame(offset, content):
    return b"\6" + words(0x4000 | offset, 0x4000 | len(content)) + content


def quic_initial(frames, number=0, version=1, first_id=b"firstid!", connection_id=None):
    def expand(secret, label, size):
        return HKDFExpand(hashes.SHA256(), size, words(size) + sized(b"tls13 " + label, 1) + b"\0").derive(secret)

    salt = "38762cf7f55934b34d179ae6a4c80cadccbb7f0a" if version == 1 else "0dede3def700a6db819381be6e269dcbf9bd2ed9"
    secret = HKDF(hashes.SHA256(), 32, bytes.fromhex(salt), b"\0\x20\x0ftls13 client in\0").derive(first_id)
    prefix, first = (b"quic ", 0xC0) if version == 1 else (b"quicv2 ", 0xD0)
    key, iv, protection = (
        expand(secret, prefix + name, size) for name, size in ((b"key", 16), (b"iv", 12), (b"hp", 16))
    )
    payload = frames.ljust(1160, b"\0")
    middle = version.to_bytes(4) + sized(connection_id or first_id, 1) + b"\0\0" + words(0x4000 | len(payload) + 17)
    sealed = AESGCM(key).encrypt(iv[:-1] + bytes([iv[-1] ^ number]), payload, b"%c%b%c" % (first, middle, number))
    mask = Cipher(algorithms.AES(protection), modes.ECB()).encryptor().update(sealed[3:19])
    return b"%c%b%c%b" % (first ^ mask[0] & 15, middle, number ^ mask[1], sealed)


def ssh(exchanges, client="OpenSSH_9.6", cipher="chacha20-poly1305@openssh.com", mac="hmac-sha1", accept=44):
    """Each exchange after SERVICE_ACCEPT is two sizes, and perhaps the seconds that the server takes."""
    lists = ["curve25519-sha256", "ssh-ed25519", cipher, cipher, mac, mac, "none", "none", "", ""]
    offer = sized(b"\4\x14" + bytes(16) + b"".join(sized(each.encode(), 4) for each in lists) + bytes(9), 4)
    connection = Connection(22).talk(f"SSH-2.0-{client}\r\n".encode(), b"SSH-2.0-OpenSSH_8.9\r\n", offer, offer)
    connection.talk(b"k" * 48, b"k" * 508).send(b"n" * 16)
    for asked, answered, *seconds in [(accept, accept), *exchanges]:
        connection.send(b"e" * asked).wait(sum(seconds)).reply(b"e" * answered)
    return connection


def dhcp(action, options=(), given="0.0.0.0", mac=b"\2\0\0\0\0\x09"):
    header = struct.pack("!4BI8x4s8x6s", 2 if action in (2, 5, 6) else 1, 1, 6, 0, 99, ip_address(given).packed, mac)
    listed = b"".join(bytes([code]) + sized(value, 1) for code, value in [(53, bytes([action])), *options])
    return header.ljust(236, b"\0") + b"\x63\x82\x53\x63" + listed + b"\xff"


def arp(operation, mac, sender, target):
    return words(1, 0x800, 0x604, operation) + mac + ip_address(sender).packed + bytes(6) + ip_address(target).packed
