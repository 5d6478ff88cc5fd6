"""Do a finding's top edges and reasons mean something? python -m tests.benchmarks.ranking MANIFEST [MODEL]

For the largest finding of each attack capture, a fifth of its flows are taken out of the table, and features and scores
are computed anew. The finding's score is the mean attack logit of the flows that are left.
"""

import sys
from collections import defaultdict

import numpy as np

from nidscli.features.extraction import extract_features
from nidscli.findings.edges import edge_rank
from nidscli.findings.grouping import find_incidents, logit
from nidscli.findings.occlusion import drops_by_group, topic_drops
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.events import take_flows
from nidscli.flows.labelled import read_labelled
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer

REMOVED, LEAST_FLOWS, RANDOM_DRAWS = 0.2, 10, 5
RANKINGS = {
    "attention alone": lambda score, attention: attention,
    "score alone": lambda score, attention: score,
    "as in the report": edge_rank,
}


def falls(scorer, table, events, before, rows, removed):
    """In the finding's score; and in the logits of the flows that are left, which no mere choice of flows can move."""
    kept = np.ones(len(table), bool)
    kept[removed] = False
    after = np.zeros(len(table))
    after[kept] = logit(scorer.score(extract_features(*take_flows(table, events, kept)), threads=1).score)
    left = rows[kept[rows]]
    return before[rows].mean() - after[left].mean(), (before[left] - after[left]).mean()


def first_reason_holds(scorer, features, rows):
    """Whether the topic that leads on the report's sample is first, and among the first three, in the whole window."""
    (sampled,) = topic_drops(scorer, features, [rows])
    group = np.full(len(features), -1)
    group[rows] = 0
    (whole,) = drops_by_group(scorer, scorer.flows(features, slice(None)), group)
    place = sorted(whole, key=whole.get, reverse=True).index(max(sampled, key=sampled.get))
    return place == 0, place < 3


def main(manifest, model="default"):
    scorer, rng = Scorer(load_model(model), "cpu"), np.random.default_rng(0)
    description, results, reasons = scorer.description, defaultdict(list), []
    for capture in read_labelled([manifest], ReadOptions()):
        if not capture.attack_class:
            continue
        table, events = take_flows(capture.table, capture.events, slice(description.graph.window_flows))
        scores = scorer.score(features := extract_features(table, events), threads=1)
        incidents = find_incidents(features, scores, description.classes, description.decision)
        rows = max((incident.rows for incident in incidents), key=len, default=())
        if len(rows) < LEAST_FLOWS:
            continue
        count, before = round(REMOVED * len(rows)), logit(scores.score)
        for name, rank in RANKINGS.items():
            top = rows[np.argsort(-rank(scores.score[rows], scores.attention[rows]), kind="stable")[:count]]
            results[name].append(falls(scorer, table, events, before, rows, top))
        draws = [
            falls(scorer, table, events, before, rows, rng.choice(rows, count, False)) for _ in range(RANDOM_DRAWS)
        ]
        results["random"].append(np.mean(draws, axis=0))
        reasons.append(first_reason_holds(scorer, features, rows))

    print(f"{len(reasons)} findings\n")
    print("| Removed | Fall in the finding's score | Beats random in | Fall in the other flows | Beats random in |")
    print("|---|---|---|---|---|")
    for name, values in results.items():
        means, wins = np.mean(values, axis=0), (np.array(values) > results["random"]).mean(axis=0)
        cells = (
            f"{mean:.2f} | {'' if name == 'random' else f'{win:.0%}'}" for mean, win in zip(means, wins, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |")
    print(
        "\nThe first reason is first in the whole window in {:.0%}, and in its first three in {:.0%}".format(
            *np.mean(reasons, axis=0)
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
