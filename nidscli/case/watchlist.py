"""What an add to a large case groups its new flows with: earlier suspects, and what the rules count.

Each kind is cut down to its newest rows, first where one finding or one pair of hosts has very many.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, whole
from nidscli.features.context import channel_keys, service_keys
from nidscli.features.extraction import Features, join_features
from nidscli.features.sliding import number_keys
from nidscli.findings.incident import Incident
from nidscli.findings.rules import read_by_rules
from nidscli.findings.triage import Assessed
from nidscli.findings.verdicts import holder_of_flows
from nidscli.flows.case.caches import Arrays
from nidscli.flows.case.known import KnownFinding
from nidscli.flows.case.parts import ends_of, flow_keys
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.host_keys import address_keys, end_keys
from nidscli.flows.segments import Segment, compact, merged_events, with_flows
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable
from nidscli.protocols.events import Events
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Census, Store
from nidscli.tasks.keyed import mix

MOST_ROWS = 30_000  # flows and events, of each kind
_FIRST_KEPT, _LAST_KEPT = 8, 256  # of one finding or pair
_MOST_EVENTS_OF_A_FLOW = 512
_CODES = ("turned", "booleans", "context_codes", "protocol")
_TALLIES = ("channel_flows", "kept_share", "was_told")


@dataclass(frozen=True, kw_only=True)
class Watchlist:
    features: Features
    events: Events
    scores: Scores
    channel_flows: np.ndarray  # for each flow: the most that its channel was known to have
    kept_share: np.ndarray  # the share of its channel's suspects that is still here
    was_told: np.ndarray  # it was in a finding

    @classmethod
    def of(cls, features: Features, events: Events, scores: Scores) -> "Watchlist":
        flows = len(features)
        return cls(
            features=features,
            events=events,
            scores=scores,
            channel_flows=np.zeros(flows, np.int32),
            kept_share=np.ones(flows, np.float32),
            was_told=np.zeros(flows, bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["Watchlist"]) -> "Watchlist":
        """In time order."""
        features = join_features([part.features for part in parts])
        both = cls(
            features=features,
            events=merged_events([Segment.of(part.table, part.events) for part in parts]),
            scores=Scores.joined([part.scores for part in parts]),
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _TALLIES},
        )
        return both.take(np.argsort(features[FIRST_SEEN], kind="stable"))

    @property
    def table(self) -> FlowTable:
        return self.features.oriented[0]

    def take(self, rows: np.ndarray, flowless: dict[str, np.ndarray] | None = None) -> "Watchlist":
        """`flowless` has a mask for each type, which chooses among the events without a flow."""
        places, events = np.full(len(self.features) + 1, MISSING), {}
        places[rows] = np.arange(len(rows))
        for name, part in self.events.items():
            flows = flow_rows(part)
            kept = np.where(flows == MISSING, True if flowless is None else flowless[name], places[flows] != MISSING)
            if kept.any():
                events[name] = with_flows(part.filter(from_numpy(kept)), places[flows[kept]])
        features = self.features.take(rows)
        return Watchlist(
            features=features.with_flows(compact(features.oriented[0])),
            events=events,
            scores=self.scores.take(rows),
            **{name: getattr(self, name)[rows] for name in _TALLIES},
        )

    def without(self, flows: np.ndarray, events: Sequence[Events]) -> "Watchlist":
        """Less the flows with these `flow_keys`, and these events."""
        flowless = {}
        for name, part in self.events.items():
            others = [_event_keys(some[name], flow_rows(some[name]) == MISSING) for some in events if name in some]
            flowless[name] = ~np.isin(_event_keys(part, slice(None)), np.concatenate([flows[:0], *others]))
        return self.take(np.flatnonzero(~np.isin(flow_keys(self.table), flows)), flowless)

    def outside(self, start_ms: int, end_ms: int) -> "Watchlist":
        def is_outside(times: np.ndarray) -> np.ndarray:
            return (times < start_ms) | (times >= end_ms)

        flowless = {name: is_outside(times_of(part)) for name, part in self.events.items()}
        return self.take(np.flatnonzero(is_outside(ends_of(self.table))), flowless)

    def channel_hashes(self) -> np.ndarray:
        """The keys of the context's question about channels."""
        return mix(*end_keys(self.table), service_keys(self.table))

    def store(self, channel_flows: np.ndarray, suspect_from: float) -> tuple["Watchlist", Store]:
        """`channel_flows` are those within reach now. A thinned channel is made as much smaller as its suspects."""
        store, channel = Store.holding(*self.features.oriented, self.events), channel_keys(self.table)
        most = np.bincount(channel).astype(np.int32)
        np.maximum.at(most, channel, np.maximum(self.channel_flows, channel_flows))
        is_suspect = self.scores.score >= suspect_from
        held, all_there_were = (np.bincount(channel, is_suspect / share) for share in (1, self.kept_share))
        share = np.where(held > 0, held / np.maximum(all_there_were, 1), 1)
        store.census = Census(
            load=store.load,
            is_complete=np.zeros(store.host_count, bool),
            channel_flows=np.maximum(np.rint(most * share), np.bincount(channel)).astype(np.int32)[channel],
            kept_share=np.ones(len(store), np.float32),  # its newest flows are as dense as they were
            even_sample=store.even_sample,
        )
        return replace(self, channel_flows=most[channel]), store

    def is_fragment(self, finding: Assessed, known: Sequence[KnownFinding]) -> bool:
        """Whether it has only come apart from a finding that was thinned."""
        rows = finding.traffic.rows
        return bool(len(rows) and self.was_told[rows].all()) and all(one.id != finding.id for one in known)

    def thinned(self, store: Store, findings: Sequence[Incident], least_score: float) -> "Watchlist":
        """What is worth keeping for the next add. `store` holds the same flows and events."""
        finding, events = holder_of_flows(findings, len(store)), store.event_tables()
        counted, flowless = np.zeros(len(store) + 1, bool), {name: np.zeros(len(events[name]), bool) for name in events}
        stated = [some for one in findings for statement in one.statements for some in statement.events]
        for some in filter(len, (*read_by_rules(store), *stated)):
            counted[flows := some.numbers("flow")] = True
            flowless[some.event_type][some.ids[flows == MISSING]] = True
        for name, chosen in flowless.items():
            rows = np.flatnonzero(chosen)
            chosen[rows] = _newest(_event_keys(events[name], rows, timed=False), np.ones(len(rows)))

        events = {name: _last_of_each_flow(part, flowless[name]) for name, part in events.items()}
        flowless = {name: np.ones(len(part), bool) for name, part in events.items()}
        weights = 1 + sum(np.bincount(flow_rows(part) + 1, minlength=len(store) + 1)[1:] for part in events.values())
        pairs, kept = mix(*end_keys(self.table)), np.zeros(len(store), bool)
        for kind, keys in (
            (finding != MISSING, finding),
            (self.scores.score >= least_score, pairs),
            (counted[:-1], pairs),
        ):
            rows = np.flatnonzero(kind & ((finding == MISSING) | (keys is finding)))
            kept[rows] |= _newest(keys[rows].astype(np.uint64), np.broadcast_to(weights, len(store))[rows])

        channel, stands_for = channel_keys(self.table), (self.scores.score >= least_score) / self.kept_share
        before, after = np.bincount(channel, stands_for), np.bincount(channel, stands_for * kept)
        share = self.kept_share * np.where(after > 0, after / np.maximum(before, 1), 1)[channel].astype(np.float32)
        told = self.was_told | (finding != MISSING)
        return replace(self, events=events, kept_share=share, was_told=told).take(np.flatnonzero(kept), flowless)

    def arrays(self) -> dict[str, np.ndarray | pa.Array | pa.ChunkedArray]:
        table = self.table
        return {
            "hosts": table.hosts,
            **{f"columns/{name}": column for name, column in table.columns.items()},
            **{f"texts/{name}": column.cast(pa.string()) for name, column in table.texts.items()},
            **{f"events/{name}": whole(part.to_struct_array()) for name, part in self.events.items()},
            **{name: getattr(self.features, name) for name in _CODES},
            **{f"scores/{field.name}": getattr(self.scores, field.name) for field in fields(Scores)},
            **{name: getattr(self, name) for name in _TALLIES},
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Watchlist":
        def numbers(folder: str) -> dict[str, np.ndarray]:
            return {name: arrays.numbers(full) for name, full in arrays.under(folder).items()}

        table = FlowTable(columns=numbers("columns"), hosts=arrays.numbers("hosts"))
        table = table.with_texts(**{name: arrays.array(full) for name, full in arrays.under("texts").items()})
        return cls(
            features=Features(table=table, **{name: arrays.numbers(name) for name in _CODES}),
            events={
                name: pa.Table.from_struct_array(arrays.array(full)) for name, full in arrays.under("events").items()
            },
            scores=Scores(**numbers("scores")),
            **{name: arrays.numbers(name) for name in _TALLIES},
        )


def _event_keys(events: pa.Table, rows: np.ndarray | slice, timed: bool = True) -> np.ndarray:
    ends = [address_keys(events[end])[rows] for end in ("src_ip", "dst_ip")]
    return mix(*ends, times_of(events)[rows] * timed)


def _from_the_end(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows in time order: how many of the same key come after each, and how many before."""
    numbers = number_keys(keys)
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    before = np.empty(len(keys), np.int64)
    before[order] = np.arange(len(keys)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return sizes[numbers] - 1 - before, before


def _newest(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A mask of at most MOST_ROWS of weight."""
    if not len(keys):
        return np.zeros(0, bool)
    after, before = _from_the_end(keys)
    kept = (after < _LAST_KEPT) | (before < _FIRST_KEPT)
    return kept & (np.cumsum((weights * kept)[::-1])[::-1] <= MOST_ROWS)


def _last_of_each_flow(events: pa.Table, flowless: np.ndarray) -> pa.Table:
    flows = flow_rows(events)
    kept = np.where(flows == MISSING, flowless, _from_the_end(flows.view(np.uint64))[0] < _MOST_EVENTS_OF_A_FLOW)
    return events.filter(from_numpy(kept))
