"""Sound traffic of each common protocol, as timed IP packets."""

import gzip
from base64 import b64encode
from random import Random

from tests.flows.captures.builders import CLIENT, SERVER, ipv4, timed, udp
from tests.protocols import builders
from tests.protocols.builders import Connection, chunked, client_hello, dns, record, request, response, sized

SECRET = "hunter2"
_NOISE, _BACK = Random(0).randbytes(4000), {"src": SERVER, "dst": CLIENT}
_FORM = b'--b\r\nContent-Disposition: form-data; filename="a.php"\r\n\r\n<?php 1; ?>\r\n--b--\r\n'


def samples():
    reply = dns("a.example.org", answers=[(5, b"\1b\xc0\x0e"), (1, b"\n\0\0\1"), (28, bytes(16)), (16, b"\2hi")])
    credentials = b64encode(f"ann:{SECRET}".encode()).decode()
    web = [
        *(request("/a.exe", cookie=f"id={SECRET}"), response(body=b"MZ" + _NOISE, set_cookie=f"id={SECRET}")),
        *(request("/in", "POST", f"user=ann&password={SECRET}&go=1".encode()), response(401)),
        *(request("/", authorization=f"Basic {credentials}"), response(403, b"<html>" + b"a" * 3000)),
        *(request("/up", "POST", _FORM, authorization=f"Bearer {SECRET}"), response(204)),
        *(request("/z"), response(body=gzip.compress(b"z" * 999, mtime=0), content_encoding="gzip")),
        *(request("/c"), response(body=chunked(b"text" * 9, b"more" * 9), transfer_encoding="chunked")),
    ]
    handshake = builders.server_hello(b"s" * 32) + builders.chain(builders.certificate())
    hello, secured = client_hello(padding=1200), record(b"\1", 20) + record(_NOISE, 23)
    initials = [builders.quic_initial(builders.crypto_frame(at, hello[at : at + 900]), at // 900) for at in (0, 900)]
    pings = [ipv4(b"\x08" + bytes(7) + _NOISE[:99], 1), ipv4(bytes(8) + _NOISE[:99], 1, **_BACK)]
    lease = builders.dhcp(5, [(12, b"desk"), (3, b"\n\0\0\2"), (81, b"\4\0\0\1a")], CLIENT)
    return {
        "dns": timed([udp(payload=dns("a.example.org")), udp(53, 40000, reply, **_BACK)]),
        "dns over tcp": Connection(53, 41001).talk(sized(dns("a.example.org"), 2), sized(reply, 2)).packets,
        "http": Connection(80, 41002).talk(*web).close().packets,
        "tls": Connection(443, 41003, size=300).talk(record(hello), record(handshake), secured, secured).packets,
        "quic": timed([udp(41004, 443, initial) for initial in initials]),
        "ssh": builders.ssh([(68, 52), (148, 52, 2.0), (148, 28), (112, 628)]).packets,
        "dhcp": timed([udp(67, 68, lease, **_BACK)]),
        "unknown": Connection(4444, 41005).talk(b"", b"$ ", _NOISE[:300]).wait(5).reply(b"uid=0\n").packets,
        "ping": timed(pings),
    }
