"""A dataset's own columns as numbers, for `--features all`."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel

from nidscli.errors import ModelError

PREFIX = "own:"  # keeps these names apart from the common features'
_MOST_CATEGORIES = 64
_RAREST_CATEGORY = 3  # rarer values would only let the network recognise single rows
_PRIOR_ROWS = 10  # a target code is drawn towards the overall mean as if by this many rows


class TargetCodes(BaseModel, frozen=True):
    codes: dict[str, float]  # the share of attacks among training flows with each value, or its alphabetical rank
    unseen: float


class OwnColumns(BaseModel, frozen=True):
    numbers: tuple[str, ...]  # given as sign(x) log(1 + |x|), and 0 where missing
    gaps: tuple[str, ...] = ()  # the numbers that also get a 0/1 column for "missing"
    one_hot: dict[str, tuple[str, ...]] = {}
    target: dict[str, TargetCodes] = {}

    @property
    def columns(self) -> tuple[str, ...]:
        """What the input must have."""
        return (*self.numbers, *self.one_hot, *self.target)

    @property
    def features(self) -> tuple[str, ...]:
        gaps = (f"{name}=missing" for name in self.gaps)
        one_hot = (f"{name}={value}" for name, values in self.one_hot.items() for value in values)
        return tuple(PREFIX + name for name in (*self.numbers, *gaps, *one_hot, *self.target))

    def encode(self, own: Mapping[str, np.ndarray]) -> np.ndarray:
        """float32 [rows, features]"""
        if text := [name for name in self.numbers if own[name].dtype == object]:
            raise ModelError(f"the model needs numbers in the column {text[0]}, but the input has text there")
        finite = (np.nan_to_num(own[name], posinf=0, neginf=0) for name in self.numbers)
        columns = [np.sign(column) * np.log1p(np.abs(column)) for column in finite]
        columns += [~np.isfinite(own[name]) for name in self.gaps]
        for name, values in self.one_hot.items():
            numbers = _look_up(own[name], {value: number for number, value in enumerate(values)}, -1)
            columns += [numbers == number for number in range(len(values))]
        columns += [_look_up(own[name], target.codes, target.unseen) for name, target in self.target.items()]
        return np.stack(columns, axis=1, dtype=np.float32)


def fit_own_columns(
    own: Mapping[str, np.ndarray],
    is_attack: np.ndarray,
    categories: Literal["one-hot", "target", "ordinal"],
    without: Collection[str] = (),
) -> OwnColumns:
    """`own` and `is_attack` hold the training rows only. A column that says nothing there is not asked of any input."""
    names = sorted(name for name in own if name not in without and _varies(own[name]))
    numbers = tuple(name for name in names if own[name].dtype != object)
    gaps = tuple(name for name in numbers if not np.isfinite(own[name]).all())
    texts = {name: _as_text(own[name]) for name in names if name not in numbers}
    if categories != "one-hot":
        codes = {
            name: _target_codes(values, is_attack) if categories == "target" else _ordinal_codes(values)
            for name, values in texts.items()
        }
        return OwnColumns(numbers=numbers, gaps=gaps, target=codes)
    one_hot = {name: frequent for name, values in texts.items() if (frequent := _frequent(values))}
    return OwnColumns(numbers=numbers, gaps=gaps, one_hot=one_hot)


def _varies(column: np.ndarray) -> bool:
    return len(set(column) if column.dtype == object else np.unique(column)) > 1


def _as_text(column: np.ndarray) -> list[str]:
    if column.dtype == object:
        return ["" if value is None else value for value in column]
    # A file in which a text column happens to hold only digits, or nothing, is read as numbers.
    return ["" if np.isnan(value) else f"{value:.9g}" for value in column]


def _look_up(column: np.ndarray, codes: Mapping[str, float], unseen: float) -> np.ndarray:
    return np.array([codes.get(value, unseen) for value in _as_text(column)], np.float32)


def _frequent(values: list[str]) -> tuple[str, ...]:
    ranked = sorted(Counter(values).items(), key=lambda item: (-item[1], item[0]))
    return tuple(value for value, count in ranked[:_MOST_CATEGORIES] if count >= _RAREST_CATEGORY)


def _ordinal_codes(values: list[str]) -> TargetCodes:
    return TargetCodes(codes={value: rank for rank, value in enumerate(sorted(_frequent(values)))}, unseen=-1)


def _target_codes(values: list[str], is_attack: np.ndarray) -> TargetCodes:
    rows, mean = Counter(values), float(is_attack.mean())
    attacks = Counter(value for value, attack in zip(values, is_attack, strict=True) if attack)
    codes = {value: (attacks[value] + _PRIOR_ROWS * mean) / (rows[value] + _PRIOR_ROWS) for value in _frequent(values)}
    return TargetCodes(codes=codes, unseen=mean)
