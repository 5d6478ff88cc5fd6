"""The result of `nids attack`: one document, and the tables that its terminal and HTML views share."""

from pydantic import BaseModel, Field

from nidscli.flows.table import BENIGN
from nidscli.report.envelope import Envelope
from nidscli.report.grids import Grid
from nidscli.robustness.results import Assessment, CurvePoint, Room, View
from nidscli.scoring.card import FileText
from nidscli.text import amount, listing, percent, size, span

METHODS = {
    "fgsm": ("FGSM", "one step in the direction that lowers a flow's score fastest"),
    "bim": ("BIM", "many small steps of that kind"),
    "pgd": ("PGD", "the same from random starting points; usually the strongest"),
    "search": ("Search", "tries changes at random and keeps those that help"),
    "noise": ("Noise", "one random change for each flow"),
}
TERMS = (
    ("eps", "how far a feature may move, in standard deviations"),
    ("Constrained", "only attack flows change, in what their sender controls"),
    ("Unconstrained", "any feature of any flow moves, even if no traffic could"),
    ("Evasion rate", "the share of flagged attack flows that a change hides"),
    *METHODS.values(),
    ("ASR", "attack success rate: the share of wrong verdicts, old errors too"),
)


class CheckedInput(BaseModel):
    path: FileText
    flows: int
    complete: bool


class Effort(BaseModel):
    steps: int
    restarts: int
    seed: int
    device: str = Field(description="Where the gradients were taken.")


class Gate(BaseModel):
    max_evasion: float
    passed: bool = Field(description="The model detects something, and no eps gives a higher evasion rate.")

    @classmethod
    def of(cls, assessment: Assessment, max_evasion: float) -> "Gate":
        rates = [point.evasion_rate for point in assessment.curve]
        return cls(max_evasion=max_evasion, passed=all(rate is not None and rate <= max_evasion for rate in rates))


class AttackDocument(Assessment, Envelope):
    inputs: list[CheckedInput]
    effort: Effort
    gate: Gate | None


def share(value: float | None) -> str:
    """Finer than `percent`, since a gate may lie below 1%; still never rounded to all or nothing."""
    if value is None:
        return "-"
    return f"{value:.0%}" if value in (0, 1) else f"{min(max(value, 0.0001), 0.9999):.2%}"


def headline(document: AttackDocument) -> str:
    """Which attacks survive which tricks or, where none was tried, what eps hides."""
    tried = [point for point in document.traffic if point.survival]
    if not tried:
        return eps_headline(document)
    attacks, harmless = max(point.survivors.attacks for point in tried), sum(not p.survivors.lost for p in tried)
    stay = f"Each of {attacks} attacks stays" if attacks > 1 else "The attack stays"
    tricks = f"{harmless} of {len(tried)} tricks" if harmless < len(tried) else f"all {len(tried)} tricks"
    lost = sorted({name for point in tried for name, fates in point.survival.items() if fates.lost})
    return f"{stay} a finding or one of three leads under {tricks}" + (
        f"; the others hide {listing(lost)}" * bool(lost)
    )


def eps_headline(document: AttackDocument) -> str:
    attacks = document.attacks
    if not attacks.right:
        return f"The model detects none of the {amount(attacks.flows, 'attack flow')}, so there is nothing to evade"
    return (
        f"Within eps {document.eps:g}, a sender can hide {attacks.lost:,} of "
        f"{amount(attacks.right, 'flagged attack flow')} ({share(document.evasion_rate)})"
    )


def subject(document: AttackDocument) -> str:
    paths = [each.path for each in document.inputs]
    flows = amount(sum(each.flows for each in document.inputs), "flow")
    return f"Model {document.model.name}; {flows} from {listing(paths[:2], len(paths))}"


def eps_in_plain_units(point: CurvePoint) -> str:
    if not point.changeable_share:
        return f"No attack flow can be changed within eps {point.eps:g}."
    units = {"bytes": size, "packets": lambda count: amount(count, "packet"), "milliseconds": span}
    growth = [_growth(units[unit](room.added), room) for unit, room in point.room.items() if room.share]
    changeable = f"{percent(point.changeable_share)} of the attack flows can be changed within eps {point.eps:g}."
    return f"{changeable} That is about {listing(growth)}." if growth else changeable


