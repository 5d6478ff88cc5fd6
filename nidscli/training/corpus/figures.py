"""What a model card says about whole captures."""

from collections.abc import Sequence

from nidscli.scoring.card import Table
from nidscli.training.corpus.calibration import WHOLE_NETWORK_FLOWS
from nidscli.training.corpus.crossvalidation import Verdicts
from nidscli.training.corpus.judging import Outcome, Tally, tally

_WEAK_BELOW = 0.6  # of a class's captures found and named
_VIEWS = {
    "rules": "Captures, with the protocol rules",
    "capture": "Captures",
    "netflow": "As NetFlow",
    "counts": "Without TCP flags",
    "merged": "Merged into ordinary traffic",
}
_COLUMNS = ["Found", "Right class", "Benign with a finding", "Benign flows flagged"]
LIMITS = [
    "It sees what protocols say in the clear, and of encrypted traffic only its sizes and times. A few calls over TLS "
    "to an ordinary-looking name give no finding. NetFlow shows no protocols at all, so far less is found in it.",
    "Peer-to-peer programs and gadgets that call bare addresses can be taken for infections, and remote administration "
    "for lateral movement. Use --allow, or adapt the model with `nids train --from MODEL --benign CAPTURE`.",
    "Besides the data listed, it was trained on simulated flows and events. No figure here is measured on them.",
]


def _cells(counts: Tally) -> list[str]:
    return [
        *(f"{count} of {counts.attacks}" if counts.attacks else "" for count in (counts.found, counts.right_class)),
        f"{counts.alarmed} of {counts.benign}" if counts.benign else "",
        f"{counts.benign_flagged:.2%}",
    ]


def _classes(outcomes: Sequence[Outcome]) -> list[str]:
    attacks = {attack.attack_class for outcome in outcomes for attack in outcome.attacks}
    return sorted(attacks | {name for outcome in outcomes if outcome.is_benign for name in outcome.findings})


def by_class(title: str, outcomes: Sequence[Outcome], trees: Sequence[Outcome] = ()) -> Table:
    def row(name: str) -> list[str]:
        ours, theirs = tally(outcomes, name), tally(trees, name)
        counts = [ours.attacks, ours.found, ours.right_class, ours.alarmed]
        servers = f"{ours.servers_found} of {ours.servers}" if ours.servers else ""
        of_trees = [theirs.found, theirs.right_class, theirs.alarmed] if trees else []
        return [name, *map(str, counts), servers, *map(str, of_trees)]

    columns = ["Found", "Right class", "False alarms"]
    return Table(
        title=title,
        columns=["Class", "Captures", *columns, "Servers", *(f"Trees: {name.lower()}" for name in columns if trees)],
        rows=[row(name) for name in _classes([*outcomes, *trees])],
    )


def by_class_and_fold(title: str, outcomes: Sequence[Outcome], folds: Sequence[int]) -> Table:
    members = [[each for each in outcomes if each.fold == fold] for fold in folds]
    rows = [[name, *(_cells(tally(some, name))[0] for some in members)] for name in _classes(outcomes)]
    return Table(title=title, columns=["Class", *(f"Fold {fold}" for fold in folds)], rows=rows)


def by_source(title: str, outcomes: Sequence[Outcome]) -> Table:
    sources = sorted({outcome.source for outcome in outcomes})
    rows = [[source, *_cells(tally([each for each in outcomes if each.source == source]))] for source in sources]
    return Table(title=title, columns=["Source", *_COLUMNS], rows=[*rows, ["all", *_cells(tally(outcomes))]])


def whole_networks(outcomes: Sequence[Outcome]) -> Table:
    large = [each for each in outcomes if each.is_benign and each.benign_flows >= WHOLE_NETWORK_FLOWS]
    rows = [[each.name, f"{each.benign_flows:,}", ", ".join(each.findings) or "none"] for each in large]
    return Table(
        title="False findings on whole networks, with the rules", columns=["Input", "Flows", "Findings"], rows=rows
    )


def cross_validated(network: Verdicts, trees: Verdicts | None) -> list[Table]:
    outcomes, of_trees = network.outcomes["rules"], trees.outcomes["capture"] if trees else []
    views = [[title, *_cells(tally(network.outcomes[view]))] for view, title in _VIEWS.items()]
    views += [["Trees, on captures", *_cells(tally(of_trees))]] if trees else []
    folds = [[str(fold), *_cells(tally([each for each in outcomes if each.fold == fold]))] for fold in network.by_fold]
    return [
        Table(title="Cross-validation on left-out sources", columns=["Input", *_COLUMNS], rows=views),
        by_class("Cross-validation by class, with the rules", outcomes),
        by_class("Cross-validation by class, the model alone", network.outcomes["capture"], of_trees),
        whole_networks(outcomes),
        Table(title="Cross-validation by fold, with the rules", columns=["Fold", *_COLUMNS], rows=folds),
        by_class_and_fold("Found by class and fold, with the rules", outcomes, list(network.by_fold)),
        by_class("Cross-validation by class, as NetFlow", network.outcomes["netflow"]),
        by_source("Cross-validation by source, with the rules", outcomes),
    ]


def weak_classes(outcomes: Sequence[Outcome]) -> list[str]:
    tallies = {name: tally(outcomes, name) for name in _classes(outcomes)}
    return [
        f"Weak on {name}: on networks that it had not seen, it found and named {of.right_class} of {of.attacks}."
        for name, of in tallies.items()
        if of.right_class < _WEAK_BELOW * of.attacks
    ]
