from dataclasses import replace

import numpy as np
import pytest

from nidscli.errors import NidsError
from nidscli.flows.content_order import in_content_order, row_hashes
from nidscli.flows.table import BENIGN, FIRST_SEEN, UNKNOWN
from nidscli.training.dataset import split_dataset
from nidscli.training.splits import Role, default_method, split
from tests.training.builders import capture_of, table_of, untimed


@pytest.fixture(scope="module")
def table():
    return table_of(1000)


def shares(roles):
    return [np.mean(roles == role) for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)]


def sources(table, count, folds=False):
    pieces = (table.take(rows) for rows in np.array_split(np.arange(len(table)), 2 * count))
    return [capture_of(part, f"{n}.pcap", f"s{n // 2}", n // 2 % 5 if folds else None) for n, part in enumerate(pieces)]


def test_the_default_method_follows_the_input(table):
    inputs = [sources(table, 3), sources(table, 1), [capture_of(table)], [capture_of(untimed(table))]]
    assert [default_method(captures) for captures in inputs] == ["source", "random", "time", "random"]


def test_the_random_split_is_stratified_and_follows_the_seed(table):
    capture = capture_of(table)
    first, again, other = (split([capture], "random", seed)[0] for seed in (0, 0, 1))
    for name in set(table.labels):
        assert shares(first[capture.table.labels == name]) == pytest.approx([0.7, 0.1, 0.2], abs=0.01)
    assert (first == again).all() and (first != other).mean() > 0.3


def test_the_time_split_tests_on_the_latest_flows(table):
    capture = capture_of(table)
    (roles,) = split([capture], "time", 0)
    assert shares(roles) == pytest.approx([0.7, 0.1, 0.2], abs=0.003)
    assert (np.diff(roles[np.argsort(capture.table[FIRST_SEEN])]) >= 0).all()


@pytest.mark.parametrize("method", ["random", "time"])
def test_repeated_rows_never_straddle_even_across_files_or_labels(table, method):
    rng = np.random.default_rng(0)
    copies = table.take(rng.integers(200, size=900))
    captures = [capture_of(table), capture_of(replace(copies, labels=rng.permutation(copies.labels)))]
    hashes = np.concatenate([row_hashes(capture.table) for capture in captures])
    roles = np.concatenate(split(captures, method, 0))
    assert len(set(zip(hashes, roles, strict=True))) == len(set(hashes)) == len(table)


def test_rows_that_the_test_data_repeats_are_not_trained_on(table):
    dataset = split_dataset([capture_of(table)], [capture_of(table.take(slice(100)))])
    trained, tested = dataset.parts
    assert not set(row_hashes(trained.capture.table)[trained.roles >= 0]) & set(row_hashes(tested.capture.table))
    assert (tested.roles == Role.TEST).all() and Role.TEST not in trained.roles
    assert "100 rows" in dataset.notes[0]


def test_the_source_split_keeps_sources_whole_and_every_class_in_training(table):
    captures = sources(table, 10)
    captures[0].table.labels[:3] = "rare"
    for seed in range(10):
        roles = [set(rows) for rows in split(captures, "source", seed)]
        assert all(len(a | b) == 1 for a, b in zip(roles[::2], roles[1::2], strict=True))
        assert roles[0] == {Role.TRAIN}
        assert [roles.count({role}) for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)] == [14, 2, 4]


def test_the_lowest_fold_is_the_test(table):
    captures = sources(table, 10, folds=True)
    roles = split(captures, "source", 0)
    assert [Role.TEST in rows for rows in roles] == [capture.fold == 0 for capture in captures]


def test_unknown_flows_are_only_neighbours(table):
    capture = capture_of(replace(table, labels=np.where(table.labels == "scan", UNKNOWN, table.labels)))
    assert ((split([capture], "random", 0)[0] == Role.NEIGHBOUR) == (capture.table.labels == UNKNOWN)).all()


def test_rows_without_times_are_mixed_whatever_the_files_order(table):
    by_class = untimed(table).take(np.argsort(table.labels, kind="stable"))
    mixed = in_content_order(by_class)
    assert (row_hashes(mixed) == row_hashes(in_content_order(untimed(table)))).all()
    assert all(0.5 < np.mean(part == BENIGN) < 0.85 for part in np.array_split(mixed.labels, 10))


@pytest.mark.parametrize(
    ("change", "method", "message"),
    [
        (untimed, "time", "has no times"),
        (lambda table: table, "source", "one source"),
        (lambda table: table.take(table.labels == BENIGN), "random", "no attack flow"),
        (lambda table: table.take(table.labels != BENIGN), "random", "no benign flow"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(table, change, method, message):
    with pytest.raises(NidsError, match=message):
        split_dataset([capture_of(change(table))], method=method)
