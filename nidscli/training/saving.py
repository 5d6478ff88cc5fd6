"""Networks to model folders, and back."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from pydantic import ValidationError

from nidscli.errors import ModelError
from nidscli.files import atomic_files_in, atomic_folder
from nidscli.graphs.arrays import GraphSettings
from nidscli.graphs.windows import window_inputs
from nidscli.networks.base import BENIGN_LABEL, Network
from nidscli.networks.inputs import Inputs
from nidscli.networks.registry import build_network
from nidscli.scoring.card import Card
from nidscli.scoring.decision import Decision
from nidscli.scoring.migration import current_weights
from nidscli.scoring.model import NETWORK, WEIGHTS, Description, SavedModel, first_fault, load_model, write_model
from nidscli.scoring.scorer import typical_flows
from nidscli.training.experiment import Run
from nidscli.training.export import check_parity, made_up_windows, to_onnx
from nidscli.training.graphs import LabelledGraph, sample_flows
from nidscli.training.optimiser import copy_weights
from nidscli.training.settings import SETTINGS, Recipe

_MEDIAN_FLOWS = 50_000


def save_model(
    folder: Path,
    network: Network,
    run: Run,
    decision: Decision,
    card: Card,
    typical_benign: dict[str, float | None] | None = None,  # where the training graphs are no fair sample
) -> SavedModel:
    """Export, check parity, and only then replace what `folder` holds. `run` is what trained the network."""
    settings, graphs = network.settings, run.train
    description = Description(
        name=folder.resolve().name,
        classes=run.classes,
        decision=decision,
        inputs=network.encoder.inputs,
        scaler=network.encoder.scaler,
        graph=GraphSettings(**settings.model_dump(include=set(GraphSettings.model_fields))),
        config=run.recipe.flat(),
        typical_benign=typical_benign or _typical_benign(network.encoder.inputs, graphs),
        card=card,
    )
    typical = typical_flows(description, 1)
    onnx = to_onnx(network, typical)
    real = window_inputs(max(graphs, key=len).flows.take(slice(settings.window_flows)), settings)
    parity = check_parity(network, onnx, [*made_up_windows(network, typical), ("training flows", real)])
    description.card.onnx_difference = max(result.difference for result in parity)
    description.card.parameters = sum(weight.numel() for weight in network.parameters())
    # A folder that is there stays, since it may be a mount point, the working directory or hold the user's notes.
    with (atomic_files_in if folder.is_dir() else atomic_folder)(folder) as draft:
        write_model(draft, description, {NETWORK: onnx, WEIGHTS: safetensors.torch.save(copy_weights(network))})
    return load_model(folder)


def saved_recipe(model: SavedModel) -> Recipe:
    settings = {name: value for name, value in model.description.config.items() if name in SETTINGS}
    try:
        return Recipe.of(settings)
    except ValidationError as error:
        raise ModelError(f"{model.folder}: the model is damaged: {first_fault(error)}") from error


def load_network(model: SavedModel, device: torch.device | str = "cpu") -> Network:
    description, settings = model.description, saved_recipe(model).network
    network = build_network(settings, description.inputs, description.scaler, len(description.classes))
    try:
        network.load_state_dict(current_weights(safetensors.torch.load(model.read(WEIGHTS))))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise ModelError(f"{model.folder}: the model is damaged: {WEIGHTS} does not fit its description") from error
    return network.to(device).eval()


def _typical_benign(inputs: Inputs, graphs: Sequence[LabelledGraph]) -> dict[str, float | None]:
    flows = (sample_flows(graphs, _MEDIAN_FLOWS, BENIGN_LABEL) or sample_flows(graphs, _MEDIAN_FLOWS)).flows
    names = (*inputs.flow, *inputs.context, *(inputs.own.features if inputs.own else ()))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for a field that no flow has
        medians = np.nanmedian(np.hstack([flows.flow, flows.context, *([] if flows.own is None else [flows.own])]), 0)
    return {name: None if np.isnan(median) else float(median) for name, median in zip(names, medians, strict=True)}
