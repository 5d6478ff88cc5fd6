"""How many attacks an adapted model still finds. The parent's training data is not installed, so they are simulated."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nidscli.features.extraction import Features, extract_features
from nidscli.flows.labelled import LabelledCapture
from nidscli.scoring.card import Table
from nidscli.scoring.decision import Decision
from nidscli.text import percent
from nidscli.training.corpus.judging import ScoredCapture, judge
from nidscli.training.detectors import Detector
from nidscli.training.simulator import attacks
from nidscli.training.simulator.simulation import simulate

Model = tuple[Detector, Sequence[str], Decision]  # with its classes and thresholds


def retention_table(parent: Model, adapted: Model, count: int, rng: np.random.Generator) -> Table | None:
    """On attacks that were not rehearsed. None if the parent finds none of them."""
    found, kept = Counter[str](), Counter[str]()
    stories = [attacks.STORIES[number] for number in rng.integers(len(attacks.STORIES), size=count)]
    for table, protocol in simulate(stories, rng):
        capture, features = LabelledCapture(name="", source="", table=table), extract_features(table, protocol=protocol)
        capture = replace(capture, attack_classes=tuple(capture.flow_classes))
        found.update(before := _found(parent, capture, features))
        kept.update(before & _found(adapted, capture, features))
    if not found:
        return None
    counts = [*((name, found[name], kept[name]) for name in sorted(found)), ("all", found.total(), kept.total())]
    return Table(
        title="On simulated attacks that it did not rehearse",
        columns=["class", "found before", "still found"],
        rows=[[name, str(then), f"{now} ({percent(now / then)})"] for name, then, now in counts],
    )


def _found(model: Model, capture: LabelledCapture, features: Features) -> set[str]:
    detector, classes, decision = model
    outcome = judge(ScoredCapture(capture, capture.table, features, detector(features)), classes, decision)
    return {attack.attack_class for attack in outcome.attacks if attack.found}
