"""The one training loop."""

import hashlib
import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from nidscli.errors import NidsError
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED, Network
from nidscli.progress import Progress, no_progress
from nidscli.robustness.gradients import pgd
from nidscli.robustness.spaces import Ball, Perturbed, ProtocolSpace
from nidscli.scoring.card import Check, History
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.devices import CPU, mixed_precision, seed_torch
from nidscli.training.graphs import LabelledBatch, LabelledGraph, TrainingBatches, batches_in_order
from nidscli.training.losses import tilted_weights, total_loss
from nidscli.training.metrics import macro_f1
from nidscli.training.optimiser import Optimiser, copy_weights
from nidscli.training.settings import AdversarialSettings, LoopSettings, Recipe

Augment = Callable[[Tensor, LabelledBatch], Tensor]  # changes the standardised features of a training batch
Penalty = Callable[[Network, int], Tensor]  # a further loss for each step, given the steps in turn


def fit(
    network: Network,
    graphs: Sequence[LabelledGraph],
    validation: Sequence[LabelledGraph],
    recipe: Recipe,
    progress: Progress = no_progress,
    checkpoint: Checkpoint | None = None,
    device: torch.device = CPU,
    augment: Augment | None = None,
    penalty: Penalty | None = None,
) -> History:
    """Train in place, and leave the network in eval mode with the weights that the setting `keep` asks for."""
    network.to(device)
    batches, loop = TrainingBatches(graphs, recipe, device), recipe.loop
    steps = planned_steps(loop, batches.per_epoch)
    run = _identify(network, graphs, recipe) if checkpoint else ""
    if loop.pretrain_steps:
        _pretrain(network, batches, progress)

    optimiser, history, kept = Optimiser(network, recipe.optimiser, steps), History(), copy_weights(network)
    if checkpoint and (saved := checkpoint.load(run)):
        optimiser.restore(*saved)
        history, kept = History.model_validate(saved[1]["history"]), saved[0]["kept"]

    marks = sorted({steps * number // loop.checks for number in range(loop.checks + 1)})[len(history.checks) :]
    stream = batches.starting_at(marks[0])
    for first, last in pairwise(marks):
        if _has_stalled(history, loop):
            break
        seed_torch(loop.seed, first)  # so that a checkpoint need not hold the generators' state
        losses, title = torch.zeros((), device=device), _title(history)
        for step, item in zip(range(first, last), stream, strict=False):
            adversarial = _is_adversarial(step, recipe.adversarial)
            loss = step_loss(network, item, recipe, adversarial, augment) / batches.mean_weight
            if penalty:
                loss = loss + penalty(network, step)
            optimiser.step(loss)
            losses += loss.detach()
            progress(title, step + 1, steps)
        if not losses.isfinite():
            raise NidsError(f"training diverged by step {last}; set a lower learning_rate with --config")

        check = _validate(optimiser.result, validation, recipe, Check(step=last, loss=losses.item() / (last - first)))
        if loop.keep == "last" or all(_merit(check) >= _merit(earlier) for earlier in history.checks):
            history.kept_step, kept = last, copy_weights(optimiser.result)
        history.checks.append(check)
        if checkpoint:
            tensors, values = optimiser.state()
            checkpoint.save(run, tensors | {"kept": kept}, values | {"history": history.model_dump()})

    network.load_state_dict(kept)
    network.eval()
    return history


def planned_steps(loop: LoopSettings, per_epoch: int) -> int:
    if loop.steps is not None:
        return loop.steps
    return min(max(loop.epochs * per_epoch, loop.min_steps), loop.max_steps)


def step_loss(
    network: Network, item: LabelledBatch, recipe: Recipe, adversarial: bool, augment: Augment | None = None
) -> Tensor:
    x, settings = network.encode(item.batch), recipe.augmentation
    if augment:
        x = augment(x, item)
    if adversarial:
        x = _perturb(network.eval(), x, item, recipe)
    if settings.mixup:
        x = x.lerp(x[torch.randperm(len(x), device=x.device)], settings.mixup * torch.rand_like(x[:, :1]))
    if settings.noise:
        deviations = torch.where(network.encoder.is_boolean, settings.boolean_noise, 1) * settings.noise
        x = x.addcmul(torch.randn_like(x), deviations)
    network.train()
    with mixed_precision(network, recipe.loop.mixed_precision):
        output = network.classify_perturbed(x, item.batch) if adversarial else network.classify(x, item.batch)
    weights = tilted_weights(output.attack_logit, item.labels, item.weights, item.pools, recipe.loss)
    return total_loss(output, item.labels, weights, recipe)


def _perturb(network: Network, x: Tensor, item: LabelledBatch, recipe: Recipe) -> Tensor:
    """Within the constraints, attack flows try to pass for benign. In the paper's ball, all flows raise the loss."""
    attacks, settings = item.labels > BENIGN_LABEL, recipe.adversarial

    def loss(at: Perturbed) -> Tensor:
        with mixed_precision(network, recipe.loop.mixed_precision):
            output = network.classify(at.x, item.batch)
        if settings.constrained:
            return -output.attack_logit * attacks
        return total_loss(output, item.labels, item.weights, recipe)

    if not settings.constrained:
        return pgd(Ball(x, settings.eps), loss, settings.pgd_steps).x
    if not attacks.any():
        return x
    return pgd(ProtocolSpace(network.encoder, item.batch, x, attacks, settings.eps), loss, settings.pgd_steps).x


def _is_adversarial(step: int, settings: AdversarialSettings) -> bool:
    share = settings.adversarial_share if settings.eps else 0
    return math.floor((step + 1) * share) > math.floor(step * share)


def _pretrain(network: Network, batches: TrainingBatches, progress: Progress) -> None:
    recipe, steps = batches.recipe, batches.recipe.loop.pretrain_steps
    optimiser = Optimiser(network.train(), recipe.changed(ema_decay=0).optimiser, steps)
    seed_torch(recipe.loop.seed)
    for step, item in zip(range(steps), batches.starting_at(0), strict=False):
        optimiser.step(network.pretraining_loss(network.encode(item.batch), item.batch))
        progress("Learning without labels", step + 1, steps)
    with torch.no_grad():
        items = batches_in_order(batches.graphs, recipe, batches.device)
        network.eval().end_pretraining((item.batch, item.labels) for item in items)


@torch.no_grad()
def _validate(network: Network, graphs: Sequence[LabelledGraph], recipe: Recipe, check: Check) -> Check:
    loss, columns = 0.0, []
    for item in batches_in_order(graphs, recipe, network.device):
        output = network.eval()(item.batch)
        loss += total_loss(output, item.labels, item.weights, recipe).item()
        predicted = (output.attack_logit >= 0) * (output.class_logits.argmax(1) + 1)
        rows = item.labels != UNLABELLED
        columns.append([column[rows].cpu().numpy() for column in (item.labels, predicted, item.weights)])
    if columns:
        truth, predictions, weights = map(np.concatenate, zip(*columns, strict=True))
        check.validation_loss = loss / float(weights.sum())
        check.validation_macro_f1 = macro_f1(truth, predictions, weights)
    return check


def _merit(check: Check) -> float:
    """Of checks that tie, as all do without validation flows, the latest is kept."""
    return check.validation_macro_f1 or 0


def _has_stalled(history: History, loop: LoopSettings) -> bool:
    if loop.patience is None or len(history.checks) < max(loop.min_checks, 1):
        return False
    best = max(history.checks, key=_merit)
    return best.validation_macro_f1 is not None and sum(c.step > best.step for c in history.checks) >= loop.patience


def _title(history: History) -> str:
    if not history.checks:
        return "Training"
    check = history.checks[-1]
    validated = "" if check.validation_macro_f1 is None else f", validation macro F1 {check.validation_macro_f1:.3f}"
    return f"Training (loss {check.loss:.3f}{validated})"


def _identify(network: Network, graphs: Sequence[LabelledGraph], recipe: Recipe) -> str:
    digest = hashlib.sha256((recipe.model_dump_json() + network.encoder.scaler.model_dump_json()).encode())
    arrays = [array for graph in graphs for array in (graph.flows.flow, graph.labels, graph.weights)]
    for array in (*arrays, *(weight.numpy() for weight in copy_weights(network).values())):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
