"""A run's state in one safetensors file, from which it goes on exactly as if it had not stopped."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from nidscli.earlier_outputs import holds
from nidscli.errors import NidsError
from nidscli.files import atomic_file

State = dict[str, dict[str, Tensor]]  # groups of named tensors


def is_checkpoint(path: Path) -> bool:
    """By its header alone, so that a damaged one counts too."""
    return holds(path, rb'\A[\s\S]{8}\{"', rb'"run":"[0-9a-f]{64}"')


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    resume: bool = False

    def save(self, run: str, tensors: State, values: dict[str, Any]) -> None:
        """`run` identifies the data and settings."""
        flat = {f"{group}/{name}": part[name].cpu().contiguous() for group, part in tensors.items() for name in part}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(self.path) as draft:
            draft.write_bytes(safetensors.torch.save(flat, {"run": run, "values": json.dumps(values)}))

    def load(self, run: str) -> tuple[State, dict[str, Any]] | None:
        if not (self.resume and self.path.exists()):
            return None
        tensors: State = {}
        try:
            with safe_open(self.path, "pt") as file:
                if (file.metadata() or {}).get("run") != run:
                    raise NidsError(
                        f"{self.path}: was written for other data or settings; repeat the first command with --resume, "
                        "or start again with --force"
                    )
                for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                    group, name = key.split("/", 1)
                    tensors.setdefault(group, {})[name] = file.get_tensor(key)
                return tensors, json.loads(file.metadata()["values"])
        except SafetensorError as error:
            raise NidsError(f"{self.path}: the checkpoint is damaged; start again with --force") from error
