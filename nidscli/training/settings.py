"""`--config FILE`: settings in TOML, under the names of networks.config.Config."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nidscli.errors import InputError, NidsError
from nidscli.networks.config import Config
from nidscli.networks.registry import configure
from nidscli.scoring.model import SavedModel, first_fault
from nidscli.training.adapting import adapting_config


def resolve_config(file: Path | None, parent: SavedModel | None = None, **options: Any) -> Config:
    """The architecture's defaults, then the file, then the command's options that are not None."""
    settings = (_read(file) if file else {}) | {name: value for name, value in options.items() if value is not None}
    if parent and any(
        settings[name] != parent.description.config.get(name) for name in {"arch", "paper", "graph"} & {*settings}
    ):
        raise NidsError("--from keeps the model's architecture, so it cannot be given with --arch or --paper")
    try:
        return adapting_config(parent, **settings) if parent else configure(**settings)
    except ValidationError as error:
        raise NidsError(f"{file or 'wrong option'}: {first_fault(error)}") from error


def _read(file: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(file, str(error.strerror).lower()) from error
    except ValueError as error:
        raise InputError(file, f"is not TOML in UTF-8, with lines such as `epochs = 20`: {error}") from error
    for name in settings.keys() - Config.model_fields.keys():
        similar = get_close_matches(name.lower(), Config.model_fields, 1)
        advice = f"did you mean {similar[0]}?" if similar else f"there are {', '.join(Config.model_fields)}"
        raise InputError(file, f"{name} is not a setting; {advice}")
    return settings
