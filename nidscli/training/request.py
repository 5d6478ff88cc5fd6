"""What `nids train` was asked for, and whether its result may be written there."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from nidscli.errors import NidsError
from nidscli.files import Output, guard_outputs
from nidscli.scoring.model import SavedModel, holds_model
from nidscli.training.checkpoints import is_checkpoint
from nidscli.training.dataset import DataReader, FeatureSet
from nidscli.training.devices import CPU
from nidscli.training.settings import Flat
from nidscli.training.splits import Method

TWIN_RUN = "twin"


@dataclass(frozen=True, kw_only=True)
class Request:
    data: Sequence[str]
    out: Path
    settings: Flat = field(default_factory=dict)  # only those that the user chose
    test: Sequence[str] = ()
    split: Method | None = None
    features: FeatureSet | None = None
    parent: SavedModel | None = None  # the model to adapt
    benign: Sequence[str] = ()  # ordinary traffic to adapt it to
    reader: DataReader = field(default_factory=DataReader)
    device: torch.device = CPU
    trees: bool = True
    cross_validate: bool = False
    folds: Sequence[int] = ()  # the only ones to test on
    keep_folds: Path | None = None  # where the folds' models are saved
    resume: bool = False
    force: bool = False


def checkpoint_path(out: Path, run: str = "") -> Path:
    return out.resolve().with_name(".".join(filter(None, (out.resolve().name, run, "checkpoint"))))


def stopped_runs(out: Path) -> list[Path]:
    """The checkpoints that are there of any run towards `out`."""
    of_folds = sorted(out.resolve().parent.glob(f"{glob.escape(out.resolve().name)}.fold-*.checkpoint"))
    return [path for path in (checkpoint_path(out), checkpoint_path(out, TWIN_RUN), *of_folds) if path.exists()]


def check_destination(request: Request, named_by_manifests: Sequence[str] = ()) -> None:
    out, checkpoints = request.out, stopped_runs(request.out)
    written = dict.fromkeys([checkpoint_path(out), *checkpoints] if out.resolve().parent.is_dir() else [])
    folders = [Output(folder, kind="folder") for folder in (out, request.keep_folds)]
    guard_outputs(
        [*request.data, *request.test, *request.benign, *named_by_manifests],
        [*folders, *(Output(path, is_checkpoint) for path in written)],
        force=request.force,
        also_read=[request.reader.options.column_map],
    )
    kept = sorted(request.keep_folds.glob("fold-*")) if request.keep_folds else []
    if kept and not request.force:
        raise NidsError(f"{request.keep_folds}: already holds folds; replace them with --force, or choose another DIR")
    if holds_model(out):
        if not request.force:
            raise NidsError(f"{out}: already holds a model; replace it with --force, or choose another --out")
    elif out.is_dir() and any(out.iterdir()):
        raise NidsError(f"{out}: holds other files, and no model; choose a new or empty folder for --out")
    if checkpoints and not (request.resume or request.force):
        raise NidsError(f"{checkpoints[0]}: a run was stopped here; go on with --resume, or start again with --force")
