"""`nids attack` as one HTML page."""

from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nidscli.report import attack_document as words
from nidscli.report.attack_document import AttackDocument
from nidscli.report.pages import render_page
from nidscli.report.plots import INK, as_image, new_plot
from nidscli.text import printable


def attack_page(document: AttackDocument) -> str:
    return render_page(
        "attack.html",
        document=document,
        headline=words.headline(document),
        eps_headline=words.eps_headline(document),
        terms=words.TERMS,
        subject=words.subject(document),
        plain_units=words.eps_in_plain_units(document),
        gate=words.gate_verdict(document),
        share=words.share,
        grids=words.grids(document),
        curve=_curve(document),
        classes=_classes(document),
        traffic=_traffic(document),
    )


def _curve(document: AttackDocument) -> str:
    points = sorted((point for point in document.curve if point.eps), key=lambda point: point.eps)
    axes = new_plot("eps, in standard deviations", "Detected attack flows hidden")
    lines = {
        "constrained": [point.evasion_rate for point in points],
        "unconstrained": [point.unconstrained.evasion_rate for point in points],
        "constrained, mean over classes": [point.evasion_rate_macro for point in points],
    }
    places = [0, *(point.eps for point in points)]
    for label, rates in lines.items():
        axes.plot(places, [0, *(rate or 0 for rate in rates)], marker="o", label=label, clip_on=False)
    if document.gate:
        axes.axhline(document.gate.max_evasion, color=INK, linestyle=":", label="the gate")
    if len(points) > 1:
        axes.set_xscale("symlog", linthresh=points[0].eps, linscale=0.3)
        axes.minorticks_off()
    axes.set_xlim(left=0)
    axes.set_xticks(places, [f"{eps:g}" for eps in places])
    return _with_rates(axes, max(axes.get_ylim()[1], 0.01))


def _classes(document: AttackDocument) -> str:
    axes = new_plot("", f"Hidden within eps {document.eps:g}")
    views = {"constrained": (-0.2, document.by_class), "unconstrained": (0.2, document.unconstrained.by_class)}
    for label, (offset, rates) in views.items():
        axes.bar([place + offset for place in range(len(rates))], list(rates.values()), 0.4, label=label)
    names = list(document.by_class)
    # A dataset names its own classes, and a dollar sign would begin a formula.
    axes.set_xticks(range(len(names)), [printable(name) for name in names], rotation=25, ha="right", parse_math=False)
    axes.set_xlim(-0.6, 1.5 * len(names))  # the legend stands to the right of the bars
    return _with_rates(axes, max(axes.get_ylim()[1], 0.01))


def _traffic(document: AttackDocument) -> dict[str, str]:
    images = {}
    for change, group in groupby((point for point in document.traffic if point.unit), lambda point: point.change):
        points = list(group)
        axes = new_plot(f"{change}\n{points[0].unit}", "Recall", (3.0, 2.3))
        places = ["none", *(f"{point.strength:,g}" for point in points)]
        recalls = [document.clean.recall or 0, *(point.recall or 0 for point in points)]
        axes.plot(places, recalls, marker="o", clip_on=False)
        images[change] = _with_rates(axes, 1)
    return images


def _with_rates(axes: Axes, top: float) -> str:
    axes.set_ylim(0, min(top, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return as_image(axes)
