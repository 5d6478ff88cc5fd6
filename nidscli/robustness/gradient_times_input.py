"""Which features the verdicts on detected attack flows lean on, by gradient times input."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from nidscli.features.catalog import CONTEXT_INPUT, DERIVED
from nidscli.features.extraction import Features
from nidscli.features.indicators import INDICATORS
from nidscli.features.own_columns import PREFIX
from nidscli.flows.table import BENIGN
from nidscli.networks.base import GraphBatch, Network
from nidscli.robustness.batches import batches
from nidscli.robustness.gradients import gradient_at
from nidscli.robustness.results import Attribution, rate
from nidscli.robustness.spaces import Perturbed
from nidscli.robustness.truth import Truth
from nidscli.robustness.worst_case import Judge
from nidscli.robustness.written import WRITTEN
from nidscli.scoring.decision import Decision

_MEANINGS = {feature.name: feature.meaning for feature in (*DERIVED, *CONTEXT_INPUT)}
_MEANINGS |= {indicator.name: indicator.meaning for indicator in INDICATORS}
# Not the server's own measurements, nor the marks of what a source gives.
_NOT_THE_SENDERS = ("log_dst2src", "server_", "has_")


def gradient_times_input(
    network: Network, parts: Sequence[Features], decision: Decision, classes: Sequence[str]
) -> tuple[list[Attribution], float | None]:
    """The features, most leaned on first, and the share of detected attack flows whose gradient is zero."""
    judge, truth = Judge(network, decision, classes), Truth.of(parts)
    totals = {name: np.zeros(network.encoder.width) for name in truth.classes if name != BENIGN}
    detected_flows = flat_flows = 0
    for rows, batch in batches(network, parts, truth.is_attack):
        x = network.encode(batch)
        with torch.no_grad():
            detected = (judge.margin(x, batch) >= 0) & torch.as_tensor(truth.is_attack[rows], device=x.device)
        gradient = gradient_at(Perturbed(x), partial(_margins, judge, batch, detected)).nan_to_num()
        # x is 0 at the training mean, so this is what a feature adds to the logit by being unusual.
        support, rows = (gradient * x)[detected].relu().double().cpu().numpy(), rows[detected.cpu().numpy()]
        detected_flows += len(rows)
        flat_flows += int((detected & ~gradient.any(1)).sum())
        for name, total in totals.items():
            of_class = support[support.any(1) & truth.classes[name][rows]]
            total += (of_class / of_class.sum(1, keepdims=True)).sum(0)

    by_class = [total / total.sum() for total in totals.values() if total.any()]
    shares = zip(network.encoder.features, np.mean(by_class, axis=0), strict=True) if by_class else ()
    own = network.encoder.inputs.own
    movable = {feature.name for feature in DERIVED if not feature.name.startswith(_NOT_THE_SENDERS)}
    movable |= WRITTEN.keys() | {PREFIX + name for name in (own.numbers if own else ())}
    features = [
        Attribution(
            feature=name,
            meaning=_MEANINGS.get(name, f"the dataset's column {name.removeprefix(PREFIX)}"),
            share=share,
            sender_controls=name in movable,
        )
        for name, share in shares
    ]
    return sorted(features, key=lambda feature: -feature.share), rate(flat_flows, detected_flows)


def _margins(judge: Judge, batch: GraphBatch, flows: torch.Tensor, at: Perturbed) -> torch.Tensor:
    return judge.margin(at.x, batch)[flows]
