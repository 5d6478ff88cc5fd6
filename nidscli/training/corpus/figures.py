"""What a model card says about whole captures."""

from collections.abc import Sequence

from nidscli.scoring.card import Table
from nidscli.training.corpus.crossvalidation import Verdicts
from nidscli.training.corpus.judging import Outcome, Tally, tally

_WEAK_BELOW = 0.6  # of a class's captures caught and named
_VIEWS = {
    "capture": "Captures",
    "netflow": "As NetFlow or Zeek",
    "counts": "Without TCP flags",
    "merged": "Merged into ordinary traffic",
}
_COLUMNS = ["Caught", "Right class", "Benign with a finding", "Benign flows flagged"]
LIMITS = [
    "It sees sizes, counts and times, never content: an attack that looks like ordinary use of its service, such as "
    "one crafted request or one file copied over SMB, gives no finding.",
    "Programs that poll one server in a steady rhythm can be taken for beacons, and remote administration for lateral "
    "movement. Use --allow, or adapt the model with `nids train --from MODEL --benign CAPTURE`.",
    "Besides the data listed, it was trained on simulated flow tables. No figure here is measured on them.",
]


def _cells(counts: Tally) -> list[str]:
    return [
        *(f"{count} of {counts.attacks}" if counts.attacks else "" for count in (counts.caught, counts.right_class)),
        f"{counts.alarmed} of {counts.benign}" if counts.benign else "",
        f"{counts.benign_flagged:.2%}",
    ]


def _of_class(outcomes: Sequence[Outcome], name: str) -> Tally:
    return tally([outcome for outcome in outcomes if outcome.attack_class == name])


def by_class(title: str, classes: Sequence[str], outcomes: Sequence[Outcome], trees: Sequence[Outcome] = ()) -> Table:
    def row(name: str, own: Sequence[Outcome]) -> list[str]:
        counts = _of_class(own, name)
        alarms = sum(name in outcome.findings for outcome in own if not outcome.attack_class)
        return [str(counts.caught), str(counts.right_class), str(alarms)]

    columns = ["Caught", "Right class", "False alarms"]
    return Table(
        title=title,
        columns=["Class", "Captures", *columns, *(f"Trees: {column.lower()}" for column in columns if trees)],
        rows=[
            [name, str(_of_class(outcomes, name).attacks), *row(name, outcomes), *(row(name, trees) if trees else ())]
            for name in classes
        ],
    )


def by_source(title: str, outcomes: Sequence[Outcome]) -> Table:
    sources = sorted({outcome.source for outcome in outcomes})
    rows = [[source, *_cells(tally([o for o in outcomes if o.source == source]))] for source in sources]
    return Table(title=title, columns=["Source", *_COLUMNS], rows=[*rows, ["all", *_cells(tally(outcomes))]])


def cross_validated(classes: Sequence[str], network: Verdicts, trees: Verdicts | None) -> list[Table]:
    rows = [[title, *_cells(tally(network.outcomes[view]))] for view, title in _VIEWS.items()]
    if trees:
        rows.append(["Trees, on captures", *_cells(tally(trees.outcomes["capture"]))])
    outcomes = network.outcomes["capture"]
    return [
        Table(title="Cross-validation on left-out sources", columns=["Input", *_COLUMNS], rows=rows),
        by_class("Cross-validation by class", classes, outcomes, trees.outcomes["capture"] if trees else ()),
        by_source("Cross-validation by source", outcomes),
    ]


def weak_classes(classes: Sequence[str], outcomes: Sequence[Outcome]) -> list[str]:
    counts = {name: _of_class(outcomes, name) for name in classes}
    return [
        f"Weak on {name}: on networks that it had not seen, it caught and named {own.right_class} of {own.attacks}."
        for name, own in counts.items()
        if own.right_class < _WEAK_BELOW * own.attacks
    ]
