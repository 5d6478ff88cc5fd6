"""The flows that show a finding best."""

from typing import Any

import numpy as np
from communityid import CommunityID, FlowTuple

from nidscli.findings.finding import Edge, moment
from nidscli.findings.grouping import logit
from nidscli.findings.traffic import PORT_PROTOCOLS
from nidscli.flows.addresses import unpack_address
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING, FlowTable

TOP_EDGES = 10
_NUMBERS = ("src_port", "dst_port", "protocol", "icmp_type", "icmp_code")
_COUNTS = ("src2dst_packets", "src2dst_bytes", "dst2src_packets", "dst2src_bytes")


def edge_rank(score: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """The logarithm of a flow's odds of being an attack times its attention."""
    return logit(score) + np.log(np.maximum(attention, 1e-6))


def top_rows(rows: np.ndarray, score: np.ndarray, attention: np.ndarray, count: int = TOP_EDGES) -> np.ndarray:
    """The best of `rows`, best first; of equals, the earliest."""
    rank = edge_rank(score[rows], attention[rows])
    if len(rows) > count:
        contenders = rank >= np.partition(rank, -count)[-count]
        rows, rank = rows[contenders], rank[contenders]
    return rows[np.argsort(-rank, kind="stable")[:count]]


def describe_edges(flows: FlowTable, score: np.ndarray, attention: np.ndarray) -> list[Edge]:
    """An Edge for each row of a small table."""
    columns = {name: flows[name].tolist() for name in (*_NUMBERS, *_COUNTS, "src_ip", "dst_ip", FIRST_SEEN, LAST_SEEN)}
    edges = []
    for row in range(len(flows)):
        flow = {name: None if column[row] == MISSING else column[row] for name, column in columns.items()}
        ends: dict[str, Any] = {
            end: None if flow[end] is None else str(unpack_address(flows.hosts[flow[end]]))
            for end in ("src_ip", "dst_ip")
        }
        numbers = {name: flow[name] for name in _NUMBERS}
        edges.append(
            Edge(
                **ends,
                **numbers,
                **{name: flow[name] for name in _COUNTS},
                first_seen=moment(columns[FIRST_SEEN][row]),
                last_seen=moment(columns[LAST_SEEN][row]),
                score=round(float(score[row]), 4),
                attention=round(float(attention[row]), 3),
                community_id=community_id(**ends, **numbers),
            )
        )
    return edges


def community_id(
    src_ip: str | None,
    dst_ip: str | None,
    protocol: int | None,
    src_port: int | None = None,
    dst_port: int | None = None,
    icmp_type: int | None = None,
    icmp_code: int | None = None,
) -> str | None:
    """None where the input lacks a part of it."""
    ports = (icmp_type, icmp_code) if protocol in (ICMP, ICMPV6) else (src_port, dst_port)
    if protocol not in (ICMP, ICMPV6, *PORT_PROTOCOLS):
        ports = (None, None)
    elif None in ports:
        return None
    if None in (src_ip, dst_ip, protocol):
        return None
    return CommunityID().calc(FlowTuple(protocol, src_ip, dst_ip, *ports))
