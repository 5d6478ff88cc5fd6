"""Labelled input, with its features and its split.

Features and graphs are built over all rows of a capture, as a scan would build them. So a flow may have neighbours
from another part of the split; it never sees their labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from nidscli.errors import InputError, NidsError
from nidscli.features.extraction import Features, extract_features
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.content_order import in_content_order, row_hashes
from nidscli.flows.labelled import LabelledCapture, read_labelled
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.progress import Progress, no_progress
from nidscli.scoring.card import DataSource
from nidscli.text import amount
from nidscli.training.splits import Method, Role, default_method, labels_of, split

FeatureSet = Literal["common", "all"]
MOST_CLASSES = 100


@dataclass(frozen=True, kw_only=True)
class Part:
    """One capture or table."""

    capture: LabelledCapture
    features: Features
    labels: np.ndarray  # an index into Dataset.names; -1 where unknown
    roles: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Dataset:
    parts: list[Part]
    classes: tuple[str, ...]  # the attack classes that a model of this data knows
    unseen: tuple[str, ...] = ()  # further ones, which it never trained on
    method: str = "none"
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> tuple[str, ...]:
        return (BENIGN, *self.classes, *self.unseen)

    @property
    def accounts(self) -> list[InputAccount]:
        return [account for part in self.parts for account in part.capture.accounts]

    def counts(self, role: Role) -> dict[str, int]:
        counts = np.bincount(np.concatenate([part.labels[part.roles == role] for part in self.parts]))
        return {name: int(count) for name, count in zip(self.names, counts, strict=False) if count}

    def captures(self, role: Role) -> list[LabelledCapture]:
        return [part.capture for part in self.parts if (part.roles == role).any()]

    def sources(self, role: Role = Role.TRAIN) -> list[DataSource]:
        by_name: dict[str, list[LabelledCapture]] = {}
        for capture in self.captures(role):
            by_name.setdefault(Path(capture.source).name, []).append(capture)
        return [data_source(name, captures) for name, captures in sorted(by_name.items())]


def read_data(paths: Sequence[str], options: ReadOptions, progress: Progress = no_progress) -> list[LabelledCapture]:
    """The captures that hold flows, in an order of rows that does not depend on the files'."""
    captures = read_labelled(paths, replace(options, hash_inputs=True), progress)
    for capture in captures:
        if len(capture.table) and capture.table.labels is None:
            raise InputError(capture.name, "has no labels; give a table with a label column, or a manifest of captures")
    captures = [replace(capture, table=in_content_order(capture.table)) for capture in captures if len(capture.table)]
    if not any((labels_of(capture) != UNKNOWN).any() for capture in captures):
        raise NidsError(f"{', '.join(paths)}: there are no labelled flows")
    return captures


def load_dataset(
    data: Sequence[str],
    *,
    test: Sequence[str] = (),
    options: ReadOptions | None = None,
    features: FeatureSet | None = None,
    method: Method | None = None,
    seed: int = 0,
    known: Sequence[str] = (),
    progress: Progress = no_progress,
) -> Dataset:
    """Read and split. The tables keep their own columns only if the features are `all`."""
    options = replace(options or ReadOptions(), keep_own_columns=features != "common")
    captures, tested = (read_data(paths, options, progress) if paths else [] for paths in (data, test))
    if features is None and all("src2dst_packets" in c.table and "src2dst_bytes" in c.table for c in captures):
        captures, tested = ([_without_own_columns(capture) for capture in group] for group in (captures, tested))
    return split_dataset(captures, tested, method, seed, known, progress)


def _without_own_columns(capture: LabelledCapture) -> LabelledCapture:
    table = capture.table
    return replace(capture, table=in_content_order(replace(table, own={}))) if table.own else capture


def split_dataset(
    captures: Sequence[LabelledCapture],
    test: Sequence[LabelledCapture] = (),
    method: Method | None = None,
    seed: int = 0,
    known: Sequence[str] = (),
    progress: Progress = no_progress,
) -> Dataset:
    """`test`, if given, is the whole test split. `known` are the classes of a model that is being adapted."""
    method = method or default_method(captures)
    roles, notes = split(captures, method, seed, with_test=not test), []
    if test:
        tested = np.concatenate([row_hashes(capture.table) for capture in test])
        repeats = [np.isin(row_hashes(capture.table), tested) for capture in captures]
        roles = [np.where(repeated, Role.NEIGHBOUR, own) for own, repeated in zip(roles, repeats, strict=True)]
        if count := sum(map(np.count_nonzero, repeats)):
            notes.append(f"Left out of training: {amount(count, 'row')} that the test data repeats.")
    trained = {
        name for capture, own in zip(captures, roles, strict=True) for name in labels_of(capture)[own == Role.TRAIN]
    }
    if not trained:
        raise NidsError("no flow is left for training" + (": the test data repeats all of them" if test else ""))
    if not known and (BENIGN not in trained or len(trained) < 2):
        lacking = "attack" if BENIGN in trained else "benign"
        advice = "; try --split random" if method != "random" else ""
        raise NidsError(
            f"training needs both benign and attack flows, and the training split has no {lacking} flow{advice}"
        )
    classes = (*known, *sorted(trained - {BENIGN, *known}))
    if len(classes) > MOST_CLASSES:
        raise NidsError(
            f"the labels name {len(classes):,} classes, and a model holds {MOST_CLASSES}; is it the right column?"
        )
    dataset = _assemble([*captures, *test], [*roles, *map(_all_tested, test)], classes, progress)
    return replace(
        dataset, method=f"{method}, with separate test data" if test else method, notes=dataset.notes + notes
    )


def tested_dataset(
    captures: Sequence[LabelledCapture], classes: Sequence[str], progress: Progress = no_progress
) -> Dataset:
    """All of `captures` as the test split of a model with these classes."""
    return _assemble(captures, [_all_tested(capture) for capture in captures], tuple(classes), progress)


def _all_tested(capture: LabelledCapture) -> np.ndarray:
    return np.where(labels_of(capture) == UNKNOWN, Role.NEIGHBOUR, Role.TEST)


def _assemble(
    captures: Sequence[LabelledCapture], roles: Sequence[np.ndarray], classes: tuple[str, ...], progress: Progress
) -> Dataset:
    unseen = {name for capture in captures for name in set(labels_of(capture))} - {BENIGN, UNKNOWN, *classes}
    dataset = Dataset(parts=[], classes=classes, unseen=tuple(sorted(unseen)))
    numbers = {UNKNOWN: -1} | {name: number for number, name in enumerate(dataset.names)}
    for capture, own in zip(captures, roles, strict=True):
        progress("Computing features", len(dataset.parts), len(captures))
        labels = np.fromiter(map(numbers.__getitem__, labels_of(capture)), np.int64, len(own))
        dataset.parts.append(Part(capture=capture, features=extract_features(capture.table), labels=labels, roles=own))
        dataset.notes.extend(
            f"{account.path}: {problem}" for account in capture.accounts for problem in account.problems
        )
    return dataset


def data_source(name: str, captures: Sequence[LabelledCapture]) -> DataSource:
    def stated(column: str) -> list[str]:
        return sorted({capture.origin.get(column, "") for capture in captures} - {""})

    accounts = [account for capture in captures for account in capture.accounts]
    return DataSource(
        name=name,
        files=len(captures),
        flows=sum(len(capture.table) for capture in captures),
        sha256=[account.sha256 for account in accounts if account.sha256],
        terms=stated("licence"),
        origins=stated("repo"),
    )
