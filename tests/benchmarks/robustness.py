"""Robustness on sources that a model has not seen, as the tables of docs/figures/robustness.md.

    python -m tests.benchmarks.robustness FOLDS ../shared/corpus/manifest.csv --undefended OTHER_FOLDS

A folder holds the models fold-1 ... of `nids train --cross-validate --keep-folds`. Each model meets only its own fold's
attack captures, and the counts of all folds are pooled.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nidscli.features.extraction import extract_features, protocol_features
from nidscli.files import atomic_file
from nidscli.flows.events import take_flows
from nidscli.flows.labelled import is_attack
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.report.attack_document import share
from nidscli.robustness.assessment import benign_flows
from nidscli.robustness.editing import moving_events
from nidscli.robustness.feature_space import attack_feature_space
from nidscli.robustness.pinned import pin
from nidscli.robustness.problem_space import CHANGES, Pipeline, attack_problem_space, pool_traffic
from nidscli.robustness.results import Figures, View, pool_counts, rate
from nidscli.robustness.worst_case import Settings
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer
from nidscli.training.cache import Cache
from nidscli.training.corpus.augmentations import merge, shorten
from nidscli.training.dataset import DataReader
from nidscli.training.saving import load_network
from tests.benchmarks.papers.tables import markdown

MOST_FLOWS = 1500  # of each capture
BACKGROUND_FLOWS = 100, 300  # a benign capture needs the first, and gives at most the second


def capped(capture, most):
    """A run of consecutive flows, so that its context is real: the one that holds most attack flows."""
    if len(capture.table) <= most:
        return capture.table, capture.events
    attacks = np.cumsum(np.append(0, is_attack(capture.table)))
    first = int(np.argmax(attacks[most:] - attacks[:-most]))
    return take_flows(capture.table, capture.events, slice(first, first + most))


def fold_inputs(captures, most):
    """The attacks alone; each on a host of a benign capture, since alone it is always a lead; and benign flows."""
    rng = np.random.default_rng(0)
    attacks = [capped(capture, most) for capture in captures if is_attack(capture.table).any()]
    benign = [capped(each, most) for each in captures if each.is_benign and len(each.table) >= BACKGROUND_FLOWS[0]]
    pinned = [pin(table, protocol_features(table, events)) for table, events in benign]

    def among_others(table):
        return merge(table, shorten(pinned[rng.integers(len(pinned))], BACKGROUND_FLOWS[1], rng), rng, share_host=True)

    return attacks, [moving_events(*attack, among_others) for attack in attacks], benign_flows(benign)


def within_eps(points):
    constrained = View(counts=pool_counts(point.counts for point in points))
    ball = View(counts=pool_counts(point.unconstrained.counts for point in points))
    held_fixed = sum((point.evasion_rate_fixed_surroundings or 0) * point.attacks.right for point in points)
    figures = {
        "Attack flows that are flagged": f"{constrained.attacks.right:,}",
        "Their share of all attack flows": share(Figures.of(constrained.counts, changed=False).recall),
        "Evasion, of flows": share(constrained.evasion_rate),
        "Evasion, mean over classes": share(constrained.evasion_rate_macro),
        "Evasion before confirmation": share(rate(held_fixed, constrained.attacks.right)),
        "Unconstrained evasion": share(ball.evasion_rate),
    }
    return figures | {f"Evasion, {name}": f"{n.lost:,} of {n.right:,}" for name, n in constrained.counts.items()}


def survival_table(points):
    rows = []
    for point in points:
        left = point.survivors
        lost = ", ".join(f"{name} {each.lost}" for name, each in point.survival.items() if each.lost)
        shares = (share(rate(count, left.attacks)) for count in (left.findings, left.findings + left.leads))
        rows.append([point.trick, *shares, str(left.below_hiding), share(point.kept), lost])
    header = ["Trick", "Still a finding", "Or a lead", "Worse than hiding", "Flows still flagged", "Lost"]
    return f"Of {points[0].survivors.attacks} attacks that give a finding:\n\n{markdown(header, rows)}"


def measure(detectors, inputs, eps, changes):
    """`detectors` has a network and its Pipeline for each fold. Gives figures within eps, and the tricks' points."""
    points, traffic = [], []
    for fold, (network, pipeline) in detectors.items():
        alone, among_others, benign = inputs[fold]
        if eps:
            # Benign flows stay in the graph, but only attacks are changed and counted.
            tables = (
                replace(table, labels=np.where(table.labels == BENIGN, UNKNOWN, table.labels)) for table, _ in alone
            )
            parts = [extract_features(table, events) for table, (_, events) in zip(tables, alone, strict=True)]
            points += attack_feature_space(network, parts, pipeline.decision, pipeline.classes, Settings(eps=[eps]))
        traffic += attack_problem_space(pipeline, among_others, benign, changes)
    return within_eps(points) if eps else {}, pool_traffic(traffic)


def load_detectors(folder, folds):
    detectors = {}
    for fold in folds:
        model = load_model(folder / f"fold-{fold}")
        about = model.description
        pipeline = Pipeline(score=Scorer(model, "cpu").score, decision=about.decision, classes=about.classes)
        detectors[fold] = load_network(model), pipeline
    return detectors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folds", type=Path)
    parser.add_argument("manifest")
    parser.add_argument("--undefended", type=Path, help="the same folds, trained without the defence")
    parser.add_argument("--seal-fold", type=int)
    parser.add_argument("--cache", type=Path, help="as for nids train")
    parser.add_argument("--eps", type=float, default=0.05)
    parser.add_argument("--most-flows", type=int, default=MOST_FLOWS, help="of each capture")
    parser.add_argument("--page", type=Path, help="write the tables there")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    reader = DataReader(sealed_fold=arguments.seal_fold, cache=Cache(arguments.cache))
    captures = [capture for capture in reader.read([arguments.manifest], without_flows=True) if len(capture.table)]
    folds = sorted({each.fold for each in captures if (arguments.folds / f"fold-{each.fold}").is_dir()})
    inputs = {fold: fold_inputs([c for c in captures if c.fold == fold], arguments.most_flows) for fold in folds}
    strongest = [replace(change, strengths=change.strengths[-1:]) for change in CHANGES]
    figures, traffic = measure(load_detectors(arguments.folds, folds), inputs, arguments.eps, strongest)
    columns = {"Model": figures}
    if arguments.undefended:
        columns["Without the defence"] = measure(
            load_detectors(arguments.undefended, folds), inputs, arguments.eps, []
        )[0]

    rows = [[name, *(column.get(name, "") for column in columns.values())] for name in figures]
    page = f"""# Robustness on unseen networks

Written by `python -m tests.benchmarks.robustness`; [robustness.md](../robustness.md) has the method.
Folds {", ".join(map(str, folds))}, and at most {arguments.most_flows:,} consecutive flows of each attack capture.

## Tricks

{survival_table(traffic)}

## Within eps {arguments.eps:g}

{markdown(["", *columns], rows)}
"""
    print(f"{page}\n{time.process_time():.0f} s of CPU time")
    if arguments.page:
        with atomic_file(arguments.page) as draft:
            draft.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
