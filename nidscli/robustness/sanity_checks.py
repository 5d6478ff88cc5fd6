"""Sanity checks: warnings that a low evasion rate says less than it seems to."""

from collections.abc import Iterator, Sequence

from nidscli.robustness.results import CurvePoint, View
from nidscli.text import percent

_FLAT_SHARE = 0.01
_LUCK_FLOWS, _LUCK_SHARE = 2, 0.05  # by so much a random method may beat PGD through chance alone
_MANY_FALSE_POSITIVES = 0.1
_LOW_RECALL = 0.5
_FEW_CHANGEABLE = 0.5
_BLIND_METHODS = {"search": "the gradient-free search", "noise": "random noise"}


def sanity_warnings(
    curve: Sequence[CurvePoint], zero_gradient_share: float | None, labelled: bool = True
) -> Iterator[str]:
    if zero_gradient_share is not None and zero_gradient_share >= _FLAT_SHARE:
        yield (
            f"Gradients may be masked: they are zero for {percent(zero_gradient_share)} of the detected attack flows, "
            "so FGSM, BIM and PGD cannot move those."
        )
    for point in curve:
        if point.eps and (share := point.changeable_share) is not None and share < _FEW_CHANGEABLE:
            yield (
                f"Only {percent(share)} of the attack flows can be changed within eps {point.eps:g}, "
                "so the others are not put to the test."
            )
        yield from _beaten(point, f"the constrained view at eps {point.eps:g}")
        yield from _beaten(point.unconstrained, f"the unconstrained ball at eps {point.eps:g}")

    clean = curve[0].clean
    if clean.false_positive_rate is not None and clean.false_positive_rate >= _MANY_FALSE_POSITIVES:
        yield (
            f"The model flags {percent(clean.false_positive_rate)} of the benign flows. "
            "One that flags everything is perfectly robust, and useless."
        )
    if labelled and clean.recall is not None and clean.recall < _LOW_RECALL:
        yield (
            f"The model misses {percent(1 - clean.recall)} of the attack flows before any change, "
            "and the evasion rate counts only those that it detects."
        )


def _beaten(view: View, where: str) -> Iterator[str]:
    reached = view.by_method_fixed_context
    method = max(_BLIND_METHODS, key=reached.__getitem__)
    blind, guided = reached[method], reached["pgd"]
    if blind > guided + max(_LUCK_FLOWS, _LUCK_SHARE * guided):
        yield (
            f"Gradients may be masked: in {where}, {_BLIND_METHODS[method]} overturned {blind:,} verdicts and PGD "
            f"{guided:,}. A stronger attack may get further; try more --steps and --restarts."
        )
