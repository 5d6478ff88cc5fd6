import numpy as np
import pytest

from nidscli.features.orientation import began_at_server, turn
from nidscli.flows.table import ACK, ICMP, ICMPV6, MISSING, PSH, RST, SYN, TCP, UDP
from tests.features.builders import random_table, without
from tests.findings.builders import flow, table_of

DATA = ACK | PSH


@pytest.mark.parametrize(
    ("protocol", "ports", "flags", "answers", "turned"),
    [
        pytest.param(TCP, (50_000, 443), (DATA, DATA), 5, False, id="midstream from the client"),
        pytest.param(TCP, (443, 50_000), (DATA, DATA), 5, True, id="midstream from the server"),
        pytest.param(TCP, (9000, 50_000), (DATA, DATA), 5, True, id="midstream from a registered port"),
        pytest.param(TCP, (3306, 445), (DATA, DATA), 5, False, id="a client on a named port"),
        pytest.param(TCP, (443, 50_000), (SYN | DATA, DATA), 5, True, id="from the second packet of a handshake"),
        pytest.param(TCP, (443, 50_000), (MISSING, MISSING), 5, True, id="no flags"),
        pytest.param(TCP, (20, 50_000), (SYN | DATA, SYN | ACK), 5, False, id="active FTP"),
        pytest.param(TCP, (53, 50_000), (SYN, RST | ACK), 1, False, id="a SYN scan from port 53"),
        pytest.param(TCP, (80, 50_000), (ACK, RST), 1, False, id="an ACK scan from port 80"),
        pytest.param(UDP, (53, 50_000), (0, 0), 1, True, id="a DNS answer first"),
        pytest.param(UDP, (53, 50_000), (0, 0), 0, False, id="reflection"),
        pytest.param(UDP, (9000, 50_000), (0, 0), 1, False, id="peers"),
        pytest.param(UDP, (123, 123), (0, 0), 1, False, id="two servers"),
    ],
)
def test_who_is_the_client(protocol, ports, flags, answers, turned):
    columns = {"src2dst_tcp_flags": flags[0], "dst2src_tcp_flags": flags[1], "dst2src_packets": answers}
    table = table_of([flow("10.0.0.1", "10.0.0.2", ports[1], protocol=protocol, src_port=ports[0], **columns)])
    assert began_at_server(table).tolist() == [turned]


@pytest.mark.parametrize(("protocol", "request_type", "reply_type"), [(ICMP, 8, 0), (ICMPV6, 128, 129)])
def test_a_ping_belongs_to_the_host_that_asks(protocol, request_type, reply_type):
    pings = [
        flow("10.0.0.1", "10.0.0.2", 0, at, protocol=protocol, src_port=0, icmp_type=kind)
        for at, kind in enumerate((request_type, reply_type))
    ]
    assert began_at_server(table_of(pings)).tolist() == [False, True]


def test_turning_swaps_every_two_sided_column_and_undoes_itself():
    table = random_table(0)
    rows = np.arange(len(table)) % 3 == 0
    turned = turn(table, rows)
    for one, other in (("src_ip", "dst_ip"), ("dst_port", "src_port"), ("src2dst_bytes", "dst2src_bytes")):
        assert np.array_equal(turned[one], np.where(rows, table[other], table[one]))
    assert all(np.array_equal(turn(turned, rows)[name], column) for name, column in table.columns.items())


def test_a_column_that_only_one_side_has_moves_to_the_other():
    table = without(random_table(0), "dst2src_tcp_flags")
    turned = turn(table, np.ones(len(table), bool))
    assert np.array_equal(turned["dst2src_tcp_flags"], table["src2dst_tcp_flags"])
    assert (turned["src2dst_tcp_flags"] == MISSING).all()
