"""From the events of a table's flows to their protocol features."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import call

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, to_numpy
from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.features.protocols import enterprise, servers
from nidscli.features.protocols.dialogue import dialogue_codes
from nidscli.features.protocols.dns import dns_codes
from nidscli.features.protocols.http import http_codes
from nidscli.features.protocols.lookups import LookupDraft
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.features.protocols.tls import tls_codes
from nidscli.features.protocols.transactions import Codes, Deferred, Mean, Transactions
from nidscli.flows.events import flow_rows
from nidscli.flows.table import FlowTable
from nidscli.protocols.events import Events
from nidscli.tasks.keyed import Question
from nidscli.tasks.runner import side_by_side

_FLOWS_WORTH_THREADS, _MOST_THREADS = 20_000, 4
_BY_EVENT_TYPE: dict[str, Callable[[Transactions], Codes]] = {
    "dns": dns_codes,
    "http": http_codes,
    "tls": tls_codes,
    "smb": enterprise.smb_codes,
    "rpc": enterprise.rpc_codes,
    "login": enterprise.login_codes,
    "file": enterprise.file_codes,
    "dialogue": dialogue_codes,
}


class ProtocolDraft:
    """The protocol features in the making, in the steps of features/extraction.py."""

    def __init__(self, flows: int, first_id: int) -> None:
        # Laid out by feature, so that those of a protocol that is absent take no memory.
        self.codes = np.zeros((flows, len(PROTOCOL_FEATURES)), np.uint8, order="F")
        self._first_id = first_id
        self._awaited: dict[str, Mean] = {}
        self._lookups: LookupDraft | None = None
        self._measured: pa.Table | None = None

    def begin(
        self, table: FlowTable, ends: tuple[np.ndarray, np.ndarray], events: Events, has_dns: bool
    ) -> dict[str, Question]:
        """For a table in time order whose sources are the clients. `has_dns` is said of the whole input."""
        self._measured = events.get("measured")
        is_question = np.zeros(len(table) + 1, bool)  # the last is for events without a flow
        if "dns" in events:
            is_question[flow_rows(events["dns"])] = True

        def measure_events(event_type: str) -> dict[str, Question]:
            if not len(transactions := Transactions(events[event_type], *ends)):
                return {}
            return self._write(_BY_EVENT_TYPE[event_type](transactions), transactions.rows)

        def measure_servers() -> dict[str, Question]:
            return self._write(servers.service_codes(table) | servers.name_codes(table, ends[0], is_question[:-1]))

        def ask_for_lookups() -> dict[str, Question]:
            self._lookups = LookupDraft(self._first_id, is_question[:-1])
            return self._lookups.begin(table, ends, events.get("dns"))

        jobs: list[Callable[[], dict[str, Question]]] = [
            *(partial(measure_events, event_type) for event_type in _BY_EVENT_TYPE if event_type in events),
            measure_servers,
            *[ask_for_lookups] * has_dns,
        ]
        asked = side_by_side(call, jobs, _MOST_THREADS if len(table) >= _FLOWS_WORTH_THREADS else 1)
        return {name: question for questions in asked for name, question in questions.items()}

    def widen(self, answers: Mapping[str, np.ndarray]) -> dict[str, Question]:
        while self._awaited:
            name, mean = self._awaited.popitem()
            self._write({name: mean.of(answers[name][0])}, mean.rows)
        if self._measured is not None:
            self._overwrite(self._measured)
        if not self._lookups:
            return {}
        codes, questions = self._lookups.widen(answers)
        self._write(codes)
        return questions

    def finish(self, answers: Mapping[str, np.ndarray]) -> None:
        if self._lookups:
            self._write(self._lookups.finish(answers))

    def _overwrite(self, measured: pa.Table) -> None:
        """With what a case measured before it masked the events' secrets."""
        names, index = distinct(measured["feature"])
        columns, flows = np.array([COLUMN_OF.get(name, -1) for name in names])[index], flow_rows(measured)
        known = (columns >= 0) & (flows >= 0)
        self.codes[flows[known], columns[known]] = to_numpy(measured["code"], np.uint8, 0)[known]

    def _write(self, codes: Codes, rows: np.ndarray | None = None) -> dict[str, Question]:
        questions = {}
        for name, values in codes.items():
            if isinstance(values, Deferred):
                questions[name], self._awaited[name] = values.question, values.mean
            else:
                found = np.flatnonzero(values)
                self.codes[:, COLUMN_OF[name]][found if rows is None else rows[found]] = values[found]
        return questions
