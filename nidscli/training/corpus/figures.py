"""What a model card says about whole captures."""

from collections.abc import Sequence

from nidscli.scoring.card import Table
from nidscli.training.corpus.crossvalidation import Verdicts
from nidscli.training.corpus.judging import Outcome, Tally, tally

_WEAK_BELOW = 0.6  # of a class's captures found and named
_VIEWS = {
    "capture": "Captures",
    "netflow": "As NetFlow",
    "counts": "Without TCP flags",
    "merged": "Merged into ordinary traffic",
}
_COLUMNS = ["Found", "Right class", "Benign with a finding", "Benign flows flagged"]
LIMITS = [
    "It sees sizes, counts and times, never content: an attack that looks like ordinary use of its service, such as "
    "one crafted request or one file copied over SMB, gives no finding.",
    "Programs that poll one server in a steady rhythm can be taken for beacons, and remote administration for lateral "
    "movement. Use --allow, or adapt the model with `nids train --from MODEL --benign CAPTURE`.",
    "Besides the data listed, it was trained on simulated flow tables. No figure here is measured on them.",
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


def by_source(title: str, outcomes: Sequence[Outcome]) -> Table:
    sources = sorted({outcome.source for outcome in outcomes})
    rows = [[source, *_cells(tally([each for each in outcomes if each.source == source]))] for source in sources]
    return Table(title=title, columns=["Source", *_COLUMNS], rows=[*rows, ["all", *_cells(tally(outcomes))]])


def cross_validated(network: Verdicts, trees: Verdicts | None) -> list[Table]:
    outcomes, of_trees = network.outcomes["capture"], trees.outcomes["capture"] if trees else []
    views = [[title, *_cells(tally(network.outcomes[view]))] for view, title in _VIEWS.items()]
    views += [["Trees, on captures", *_cells(tally(of_trees))]] if trees else []
    folds = [[str(fold), *_cells(tally([each for each in outcomes if each.fold == fold]))] for fold in network.by_fold]
    return [
        Table(title="Cross-validation on left-out sources", columns=["Input", *_COLUMNS], rows=views),
        by_class("Cross-validation by class", outcomes, of_trees),
        Table(title="Cross-validation by fold", columns=["Fold", *_COLUMNS], rows=folds),
        by_source("Cross-validation by source", outcomes),
    ]


def weak_classes(outcomes: Sequence[Outcome]) -> list[str]:
    tallies = {name: tally(outcomes, name) for name in _classes(outcomes)}
    return [
        f"Weak on {name}: on networks that it had not seen, it found and named {of.right_class} of {of.attacks}."
        for name, of in tallies.items()
        if of.right_class < _WEAK_BELOW * of.attacks
    ]
