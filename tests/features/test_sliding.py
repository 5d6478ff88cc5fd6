import numpy as np
import pytest

from nidscli.features import sliding


def test_a_log_code_is_eight_to_a_doubling_and_fits_a_byte():
    values = np.array([-5, 0, 1, 2, 3, 1023, 2**31, 2**40])
    assert sliding.log_code(values).tolist() == [0, 0, 8, 12, 16, 80, 248, 255]
    every = np.arange(100_000)
    shortfall = 8 * np.log2(1 + every) - sliding.log_code(every)
    assert shortfall.min() >= 0 and shortfall.max() < 1.7


@pytest.mark.parametrize("count", [0, 1, 17, 5000])
def test_keys_are_numbered_in_order_of_appearance(count):
    keys, seen = np.random.default_rng(count).integers(-count // 3, count // 3 + 1, count) << 32, {}
    assert sliding.number_keys(keys).tolist() == [seen.setdefault(key, len(seen)) for key in keys]


@pytest.mark.parametrize("ends", [(1, 1), (300, 3), (3, 300), (300, 2**31), (2**31, 2**31), (40, 40)])
def test_pairs_are_numbered_alike_whichever_column_is_dense(ends):
    rng, seen = np.random.default_rng(0), {}
    one, other = (rng.choice(rng.integers(end, size=200, dtype=np.int32), 500) for end in ends)
    expected = [seen.setdefault(pair, len(seen)) for pair in zip(one, other, strict=True)]
    assert sliding.join_keys(one, other).tolist() == expected


def test_the_counting_sort_is_stable():
    groups = np.random.default_rng(0).integers(0, 30, 200, np.int32) * np.int32(2)
    sizes = np.bincount(groups)
    assert np.array_equal(sliding.order_by_group(groups, np.cumsum(sizes) - sizes), np.argsort(groups, kind="stable"))


def test_a_window_holds_both_of_its_edges_and_may_be_empty():
    groups, times = np.array([0, 0, 0, 0, 2], np.int32), np.array([0, 10, 20, 21, 10])
    low, high = sliding.window_bounds(groups, times, np.array([0, 1, 2, 3], np.int32), np.array([10, 10, 21, 10]), 10)
    assert (low[0], high[0]) == (0, 3) and (high - low).tolist() == [3, 0, 0, 0]
