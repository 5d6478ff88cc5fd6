"""What a case holds and what new inputs bring, as the flows and events of one reading of them all.

The new inputs are read twice: alone, and jointly with the earlier inputs next to them, as far as those are still there.
The joint reading is exact for a flow that lies wholly within it, and then replaces what the case had. For any other
flow, the pieces that were read alone are joined to those of the case.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, is_present, to_numpy
from nidscli.flows.addresses import as_hosts
from nidscli.flows.case.halves import IS_NEW, with_halves_joined
from nidscli.flows.case.parts import IN_PIECES, Stored, between, ends_of, linked
from nidscli.flows.case.pieces import is_metered, join_across_inputs
from nidscli.flows.conversations import conversation_key, detail, endpoints, fingerprints, run_starts
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.table import (
    DIRECTIONS,
    FIRST_SEEN,
    IDLE_TIMEOUT_MS,
    MISSING,
    SYN,
    FlowTable,
    concatenate,
    sorted_rows,
)
from nidscli.protocols.events import FLOW, Events

HELD, JOINT, ALONE = range(3)
_NEVER = 1 << 60


@dataclass(frozen=True, kw_only=True)
class Arrival:
    alone: Stored
    joint: Stored  # the same, if no earlier input was read again
    repeats_packets: bool  # a new capture is of a time that the case has a capture of
    lacks_past: bool = False  # the case has inputs from before those of the joint reading
    is_all: bool = False  # it has no others at all
    follows: bool = False  # captures after all that were read again, and `joint` has only what was `still_open`
    exact_during: tuple[int, int] = (0, -1)  # every capture that the case has of this period was read again


class _Runs:
    """The flows of all three sides, in runs: those of one conversation that overlap in time."""

    def __init__(self, tables: list[FlowTable]) -> None:
        self.table = table = concatenate(tables)
        self.side = np.repeat(np.arange(len(tables)), list(map(len, tables)))
        key, first = conversation_key(table), table[FIRST_SEEN]
        # A log has whole connections, and two that overlap are still two. Its times may be rounded.
        last = np.where(detail(table, IN_PIECES) == 1, ends_of(table), first) + 1
        order = sorted_rows([*key, first], len(table))
        conversation = np.cumsum(run_starts(order, key)) - 1
        ranks = np.unique_inverse(np.append(first[order], last[order]))[1].reshape(2, -1)
        first_rank, last_rank = ranks + 2 * len(table) * conversation
        opens = np.append(True, first_rank[1:] > np.maximum.accumulate(last_rank)[:-1])[: len(table)]
        self.of_flow = np.empty(len(table), np.int64)
        self.of_flow[order] = np.cumsum(opens) - 1
        self.conversation = conversation[opens]

        self.has, self.metered = self._sums(np.ones(len(table))) > 0, self._sums(is_metered(table)) > 0
        self.opened = self._sums(table["src2dst_tcp_flags"] & SYN != 0) > 0
        self.first, self.last = np.full((3, len(self)), _NEVER), np.full((3, len(self)), -_NEVER)
        np.minimum.at(self.first, (self.side, self.of_flow), first)
        np.maximum.at(self.last, (self.side, self.of_flow), ends_of(table))
        ascending = np.less_equal(*endpoints(table))
        self.counts = np.array([
            self._sums(np.where(ascending, table[f"{one}_{unit}"], table[f"{other}_{unit}"]).clip(0))
            for one, other in (DIRECTIONS, DIRECTIONS[::-1])
            for unit in ("packets", "bytes")
        ])  # fmt: skip

    def __len__(self) -> int:
        return len(self.conversation)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.side * len(self) + self.of_flow, values, 3 * len(self)).reshape(3, -1)

    def covers(self, side: int, other: int) -> np.ndarray:
        """Whether one side has all that the other has. A capture has more than any log of it."""
        spans = (self.first[side] <= self.first[other]) & (self.last[side] >= self.last[other])
        larger = spans & (self.counts[:, side] >= self.counts[:, other]).all(axis=0)
        unlike = self.has[side] & self.has[other] & (self.metered[side] != self.metered[other])
        return np.where(unlike, self.metered[side], larger)

    def in_conversations_with(self, chosen: np.ndarray) -> np.ndarray:
        return (np.bincount(self.conversation, chosen) > 0)[self.conversation]

    def after(self, chosen: np.ndarray) -> np.ndarray:
        """Whether an earlier run of the conversation is among the chosen."""
        before = np.cumsum(chosen) - chosen
        return before > before[np.searchsorted(self.conversation, self.conversation)]


def still_open(joint: Stored, since_ms: int) -> Stored:
    """What captures that begin at this time can have changed or brought."""
    return between(joint, since_ms - IDLE_TIMEOUT_MS, math.inf)


def merge(held: Stored, arrival: Arrival) -> Stored:
    runs = _Runs([held.table, arrival.joint.table, arrival.alone.table])
    has, was_joint = runs.has, arrival.joint is not arrival.alone
    # Otherwise a new flow that spans an old one has a gap just there.
    may_repeat = arrival.repeats_packets | ~(runs.metered[HELD] & runs.metered[JOINT])
    # The joint reading may even have less, as when a packet proves to be the copy of one in the next capture.
    is_exact = (runs.first[HELD] >= arrival.exact_during[0]) & (runs.last[HELD] <= arrival.exact_during[1])
    # But near its start, a flow may be the sequel of one that the active timeout ended.
    may_be_sequel = ~runs.opened[HELD] & (runs.first[JOINT] < arrival.exact_during[0] + IDLE_TIMEOUT_MS)
    is_exact &= ~((arrival.lacks_past & may_be_sequel) | (arrival.follows & (runs.first[JOINT] < runs.first[HELD])))
    replaces = has[JOINT] & (~has[HELD] | (runs.covers(JOINT, HELD) & may_repeat) | (is_exact & runs.metered[JOINT]))
    same_start = (runs.first[HELD] == runs.first[ALONE]) | (runs.metered[HELD] != runs.metered[ALONE])
    is_repeat = runs.covers(HELD, ALONE) & (same_start | (runs.metered[ALONE] & arrival.repeats_packets))
    joins = ~replaces & has[ALONE] & ~is_repeat

    # A connection shows what it is at its start, so the joint reading knows less of one that began before it.
    began_before = arrival.lacks_past & runs.after(has[HELD] & ~replaces)
    earliest = runs.first[ALONE].min(initial=_NEVER)
    unaffected = arrival.lacks_past & ~runs.in_conversations_with(has[ALONE]) & (runs.first[JOINT] < earliest)
    replaces &= ~((began_before | unaffected) & has[HELD] & runs.covers(HELD, JOINT))

    # The joint reading's events are used from halfway between its own ends and those of the new traffic.
    new_first, new_last = (np.where(has[ALONE], edge[ALONE], edge[JOINT]) for edge in (runs.first, runs.last))
    halfway_in, halfway_out = (runs.first[JOINT] + new_first) // 2, (runs.last[JOINT] + new_last) // 2
    cut_start = has[HELD] & (began_before | (~replaces & (runs.first[HELD] < runs.first[JOINT])))
    if arrival.follows:
        cut_start, halfway_in = cut_start | (has[HELD] & ~replaces), np.maximum(halfway_in, runs.first[HELD])
    cut_end = ~replaces & (runs.last[HELD] > runs.last[JOINT])
    since = np.where(replaces | joins, np.where(cut_start, halfway_in, -_NEVER), _NEVER)
    until = np.where(cut_end, halfway_out, _NEVER)
    supersedes = runs.metered[JOINT] & (was_joint | arrival.repeats_packets)

    kept = np.stack([~replaces, replaces, joins])[runs.side, runs.of_flow]
    table = join_across_inputs(runs.table.take(kept), runs.side[kept] != HELD)
    old = _events_where(held.events, runs.of_flow, np.where(supersedes, since, _NEVER), until, inside=False)
    new = _events_where(arrival.joint.events, runs.of_flow[len(held.table) :], since, until, inside=True)
    table, events = linked(table, {name: _united(old.get(name), new.get(name)) for name in old | new})
    return Stored(table, with_halves_joined(table, events))


def _events_where(events: Events, runs: np.ndarray, since: np.ndarray, until: np.ndarray, inside: bool) -> Events:
    """Those inside or outside the period of their flow's run, or on its edge; and all that stand by themselves."""
    chosen = {}
    for name, part in events.items():
        flows = np.where(is_present(part["uid"]), MISSING, flow_rows(part))  # a log's stand by themselves
        kept = np.ones(len(part), bool)
        run, times = runs[flows[flows != MISSING]], times_of(part)[flows != MISSING]
        within, without = (times >= since[run]) & (times <= until[run]), (times <= since[run]) | (times >= until[run])
        kept[flows != MISSING] = within if inside else without
        part = part.drop_columns(FLOW).append_column(IS_NEW, from_numpy(np.full(len(part), inside)))
        chosen[name] = part.filter(from_numpy(kept))
    return chosen


def _united(old: pa.Table | None, new: pa.Table | None) -> pa.Table:
    """An old event gives way to a new one of the same connection and time."""
    both = pa.concat_tables([part for part in (old, new) if part is not None])
    if old is None or new is None:
        return both
    columns = [times_of(both), distinct(both["uid"])[1], to_numpy(both["src_port"], np.int64, MISSING)]
    for end in ("src_ip", "dst_ip"):
        columns += list((as_hosts(both[end]) * is_present(both[end])[:, None]).T)
    keys = fingerprints(columns)
    return both.filter(from_numpy(np.append(~np.isin(keys[: len(old)], keys[len(old) :]), np.ones(len(new), bool))))
