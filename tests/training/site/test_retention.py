from dataclasses import replace

import numpy as np

from nidscli.findings.classes import CLASSES
from nidscli.scoring.decision import Decision
from nidscli.training.site.retention import retention_table
from tests.findings.builders import scores_from_labels


def oracle(blind_to):
    def detector(features):
        labels = np.where(np.isin(features.table.labels, ["unknown", *blind_to]), "benign", features.table.labels)
        return scores_from_labels(replace(features.table, labels=labels), list(CLASSES))

    return detector, list(CLASSES), Decision.plain(list(CLASSES))


def test_it_counts_what_the_parent_found_and_the_adapted_model_lost():
    table = retention_table(oracle([]), oracle(["botnet"]), 20, np.random.default_rng(0))
    rows = {name: (int(before), now) for name, before, now in table.rows}
    (found, kept), (infections, lost) = rows.pop("all"), rows.pop("botnet")
    assert lost == "0 (0%)" and kept.startswith(f"{found - infections} (")
    assert rows and all(now == f"{before} (100%)" for before, now in rows.values())
    assert retention_table(oracle(list(CLASSES)), oracle([]), 2, np.random.default_rng(0)) is None
