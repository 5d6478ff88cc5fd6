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
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.content_order import row_hashes
from nidscli.flows.labelled import LabelledCapture, read_labelled
from nidscli.flows.read import read_inputs
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.progress import Progress, no_progress
from nidscli.scoring.card import DataSource
from nidscli.text import amount
from nidscli.training.cache import READING_CODE, Cache
from nidscli.training.splits import Method, Role, default_method, labels_of, split

FeatureSet = Literal["common", "all"]
MOST_CLASSES = 100


@dataclass(frozen=True, kw_only=True)
class DataReader:
    """How labelled input is read."""

    options: ReadOptions = field(default_factory=ReadOptions)
    cache: Cache = field(default_factory=Cache)
    sealed_fold: int | None = None  # of the manifests; its files are never opened

    def read(
        self, paths: Sequence[str], progress: Progress = no_progress, *, without_flows: bool = False
    ) -> list[LabelledCapture]:
        """In an order of rows that does not depend on the files'. Captures without flows are kept only if asked."""
        options = replace(self.options, hash_inputs=True)
        captures = read_labelled(paths, options, progress, self.sealed_fold, self._read_inputs)
        for capture in captures:
            if len(capture.table) and capture.table.labels is None:
                cause = "has no labels; give a table with a label column, or a manifest of captures"
                raise InputError(capture.name, cause)
        if not any(len(capture.table) and (labels_of(capture) != UNKNOWN).any() for capture in captures):
            raise NidsError(f"{', '.join(paths)}: there are no labelled flows")
        return [capture.in_content_order() for capture in captures if len(capture.table) or without_flows]

    def for_test(self) -> "DataReader":
        """What the user names as test data is read whole."""
        return replace(self, sealed_fold=None)

    def with_own_columns(self, keep: bool) -> "DataReader":
        return replace(self, options=replace(self.options, keep_own_columns=keep))

    def _read_inputs(self, paths: Sequence[str], options: ReadOptions, progress: Progress) -> Reading:
        def key() -> object:
            named = [Path(path) for path in (*paths, options.column_map) if path]
            files = sorted(file for path in named for file in (path, *path.rglob("*")))
            return options, paths, [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]

        cache = self.cache if all(Path(path).is_file() or Path(path).is_dir() for path in paths) else Cache()
        return cache.get("read", READING_CODE, key, lambda: replace(read_inputs(paths, options, progress), captures=[]))


@dataclass(frozen=True, kw_only=True)
class SplitCapture:
    """One capture or table, with each flow's place in the split."""

    capture: LabelledCapture
    features: Features
    labels: np.ndarray  # an index into Dataset.names; -1 where unknown
    roles: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Dataset:
    parts: list[SplitCapture]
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

    def only(self, role: Role) -> "Dataset":
        """The flows of one split, without their neighbours."""
        masks = [(part, part.roles == role) for part in self.parts]
        parts = [
            replace(part, features=part.features.take(rows), labels=part.labels[rows], roles=part.roles[rows])
            for part, rows in masks
        ]
        return replace(self, parts=parts)


def load_dataset(
    data: Sequence[str],
    *,
    test: Sequence[str] = (),
    reader: DataReader | None = None,
    features: FeatureSet | None = None,
    method: Method | None = None,
    seed: int = 0,
    known: Sequence[str] = (),
    progress: Progress = no_progress,
) -> Dataset:
    """Read and split. The tables keep their own columns only if the features are `all`."""
    reader = (reader or DataReader()).with_own_columns(features != "common")
    captures, tested = reader.read(data, progress), reader.for_test().read(test, progress) if test else []
    if features is None and all("src2dst_packets" in c.table and "src2dst_bytes" in c.table for c in captures):
        captures, tested = ([_without_own_columns(capture) for capture in group] for group in (captures, tested))
    return split_dataset(captures, tested, method, seed, known, progress)


def _without_own_columns(capture: LabelledCapture) -> LabelledCapture:
    return replace(capture, table=replace(capture.table, own={})).in_content_order() if capture.table.own else capture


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
        roles = [np.where(repeated, Role.NEIGHBOUR, role) for role, repeated in zip(roles, repeats, strict=True)]
        if count := sum(map(np.count_nonzero, repeats)):
            notes.append(f"Left out of training: {amount(count, 'row')} that the test data repeats.")
    trained = {
        name for capture, role in zip(captures, roles, strict=True) for name in labels_of(capture)[role == Role.TRAIN]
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
    unseen = {name for capture in captures for name in capture.flow_classes} - {*classes}
    dataset = Dataset(parts=[], classes=classes, unseen=tuple(sorted(unseen)))
    numbers = {UNKNOWN: -1} | {name: number for number, name in enumerate(dataset.names)}
    for capture, its_roles in zip(captures, roles, strict=True):
        progress("Computing features", len(dataset.parts), len(captures))
        labels = np.fromiter(map(numbers.__getitem__, labels_of(capture)), np.int64, len(its_roles))
        features = extract_features(capture.table, capture.events)
        dataset.parts.append(SplitCapture(capture=capture, features=features, labels=labels, roles=its_roles))
    return replace(dataset, notes=unread(dataset.accounts))


def unread(accounts: Sequence[InputAccount]) -> list[str]:
    return [f"{account.path}: {problem}" for account in accounts for problem in account.problems]


def data_sources(captures: Sequence[LabelledCapture]) -> list[DataSource]:
    by_name: dict[str, list[LabelledCapture]] = {}
    for capture in captures:
        by_name.setdefault(Path(capture.source).name, []).append(capture)
    return [_data_source(name, members) for name, members in sorted(by_name.items())]


def _data_source(name: str, captures: Sequence[LabelledCapture]) -> DataSource:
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
