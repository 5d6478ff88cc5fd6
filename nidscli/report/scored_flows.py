"""The flow table with the scan's verdict on each flow."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, from_texts
from nidscli.findings.result import Scan
from nidscli.flows.table import BENIGN, FlowTable
from nidscli.flows.write import Added


def scored_flows(scan: Scan) -> Iterator[tuple[FlowTable, Added]]:
    """The flows of the period in parts, and the columns to add. A flow is labelled attack exactly when in a finding."""
    for part in scan.verdicts:
        rows = slice(None) if part.in_period.all() else part.in_period
        finding = part.finding[rows]
        added: Added = {
            "score": part.scores.score[rows],
            "label": _texts([BENIGN, "attack"], (finding >= 0).astype(np.int32)),
            "attack_class": _texts([one.attack_class for one in scan.findings], finding),
            "attention": part.scores.attention[rows],
            "finding": _texts([one.id for one in scan.findings], finding),
        }
        yield part.store.flows_as_read(rows), added


def _texts(texts: Sequence[str], index: np.ndarray) -> pa.Array:
    return pa.DictionaryArray.from_arrays(from_numpy(index, index >= 0), from_texts(list(texts)))
