"""Every setting of training, in groups, and the one place where they are merged.

`--config` and a saved model name the settings without their groups, so no name occurs in two.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from nidscli.errors import InputError, NidsError
from nidscli.files import read_toml
from nidscli.networks.registry import architecture
from nidscli.networks.settings import NetworkSettings
from nidscli.scoring.migration import RENAMED_SETTINGS
from nidscli.scoring.model import first_fault

Flat = Mapping[str, Any]  # settings by name


class _Group(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass


class AugmentationSettings(_Group, frozen=True):
    # Of whole tables, for a manifest that is split by source
    augmented_samples: float = Field(20, ge=0)  # about this many for a source's only capture; 0 uses captures as is
    simulated: float = Field(1.5, ge=0)  # samples of simulated traffic for each of real traffic
    disguised: float = Field(0.0, ge=0, le=1)  # the share of samples of real attacks that wear some disguise
    hide_protocols: float = Field(0.25, ge=0, le=1)  # the share of samples shown without protocol features

    # Of each batch
    hide_packets: float = Field(0.15, ge=0, le=1)  # the share of windows shown without packet statistics, as in logs
    noise: float = Field(0.0, ge=0)  # the deviation of Gaussian noise on the standardised features
    boolean_noise: float = Field(1.0, ge=0)  # the share of that noise which boolean features and indicators get
    mixup: float = Field(0.0, ge=0, le=0.5)  # each flow moves up to this far towards another, and keeps its label
    feature_swapping: float = Field(0.0, ge=0, le=0.5)  # the share of own columns that attacks take from benign flows

    # Of rare classes
    balance: Literal["none", "weights", "oversample", "egan"] = "weights"
    balance_power: float = Field(0.5, ge=0, le=1)  # 1 gives every class the same total weight
    egan_steps: int = Field(500, ge=1)


class LossSettings(_Group, frozen=True):
    temperature: float = 1.0  # of the fine loss's entropy weights
    attack_margin: float = 0.0  # the logit that attack flows are trained to pass
    # Tilted loss: flows weigh exp(tilt * logit), and one client's flows of one label keep their total weight.
    benign_tilt: float = Field(0.0, ge=0, le=2)  # false alarms come from the few benign flows that score highest
    attack_tilt: float = Field(0.0, ge=0, le=2)  # and one telling flow finds an attack whose others look ordinary
    label_smoothing: float = Field(0.0, ge=0, lt=1)


class AdversarialSettings(_Group, frozen=True):
    eps: float = Field(0.0, ge=0)  # in standardised features; 0 turns it off
    pgd_steps: int = Field(2, ge=1)
    constrained: bool = True  # only what an attack's sender controls; False: the whole ball, for every flow
    adversarial_share: float = Field(0.5, ge=0, le=1)  # of the steps; the others see clean flows


class OptimiserSettings(_Group, frozen=True):
    optimiser: Literal["adamw", "adam", "muon"] = "adamw"  # muon: for hidden layers, with AdamW for the rest
    learning_rate: float = Field(5e-3, gt=0)
    weight_decay: float = Field(1e-2, ge=0)
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    clip_norm: float | None = Field(1.0, gt=0)
    ema_decay: float = Field(0.0, ge=0, lt=1)  # of an exponential moving average of the weights; 0 keeps none
    anchor: float = Field(0.0, ge=0, lt=1)  # each step draws the weights back by this share towards where they began


class LoopSettings(_Group, frozen=True):
    seed: int = Field(0, ge=0, lt=2**32)
    batch_flows: int = Field(4096, ge=1)  # windows are packed into a batch up to this size; 1 gives one window a step
    epochs: int = Field(60, ge=1)
    min_steps: int = Field(600, ge=0)  # more epochs for small data
    max_steps: int = Field(12_000, ge=1)  # and fewer for large
    steps: int | None = Field(None, ge=0)  # exactly this many, whatever the three above say
    pretrain_steps: int = Field(0, ge=0)  # self-supervised steps, before the others
    checks: int = Field(20, ge=1)  # how many times validation is scored and a checkpoint written
    keep: Literal["best", "last"] = "best"  # best by macro F1 on the validation split
    patience: int | None = Field(None, ge=1)  # stop after this many checks without a gain
    min_checks: int = Field(0, ge=0)  # but never before this many
    threads: int = Field(1, ge=1, le=1024)  # fixed, since the order of torch's sums depends on it
    mixed_precision: bool = True  # where the device is faster with it


class SiteSettings(_Group, frozen=True):
    """For `--from`."""

    rehearsal: float = Field(1.2, ge=0)  # the weight of the loss that holds the network to its parent's answers
    rehearsal_samples: int = Field(1500, ge=1)  # of simulated traffic


_GROUPS: dict[str, type[BaseModel]] = {
    "network": NetworkSettings,
    "augmentation": AugmentationSettings,
    "loss": LossSettings,
    "adversarial": AdversarialSettings,
    "optimiser": OptimiserSettings,
    "loop": LoopSettings,
    "site": SiteSettings,
}
SETTINGS = {name: group for group, model in _GROUPS.items() for name in model.model_fields}


class Recipe(BaseModel, frozen=True):
    """All that makes a model, besides its data."""

    network: NetworkSettings
    augmentation: AugmentationSettings
    loss: LossSettings
    adversarial: AdversarialSettings
    optimiser: OptimiserSettings
    loop: LoopSettings
    site: SiteSettings

    @classmethod
    def of(cls, settings: Flat) -> "Recipe":
        by_group: dict[str, dict[str, Any]] = {group: {} for group in _GROUPS}
        for name, value in settings.items():
            by_group[SETTINGS[name]][name] = value
        return cls.model_validate({group: _GROUPS[group](**values) for group, values in by_group.items()})

    def flat(self) -> dict[str, Any]:
        return {name: value for group in self.model_dump(mode="json").values() for name, value in group.items()}

    def changed(self, **settings: Any) -> "Recipe":
        return Recipe.of(self.flat() | settings)

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.loop.seed, *purpose])


def merge_settings(chosen: Flat, preset: Flat | None = None) -> Recipe:
    """The defaults, then the architecture's settings, then the preset's, then those that the user chose.

    A later layer wins, whatever its value. Only `without` adds up: leaving out more brings nothing back.
    """
    given = {**(preset or {}), **chosen}
    form = NetworkSettings(arch=str(given.get("arch", NetworkSettings().arch)), paper=given.get("paper", False))
    defaults = architecture(form.arch, form.paper).settings
    recipe = Recipe.of({**defaults, **given})
    _check_fit(recipe, Recipe.of(defaults))
    layers = (defaults.get("without", ()), (preset or {}).get("without", ()), recipe.network.without)
    return recipe.changed(without=list(dict.fromkeys(name for layer in layers for name in layer)))


def _check_fit(recipe: Recipe, usual: Recipe) -> None:
    """`usual` is what the architecture has when nothing is set."""
    arch = recipe.network.arch
    if recipe.network.graph != usual.network.graph:
        raise NidsError(f"the graph of {arch} is {usual.network.graph!r}, and cannot be set; choose another --arch")
    if recipe.loop.pretrain_steps and not usual.loop.pretrain_steps:
        raise NidsError(f"{arch} has no self-supervised stage, so pretrain_steps cannot be set")
    if usual.loop.steps == 0 and (recipe.loop.steps != 0 or not recipe.loop.pretrain_steps):
        raise NidsError(f"{arch} has no supervised stage: leave steps at 0, and set pretrain_steps")


def chosen_settings(file: Path | None, **options: Any) -> dict[str, Any]:
    """Those of a `--config` file, under the command's options that are not None. Each is checked alone."""
    settings = read_toml(file) if file else {}
    for name in settings:
        if name not in SETTINGS:
            raise InputError(str(file), _advice(name))
    settings |= {name: value for name, value in options.items() if value is not None}
    if "arch" in settings:
        architecture(str(settings["arch"]))
    try:
        Recipe.of(settings)
    except ValidationError as error:
        raise NidsError(f"{file or 'wrong option'}: {first_fault(error)}") from error
    return settings


def _advice(name: str) -> str:
    if name in RENAMED_SETTINGS:
        return f"the setting {name} is now called {RENAMED_SETTINGS[name]}"
    similar = get_close_matches(name.lower(), SETTINGS, 1)
    advice = f"did you mean {similar[0]}?" if similar else f"there are {', '.join(SETTINGS)}"
    return f"{name} is not a setting; {advice}"
