"""The result of `nids attack`: one document, and the tables that its terminal and HTML views share."""

from pydantic import BaseModel, Field

from nidscli.flows.table import BENIGN
from nidscli.report.envelope import Envelope
from nidscli.report.grids import Grid
from nidscli.robustness.results import Assessment, CurvePoint, Room
from nidscli.scoring.card import FileText
from nidscli.text import amount, listing, percent, size, span

_METHOD_NAMES = {"fgsm": "FGSM", "bim": "BIM", "pgd": "PGD", "search": "Search", "noise": "Noise"}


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
    attacks = document.attacks
    if not attacks.right:
        return f"The model detects none of the {amount(attacks.flows, 'attack flow')}, so there is nothing to evade"
    return (
        f"Within eps {document.eps:g}, a sender can hide {attacks.lost:,} of "
        f"{amount(attacks.right, 'detected attack flow')} ({share(document.evasion_rate)})"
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
        "views": _views(document),
        "classes": _classes(document),
        "curve": _curve(document),
        "methods": _methods(document),
        "traffic": _traffic(document),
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
        ("  context held fixed", None, ours.evasion_rate_fixed_surroundings, ball.evasion_rate),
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
    return Grid("By class", ("Class", "Flows", "Detected", "Hidden", "Evasion", "Unconstrained"), rows)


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
    views = {"Constrained": document, "Unconstrained": document.unconstrained}
    rows = [(name, *(f"{view.by_method[method]:,}" for method in _METHOD_NAMES)) for name, view in views.items()]
    return Grid("Verdicts that each method overturned", ("", *_METHOD_NAMES.values()), rows)


def _traffic(document: AttackDocument) -> Grid:
    rows = [
        (
            point.change,
            f"{point.strength:,g} {point.unit}",
            share(point.recall),
            share(point.kept),
            f"{point.attacks_kept} of {point.attacks_found}",
        )
        for point in document.traffic
    ]
    header = ("Change", "Strength", "Recall", "Kept", "Findings")
    return Grid(f"Beyond eps (recall before: {share(document.clean.recall)})", header, rows, text_columns=2)


def _features(document: AttackDocument) -> Grid:
    rows = [
        (feature.meaning, "yes" if feature.sender_controls else "no", f"{feature.share:.1%}")
        for feature in document.features
    ]
    return Grid("What the model leans on", ("Feature", "Sender's", "Share"), rows, text_columns=2)
