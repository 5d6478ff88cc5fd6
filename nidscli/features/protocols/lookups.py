"""Features of the look-up that led to a flow, and of whether a look-up led anywhere."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import to_numpy
from nidscli.features.protocols.text import Texts
from nidscli.features.protocols.transactions import Codes
from nidscli.features.sliding import follows_mark, log_code, number_keys
from nidscli.flows.events import flow_rows
from nidscli.flows.lookups import lookup_questions
from nidscli.flows.table import FIRST_SEEN, MISSING, TCP, FlowTable
from nidscli.tasks.keyed import Columns, Question, mix

_REMEMBERED_MS = 3_600_000  # a client whose questions were seen this lately would have shown the one for this server
_HEARD, _USED = "was heard", "was used"
# A look-up's tag holds the code of its number of answers, then this bit, and then one more than its flow's id.
_ALIASED, _ID_SHIFT = 1 << 8, 9


class LookupDraft:
    def __init__(self, first_id: int, is_question: np.ndarray) -> None:
        self._first_id, self._is_question = first_id, is_question

    def begin(self, table: FlowTable, ends: tuple[np.ndarray, np.ndarray], dns: pa.Table | None) -> dict[str, Question]:
        tags = np.zeros(0, np.int64) if dns is None else self._tags(dns)
        questions, self._lookups = lookup_questions(table, ends, np.flatnonzero(~self._is_question), dns, tags)
        self._is_tcp = table["protocol"] == TCP
        columns = {"time": table[FIRST_SEEN], "asks": self._is_question.view(np.uint8)}
        return questions | {_HEARD: Question(_was_heard, ends[0], columns)}

    def widen(self, answers: Mapping[str, np.ndarray]) -> tuple[Codes, dict[str, Question]]:
        tags = np.full(len(self._is_question), MISSING)
        tags[~self._is_question] = self._lookups.found(answers)
        led = tags != MISSING
        codes: Codes = {
            "looked_up": led,
            "not_looked_up": ~led & answers[_HEARD][0].view(bool) & self._is_tcp,
            "name_aliased": led & (tags & _ALIASED != 0),
            "name_addresses": tags.astype(np.uint8) * led,
        }
        asking, used = np.flatnonzero(self._is_question), np.unique(tags[led] >> _ID_SHIFT) - 1
        ids = np.append(self._first_id + asking, used)
        return codes, {_USED: Question(_was_used, mix(ids), {"uses": np.arange(len(ids)) >= len(asking)})}

    def finish(self, answers: Mapping[str, np.ndarray]) -> Codes:
        used = self._is_question.copy()
        if asking := np.count_nonzero(used):
            used[self._is_question] = answers[_USED][0, :asking]
        return {"dns_used": used}

    def _tags(self, dns: pa.Table) -> np.ndarray:
        answers, flows = dns["answers"].combine_chunks(), flow_rows(dns)
        tags = log_code(to_numpy(pc.list_value_length(answers), np.int32, 0)).astype(np.int64)
        is_alias = Texts.of(pc.list_flatten(answers)).matches(r"\.[a-zA-Z]+\.?$")
        tags[to_numpy(pc.list_parent_indices(answers), np.int64, 0)[is_alias]] |= _ALIASED
        return tags | np.where(flows == MISSING, 0, self._first_id + flows + 1) << _ID_SHIFT


def _was_heard(clients: np.ndarray, columns: Columns) -> np.ndarray:
    return follows_mark(number_keys(clients), columns["time"], columns["asks"], _REMEMBERED_MS)[None]


def _was_used(flows: np.ndarray, columns: Columns) -> np.ndarray:
    numbers, used = number_keys(flows), np.zeros(len(flows), bool)
    used[numbers[columns["uses"]]] = True
    return used[numbers][None]
