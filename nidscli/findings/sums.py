"""The sums behind the overview. Each part of the input is added up by a task, and its hosts and names by bucket."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from nidscli.arrow import from_texts
from nidscli.flows.host_keys import host_keys, text_keys
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.protocols.events import INTERNAL_TYPES
from nidscli.store.measured import MeasuredSegment
from nidscli.store.memory import Ids, Store
from nidscli.tasks.keyed import Columns, bucket_count, deal, for_each_bucket, joined, mix
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Kept, Spill

Period = tuple[float, float]  # in milliseconds

MOST = 10
_MOST_OF = {"hosts": MOST, "services": MOST, "ports": MOST, "names": 5000}  # the names' domains are added up later
_ENCRYPTED = ("tls", "quic", "ssh", "dtls", "wireguard", "openvpn", "ike")
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Ranking:
    """The largest of some hosts, names or ports: a hash, a label, and the flows and bytes of each."""

    distinct: int  # how many there are in all
    largest: Columns

    def rows(self) -> list[tuple[Any, int, int]]:
        return list(zip(*(self.largest[name].tolist() for name in ("label", "flows", "bytes")), strict=True))


@dataclass(frozen=True, kw_only=True)
class Sums:
    counts: Counter[str]  # of flows, packets and bytes of several sorts. Those that begin with "all" ignore the period
    events: Counter[str]
    first_ms: int
    last_ms: int
    rankings: dict[str, Ranking]


def sum_store(store: Store, period: Period) -> Sums:
    """Of the flows in the period."""
    sums, tallies = _sum_part(store, period)
    return _with_rankings([sums], _ranked(tallies))


def sum_up(segments: Sequence[MeasuredSegment], period: Period, tasks: Tasks) -> Sums:
    """What `sum_store` would give for all of them."""
    buckets = bucket_count(sum(map(len, segments)))
    parts = list(tasks.map(partial(_sum_and_deal, period, buckets, tasks.spill), segments))
    ranked = reduce(_best_of_both, for_each_bucket(_rank_bucket, [kept for _, kept in parts], tasks))
    return _with_rankings([sums for sums, _ in parts], ranked)


def _sum_part(store: Store, period: Period) -> tuple[Sums, dict[str, Columns]]:
    in_period = store.active_during(*period)
    flows = slice(None) if in_period.all() else np.flatnonzero(in_period)
    volume, readable, events = _both_ways(store, flows, "bytes"), np.zeros(len(store) + 1, bool), Counter[str]()
    for event_type in store.event_types:
        if event_type not in INTERNAL_TYPES:
            readable[its_flows := store.events(event_type).numbers("flow")] = True
            events[event_type] = int(np.append(in_period, True)[its_flows].sum())
    services, service = store.coded("service", flows)
    counts = {
        "flows": len(volume),
        "packets": _both_ways(store, flows, "packets").sum(),
        "bytes": volume.sum(),
        "encrypted bytes": volume[np.array([name in _ENCRYPTED for name in services])[service]].sum(),
        "readable flows": np.count_nonzero(readable[:-1][flows]),
        "all flows": len(store),
        "all with addresses": np.count_nonzero(store.column("src_ip") != MISSING),
        "all with times": np.count_nonzero(store.column(FIRST_SEEN) != MISSING),
        "all sampled": np.count_nonzero(store.column("sampling_rate") > 1),
        "all that may have replies": np.count_nonzero(store.column("dst2src_packets")),
    }
    starts = store.column(FIRST_SEEN, flows)
    sums = Sums(
        counts=Counter({name: int(count) for name, count in counts.items()}),
        events=events,
        first_ms=int(starts.min(where=starts != MISSING, initial=_NEVER)),
        last_ms=int(max(starts.max(initial=MISSING), store.column(LAST_SEEN, flows).max(initial=MISSING))),
        rankings={},
    )
    unnamed = service == len(services) - 1
    tallies = {
        "hosts": _hosts(store, flows, volume),
        "services": _texts(services, service, volume),
        "ports": _ports(
            store.column("protocol", flows)[unnamed], store.column("dst_port", flows)[unnamed], volume[unnamed]
        ),
        "names": _texts(*store.coded("server_name", flows), volume),
    }
    return sums, tallies


def _both_ways(store: Store, flows: Ids, unit: str) -> np.ndarray:
    sent, received = store.column(f"src2dst_{unit}", flows), store.column(f"dst2src_{unit}", flows)
    return np.maximum(sent, 0) + np.maximum(received, 0)


def _tally(places: np.ndarray, volume: np.ndarray, count: int) -> tuple[np.ndarray, Columns]:
    """The places below `count` that occur, with their flows and bytes."""
    flows, moved = (np.bincount(places, weights, count)[:count] for weights in (None, volume))
    used = np.flatnonzero(flows)
    return used, {"flows": flows[used], "bytes": moved[used].astype(np.int64)}


def _hosts(store: Store, flows: Ids, volume: np.ndarray) -> Columns:
    ends = np.concatenate([store.column(end, flows) for end in ("src_ip", "dst_ip")])
    used, tally = _tally(np.where(ends == MISSING, store.host_count, ends), np.tile(volume, 2), store.host_count)
    hosts = store.hosts() if len(used) == store.host_count else store.hosts(used)
    return tally | {"key": host_keys(hosts), "label": hosts}


def _texts(texts: list[str], codes: np.ndarray, volume: np.ndarray) -> Columns:
    used, tally = _tally(codes, volume, len(texts) - 1)
    return tally | {"key": text_keys(from_texts(texts))[used], "label": np.array(texts, object)[used]}


def _ports(protocol: np.ndarray, port: np.ndarray, volume: np.ndarray) -> Columns:
    """Labelled protocol << 16 | port."""
    protocols = np.flatnonzero(np.bincount(protocol.astype(np.int32) + 1)) - 1
    used, tally = _tally(np.searchsorted(protocols, protocol) << 16 | np.maximum(port, 0), volume, len(protocols) << 16)
    labels = protocols[used >> 16] << 16 | used & 0xFFFF
    return tally | {"key": mix(labels), "label": labels}


def _sum_and_deal(
    period: Period, buckets: int, spill: Spill, segment: MeasuredSegment
) -> tuple[Sums, Kept[dict[str, Columns]]]:
    sums, tallies = _sum_part(segment.store(), period)
    dealt = zip(*(deal(tally, tally["key"], buckets) for tally in tallies.values()), strict=True)
    return sums, spill.keep(dict(zip(tallies, bucket, strict=True)) for bucket in dealt)


def _rank_bucket(bucket: Iterable[dict[str, Columns]]) -> dict[str, Ranking]:
    tallies: dict[str, list[Columns]] = {sort: [] for sort in _MOST_OF}
    for piece in bucket:
        for sort, held in tallies.items():
            held.append(piece[sort])
    return _ranked({sort: _by_key(joined(held)) for sort, held in tallies.items()})


def _by_key(tally: Columns) -> Columns:
    keys, firsts, places = np.unique(tally["key"], return_index=True, return_inverse=True)
    sums = {name: np.bincount(places, tally[name], len(keys)).astype(np.int64) for name in ("flows", "bytes")}
    return sums | {"key": keys, "label": tally["label"][firsts]}


def _ranked(tallies: dict[str, Columns]) -> dict[str, Ranking]:
    return {sort: Ranking(len(tally["key"]), _largest(sort, tally)) for sort, tally in tallies.items()}


def _best_of_both(one: dict[str, Ranking], other: dict[str, Ranking]) -> dict[str, Ranking]:
    return {
        sort: Ranking(its.distinct + other[sort].distinct, _largest(sort, joined([its.largest, other[sort].largest])))
        for sort, its in one.items()
    }


def _largest(sort: str, tally: Columns) -> Columns:
    """Hosts by bytes and then by flows, and the others by flows. The hash settles ties."""
    rows, chosen, room = np.arange(len(tally["key"])), [], _MOST_OF[sort]
    for name in ("bytes", "flows", "key") if sort == "hosts" else ("flows", "key"):
        if len(rows) > room:
            values = tally[name][rows]
            least = np.sort(values)[-room]
            chosen.append(rows[values > least])
            rows, room = rows[values == least], room - len(chosen[-1])
    rows = np.concatenate([*chosen, rows])
    return {name: column[rows] for name, column in tally.items()}


def _with_rankings(parts: Sequence[Sums], rankings: dict[str, Ranking]) -> Sums:
    counts, events = Counter[str](), Counter[str]()
    for part in parts:
        counts.update(part.counts)
        events.update(part.events)
    first_ms = min(part.first_ms for part in parts)
    first_ms, last_ms = (MISSING, MISSING) if first_ms == _NEVER else (first_ms, max(part.last_ms for part in parts))
    return Sums(counts=counts, events=events, first_ms=first_ms, last_ms=last_ms, rankings=rankings)
