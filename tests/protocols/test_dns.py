from ipaddress import ip_address

import pytest

from tests.flows.captures.builders import CLIENT, SERVER, udp
from tests.protocols.builders import Connection, cells, dissect, dissector_of, dns, dns_name, sized, words

BACK = {"src": SERVER, "dst": CLIENT}


def exchange(query, reply, port=53):
    return [udp(40000, port, query), udp(port, 40000, reply, **BACK)]


@pytest.mark.parametrize("port", [53, 8053])
def test_a_query_and_its_reply_are_one_event_on_any_port(port):
    answers = [(5, b"\3cdn\xc0\x10"), (1, bytes([192, 0, 2, 7])), (15, b"\0\5" + dns_name("mx.org")), (10, b"abc")]
    answers += [(16, b"\2hi\3you")]
    events = dissect(exchange(dns("WWW.Example.org"), dns("WWW.Example.org", answers=answers), port))
    told = ["cdn.example.org", "192.0.2.7", "mx.org", "<unknown type=10>", "TXT 2 hi TXT 3 you"]
    assert cells(events, "dns", "src_ip", "dst_port", "service", "query", "qtype", "rcode", "answers") == [
        (CLIENT, port, "dns", "www.example.org", 1, 0, told)
    ]


@pytest.mark.parametrize(
    "address", ["::", "::1", "1::", "2001:db8::1:0:0:1", "1:0:2:3:4:5:6:7", "1:0:0:2::3", "ff::a0"]
)
def test_ipv6_answers_are_in_canonical_form(address):
    reply = dns("a.org", 28, [(28, ip_address(address).packed)])
    assert cells(dissect(exchange(dns("a.org", 28), reply)), "dns", "answers") == [[address]]


def test_replies_find_their_queries_by_id_and_name():
    queries = [dns("a.org"), dns("b.org"), dns("c.org", identity=8), dns("d.org", identity=9)]
    replies = [words(8, 0x8185, 0, 0, 0, 0), dns("a.org", answers=[], rcode=3), dns("b.org", answers=[])]
    packets = [udp(payload=query) for query in queries] + [udp(53, 40000, reply, **BACK) for reply in replies]
    assert cells(dissect(packets), "dns", "query", "rcode", "answers") == [
        ("a.org", 3, []),
        ("b.org", 0, []),
        ("c.org", 5, []),
        ("d.org", None, None),
    ]


@pytest.mark.parametrize("size", [1, 25, 1460])
def test_every_message_over_tcp_counts(size):
    names = ["a.org", "b.org"]
    queries, replies = (b"".join(sized(dns(name, answers=each), 2) for name in names) for each in (None, []))
    packets = Connection(53, size=size).talk(queries, replies)
    assert cells(dissect(packets), "dns", "query", "rcode") == [("a.org", 0), ("b.org", 0)]


def test_the_answer_to_a_multicast_query_names_who_gave_it():
    answer = udp(5355, 40000, dns("wpad", answers=[(1, bytes([10, 0, 0, 2]))]), **BACK)
    events = dissect([udp(40000, 5355, dns("wpad"), dst="224.0.0.252"), answer])
    assert cells(events, "dns", "service", "src_ip", "dst_ip", "answers") == [
        ("llmnr", CLIENT, "224.0.0.252", None),
        ("llmnr", CLIENT, SERVER, ["10.0.0.2"]),
    ]


def test_an_mdns_announcement_is_its_senders():
    message = words(0, 0x8400, 0, 1, 0, 0) + dns_name("büro.local") + words(1, 1, 0, 9, 4, 0x0A00, 1)
    events = dissect([udp(5353, 5353, message, dst="224.0.0.251")])
    assert cells(events, "dns", "service", "src_ip", "query", "answers") == [("mdns", CLIENT, "büro.local", [CLIENT])]


@pytest.mark.parametrize(("flags", "answers"), [(0, [CLIENT]), (0x8000, None)])
def test_a_netbios_registration_gives_a_unique_names_address(flags, answers):
    name = "".join(chr(65 + (byte >> 4)) + chr(65 + (byte & 15)) for byte in b"DESK-7".ljust(16))
    message = words(1, 0x2910, 1, 0, 0, 1) + dns_name(name) + words(32, 1, 0xC00C, 32, 1, 0, 9, 6, flags, 0x0A00, 1)
    events = dissect([udp(137, 137, message, dst="10.0.0.255")])
    assert cells(events, "dns", "service", "query", "answers") == [("nbns", "DESK-7", answers)]


def test_a_name_that_the_snap_length_cut_is_marked():
    events = dissect([udp(payload=dns("abcdefghij.klmnopqrst.org"))], snap_length=28 + 12 + 15)
    assert cells(events, "dns", "query", "qtype") == [("abcdefghij.klm…", None)]


def test_bytes_that_are_not_utf8_are_escaped():
    packets = [udp(payload=dns(name).replace(b"#", b"\xfd")) for name in ("é.org", "a#.org", "b.org")]
    assert cells(dissect(packets), "dns", "query") == ["é.org", "a\\xfd.org", "b.org"]


@pytest.mark.parametrize("name", [b"\xc0\x0c", b"\1a\xc0\x0c", (b"\x3f" + b"a" * 63) * 5 + b"\0"])
def test_loops_and_overlong_names_are_counted_and_give_no_event(name):
    dissector = dissector_of([udp(payload=words(1, 0x100, 1, 0, 0, 0) + name + words(1, 1))])
    assert "dns" not in dissector.finish()
    assert dissector.unparsed == {"dns": 1}


def test_pointers_cannot_multiply_a_message_into_text():
    name = ".".join(["a" * 60] * 4)
    message = words(0, 0, 64, 0, 0, 0) + dns_name(name) + words(1, 1) + words(0xC00C, 1, 1) * 63
    assert len(name) < len("".join(cells(dissect([udp(5353, 5353, message)]), "dns", "query"))) < 9 * len(message)


def test_past_the_cap_on_text_messages_are_counted(monkeypatch):
    monkeypatch.setattr("nidscli.protocols.dns.parser.MAX_TEXT_BYTES", 1)
    monkeypatch.setattr("nidscli.flows.dissection.messages._OUTPUT_MESSAGES", 5)
    monkeypatch.setattr("nidscli.flows.dissection.parsing._LEAST_BYTES", 1)
    dissector = dissector_of([udp(payload=dns("a.org"))] * 9)
    assert (len(dissector.finish()["dns"]), dissector.unparsed) == (2, {"dns": 7})


def test_answers_are_capped():
    reply = dns("a" * 60 + ".org", answers=[(5, b"\xc0\x0c")] * 4000)
    assert [len(answers) for answers in cells(dissect([udp(53, 40000, reply)] * 50), "dns", "answers")] == [64] * 50
