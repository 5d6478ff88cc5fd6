"""Who trains, who validates and who is tested. Repeated rows always stay on one side."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import Literal

import numpy as np

from nidscli.errors import NidsError
from nidscli.flows.content_order import has_times, hashed, mix, row_hashes
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import FIRST_SEEN, MISSING, UNKNOWN

Method = Literal["source", "time", "random"]
_VALIDATION_SHARE, _TEST_SHARE = 0.1, 0.2
_FEWEST_SOURCES = 3


class Role(IntEnum):
    NEIGHBOUR = -1  # in the graph, but in no loss and no metric
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


def labels_of(capture: LabelledCapture) -> np.ndarray:
    assert capture.table.labels is not None
    return capture.table.labels


def default_method(captures: Sequence[LabelledCapture]) -> Method:
    if any(capture.from_manifest for capture in captures):
        # In a manifest of few sources, time would hold out whole attacks, since each is one burst.
        return "source" if len({capture.source for capture in captures}) >= _FEWEST_SOURCES else "random"
    return "time" if all(has_times(capture.table) for capture in captures) else "random"


def split(captures: Sequence[LabelledCapture], method: Method, seed: int, with_test: bool = True) -> list[np.ndarray]:
    """The Role of every row of each capture."""
    test_share = _TEST_SHARE if with_test else 0.0
    labels = np.concatenate([labels_of(capture) for capture in captures])
    known = labels != UNKNOWN
    roles = np.full(len(labels), Role.NEIGHBOUR, np.int8)
    lengths = [len(capture.table) for capture in captures]
    if method == "source":
        roles[known] = np.repeat(_by_source(captures, seed, test_share), lengths)[known]
    elif method == "time":
        if untimed := [capture.name for capture in captures if not has_times(capture.table)]:
            raise NidsError(f"{untimed[0]}: has no times, so it cannot be split by time; use --split random")
        roles[known] = _by_time(np.concatenate([capture.table[FIRST_SEEN] for capture in captures])[known], test_share)
    else:
        hashes = np.concatenate([row_hashes(capture.table) for capture in captures])
        roles[known] = _stratified(hashes[known], hashed(labels[known]), seed, test_share)
    return np.split(roles, np.cumsum(lengths)[:-1])


def _by_time(times: np.ndarray, test_share: float) -> np.ndarray:
    """Flows of one instant share a role, and one without a time trains."""
    earlier = np.searchsorted(np.sort(times), times) / len(times)
    roles = np.digitize(earlier.round(9), np.round([1 - test_share - _VALIDATION_SHARE, 1 - test_share], 9))
    return np.where(times == MISSING, Role.TRAIN, roles)


def _stratified(groups: np.ndarray, strata: np.ndarray, seed: int, test_share: float) -> np.ndarray:
    """Rows with one hash in `groups` share a role. Every stratum has at least one group in training."""
    names, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    stratum = np.full(len(names), strata.max())
    np.minimum.at(stratum, group, strata)  # where copies of a row disagree on its class
    order = np.argsort(mix(names, np.full(len(names), seed)))
    roles = np.zeros(len(names), np.int8)
    for value in np.unique(stratum):
        members = order[stratum[order] == value]
        middle = (sizes[members].cumsum() - sizes[members] / 2) / sizes[members].sum()
        # The test comes before validation, so that a class of two or three rows is still tested.
        part = np.digitize(middle, [1 - test_share - _VALIDATION_SHARE, 1 - _VALIDATION_SHARE])
        roles[members[1:]] = np.array([Role.TRAIN, Role.TEST, Role.VALIDATION])[part[1:]]
    return roles[group]


def _by_source(captures: Sequence[LabelledCapture], seed: int, test_share: float) -> list[Role]:
    """The lowest fold is the test, where a manifest gives folds. No source is held out with the last of a class."""
    classes: dict[str, set[str]] = {}
    for capture in captures:
        classes.setdefault(capture.source, set()).update(set(labels_of(capture)) - {UNKNOWN})
    if len(classes) < 2:
        raise NidsError("all of the data comes from one source, so it cannot be split by source; use --split random")
    roles = dict.fromkeys(classes, Role.TRAIN)

    def hold_out(role: Role, share: float) -> None:
        training = sorted(source for source in roles if roles[source] == Role.TRAIN)
        holders = Counter(name for source in training for name in classes[source])
        wanted = {name: share * count for name, count in holders.items()}
        for number in np.random.default_rng([seed, role]).permutation(len(training)):
            held = sorted(classes[training[number]], key=lambda name: (holders[name], name))
            if held and holders[held[0]] > 1 and wanted[held[0]] > (0 if role == Role.TEST else 0.5):
                roles[training[number]] = role
                holders.subtract(held)
                wanted |= {name: wanted[name] - 1 for name in held}

    folds = {capture.fold for capture in captures}
    if test_share and None not in folds and len(folds) > 1:
        lowest = min(fold for fold in folds if fold is not None)
        roles |= {capture.source: Role.TEST for capture in captures if capture.fold == lowest}
    else:
        hold_out(Role.TEST, test_share)
    hold_out(Role.VALIDATION, _VALIDATION_SHARE / (1 - test_share))
    return [roles[capture.source] for capture in captures]
