"""Which incident is a finding that a case reported before, though it has grown at either end since."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice, product

import numpy as np

from nidscli.findings.classes import attack_class
from nidscli.findings.finding import SEVERITIES
from nidscli.findings.incident import Incident
from nidscli.flows.case.known import KnownFinding
from nidscli.flows.conversations import conversation_key, fingerprints
from nidscli.flows.table import MISSING, FlowTable
from nidscli.store.memory import Store

_REMEMBERED = 8  # flows from each end of a finding
_RANKS: dict[str | None, int] = {severity: rank for rank, severity in enumerate((None, *SEVERITIES))}
_FIVE_TUPLE = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol")


def remember(incident: Incident, store: Store, severity: str | None, last_ms: int) -> KnownFinding:
    places = np.arange(len(incident.rows))
    places = np.union1d(places[:_REMEMBERED], places[-_REMEMBERED:])
    columns = [store.column(name, incident.rows[places]) for name in _FIVE_TUPLE]
    ends = [_addresses(store, hosts) for hosts in (incident.sources[places], incident.targets[places], *columns[:3:2])]
    pairs = [*zip(ends[0], ends[1], strict=True), *_stated_pairs(incident)]
    return KnownFinding(
        id=incident.id,
        attack_class=incident.attack_class,
        severity=severity,
        last_ms=last_ms,
        hosts=list(dict.fromkeys(pairs)),
        flows=list(zip(ends[2], columns[1].tolist(), ends[3], columns[3].tolist(), columns[4].tolist(), strict=True)),
    )


def recognise(incidents: Sequence[Incident], store: Store, known: Sequence[KnownFinding]) -> dict[int, str]:
    """The id of some of the incidents, by their place.

    A known finding goes to the incident of its kind that has most of its flows, or else its hosts. An incident of
    another kind must have more than half of its flows. Of two that have become one, the graver or older keeps its id.
    """
    if not incidents or not known:
        return {}
    texts = list({text for one in known for row in (*one.hosts, *one.flows) for text in row if isinstance(text, str)})
    host = _host_ids(store, texts)
    by_flows, by_hosts = _holders_of_flows(incidents, store, known, host), _HostsOfIncidents(incidents, store, host)
    ids: dict[int, str] = {}
    for one, flows in sorted(zip(known, by_flows, strict=True), key=lambda pair: -_RANKS[pair[0].severity]):
        kind, hosts = _kind(one.attack_class), by_hosts.holders(one)
        fits = [
            (alike, flows[number], hosts[number], -number)
            for number in flows.keys() | hosts.keys()
            if (alike := _kind(incidents[number].attack_class) == kind) or 2 * flows[number] > len(one.flows)
        ]
        if fits:
            ids.setdefault(-max(fits)[-1], one.id)
    return ids


def _kind(name: str) -> str:
    return "flood" if attack_class(name).pattern == "flood" else name.lower()


def _addresses(store: Store, hosts: np.ndarray) -> list[str]:
    """Empty where the input has none."""
    texts = iter(store.addresses(hosts[hosts != MISSING]))
    return ["" if host == MISSING else next(texts) for host in hosts.tolist()]


def _host_ids(store: Store, texts: list[str]) -> dict[str, int]:
    """An address that the store lacks gets a number of its own, and does not enter the store."""
    from nidscli.arrow import from_texts
    from nidscli.flows.addresses import parse_addresses
    from nidscli.flows.matching import HostFinder

    ids = HostFinder(store.hosts()).rows(parse_addresses(from_texts(texts)))
    ids = np.where(ids == MISSING, store.host_count + np.arange(len(ids)), ids)
    return dict(zip(texts, ids.tolist(), strict=True)) | {"": MISSING}


def _stated_pairs(incident: Incident) -> list[tuple[str, str]]:
    pairs = (pair for one in incident.statements for pair in product(one.sources or [""], one.targets or [""]))
    return list(islice(pairs, 2 * _REMEMBERED))


def _holders_of_flows(
    incidents: Sequence[Incident], store: Store, known: Sequence[KnownFinding], host: dict[str, int]
) -> list[Counter[int]]:
    """For each known finding, how many of its flows each incident has."""
    rows = [(host[flow[0]], flow[1], host[flow[2]], *flow[3:]) for one in known for flow in one.flows]
    columns = dict(zip(_FIVE_TUPLE, np.array(rows, np.int64).reshape(-1, len(_FIVE_TUPLE)).T, strict=True))
    wanted = fingerprints(conversation_key(FlowTable(columns=columns)))
    held = fingerprints(conversation_key(store.flows(np.concatenate([one.rows for one in incidents]), _FIVE_TUPLE)))
    owners, found = np.repeat(np.arange(len(incidents)), [len(one.rows) for one in incidents]), np.isin(held, wanted)
    holders = defaultdict(set)
    for key, owner in zip(held[found].tolist(), owners[found].tolist(), strict=True):
        holders[key].add(owner)
    keys = iter(wanted.tolist())
    return [Counter(owner for key in islice(keys, len(one.flows)) for owner in holders[key]) for one in known]


class _HostsOfIncidents:
    """By the hosts that grouping.py pools by: a flood's victim, the source of a probe or infection, or else both."""

    def __init__(self, incidents: Sequence[Incident], store: Store, host: dict[str, int]) -> None:
        self._host, self._holders = host, defaultdict[tuple[str, int, int], set[int]](set)
        is_known = np.zeros(store.host_count + len(host) + 1, bool)
        is_known[list(host.values())] = True
        for number, one in enumerate(incidents):
            ends = np.stack([one.sources, one.targets])
            sources, targets = self._pooled_by(one.attack_class, *ends)
            pairs = np.stack(np.broadcast_arrays(sources, targets))
            pairs = np.unique(pairs[:, is_known[pairs].all(axis=0)], axis=1).T.tolist()
            stated = [[host.get(end, -2) for end in pair] for pair in _stated_pairs(one)]
            for pair in (*pairs, *(self._pooled_by(one.attack_class, *pair) for pair in stated)):
                self._holders[_kind(one.attack_class), int(pair[0]), int(pair[1])].add(number)

    @staticmethod
    def _pooled_by(name: str, source: np.ndarray | int, target: np.ndarray | int) -> tuple[np.ndarray | int, ...]:
        pattern = attack_class(name).pattern
        return MISSING if pattern == "flood" else source, target if pattern in ("flood", "pair") else MISSING

    def holders(self, known: KnownFinding) -> Counter[int]:
        name = known.attack_class
        pairs = (self._pooled_by(name, self._host[source], self._host[target]) for source, target in known.hosts)
        return Counter(number for pair in pairs for number in self._holders[_kind(name), int(pair[0]), int(pair[1])])
