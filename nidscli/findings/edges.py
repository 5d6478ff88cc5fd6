"""The flows that show a finding best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, take
from nidscli.features.orientation import began_at_server
from nidscli.findings.finding import Edge, moments
from nidscli.findings.suspects import logit
from nidscli.findings.traffic import PORT_PROTOCOLS, Traffic
from nidscli.flows.addresses import as_addresses, host_texts
from nidscli.flows.community_ids import community_ids
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress
from nidscli.protocols.events import FLOW
from nidscli.scoring.scores import Scores

if TYPE_CHECKING:
    from nidscli.flows.captures.applications import Application

TOP_EDGES = 10
_AT_ONCE = 8192  # edges, which bounds the memory of their columns
_SORTED_WHOLE = 200  # so few flows are sorted sooner than partitioned
_NUMBERS = ("src_port", "dst_port", "protocol", "icmp_type", "icmp_code")
_IDENTIFYING = ("src_ip", "dst_ip", "protocol", "src_port", "dst_port", "icmp_type", "icmp_code")
_COUNTS = ("src2dst_packets", "src2dst_bytes", "dst2src_packets", "dst2src_bytes")


def edge_rank(score: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """The logarithm of a flow's odds of being an attack times its attention."""
    return logit(score) + np.log(np.maximum(attention, 1e-6))


def top_rows(rows: np.ndarray, ranks: np.ndarray, count: int = TOP_EDGES) -> np.ndarray:
    """The best of `rows`, best first; of equals, the earliest."""
    rank = ranks[rows]
    if len(rows) > _SORTED_WHOLE + count:
        contenders = rank >= np.partition(rank, -count)[-count]
        rows, rank = rows[contenders], rank[contenders]
    return rows[(-rank).argsort(kind="stable")[:count]]


def top_edges(
    traffics: Sequence[Traffic], scores: Scores, captures: Sequence[Source], named: int, progress: Progress
) -> list[list[Edge]]:
    """For each incident. nDPI names the applications of the first `named`, which takes a pass over the captures."""
    ranks = edge_rank(scores.score, scores.attention)
    tops = [top_rows(traffic.rows, ranks) for traffic in traffics]
    rows, ends = np.concatenate(tops), np.cumsum([len(top) for top in tops]).tolist()
    store, edges = traffics[0].store, list[Edge]()
    first = max(ends[named - 1] if named else 0, _AT_ONCE)
    for some in np.split(rows, range(first, len(rows), _AT_ONCE)):
        flows, applications = store.flows_as_read(some), {}
        if named and not edges and (captures or flows.names):
            from nidscli.flows.captures.applications import name_applications

            applications = name_applications(captures, flows, np.arange(ends[named - 1]), progress)
        edges += describe_edges(flows, scores.score[some], scores.attention[some], applications)
    return [edges[end - len(top) : end] for top, end in zip(tops, ends, strict=True)]


def describe_edges(
    flows: FlowTable, score: np.ndarray, attention: np.ndarray, applications: Mapping[int, "Application"]
) -> list[Edge]:
    """An Edge for each row of a small table."""
    columns = {name: _shared(flows[name], _numbers) for name in (*_NUMBERS, *_COUNTS)}
    for end in ("src_ip", "dst_ip"):
        hosts, places = np.unique_inverse(flows[end])
        texts = [None] * int((hosts == MISSING).sum()) + host_texts(flows.hosts[hosts[hosts != MISSING]]).to_pylist()
        columns[end] = [texts[place] for place in places.tolist()]
    columns |= {
        "first_seen": _shared(flows[FIRST_SEEN], moments),
        "last_seen": _shared(flows[LAST_SEEN], moments),
        "score": _shared(score.astype(float).round(4), _numbers),
        "attention": _shared(attention.astype(float).round(3), _numbers),
        "community_id": _community_ids(flows, columns),
        "from_server": began_at_server(flows).tolist(),
        "application": [None] * len(flows),
        **{name: flows.text(name).to_pylist() for name in ("service", "server_name")},
    }
    for row, application in applications.items():
        columns["application"][row] = application.name
        columns["server_name"][row] = application.server_name or columns["server_name"][row]
    return list(map(Edge, *(columns[field.name] for field in fields(Edge))))


def _shared(values: np.ndarray, convert: Callable[[np.ndarray], list[Any]]) -> list[Any]:
    """As Python's objects, of which equal values share one."""
    distinct, places = np.unique_inverse(values)
    return np.array(convert(distinct), object)[places].tolist()


def _numbers(values: np.ndarray) -> list[float | None]:
    return [None if value == MISSING else value for value in values.tolist()]


def _community_ids(flows: FlowTable, columns: dict[str, list[Any]]) -> list[str | None]:
    """Those with ports are made all at once, and the few others by the library."""
    tuples = {end: take(as_addresses(flows.hosts), flows[end]) for end in ("src_ip", "dst_ip")}
    tuples |= {name: from_numpy(flows[name]) for name in ("src_port", "dst_port", "protocol")}
    tuples[FLOW] = from_numpy(np.full(len(flows), MISSING))
    ids = community_ids(pa.Table.from_arrays(list(tuples.values()), list(tuples)), flows).to_pylist()
    return [known or community_id(*(columns[name][row] for name in _IDENTIFYING)) for row, known in enumerate(ids)]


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
    from communityid import CommunityID, FlowTuple

    return CommunityID().calc(FlowTuple(protocol, src_ip, dst_ip, *ports))
