"""The flow table with the scan's verdict on each flow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, from_texts
from nidscli.findings.result import Scan
from nidscli.flows.table import BENIGN, FlowTable
from nidscli.flows.write import Added


def scored_flows(scan: Scan) -> tuple[FlowTable, Added]:
    """The flows of the period, and the columns to add. A flow is labelled attack exactly when it is in a finding."""
    rows = slice(None) if scan.in_period.all() else scan.in_period
    finding = scan.finding_of_flow[rows]
    return scan.site.store.flows_as_read(rows), {
        "score": scan.scores.score[rows],
        "label": _texts([BENIGN, "attack"], (finding >= 0).astype(np.int32)),
        "attack_class": _texts([one.attack_class for one in scan.findings], finding),
        "attention": scan.scores.attention[rows],
        "finding": _texts([one.id for one in scan.findings], finding),
    }


def _texts(texts: Sequence[str], index: np.ndarray) -> pa.Array:
    return pa.DictionaryArray.from_arrays(from_numpy(index, index >= 0), from_texts(list(texts)))
