import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nidscli.graphs.arrays import FlowArrays, GraphSettings, pack
from nidscli.graphs.windows import window_inputs, windows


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
