"""What does fitting a model to a site gain and lose? python -m tests.benchmarks.site FOLDS MANIFEST

FOLDS holds the models that `nids train MANIFEST --keep-folds FOLDS` saves. Each source that its fold's model raises a
false alarm on is a site. The model is adapted to some of the site's benign traffic, and false alarms are counted
again. Detections are counted on all of the fold's attack captures, of which the model sees none.

- All of it: it learns from all of the site's traffic, and is judged on the same, as `nids train` prints it.
- Earlier half: it learns from the first half of each file, and is judged on the second halves.
- Other files: for a source with several files that alarm, it learns from every other file, and is judged on the rest.
- A few labels: as the first, but only 20 flows are labelled benign: the strongest suspects, from each channel in turn.
  Up to 20 flows of one attack capture that the parent misses are labelled too. That capture is counted apart.

A model's own thresholds leave few false alarms to count, so everything is also counted at a threshold of 0.9.
"""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from nidscli.features.context import channel_keys
from nidscli.findings.grouping import SUSPECT, find_incidents
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.labelled import read_labelled
from nidscli.flows.table import concatenate
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED
from nidscli.robustness.pinned import pin, pinned_features
from nidscli.scoring.model import load_model
from nidscli.training.corpus.judging import judge, score_capture
from nidscli.training.detectors import network_detector
from nidscli.training.devices import cpu_threads
from nidscli.training.experiment import train_network
from nidscli.training.saving import load_network
from nidscli.training.settings import chosen_settings
from nidscli.training.site.fitting import site_run
from nidscli.training.site.hard_examples import SiteTable
from nidscli.training.site.preset import site_recipe

LENIENT, LABELS = 0.9, 20
WHOLE, HALVES, FILES, FEW = WAYS = ("All of it", "Earlier half", "Other files", "A few labels")


