import importlib.util

import pytest

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.protocols.events import INTERNAL_COLUMNS
from tests.flows.captures.builders import CLIENT, SECOND, SERVER, ethernet, pcap, udp
from tests.protocols.builders import ETHERNET, Connection, cells, dissect
from tests.protocols.samples import SECRET, samples

EVERYTHING = sorted((packet for packets in samples().values() for packet in packets), key=lambda packet: packet[0])


def test_the_shape_of_an_unknown_protocol():
    connection = Connection(4444).reply(b"aaaa").wait(2).send(bytes(range(128, 256)) * 20).segment(0, b"again", back=5)
    (row,) = dissect(connection.reply(b"ok").wait(30).reply(b"beat"))["dialogue"].to_pylist()
    expected = {
        "service": None,
        "message_sizes": [-4, 2560, -2, -4],
        "message_pauses_ms": [0, 2001, 2, 30001],
        "client_messages": 1,
        "server_messages": 3,
        "client_turns_after_pause": 1,
        "server_turns_after_pause": 1,
        "client_printable": 0,
        "server_printable": 1,
        "client_entropy": 1,
        "server_entropy": 0,
    }
    assert {name: row[name] for name in expected} == expected


def test_only_the_first_messages_are_listed():
    events = dissect(Connection(4444).talk(*[b"ab", b"c"] * 50))
    assert cells(events, "dialogue", "message_sizes", "client_messages") == [([2, -1] * 8, 50)]


def test_datagrams_are_one_dialogue_until_they_time_out():
    packets = [(seconds * SECOND, udp(5000, 6000, b"beat")) for seconds in (0, 100, 300)]
    assert cells(dissect(packets), "dialogue", "message_sizes") == [[4, 4], [4]]


def test_a_ping_is_its_requesters_even_if_the_reply_is_seen_first():
    events = dissect(samples()["ping"][::-1])
    assert cells(events, "dialogue", "src_ip", "dst_ip", "message_sizes") == [(CLIENT, SERVER, [-99, 99])]


@pytest.mark.parametrize(
    ("packets", "service"),
    [
        ([udp(123, 123, b"\x23" + bytes(47))], "ntp"),
        ([udp(5000, 6000, b"\0\1\0\0\x21\x12\xa4\x42" + bytes(12))], "stun"),
        ([udp(5000, 1900, b"M-SEARCH * HTTP/1.1\r\n\r\n")], "ssdp"),
        (Connection(6881).send(b"\x13BitTorrent protocol").packets, "bittorrent"),
        (Connection(554).send(b"OPTIONS * RTSP/1.0\r\n\r\n").packets, "rtsp"),
        (Connection(53).send(b"whoami and other words\n").packets, None),
    ],
)
def test_services_are_known_by_content(packets, service):
    assert cells(dissect(packets), "dialogue", "service") == [service]


def test_results_do_not_depend_on_batches():
    assert dissect(EVERYTHING, batch=1, hash_files=True) == dissect(EVERYTHING, hash_files=True)


def test_no_secret_is_in_a_column_that_is_shown():
    for table in dissect(EVERYTHING, hash_files=True).values():
        assert SECRET not in str(table.drop_columns(set(INTERNAL_COLUMNS) & set(table.column_names)).to_pylist())


def test_a_capture_and_its_cut_form_give_the_same_events(shared, tmp_path):
    specification = importlib.util.spec_from_file_location("trim", shared / "tools/trim.py")
    specification.loader.exec_module(trim := importlib.util.module_from_spec(specification))
    (made := tmp_path / "made.pcap").write_bytes(
        pcap([(time_ns, ethernet(packet)) for time_ns, packet in EVERYTHING], ETHERNET)
    )
    # Secrets and MACs are replaced; chunk lines and the targets of neighbour advertisements are cut.
    changed = {"user", "password_number", "request_body", "mac", "sender_mac", "address", "response_body_len", "size"}
    for path in (made, shared / "formats/pcap/nfstream__android.pcap"):
        trim.trim(path, tmp_path / "cut.pcap.gz", bytes)
        whole, cut = (
            read_inputs([str(each)], ReadOptions(meter="compiled")).events for each in (path, tmp_path / "cut.pcap.gz")
        )
        assert whole.keys() == cut.keys() >= {"dns", "http", "tls", "dialogue"}
        for event_type, table in whole.items():
            names = [name for name in table.column_names if name not in changed]
            assert cells(cut, event_type, *names) == cells(whole, event_type, *names)


@pytest.mark.parametrize(
    ("segments", "opening"),
    [
        ([b"Microsoft Windows [Version 10.0.19045]\r\n"], "shell"),
        ([b"bash: no job control in this shell\n"], "shell"),
        ([b"\x1b]0;web@shop: ~\x07web@shop:~$ "], "shell"),
        ([b"Microsoft Windows XP [Version 5.1.2600]\r\n"], "shell"),
        ([b"# "], "shell"),
        ([b"id\n"], "command"),
        ([b"WHOAMI /all\r\n"], "command"),
        ([b"hello|DESKTOP-4K2J9QD|admin"], "host"),
        ([b"\0\0\3\0", b"MZ\x90\0" + bytes(200)], "program"),
        ([b"\x7fELF" + bytes(200)], "program"),
        ([b"identify yourself, please\n"], None),
        ([b"\1\2\3\4 Microsoft Corp"], None),
    ],
)
def test_what_the_first_bytes_of_an_unknown_protocol_show(segments, opening):
    packets = Connection(port=4444).reply(*segments).close()
    assert cells(dissect(packets), "dialogue", "client_opening", "server_opening") == [(None, opening)]
