from ipaddress import ip_address

import numpy as np
import pytest

from nidscli.findings.edges import community_id, describe_edges, edge_rank, top_rows
from nidscli.flows.addresses import pack_address
from nidscli.flows.table import FlowTable
from nidscli.report.words import edge_ends

V6 = "fe80::200:86ff:fe05:80da", "fe80::260:97ff:fe07:69ea"


@pytest.mark.parametrize(
    ("ends", "expected"),
    [  # from the specification's baseline
        (("128.232.110.120", "66.35.250.204", 6, 34855, 80), "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
        (("66.35.250.204", "128.232.110.120", 6, 80, 34855), "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
        (("192.168.1.52", "8.8.8.8", 17, 54585, 53), "1:d/FP5EW3wiY1vCndhwleRRKHowQ="),
        (("192.168.170.8", "192.168.170.56", 132, 7, 7), "1:MP2EtRCAUIZvTw6MxJHLV7N7JDs="),
        (("192.168.0.89", "192.168.0.1", 1, 0, 0, 8, 0), "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="),
        (("192.168.0.1", "192.168.0.89", 1, 0, 0, 0, 0), "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="),
        ((*V6, 58, 0, 0, 135, 0), "1:dGHyGvjMfljg6Bppwm3bg0LO8TY="),
        (("10.1.12.1", "10.1.12.2", 46, 0, 0), "1:KHlLkgoJW7ifUTyTSgyVfkFHzKw="),
        (("10.0.0.1", "10.0.0.2", 1, 0, 0, None, None), None),
        ((None, None, 6, 1, 2), None),
    ],
)
def test_community_id(ends, expected):
    assert community_id(*ends) == expected


def test_edges_are_ranked_by_score_and_attention_together():
    score = np.array([0.99, 0.9, 0.9, 0.6, 0.9, 0.9], np.float32)
    attention = np.array([1, 1, 3, 3, 1, 50], np.float32)
    assert top_rows(np.arange(5), edge_rank(score, attention), count=4).tolist() == [0, 2, 1, 4]
    assert top_rows(np.arange(900), np.arange(900) % 300, count=4).tolist() == [299, 599, 899, 298]


def test_what_the_input_lacks_is_null():
    (edge,) = describe_edges(FlowTable(columns={}).with_columns(src2dst_bytes=[5]), np.ones(1), np.ones(1), {})
    assert edge.src2dst_bytes == 5 and edge.src_ip is edge.first_seen is edge.dst2src_bytes is edge.community_id is None


def test_a_flow_whose_start_was_missed_is_shown_with_its_client_first():
    hosts = np.array([pack_address(ip_address(host)) for host in ("10.0.0.1", "10.0.0.2")], np.uint64)
    flows = FlowTable(columns={}, hosts=hosts).with_columns(
        src_ip=[1], src_port=[445], dst_ip=[0], dst_port=[50000], protocol=[6], src2dst_packets=[9], dst2src_packets=[4]
    )
    (edge,) = describe_edges(flows, np.ones(1), np.ones(1), {})
    assert (edge.src_port, edge.from_server, edge.client_first().src2dst_packets) == (445, True, 4)
    assert edge_ends(edge) == "10.0.0.1:50000 -> 10.0.0.2:445 tcp"
