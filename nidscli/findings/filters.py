"""Wireshark display filters.

A filter starts from what is short and telling: the hosts, the service and the time. It is then tried on the flow table,
and tightened for as long as it would also select flows that are not the finding's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from itertools import pairwise

import numpy as np

from nidscli.findings.tallies import distinct_values, is_among, run_starts, tally
from nidscli.findings.traffic import PORT_PROTOCOLS, PROTOCOL_NAMES, Traffic
from nidscli.findings.verdicts import holder_of_flows
from nidscli.flows.addresses import is_ipv4, unpack_address
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING, FlowTable
from nidscli.store.memory import KeyIndex, Store

_SHORT_LIST = 8  # a list this short is always given
_MOST_ITEMS = 1500  # in all the lists for one protocol, which keeps a filter well within one shell argument
_MOST_EXCEPTIONS = 50
_ICMP_ERRORS = {ICMP: (3, 4, 5, 11, 12), ICMPV6: (1, 2, 3, 4, 137)}
_NEXT_HEADERS = ["ipv6.nxt", *(f"ipv6.{header}.nxt" for header in ("hopopts", "dstopts", "routing", "fraghdr"))]
_NAMED_PROTOCOLS = np.array(sorted(PROTOCOL_NAMES))
_OTHER = -2  # stands for all the protocols that have no name here
_HOSTS, _PORTS = ("src_ip", "dst_ip"), ("src_port", "dst_port")
_COLUMNS = (*_HOSTS, *_PORTS, "protocol", "icmp_type", "vlan_id", FIRST_SEEN, LAST_SEEN)


@dataclass(frozen=True)
class _Term:
    items: int
    passes: np.ndarray  # the bystanders that it lets through
    text: Callable[[], str]


def write_filters(findings: Sequence[Traffic], fragments: bool) -> list[tuple[str | None, bool]]:
    """For each finding: its filter, and whether that selects its flows and no others.

    `fragments` says that the input has IP fragments. Only one fragment of a datagram shows its ports.
    """
    if not findings:
        return []
    store = findings[0].store
    anchors = [_anchor(traffic) for traffic in findings]
    holder = holder_of_flows([traffic.incident for traffic in findings], len(store))
    ids = _bystanders(store, [hosts for hosts, _ in anchors], holder)
    near = store.flows(ids, _COLUMNS)
    nobody = near.take(slice(0))
    by_end = [KeyIndex(near[end]) for end in _HOSTS]
    filters: list[tuple[str | None, bool]] = []
    for number, (traffic, (hosts, on_sources)) in enumerate(zip(findings, anchors, strict=True)):
        if not len(hosts) or not store.has("protocol"):
            filters.append((None, False))
            continue
        rows = np.concatenate([index.find(hosts) for index in by_end])
        rows = rows[holder[ids[rows]] != number]
        start, end = traffic.period
        if start != MISSING:
            rows = rows[(near[FIRST_SEEN][rows] <= end) & (near[LAST_SEEN][rows] >= start)]
        text, exact = _write(traffic, on_sources, near.take(rows) if len(rows) else nobody, fragments)
        filters.append((text, exact and not traffic.is_sample and store.has_all_flows_of(hosts)))
    return filters


def _bystanders(store: Store, anchors: Sequence[np.ndarray], holder: np.ndarray) -> np.ndarray:
    """The flows at the anchor of some finding that is not their own."""
    anchored = np.full(store.host_count + 1, MISSING, np.int32)  # the finding that names each host
    for number, hosts in enumerate(anchors):
        anchored[hosts] = np.where(anchored[hosts] == MISSING, number, len(anchors))  # or several do
    ends = (anchored[store.column(end)] for end in _HOSTS)
    return np.flatnonzero(np.any([(end != MISSING) & (end != holder) for end in ends], axis=0))


def _anchor(traffic: Traffic) -> tuple[np.ndarray, bool]:
    """The side that the filter always names, and whether that is the sources.

    It is the one with fewer hosts, or of two short lists the less busy.
    """
    load, sides = traffic.store.load, [traffic.sources, traffic.targets]
    if traffic.incident.statements:  # which may name other hosts than its flows have
        sides = [tally(traffic.incident.sources)[0], tally(traffic.incident.targets)[0]]
    costs = [(max(len(hosts), _SHORT_LIST), (load.opened[hosts] + load.received[hosts]).sum()) for hosts in sides]
    return (sides[0], True) if costs[0] <= costs[1] else (sides[1], False)


def _write(traffic: Traffic, anchored_on_sources: bool, bystanders: FlowTable, fragments: bool) -> tuple[str, bool]:
    incident, hosts = traffic.incident, traffic.store.hosts()
    ends = (incident.sources, incident.targets)[:: 1 if anchored_on_sources else -1]
    protocols = traffic["protocol"]
    known = (ends[0] != MISSING) & (ends[1] != MISSING)
    kinds = 2 * np.where(is_among(protocols, _NAMED_PROTOCOLS), protocols, _OTHER) + is_ipv4(hosts[ends[0]])
    ports = [traffic[end] for end in (_PORTS if incident.reflected else _PORTS[::-1])]
    clauses, exact = [], bool(known.all())
    for kind in distinct_values(kinds[known]).tolist():
        of_kind = known & (kinds == kind)
        its_protocols = distinct_values(protocols[of_kind])
        others = bystanders
        if len(others):
            others = others.take(
                is_among(others["protocol"], its_protocols) & (is_ipv4(hosts[others["src_ip"]]) == kind % 2)
            )
        clause = _Clause(others, kind // 2, bool(kind % 2), fragments)
        its_hosts, its_ports = [end[of_kind] for end in ends], [np.maximum(end[of_kind], 0) for end in ports]
        if traffic.is_sample:
            counts = (traffic.source_count, traffic.target_count)[:: 1 if anchored_on_sources else -1]
            clause.outline(its_hosts, counts, its_ports[0], traffic.port_count)
        else:
            clause.narrow(its_hosts, its_ports)
        clauses.append(" && ".join(clause.protocol_terms(its_protocols) + clause.terms))
        exact &= clause.exact
    text = clauses[0] if len(clauses) == 1 else "(" + " || ".join(f"({clause})" for clause in clauses) + ")"
    return " && ".join([text, *_during(*traffic.period)]), exact


class _Clause:
    """The part of a filter for one version of IP and one protocol."""

    def __init__(self, bystanders: FlowTable, protocol: int, ipv4: bool, fragmented: bool) -> None:
        self.bystanders, self.protocol, self.ipv4, self.fragmented = bystanders, protocol, ipv4, fragmented
        self.ip = "ip" if ipv4 else "ipv6"
        self.selected = np.ones(len(bystanders), bool)
        self.terms: list[str] = []
        self.room, self.anchored = _MOST_ITEMS, False

    @property
    def exact(self) -> bool:
        # Fragments whose first one was lost have no ports by which to leave them out.
        orphans = self.fragmented and self.protocol in PORT_PROTOCOLS and not self.bystanders["dst_port"].all()
        return self.anchored and not orphans and not self.selected.any()

    def protocol_terms(self, numbers: np.ndarray) -> list[str]:
        name = PROTOCOL_NAMES.get(self.protocol)
        if name is None:
            tests = [
                _member(field, list(map(str, numbers))) for field in (["ip.proto"] if self.ipv4 else _NEXT_HEADERS)
            ]
            term = f"({' || '.join(tests)})"
        elif self.fragmented:
            term = f"ip.proto == {self.protocol}" if self.ipv4 else f"({name} || ipv6.fraghdr.nxt == {self.protocol})"
        else:
            term = name
        # An ICMP error quotes the packet that caused it, and a filter sees the quoted headers too.
        return [term] if self.protocol in _ICMP_ERRORS else [term, "!icmp" if self.ipv4 else "!icmpv6"]

    def narrow(self, hosts: list[np.ndarray], ports: list[np.ndarray]) -> None:
        """`hosts` has the anchor's end of each flow first, and `ports` the service's."""
        anchor, peers = (self._among(_HOSTS, distinct_values(end)) for end in hosts)
        if anchor.items <= self.room:
            self._add(anchor)
            self.anchored = True
        if self.protocol in _ICMP_ERRORS:
            peers.passes[np.isin(self.bystanders["icmp_type"], _ICMP_ERRORS[self.protocol])] = True
        has_ports = self.protocol in PORT_PROTOCOLS and (ports[0] | ports[1]).any()
        spare = []
        for term in [peers, self._among(_PORTS, distinct_values(ports[0]))] if has_ports else [peers]:
            if term.items <= _SHORT_LIST:
                self._add(term)
            else:
                spare.append(term)
        if not np.count_nonzero(self.selected):
            return
        involved = {_HOSTS: distinct_values(np.concatenate(hosts))}
        if has_ports:
            spare.append(self._among(_PORTS, distinct_values(ports[1])))
            involved[_PORTS] = distinct_values(np.concatenate(ports))
        while self.selected.any():
            terms = [*spare, *(self._not_strangers(columns, values) for columns, values in involved.items())]
            useful = [term for term in terms if term.items <= self.room and self._removes(term)]
            if not useful:
                break
            self._add(max(useful, key=lambda term: self._removes(term) / (term.items + _SHORT_LIST)))
        if 0 < self.selected.sum() <= _MOST_EXCEPTIONS:
            self.terms += dict.fromkeys(self._not_flow(row, involved) for row in np.flatnonzero(self.selected).tolist())
            self.selected[:] = False

    def outline(self, hosts: list[np.ndarray], counts: Sequence[int], ports: np.ndarray, port_count: int) -> None:
        """From a sample of the flows: only those lists that it has whole, since any other would lose packets."""
        lists = [(_HOSTS, distinct_values(end), count) for end, count in zip(hosts, counts, strict=True)]
        if self.protocol in PORT_PROTOCOLS and ports.all():
            lists.append((_PORTS, distinct_values(ports), port_count))
        for columns, values, count in lists:
            if len(values) == count and (term := self._among(columns, values)).items <= self.room:
                self._add(term)

    def _removes(self, term: _Term) -> int:
        return int((self.selected & ~term.passes).sum())

    def _add(self, term: _Term) -> None:
        self.terms.append(term.text())
        self.selected &= term.passes
        self.room -= term.items

    def _among(self, columns: tuple[str, str], values: np.ndarray, negated: bool = False) -> _Term:
        """Either end is one of `values`."""
        touches = self.selected  # where there are no bystanders
        if len(touches):
            touches = is_among(self.bystanders[columns[0]], values) | is_among(self.bystanders[columns[1]], values)
        numbers = values
        if columns == _HOSTS and self.ipv4:
            (numbers := self.bystanders.hosts[values, 1].astype(np.int64)).sort()
        ranged = columns == _PORTS or self.ipv4
        starts = run_starts(numbers, step=1) if ranged else np.arange(len(numbers))

        def text() -> str:
            every, bounds = numbers.tolist(), pairwise([*starts.tolist(), len(numbers)])
            runs = (dict.fromkeys((every[start], every[end - 1])) for start, end in bounds)
            ends = [[self._value(columns, number) for number in run] for run in runs]
            test = _member(self._field(columns), [(".." if columns == _PORTS else " .. ").join(run) for run in ends])
            if negated:
                return f"!({test})"
            if columns == _PORTS and self.fragmented:
                return f"({test} || {'ip.flags.mf == 1 || ip.frag_offset > 0' if self.ipv4 else 'ipv6.fraghdr'})"
            return test

        return _Term(len(starts), touches ^ negated, text)

    def _not_strangers(self, columns: tuple[str, str], involved: np.ndarray) -> _Term:
        """Leaves out the hosts or ports that only bystanders have."""
        source, target = (self.bystanders[end][self.selected] for end in columns)
        values = distinct_values(np.where(np.isin(target, involved), source, target))
        return self._among(columns, values[~np.isin(values, involved) & (values != MISSING)], negated=True)

    def _not_flow(self, row: int, involved: dict[tuple[str, str], np.ndarray]) -> str:
        flow = {name: int(self.bystanders[name][row]) for name in _COLUMNS}
        tests = [f"{self.ip}.addr == {unpack_address(self.bystanders.hosts[flow[end]])}" for end in _HOSTS]
        tests += [f"{self._field(_PORTS)} == {flow[end]}" for end in _PORTS if _PORTS in involved]
        # A tag may be on one direction only, so it is named only where nothing else tells the flow from our own.
        if flow["vlan_id"] > 0 and all(flow[end] in values for ends, values in involved.items() for end in ends):
            tests.append(f"vlan.id == {flow['vlan_id']}")
        return f"!({' && '.join(tests + _during(flow[FIRST_SEEN], flow[LAST_SEEN]))})"

    def _field(self, columns: tuple[str, str]) -> str:
        return f"{self.ip}.addr" if columns == _HOSTS else f"{PROTOCOL_NAMES[self.protocol]}.port"

    def _value(self, columns: tuple[str, str], number: int) -> str:
        if columns == _PORTS:
            return str(number)
        return str(IPv4Address(number & 0xFFFFFFFF) if self.ipv4 else unpack_address(self.bystanders.hosts[number]))


def _member(field: str, items: list[str]) -> str:
    return (
        f"{field} == {items[0]}" if len(items) == 1 and ".." not in items[0] else f"{field} in {{{', '.join(items)}}}"
    )


def _during(start: int, end: int) -> list[str]:
    if start in (MISSING, 0):  # packets without a time stamp, which no test of the time selects
        return []
    return [f"frame.time_epoch >= {start / 1000:.3f}", f"frame.time_epoch < {(end + 1) / 1000:.3f}"]
