import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nidscli.flows.table import FIRST_SEEN, FlowTable
from nidscli.graphs.arrays import FlowArrays, GraphSettings, pack
from nidscli.graphs.cuts import LONGEST_WINDOW_MS, window_starts
from nidscli.graphs.windows import batched, window_inputs, windows


def flows_between(src, dst):
    return FlowArrays(
        flow=np.zeros((len(src), 1)), context=np.zeros((len(src), 1)), src=np.array(src), dst=np.array(dst)
    )


def graph_of(flows):
    arrays = window_inputs(flows, GraphSettings())
    return arrays["edge_index"].tolist(), arrays["degree"].tolist()


@given(st.integers(0, 5000), st.integers(2, 300))
def test_windows_cover_every_flow_once_and_evenly(flows, most):
    cuts = windows(flows, GraphSettings(window_flows=most))
    assert [row for rows in cuts for row in range(flows)[rows]] == list(range(flows))
    assert all(min(most // 2, flows) <= rows.stop - rows.start <= most for rows in cuts)


def table_at(times):
    return FlowTable(columns={}).with_columns(**{FIRST_SEEN: times})


PAUSES = st.lists(st.sampled_from([0, 0, 0, 1, 5, 900, 3_600_000, 20_000_000, 10**10]), min_size=1, max_size=200)


@given(PAUSES, st.integers(2, 30), st.integers(0, 40))
def test_no_window_is_too_large_or_too_long(pauses, most, untimed):
    times = np.append(np.full(untimed, -1), 10**12 + np.cumsum(pauses))
    parts = [times[rows] for rows in windows(table_at(times), GraphSettings(window_flows=most))]
    assert np.array_equal(np.concatenate(parts), times)
    assert all(len(part) <= most and np.ptp(part) <= LONGEST_WINDOW_MS for part in parts)


@given(PAUSES, PAUSES, st.integers(2, 30))
def test_later_traffic_moves_no_cut_that_is_far_from_it(pauses, later, most):
    times = np.cumsum(pauses + later)
    far = (np.arange(len(times)) < len(pauses) - most) | (times < times[len(pauses)] - 2 * LONGEST_WINDOW_MS)
    alone, together = (window_starts(table_at(some), most) for some in (times[: len(pauses)], times))
    assert np.array_equal(alone[far[alone]], together[far[together]])


def test_flows_that_are_all_alike_still_fill_their_windows():
    for times in (np.zeros(100_000), np.arange(100_000), np.arange(100_000) // 50, np.arange(100_000) ** 1.2):
        assert len(window_starts(table_at(times), 4096)) < 3 * 100_000 / 4096


def test_batches_are_filled_in_order():
    assert list(batched([3, 1, 9, 2, 2, 1], int, 4)) == [[3, 1], [9], [2, 2], [1]]


def test_degrees_count_flows_and_distinct_peers():
    edges, degree = graph_of(flows_between([7, 7, 7, 3], [3, 3, 9, 7]))
    assert edges == [[0, 0, 0, 1], [1, 1, 2, 0]]
    assert degree == [[3, 1, 2, 1], [1, 2, 1, 1], [0, 1, 0, 1]]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.permutations(range(10)))
def test_the_graph_does_not_depend_on_the_hosts_names(pairs, names):
    ends = np.array(pairs).T
    assert graph_of(flows_between(*ends)) == graph_of(flows_between(*np.array(names)[ends]))


def test_flows_without_addresses_are_joined_to_nothing():
    assert graph_of(flows_between([-1, -1], [-1, -1]))[0] == [[0, 2], [1, 3]]


def test_packed_graphs_share_no_host():
    assert graph_of(pack([flows_between([0], [1])] * 2 + [flows_between([-1], [1])]))[0] == [[0, 2, 4], [1, 3, 5]]