class Fold:
    def __init__(self, model, captures):
        self.model, self.classes, own = model, model.description.classes, model.description.decision
        self.decisions = {"its own": own, str(LENIENT): own.with_threshold(LENIENT)}
        self.parent, self.attacks, self.sites = network_detector(load_network(model)), [], defaultdict(list)
        for capture in captures:
            if capture.is_benign or capture.flow_classes:
                scored = score_capture(self.parent, capture)
                (self.sites[capture.source] if capture.is_benign else self.attacks).append(scored)

    def alarms(self, detector, tested):
        """By threshold, the findings and their flows. `tested` holds features, and their first counted rows."""
        counts = defaultdict(Counter)
        for whole, first in tested:
            scores = detector(features := whole.take(slice(first, None)))
            for name, decision in self.decisions.items():
                found = find_incidents(features, scores, self.classes, decision)
                counts[name].update(findings=len(found), flows=sum(len(each.rows) for each in found))
        return counts

    def found(self, scored, threshold):
        return any(attack.found for attack in judge(scored, self.classes, self.decisions[threshold]).attacks)

    def site_table(self, parts):
        features = pinned_features(
            concatenate([pin(part.oriented[0], part.protocol) for part in parts]).in_time_order()
        )
        return SiteTable(features, np.full(len(features), BENIGN_LABEL), self.parent(features))

    def trials(self, rng):
        """The way, the site, what is learned from, what is judged, and the attack capture that gave labels."""
        for source, files in self.sites.items():
            noisy = [each for each in files if self.is_noisy([(each.features, 0)])]
            if noisy:
                whole = self.site_table([each.features for each in files])
                yield WHOLE, source, [whole], [(whole.features, 0)], None
            halved = [each for each in files if len(each.features) > 1]
            later = [(each.features, len(each.features) // 2) for each in halved]
            if noisy and self.is_noisy(later):
                earlier = self.site_table([each.features.take(slice(len(each.features) // 2)) for each in halved])
                yield HALVES, source, [earlier], later, None
                missed = [each for each in self.attacks if not self.found(each, "its own")]
                taught = rng.choice(missed or self.attacks)
                yield FEW, source, [few_suspects(earlier), self.few_attacks(taught, rng)], later, taught
            if len(noisy) > 1:
                dealt = noisy + [each for each in files if not any(each is other for other in noisy)]
                learned = self.site_table([each.features for each in dealt[::2]])
                yield FILES, source, [learned], [(each.features, 0) for each in dealt[1::2]], None

    def is_noisy(self, tested):
        return any(count["findings"] for count in self.alarms(self.parent, tested).values())

    def few_attacks(self, scored, rng):
        name, labels = min(scored.capture.flow_classes), np.full(len(scored.features), UNLABELLED)
        rows = rng.permutation(np.flatnonzero(scored.capture.table.labels == name))[:LABELS]
        labels[rows] = 1 + self.classes.index(name)
        return SiteTable(scored.features, labels, scored.scores)

    def measure(self, site_tables, tested, taught, recipe):
        detector = network_detector(train_network(site_run(self.model, site_tables, self.classes, recipe))[0])
        counts = defaultdict(Counter)
        for when, scorer in (("old", self.parent), ("new", detector)):
            for name, alarms in self.alarms(scorer, tested).items():
                counts[name].update({f"{when} {what}": count for what, count in alarms.items()})
        for old in self.attacks:
            new = replace(old, scores=detector(old.features))
            for name, own in counts.items():
                was, now = self.found(old, name), self.found(new, name)
                if old is taught:
                    own.update(taught=1, learned=int(now))
                else:
                    own.update(caught=int(was), kept=int(was and now), gained=int(now and not was))
        return counts


def few_suspects(site_table):
    """As an analyst would mark them: some flows of each false alarm, not twenty of the loudest."""
    score, channel = site_table.scores.score, channel_keys(site_table.features.oriented[0])
    order = np.lexsort((-score, channel))
    turn = np.arange(len(order)) - np.searchsorted(channel[order], channel[order])
    chosen = order[np.lexsort((-score[order], turn, score[order] < SUSPECT))[:LABELS]]
    return replace(site_table, labels=np.where(np.isin(np.arange(len(score)), chosen), BENIGN_LABEL, UNLABELLED))


def cells(counts):
    def share(part, whole):
        return f"{part:,} of {whole:,} ({part / whole:.0%})" if whole else "-" if not part else f"{-part} new"

    removed = [(counts[f"old {what}"] - counts[f"new {what}"], counts[f"old {what}"]) for what in ("findings", "flows")]
    shares = [*removed, (counts["kept"], counts["caught"]), (counts["learned"], counts["taught"])]
    return " | ".join([*(share(*pair) for pair in shares), str(counts["gained"])])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folds", type=Path)
    parser.add_argument("manifest")
    parser.add_argument("--only", type=int, nargs="+", help="these folds")
    parser.add_argument("--ways", choices=WAYS, nargs="+", default=WAYS)
    parser.add_argument("--config", type=Path, help="settings, as for nids train")
    parser.add_argument("--seal-fold", type=int, help="as for nids train")
    arguments = parser.parse_args()
    settings = chosen_settings(arguments.config)
    captures, totals = (
        read_labelled([arguments.manifest], ReadOptions(), sealed_fold=arguments.seal_fold),
        defaultdict(Counter),
    )
    header = "False findings removed | Their flows removed | Detections kept | Labelled attacks caught | Gained |"
    print(f"| Fold | Site | Learned from | Threshold | {header}\n{'|---' * 9}|")
    for number in arguments.only or sorted({capture.fold for capture in captures}):
        model = load_model(arguments.folds / f"fold-{number}")
        fold = Fold(model, [capture for capture in captures if capture.fold == number and len(capture.table)])
        for way, source, *trial in fold.trials(np.random.default_rng(number)):
            if way not in arguments.ways:
                continue
            for threshold, counts in fold.measure(*trial, site_recipe(settings, model)).items():
                print(f"| {number} | {source} | {way} | {threshold} | {cells(counts)} |", flush=True)
                totals[way, threshold].update(counts)
    print(f"\n| Learned from | Threshold | {header}\n{'|---' * 7}|")
    for (way, threshold), counts in sorted(totals.items(), key=lambda item: WAYS.index(item[0][0])):
        print(f"| {way} | {threshold} | {cells(counts)} |")
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    with cpu_threads(1):
        main()
