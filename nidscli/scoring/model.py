"""A saved model: a folder with a JSON description, an ONNX file and safetensors weights."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, field_validator, model_validator

from nidscli import __version__, bundled
from nidscli.errors import ModelError
from nidscli.flows.table import ACTIVE_TIMEOUT_MS, IDLE_TIMEOUT_MS
from nidscli.graphs.arrays import GraphSettings
from nidscli.networks.inputs import Inputs, Scaler
from nidscli.scoring.card import Card, FileText
from nidscli.scoring.decision import Decision
from nidscli.scoring.migration import current_settings

FORMAT, FORMAT_VERSION = "nids-model", 1
DESCRIPTION, NETWORK, WEIGHTS = "model.json", "network.onnx", "weights.safetensors"
_UPGRADE = "install a newer release of nids"


class FlowSettings(BaseModel, frozen=True):
    idle_timeout_ms: int = IDLE_TIMEOUT_MS
    active_timeout_ms: int = ACTIVE_TIMEOUT_MS


class Description(BaseModel, frozen=True):
    """A field that is added later needs a default, so that older models still open."""

    format: Literal["nids-model"] = "nids-model"
    format_version: int = FORMAT_VERSION
    written_by: str = __version__
    name: FileText
    classes: tuple[str, ...]  # of attacks, in the order of the network's outputs
    decision: Decision
    inputs: Inputs
    scaler: Scaler
    graph: GraphSettings
    flow_settings: FlowSettings = FlowSettings()
    config: dict[str, Any]  # a record of the training settings, which scoring does not depend on
    typical_benign: dict[str, float | None]  # the median of each input column over benign training flows
    card: Card = Card()
    files: dict[str, str] = {}  # the SHA-256 of the folder's other files

    _rename_settings = field_validator("config")(current_settings)

    @model_validator(mode="after")
    def _has_every_threshold(self) -> Self:
        if not self.classes or not all(0 <= self.decision.thresholds.get(name, -1) <= 1 for name in self.classes):
            raise ValueError("every class needs a threshold from 0 to 1")
        return self


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    description: Description
    sha256: str  # of the description, which holds the hashes of the other files

    def read(self, name: str) -> bytes:
        content = _read(self.folder, name)
        if hashlib.sha256(content).hexdigest() != self.description.files.get(name):
            raise ModelError(f"{self.folder}: the model is damaged: {name} is not the file that was saved")
        return content

    def verify(self) -> None:
        for name in (NETWORK, WEIGHTS):
            self.read(name)


def shipped_names() -> list[str]:
    names = (path.parent.name for path in bundled.MODELS.glob(f"*/{DESCRIPTION}"))
    return sorted(names, key=lambda name: (name != "default", name))


def holds_model(folder: Path) -> bool:
    """Even a damaged or newer one; but other tools also name a file model.json."""
    return (folder / DESCRIPTION).is_file() and FORMAT.encode() in _read(folder, DESCRIPTION)


def load_model(name: str | PathLike[str]) -> SavedModel:
    """A shipped model, or one in a folder. A bare shipped name always means the shipped one: write ./default."""
    folder = bundled.MODELS / name if isinstance(name, str) and name in shipped_names() else Path(name)
    if not folder.exists():
        raise ModelError(
            f"{name}: no such model folder; the shipped models are {', '.join(shipped_names()) or 'missing'}"
        )
    if not (folder / DESCRIPTION).is_file():
        raise ModelError(f"{name}: not a nids model, which is a folder with a {DESCRIPTION} in it")
    content = _read(folder, DESCRIPTION)
    description = _parse(folder, content)
    if unknown := description.inputs.unknown:
        raise ModelError(f"{folder}: the model reads {unknown[0]}, which nids {__version__} does not know; {_UPGRADE}")
    return SavedModel(folder, description, hashlib.sha256(content).hexdigest())


def write_model(folder: Path, description: Description, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    text = description.model_copy(update={"files": hashes}).model_dump_json(indent=1)
    (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise ModelError(f"{folder}: the model's {name} cannot be read: {str(error.strerror).lower()}") from error


def _parse(folder: Path, content: bytes) -> Description:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{folder}: the model is damaged: {DESCRIPTION} is not JSON") from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ModelError(f"{folder}: not a nids model: its {DESCRIPTION} describes something else")
    if isinstance(version := fields.get("format_version"), int) and version > FORMAT_VERSION:
        raise ModelError(
            f"{folder}: the model has format {version}, and nids {__version__} reads up to {FORMAT_VERSION}; {_UPGRADE}"
        )
    try:
        return Description.model_validate(fields)
    except ValidationError as error:
        raise ModelError(f"{folder}: the model is damaged: {DESCRIPTION}: {first_fault(error)}") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    return ": ".join(filter(None, (".".join(map(str, fault["loc"])), message[0].lower() + message[1:])))