def gate_verdict(document: AttackDocument) -> str:
    if document.gate is None:
        return ""
    widest = max(document.curve, key=lambda point: point.eps)
    if widest.evasion_rate is None:
        return "Gate failed: the model detects no attack flow."
    outcome, side = ("passed", "within") if document.gate.passed else ("failed", "above")
    reached = f"evasion of {share(widest.evasion_rate)} at eps {widest.eps:g}"
    return f"Gate {outcome}: {reached} is {side} the limit of {share(document.gate.max_evasion)}."


def grids(document: AttackDocument) -> dict[str, Grid]:
    """The tables that have something to show, in the order of the report."""
    shown = {
        "traffic": _traffic(document),
        "views": _views(document),
        "classes": _classes(document),
        "curve": _curve(document),
        "methods": _methods(document),
        "features": _features(document),
    }
    return {name: grid for name, grid in shown.items() if grid.rows}


def _growth(added: str, room: Room) -> str:
    relative = "" if room.relative is None else f"+{percent(room.relative)}, "
    return f"{added} more ({relative}in {percent(room.share)} of flows)"


def _views(document: AttackDocument) -> Grid:
    clean, ours, ball = document.clean, document, document.unconstrained
    rows: list[tuple[str, float | None, float | None, float | None]] = [
        ("Evasion rate", None, ours.evasion_rate, ball.evasion_rate),
        ("  mean over classes", None, ours.evasion_rate_macro, ball.evasion_rate_macro),
    ]
    if document.labelled:  # against the model's own verdicts, these would only flatter it
        rows += [
            ("Accuracy", clean.accuracy, ours.robust.accuracy, ball.robust.accuracy),
            ("Recall", clean.recall, ours.robust.recall, ball.robust.recall),
            (
                "False-positive rate",
                clean.false_positive_rate,
                ours.robust.false_positive_rate,
                ball.robust.false_positive_rate,
            ),
            ("ASR (all wrong verdicts)", None, ours.asr, ball.asr),
        ]
    header = ("", "Clean", "Constrained", "Unconstrained")
    return Grid(f"Within eps {document.eps:g}", header, [(row[0], *map(share, row[1:])) for row in rows])


def _classes(document: AttackDocument) -> Grid:
    rates = document.by_class, document.unconstrained.by_class
    rows = [
        (name, f"{count.flows:,}", f"{count.right:,}", f"{count.lost:,}", *(share(view.get(name)) for view in rates))
        for name, count in document.counts.items()
        if name != BENIGN
    ]
    return Grid("By class", ("Class", "Flows", "Flagged", "Hidden", "Evasion", "Unconstrained"), rows)


def _curve(document: AttackDocument) -> Grid:
    rows = [
        (
            f"{point.eps:g}",
            *map(share, (point.changeable_share, point.evasion_rate, point.evasion_rate_macro, point.asr)),
            *map(share, (point.unconstrained.evasion_rate, point.unconstrained.asr)),
        )
        for point in sorted(document.curve, key=lambda point: point.eps)
    ]
    header = ("eps", "Changeable", "Evasion", "Class mean", "ASR", "Unconstrained", "Its ASR")
    return Grid("As eps grows", header, rows if len(rows) > 1 else [])


def _methods(document: AttackDocument) -> Grid:
    def row(title: str, view: View) -> list[str]:
        by_any = sum(count.lost for count in view.counts.values())
        return [title, *(f"{count:,}" for count in (*(view.by_method[method] for method in METHODS), by_any))]

    rows = [row("Constrained", document), row("Unconstrained, benign flows too", document.unconstrained)]
    return Grid(
        "Flows whose verdict each method overturned", ("", *(name for name, _ in METHODS.values()), "Any"), rows
    )


def _traffic(document: AttackDocument) -> Grid:
    def named(counts: dict[str, int]) -> str:
        return ", ".join(name if n == 1 else f"{name} x{n}" for name, n in counts.items() if n) or "-"

    rows = [
        (
            point.trick,
            named({name: fates.leads for name, fates in point.survival.items()}),
            named({name: fates.lost for name, fates in point.survival.items()}),
            f"{point.survivors.findings} of {point.survivors.attacks}",
            "-" if point.kept is None else percent(point.kept),
        )
        for point in document.traffic
    ]
    header = ("Trick", "Only a lead", "Lost", "Findings", "Flows")
    return Grid("Which attacks survive which tricks (Flows: those still flagged)", header, rows, text_columns=3)


def _features(document: AttackDocument) -> Grid:
    rows = [
        (feature.meaning, "yes" if feature.sender_controls else "no", f"{feature.share:.1%}")
        for feature in document.features
    ]
    return Grid("What the model leans on", ("Feature", "Sender's", "Share"), rows, text_columns=2)
