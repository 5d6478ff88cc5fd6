"""What `nids train` was asked for, and whether its result may be written there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from nidscli.errors import NidsError
from nidscli.files import check_outputs
from nidscli.flows.accounting import ReadOptions
from nidscli.networks.config import Config
from nidscli.scoring.model import SavedModel, holds_model
from nidscli.training.dataset import FeatureSet
from nidscli.training.loop import CPU
from nidscli.training.splits import Method


@dataclass(frozen=True, kw_only=True)
class Request:
    data: Sequence[str]
    out: Path
    config: Config
    test: Sequence[str] = ()
    split: Method | None = None
    features: FeatureSet | None = None
    parent: SavedModel | None = None  # the model to adapt
    benign: Sequence[str] = ()  # ordinary traffic to adapt it to
    options: ReadOptions = field(default_factory=ReadOptions)
    device: torch.device = CPU
    trees: bool = True
    cross_validate: bool = False
    keep_folds: Path | None = None  # where the folds' models are saved
    resume: bool = False
    force: bool = False


def checkpoint_path(out: Path) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}.checkpoint")


def check_destination(request: Request) -> None:
    out, checkpoint = request.out, checkpoint_path(request.out)
    check_outputs([*request.data, *request.test, *request.benign], folders=[out, request.keep_folds])
    if request.keep_folds and any(request.keep_folds.glob("fold-*")) and not request.force:
        raise NidsError(f"{request.keep_folds}: already holds folds; replace them with --force, or choose another DIR")
    if holds_model(out):
        if not request.force:
            raise NidsError(f"{out}: already holds a model; replace it with --force, or choose another --out")
    elif out.is_dir() and any(out.iterdir()):
        raise NidsError(f"{out}: holds other files, and no model; choose a new or empty folder for --out")
    if checkpoint.exists() and not (request.resume or request.force):
        raise NidsError(f"{checkpoint}: a run was stopped here; go on with --resume, or start again with --force")
