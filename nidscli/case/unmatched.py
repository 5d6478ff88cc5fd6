"""Log rows that tell of connections whose flows the case lacks make their input incomplete, until those flows come."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from nidscli.arrow import is_present
from nidscli.case.neighbours import Span
from nidscli.flows.accounting import InputAccount
from nidscli.flows.case.manifest import Entry
from nidscli.flows.case.parts import Stored, ends_of
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.log_events import report_rows_without_flows
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable
from nidscli.protocols.events import INTERNAL_TYPES

_STEP_MS = 10_000  # to which the times of flows are rounded


class UnmatchedRows:
    """Of the new logs, and of those that had too many. Logs that were added together share a span."""

    def __init__(self, new: Sequence[Entry], every: Sequence[Entry]) -> None:
        self._logs: dict[Span, list[Entry]] = defaultdict(list)
        for entry in (*new, *(one for one in every if one.unmatched)):
            if entry.account.protocol_rows and entry.span:
                self._logs[entry.span[0], entry.span[1]].append(entry)
        self._totals, self._times = Counter[Span](), defaultdict[Span, list[np.ndarray]](list)
        self._flow_times = [np.zeros(0, np.int64)]

    def count(self, merged: Stored) -> None:
        if not self._logs:
            return
        self._flow_times.append(np.unique(np.append(merged.table[FIRST_SEEN], ends_of(merged.table)) // _STEP_MS))
        for part in (part for name, part in merged.events.items() if name not in INTERNAL_TYPES):
            times, logged = times_of(part), is_present(part["uid"])
            for span in self._logs:
                during = logged & (times >= span[0]) & (times <= span[1])
                self._totals[span] += int(during.sum())
                self._times[span].append(times[during & (flow_rows(part) == MISSING)])

    def settle(self) -> None:
        active = np.concatenate(self._flow_times) * _STEP_MS
        flows = FlowTable(columns={FIRST_SEEN: active, LAST_SEEN: active})
        for span, total in (+self._totals).items():
            report_rows_without_flows(np.concatenate(self._times[span]), total, flows, verdict := InputAccount(path=""))
            for entry in self._logs[span]:
                others = [problem for problem in entry.account.problems if problem not in entry.unmatched]
                entry.unmatched = verdict.problems if entry is self._logs[span][0] else []
                entry.account.problems = others + entry.unmatched
