"""From flows and their events to the raw inputs of a network."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.features.booleans import boolean_features
from nidscli.features.catalog import BOOLEAN_FEATURES, CONTEXT_INPUT, FLOW_FIELDS, PROTOCOL_FEATURES
from nidscli.features.context import context_codes, context_questions, named_question
from nidscli.features.corrections import Ends, rotation_questions, with_rotating_sources_joined
from nidscli.features.orientation import began_at_server, turn
from nidscli.features.protocols.marks import flow_marks
from nidscli.flows.host_keys import end_keys
from nidscli.flows.table import MISSING, FlowTable, concatenate
from nidscli.tasks.keyed import Answers, Question, answer_each

if TYPE_CHECKING:
    from nidscli.features.protocols.extraction import ProtocolDraft
    from nidscli.protocols.events import Events

Rows = np.ndarray | slice
_NAMED = "named"
_BOOLEANS, _EVERY_COLUMN = np.arange(len(BOOLEAN_FEATURES), dtype=np.uint8), np.arange(len(CONTEXT_INPUT))
_BLOCK_FLOWS = 16


@dataclass(frozen=True, kw_only=True)
class Features:
    """A byte or a bit for each feature; `flow` and `context` widen the rows asked for."""

    table: FlowTable  # turned, so that each source is the client
    turned: np.ndarray
    booleans: np.ndarray  # [8, flows]
    context_codes: np.ndarray  # [CONTEXT_FEATURES, flows]
    protocol: np.ndarray  # [flows, PROTOCOL_FEATURES]

    def __len__(self) -> int:
        return len(self.turned)

    def take(self, rows: Rows) -> "Features":
        return Features(
            table=self.table.take(rows),
            turned=self.turned[rows],
            booleans=self.booleans[:, rows],
            context_codes=self.context_codes[:, rows],
            protocol=self.protocol[rows],
        )

    def with_flows(self, table: FlowTable) -> "Features":
        return replace(self, table=table)

    def __getitem__(self, name: str) -> np.ndarray:
        """A column of the flow table, with each source the client."""
        return self.table[name]

    @property
    def oriented(self) -> tuple[FlowTable, np.ndarray]:
        """The flows with their clients as sources, and a mask of those that were read the other way round."""
        return self.table, self.turned

    @property
    def own(self) -> dict[str, np.ndarray]:
        """A dataset's own columns."""
        return self.table.own

    def ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the clients and of the servers."""
        none = np.full(len(self.turned[rows]), MISSING, np.int32)
        client, server = (self[end][rows] if end in self.table else none for end in ("src_ip", "dst_ip"))
        return client, server

    def flow(self, rows: Rows = slice(None)) -> np.ndarray:
        """The FLOW_FIELDS, with NaN where missing. Sampled counts are scaled up to estimates of the real ones."""
        part = FlowTable(columns=self.table.columns).take(rows)
        fields = np.empty((len(FLOW_FIELDS), len(self.turned[rows])), np.float32)
        fields[0] = part.duration_ms
        for index, field in enumerate(FLOW_FIELDS[1:], 1):
            fields[index] = part[field.name]
        if "sampling_rate" in part:
            fields[1:5] *= part.count_factor
        fields[fields < 0] = np.nan
        return np.ascontiguousarray(fields.T)

    def context(self, rows: Rows = slice(None), columns: np.ndarray = _EVERY_COLUMN) -> np.ndarray:
        """Those columns of the CONTEXT_INPUT: booleans as 0 or 1, then the codes of context and protocols."""
        booleans = self.booleans[:, rows][_BOOLEANS >> 3] >> (_BOOLEANS[:, None] & 7) & 1
        codes = np.concatenate([booleans, self.context_codes[:, rows], self.protocol[rows].T])
        context = np.empty((codes.shape[1], len(columns)), np.float32)
        _widen_columns(np.ascontiguousarray(codes), columns, context)
        return context


@lean_kernel
def _widen_columns(codes: np.ndarray, columns: np.ndarray, context: np.ndarray) -> None:
    """A transposition, a block of flows at a time so that it stays in the cache."""
    for first in range(0, len(context), _BLOCK_FLOWS):
        block = context[first : first + _BLOCK_FLOWS]
        for column in range(len(columns)):
            its_codes = codes[columns[column], first : first + _BLOCK_FLOWS]
            for row in range(len(block)):
                block[row, column] = its_codes[row]


def join_features(parts: Sequence[Features]) -> Features:
    """All their rows, in order."""
    if len(parts) == 1:
        return parts[0]
    protocol = np.zeros((sum(map(len, parts)), len(PROTOCOL_FEATURES)), np.uint8, order="F")
    used = np.flatnonzero(np.any([part.protocol.any(axis=0) for part in parts], axis=0))
    for column in used:  # the others take no memory
        np.concatenate([part.protocol[:, column] for part in parts], out=protocol[:, column])
    return Features(
        table=concatenate([part.table for part in parts]),
        turned=np.concatenate([part.turned for part in parts]),
        booleans=np.concatenate([part.booleans for part in parts], axis=1),
        context_codes=np.concatenate([part.context_codes for part in parts], axis=1),
        protocol=protocol,
    )


def extract_features(table: FlowTable, events: "Events | None" = None, protocol: np.ndarray | None = None) -> Features:
    """Of a table in time order. `protocol` stands in for the events, as `protocol_features` gives it."""
    table = turn(table, turned := began_at_server(table))
    draft, questions = Draft.begin(table, turned, events or {}, protocol=protocol)
    return draft.finish(table, answer_each(draft.widen(table, answer_each(questions))))


def protocol_features(table: FlowTable, events: "Events") -> np.ndarray:
    """Bytes of shape [flows, PROTOCOL_FEATURES]. A row of zeros says that nothing is known of what the flow carried."""
    if not events or not len(table):
        return _nothing_known(table)
    table = turn(table, began_at_server(table))
    protocols, questions = _begin_protocols(table, end_keys(table), events, events, 0)
    protocols.finish(dict(answer_each(protocols.widen(dict(answer_each(questions))))))
    return protocols.codes


@dataclass(kw_only=True)
class Draft:
    """One table's features in the making. Two rounds of questions bring what depends on other flows.

    The first asks what each flow is: whether a look-up led to it, how rare its name is. The second asks for its
    context, which counts such flows. Each step takes the table turned, so that its sources are the clients.
    """

    turned: np.ndarray
    booleans: np.ndarray
    first_id: int
    protocol: np.ndarray | None
    protocols: "ProtocolDraft | None" = None

    @classmethod
    def begin(
        cls,
        table: FlowTable,
        turned: np.ndarray,
        events: "Events",
        *,
        first_id: int = 0,
        event_types: Collection[str] = (),
        protocol: np.ndarray | None = None,
    ) -> tuple["Draft", dict[str, Question]]:
        """For a segment, `first_id` is that of its first flow, and `event_types` are those of the whole input."""
        ends, booleans = Ends.of(table, first_id), boolean_features(table)
        draft = cls(turned=turned, booleans=booleans, first_id=first_id, protocol=protocol)
        if not len(table):
            return draft, {}
        questions = {_NAMED: named_question(ends, booleans), **rotation_questions(table, ends, booleans)}
        if event_types := event_types or events:
            draft.protocols, more = _begin_protocols(table, (ends.client, ends.server), events, event_types, first_id)
            draft.protocol = draft.protocols.codes
            questions |= more
        return draft, questions

    def widen(self, table: FlowTable, answers: Answers) -> dict[str, Question]:
        if not (known := dict(answers)):
            return {}
        questions = self.protocols.widen(known) if self.protocols else {}
        marks = {} if self.protocol is None else flow_marks(self.booleans, self.protocol)
        ends = with_rotating_sources_joined(table, Ends.of(table, self.first_id), self.booleans, known)
        return context_questions(table, ends, self.booleans, known[_NAMED][0], marks) | questions

    def finish(self, table: FlowTable, answers: Answers) -> Features:
        codes, others = context_codes(table, answers)
        if self.protocols:
            self.protocols.finish(others)
        protocol = _nothing_known(table) if self.protocol is None else self.protocol
        return Features(table=table, turned=self.turned, booleans=self.booleans, context_codes=codes, protocol=protocol)


def _begin_protocols(
    table: FlowTable, ends: tuple[np.ndarray, np.ndarray], events: "Events", event_types: Collection[str], first_id: int
) -> tuple["ProtocolDraft", dict[str, Question]]:
    from nidscli.features.protocols.extraction import ProtocolDraft  # it loads Arrow and the lists of domains

    draft = ProtocolDraft(len(table), first_id)
    return draft, draft.begin(table, ends, events, "dns" in event_types)


def _nothing_known(table: FlowTable) -> np.ndarray:
    return np.zeros((len(table), len(PROTOCOL_FEATURES)), np.uint8, order="F")
