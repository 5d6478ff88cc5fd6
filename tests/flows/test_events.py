import numpy as np
import pytest

from nidscli.flows.events import take_flows
from nidscli.flows.lookups import LOOKUP_REACH_MS
from nidscli.flows.table import ACK, FIRST_SEEN
from nidscli.protocols.logs.services import service_name
from tests.flows.event_builders import CLIENT, OTHER, SERVER, event, flow, joined, lookup, packed

HOUR = 3_600_000
TURNED = {"src_ip": SERVER, "src_port": 443, "dst_ip": CLIENT, "dst_port": 50000}


def requests(events):
    return list(zip(events["http"]["uri"].to_pylist(), events["http"]["flow"].to_pylist(), strict=True))


def test_an_event_finds_the_flow_of_its_time_in_either_direction():
    flows = [flow(2 * HOUR, **TURNED), flow(HOUR), flow(HOUR, protocol=17)]
    times = {"late": HOUR + 130_000, "second": 2 * HOUR + 5, "first": HOUR + 5, "rounded": HOUR - 900, "early": 5}
    strangers = [event("http", 3 * HOUR, uri="stranger", src_ip="192.0.2.1")]
    _, events = joined(flows, [event("http", time, uri=uri) for uri, time in times.items()] + strangers)
    assert requests(events) == [
        ("early", -1),
        ("rounded", 0),
        ("first", 0),
        ("late", -1),
        ("second", 2),
        ("stranger", -1),
    ]


def test_a_uid_decides_and_the_flow_fills_in_what_the_row_left_out():
    flows = [flow(0, uid="Ca"), flow(10, uid="Cb"), flow(HOUR, uid="Ca")]
    bare = dict.fromkeys(("src_ip", "src_port", "dst_ip", "dst_port", "protocol"))
    rows = [event("http", 20, uri="a", uid="Ca", **bare), event("http", HOUR + 1, uri="again", uid="Ca")]
    _, events = joined(flows, [*rows, event("http", 30, uri="by its ends", uid="Cx", protocol=None)])
    assert requests(events) == [("a", 0), ("by its ends", 1), ("again", 2)]
    first = events["http"].to_pylist()[0]
    assert (first["src_ip"], first["dst_port"], first["protocol"]) == (packed(CLIENT), 443, 6)


def test_arp_does_not_belong_to_the_ping_that_follows_it():
    portless = {"src_port": None, "dst_port": None}
    rows = [event("address", 0, protocol=None, **portless), event("address", 1, protocol=1, **portless)]
    _, events = joined([flow(0, protocol=1, src_port=0, dst_port=0)], rows)
    assert events["address"]["flow"].to_pylist() == [-1, 0]


def test_a_request_that_a_capture_and_its_log_both_tell_of_is_one_event():
    rows = [event("http", 5, uri="logged", uid="Ca"), event("http", 5, uri="captured")]
    _, events = joined([flow(0), flow(HOUR)], [*rows, event("http", HOUR, uri="only logged", uid="Cb")])
    assert requests(events) == [("captured", 0), ("only logged", 1)]


def test_events_stay_with_their_flows():
    rows = [event("http", hour * HOUR, uri=str(hour)) for hour in range(4)]
    table, events = joined([flow(hour * HOUR, uid=f"C{hour}") for hour in range(3)], rows)
    taken, kept = take_flows(table, events, np.array([2, 0, 2]))
    assert taken.text("uid").to_pylist() == ["C2", "C0", "C2"]
    assert requests(kept) == [("0", 1), ("2", 0), ("2", 2), ("3", -1)]
    assert requests(take_flows(table, events, table[FIRST_SEEN] > HOUR, flowless=False)[1]) == [("2", 0)]
    assert take_flows(table, events, slice(0), flowless=False)[1] == {}


def test_a_password_in_a_host_header_is_not_part_of_the_servers_name():
    table, _ = joined([flow(0)], [event("http", 0, host="ann:p@ss@A.example:8080")])
    assert table.text("server_name").to_pylist() == ["a.example"]


def test_a_flow_names_its_server_before_a_look_up_does():
    flows = [flow(100, src_port=port) for port in (50000, 50001, 50002, 50003)]
    rows = [
        lookup(50, "Looked.Example", "alias.example", SERVER),
        event("tls", 101, service="tls", server_name="sni.example"),
        event("http", 101, src_port=50001, host="Host.Example.:8080"),
        event("http", 102, src_port=50001, host="later.example"),
        event("http", 101, src_port=50002, host=f"{SERVER}:443"),
    ]
    table, _ = joined(flows, rows)
    assert table.text("server_name").to_pylist() == ["sni.example", "host.example", *["looked.example"] * 2]
    assert table.text("service").to_pylist() == ["tls", "http", "http", None]


def test_the_look_up_that_led_to_a_flow():
    lookups = [lookup(0, "own.example", SERVER), lookup(10, "other.example", SERVER, client=OTHER)]
    lookups += [lookup(20, "client.example", CLIENT, client=OTHER), lookup(900, "after.example", SERVER)]
    flows = [
        flow(100),
        flow(101, src_ip="10.0.0.7"),
        flow(102, flags=ACK, **TURNED),
        flow(103, dst_ip="2001:db8::1"),
        flow(901 + LOOKUP_REACH_MS),
    ]
    names = joined(flows, lookups)[0].text("server_name").to_pylist()
    assert names == ["own.example", "other.example", "own.example", None, None]


def test_a_connection_keeps_its_names_across_timeouts_and_a_new_one_does_not():
    rows = [event("dialogue", 1, service="tls"), event("tls", 1, server_name="long.example")]
    table, _ = joined([flow(0), flow(HOUR, flags=ACK), flow(2 * HOUR), flow(3 * HOUR, flags=ACK)], rows)
    assert table.text("service").to_pylist() == ["tls", "tls", None, None]
    assert table.text("server_name").to_pylist() == ["long.example"] * 2 + [None] * 2


@pytest.mark.parametrize(
    ("listed", "name"),
    [
        ("dce_rpc,ntlm,gssapi,smb", "smb"),
        ("ntlm,dce_rpc", "dcerpc"),
        ("ssl,quic", "quic"),
        ("ssl", "tls"),
        ("krb_tcp", "kerberos"),
        ("-http,ssl", "tls"),
        ("failed", None),
    ],
)
def test_a_logs_word_for_a_service(listed, name):
    assert service_name(listed) == name
    assert joined([flow(0, service=listed)], [])[0].text("service").to_pylist() == [name]
