"""Captures that hold one protocol or one attack again and again, and Zeek's protocol logs made long."""

import re
from random import Random

import numpy as np

from nidscli.flows.streams import Source
from tests.flows.captures.builders import CLIENT, SERVER, START_NS, pcap, tcp, timed, udp
from tests.protocols.builders import ACK, RST, SYN, Connection, dns, request, response
from tests.protocols.enterprise.builders import Smb2, ntlm, spnego
from tests.protocols.enterprise.dialogues import smb2_turns

SERIAL = "1234567"  # each copy has its own number in this place, so that its names differ
_BACK = {"src": SERVER, "dst": CLIENT}
_AT_ONCE = 5000  # copies
_BROWSER = {
    "user_agent": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/124.0",
    "accept": "text/html,application/xhtml+xml,*/*;q=0.8",
    "accept_encoding": "gzip, deflate",
    "accept_language": "en-US,en;q=0.9",
    "cookie": "theme=dark; visits=12",
}


def _dns():
    name = f"host{SERIAL}.example.org"
    reply = dns(name, answers=[(5, b"\3cdn\xc0\x0c"), (1, b"\xc0\0\2\7"), (1, b"\xc0\0\2\x08")])
    return timed([udp(payload=dns(name)), udp(53, 40000, reply, **_BACK)])


def _http():
    connection, page = Connection(80), f"http://example.org/news/{SERIAL}"
    for path in ("index.html", "style.css", "app.js?v=3", "logo.png", "feed?page=2&sort=new"):
        asked = request(f"/news/{SERIAL}/{path}", referer=page, **_BROWSER)
        connection.talk(asked, response(body=b"<html>" + b"text " * 60, content_type="text/html", server="nginx"))
    return connection.close().packets


def _smb():
    smb = Smb2()
    exchanges = [smb.login(spnego(ntlm("ann"))), smb.connect(r"\\SRV\files")]
    for file in range(1, 9):
        exchanges += [
            smb.open(f"reports\\{SERIAL}-{file}.txt", file, 400),
            smb.read(file, b"text " * 80),
            smb.close(file),
        ]
    return Connection(445).talk(*smb2_turns(*exchanges)).close().packets


def _scan():
    probes = ((tcp(40000, port, SYN), tcp(port, 40000, RST | ACK, **_BACK)) for port in range(20, 80))
    return timed([packet for probe in probes for packet in probe])


TEMPLATES = {"dns": _dns, "http": _http, "smb": _smb, "scans": _scan}


def copies(kind, count):
    """One after another. Each has its own client; a scan has its own target too, and so is a finding of its own."""
    packets = TEMPLATES[kind]()
    content, period_us = pcap(packets), packets[-1][0] // 1000 + 1000
    yield content[:24]
    template, starts = content[24:], np.cumsum([0, *(16 + len(packet) for _, packet in packets[:-1])])
    for first in range(0, count, _AT_ONCE):
        numbers = np.arange(first, min(first + _AT_ONCE, count))
        block = np.tile(np.frombuffer(template, np.uint8), (len(numbers), 1))
        clients = 0x0A100000 + (numbers if kind == "scans" else numbers % 2000)
        servers = 0x0A800000 + (numbers if kind == "scans" else numbers % 7)
        for start, (time_ns, packet) in zip(starts, packets, strict=True):
            asks, times_us = packet[15] == 1, (START_NS + time_ns) // 1000 + numbers * period_us
            for at, values, kind_of_value in (
                (0, times_us // 10**6, "<u4"),
                (4, times_us % 10**6, "<u4"),
                (28 if asks else 32, clients, ">u4"),
                (32 if asks else 28, servers, ">u4"),
                (36 if asks else 38, 32768 + numbers // 2000, ">u2"),
            ):
                cells = values.astype(kind_of_value).view(np.uint8).reshape(len(numbers), -1)
                block[:, start + at : start + at + cells.shape[1]] = cells
        digits = numbers[:, None] // 10 ** np.arange(len(SERIAL))[::-1] % 10 + ord("0")
        for width, serial in enumerate((SERIAL.encode(), SERIAL.encode("utf-16-le")), 1):
            for found in re.finditer(serial, template):
                block[:, found.start() : found.end() : width] = digits
        yield block.tobytes()


def repeated_log(path, rows):
    """A real log of Zeek's, hour after hour, with a new uid in each copy."""
    with Source(str(path)).open() as stream:
        lines = stream.read().splitlines(keepends=True)
    yield from (line for line in lines if line.startswith(b"#") and not line.startswith(b"#close"))
    cut = [re.fullmatch(rb"(?s)(.*?)(\d{10})(\.\d+\tC)\w{4}(.*)", line).groups() for line in lines if line[:1] != b"#"]
    for copy in range(rows // len(cut)):
        yield b"".join(b"%b%d%b%04x%b" % (a, int(time) + 3600 * copy, b, copy, c) for a, time, b, c in cut)


def indicators(form, count):
    random = Random(0)

    def domain():
        return f"{random.randbytes(6).hex()}.example"

    kinds = (
        lambda: f"100.{'.'.join(map(str, random.randbytes(3)))}",
        domain,
        lambda: f"http://{domain()}/{random.randbytes(8).hex()}.exe",
        lambda: f"hxxp://{domain().replace('.', '[.]')}/a",
        lambda: random.randbytes(32).hex(),
    )
    line = {
        "mixed": lambda: random.choice(kinds)(),
        "csv": lambda: f'"2024-01-01 10:00:00","{random.choice(kinds)()}","A loader, and more",75',
        "ipv6": lambda: f"2001:db8:1::{random.randbytes(8).hex(':', 2)}",
    }[form]
    return (f"{line()}\n".encode() for _ in range(count))
