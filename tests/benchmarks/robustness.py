"""Robustness on left-out sources: five cross-validation models against twins that were trained without defence.

    python -m tests.benchmarks.robustness DEFENDED UNDEFENDED ../shared/corpus/manifest.csv

Each folder holds the saved models fold-1 ... fold-5. Each model meets only its own fold's captures, and the counts
of all folds are pooled.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from nidscli.features.extraction import extract_features
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.events import take_flows
from nidscli.flows.labelled import is_attack, read_labelled
from nidscli.flows.table import BENIGN
from nidscli.report.attack_document import share
from nidscli.robustness.assessment import benign_flows
from nidscli.robustness.feature_space import attack_feature_space
from nidscli.robustness.problem_space import CHANGES, Pipeline, attack_problem_space, pool_traffic
from nidscli.robustness.results import Figures, View, pool_counts, rate
from nidscli.robustness.sanity_checks import sanity_warnings
from nidscli.robustness.worst_case import Settings
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer
from nidscli.training.saving import load_network


def capped(capture, most):
    """A run of consecutive flows, so that its context is real: the one that holds most attack flows."""
    if len(capture.table) <= most:
        return capture.table, capture.events
    attacks = np.cumsum(np.append(0, is_attack(capture.table)))
    first = int(np.argmax(attacks[most:] - attacks[:-most]))
    return take_flows(capture.table, capture.events, slice(first, first + most))


def measure(folder, folds, settings):
    points, traffic = [], []
    for fold, (parts, benign) in folds.items():
        model = load_model(folder / f"fold-{fold}")
        decision, classes = model.description.decision, model.description.classes
        points += attack_feature_space(load_network(model), parts, decision, classes, settings)
        pipeline = Pipeline(score=Scorer(model, "cpu").score, decision=decision, classes=classes)
        traffic += attack_problem_space(pipeline, parts, benign, CHANGES, settings.seed)
        for warning in sanity_warnings(points[-1:], None):
            print(f"{folder.name}, fold {fold}: {warning}")

    constrained = View(counts=pool_counts(point.counts for point in points))
    ball = View(counts=pool_counts(point.unconstrained.counts for point in points))
    clean, attacks = Figures.of(constrained.counts, changed=False), constrained.attacks
    held_fixed = sum((point.evasion_rate_fixed_surroundings or 0) * point.attacks.right for point in points)
    changeable = sum((point.changeable_share or 0) * point.attacks.flows for point in points)
    figures = {
        "Detected attack flows": f"{attacks.right:,}",
        "Clean recall": share(clean.recall),
        "Clean false-positive rate": share(clean.false_positive_rate),
        "Clean errors": share(1 - clean.accuracy),
        "Attack flows that can be changed": share(rate(changeable, attacks.flows)),
        "Evasion, of flows": share(constrained.evasion_rate),
        "Evasion, mean over classes": share(constrained.evasion_rate_macro),
        "Evasion, context held fixed": share(rate(held_fixed, attacks.right)),
        "ASR": share(constrained.asr),
        "Unconstrained evasion": share(ball.evasion_rate),
        "Unconstrained ASR": share(ball.asr),
    }
    for name, count in constrained.counts.items():
        if name != BENIGN:
            figures[f"Evasion, {name}"] = f"{share(constrained.by_class.get(name))} of {count.right:,}"
    for point in pool_traffic(traffic):
        by_class = None if point.evasion_rate_macro is None else 1 - point.evasion_rate_macro
        kept = f"{share(point.kept)}; {share(by_class)}; {point.attacks_kept} of {point.attacks_found}"
        figures[f"Kept under {point.change}, {point.strength:g} {point.unit}"] = kept
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("defended", type=Path)
    parser.add_argument("undefended", type=Path)
    parser.add_argument("manifest")
    parser.add_argument("--eps", type=float, default=0.05)
    parser.add_argument("--most-flows", type=int, default=1500, help="of each capture")
    parser.add_argument("--folds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()

    captures, folds = read_labelled([arguments.manifest], ReadOptions()), {}
    for fold in arguments.folds:
        chosen = [capped(capture, arguments.most_flows) for capture in captures if capture.fold == fold]
        parts = [extract_features(table, events) for table, events in chosen if len(table)]
        folds[fold] = parts, benign_flows(parts)
    settings = Settings(eps=[arguments.eps])
    defended, undefended = (measure(folder, folds, settings) for folder in (arguments.defended, arguments.undefended))

    flows = sum(len(features) for parts, _ in folds.values() for features in parts)
    print(
        f"\n{flows:,} flows, at most {arguments.most_flows:,} consecutive ones of each capture; eps {arguments.eps:g}."
    )
    print("Kept: of the detected flows; as a mean over classes; attacks with half of their flows in findings.\n")
    print("| | Defended | Undefended |\n|---|---|---|")
    for name, value in defended.items():
        print(f"| {name} | {value} | {undefended[name]} |")
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
