import pytest

from tests.flows.captures.builders import CLIENT, udp
from tests.protocols.builders import (
    Connection,
    cells,
    certificate,
    chain,
    client_hello,
    crypto_frame,
    dissect,
    dissector_of,
    quic_initial,
    record,
    server_hello,
    sized,
)

JA4 = "13d1516h2_8daaf6152771_e5627efa2ab1"  # of the example in its specification
CIPHER_TEXT = record(b"\1", 20) + record(b"\x0b" * 40) + record(b"x" * 900, 23)


def records(content, size):
    return b"".join(record(content[at : at + size]) for at in range(0, len(content), size))


@pytest.mark.parametrize(("segment", "record_size"), [(1460, 9999), (1, 9999), (1460, 7), (33, 101)])
def test_a_handshake_is_read_however_it_is_split(segment, record_size):
    answer = server_hello(extensions={16: sized(b"\2h2", 2)}) + chain(certificate(), certificate("Authority"))
    turns = records(client_hello("Example.org"), record_size), records(answer, record_size)
    client_certificate = record(chain(certificate("client")))
    events = dissect(Connection(8444, size=segment).talk(*turns, client_certificate + CIPHER_TEXT, CIPHER_TEXT))
    expected = {
        "service": "tls",
        "version": "TLSv12",
        "server_name": "example.org",
        "ja4": f"t{JA4}",
        "next_protocol": "h2",
        "resumed": False,
        "subject": "CN=example.org,O=Example",
        "issuer": "CN=Authority,O=Example",
        "self_signed": False,
        "chain_length": 2,
        "not_valid_before_ms": 1_577_836_800_000,
        "not_valid_after_ms": 1_609_459_200_000,
        "sni_matches_cert": True,
    }
    assert events["tls"].select(list(expected)).to_pylist() == [expected]


@pytest.mark.parametrize(("name", "matches"), [("w.a.org", True), ("v.w.a.org", False), ("own", False)])
def test_a_wildcard_covers_one_label(name, matches):
    answer = server_hello() + chain(certificate("own", "own", ("*.a.org",)))
    events = dissect(Connection(443).talk(record(client_hello(name)), record(answer)))
    assert cells(events, "tls", "self_signed", "sni_matches_cert") == [(True, matches)]


@pytest.mark.parametrize(
    ("extensions", "expected"),
    [({}, ("TLSv12", True)), ({43: b"\3\4"}, ("TLSv13", False)), ({43: b"\3\4", 41: b"\0\0"}, ("TLSv13", True))],
)
def test_resumption(extensions, expected):
    turns = record(client_hello(session=b"s" * 32)), record(server_hello(b"s" * 32, extensions))
    assert cells(dissect(Connection(443).talk(*turns)), "tls", "version", "resumed") == [expected]


def test_a_cut_hello_has_its_name_but_no_fingerprint():
    events = dissect(Connection(443).send(record(client_hello())), snap_length=40 + 150)
    assert cells(events, "tls", "server_name", "ja4", "version") == [("example.org", None, None)]


def test_a_malformed_certificate_is_counted():
    dissector = dissector_of(Connection(443).talk(record(client_hello()), record(server_hello() + chain(b"0" * 99))))
    assert cells(dissector.finish(), "tls", "subject", "chain_length") == [(None, 1)]
    assert dissector.unparsed == {"tls": 1}


def test_a_stream_that_is_joined_late_is_named_and_gives_no_event():
    events = dissect(Connection(443, handshake=False).talk(b"", b"tail" * 99, record(b"x" * 99, 23)))
    assert "tls" not in events
    assert cells(events, "dialogue", "src_ip", "service") == [(CLIENT, "tls")]


@pytest.mark.parametrize("version", [1, 0x6B3343CF])
def test_a_quic_hello_is_put_together_from_shuffled_frames(version):
    hello, acknowledgement = client_hello(padding=1200), b"\2\0\0\0\0"
    first = quic_initial(crypto_frame(900, hello[900:]) + b"\1\0\0" + crypto_frame(0, hello[:20]), 0, version)
    second = quic_initial(acknowledgement + crypto_frame(10, hello[10:900]), 1, version, connection_id=b"server")
    events = dissect([udp(40000, 4433, each) for each in (first, second, second)])
    assert cells(events, "tls", "service", "version", "server_name", "ja4") == [
        ("quic", "TLSv13", "example.org", f"q{JA4}")
    ]


def test_a_quic_packet_that_does_not_decrypt_is_counted():
    dissector = dissector_of([udp(40000, 443, quic_initial(crypto_frame(0, client_hello()))[:-3] + b"bad")])
    assert "tls" not in dissector.finish()
    assert dissector.unparsed == {"tls": 1}
