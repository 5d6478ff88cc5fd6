from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.graphs.arrays import FlowArrays, GraphSettings, pack
from nidscli.graphs.flows import SEARCH_REACH, flow_graph


def flows_between(src, dst, sizes=None):
    sizes = np.random.default_rng(0).lognormal(6, 2, len(src)) if sizes is None else np.array(sizes)
    flow = np.full((len(src), 17), np.nan, np.float32)
    flow[:, 2] = sizes
    return FlowArrays(flow=flow, context=np.zeros((len(src), 1)), src=np.array(src), dst=np.array(dst))


def neighbours_of(flows, **settings):
    table = flow_graph(flows, GraphSettings(**settings))["neighbours"]
    return [set(row) - {flow} for flow, row in enumerate(table.tolist())]


def test_edges_are_those_of_an_exhaustive_search_in_each_group():
    rng, count, k = np.random.default_rng(1), 60, 3
    flows = flows_between(rng.permutation(count) % 6, 10 + rng.permutation(count) % 5)
    logs, expected = np.log1p(flows.flow[:, 2]), [set() for _ in range(count)]
    for hosts in (flows.src, flows.dst):
        for flow in range(count):
            group = [other for other in np.flatnonzero(hosts == hosts[flow]) if other != flow]
            nearest = sorted(group, key=lambda other: abs(logs[other] - logs[flow]))[:k]
            for other in nearest + [other for other in group if other > flow][:1]:
                expected[flow].add(other)
                expected[other].add(flow)
    assert neighbours_of(flows, k=k) == expected
    assert flow_graph(flows, GraphSettings(k=k))["degree"].tolist() == list(map(len, expected))


def test_the_chain_joins_consecutive_flows_however_unlike():
    flows = flows_between([0] * 4, [1, 2, 3, 4], sizes=[10, 1e6, 11, 1.1e6])
    assert neighbours_of(flows, k=1, chain=False) == [{2}, {3}, {0}, {1}]
    assert neighbours_of(flows, k=0) == [{1}, {0, 2}, {1, 3}, {2}]


def test_a_busy_host_is_searched_only_nearby():
    count = 100_000
    table = flow_graph(flows_between(np.arange(1, count + 1), np.zeros(count, int)), GraphSettings())["neighbours"]
    assert np.abs(table - np.arange(count)[:, None]).max() == SEARCH_REACH


def test_degree_counts_the_neighbours_that_found_no_slot():
    graph = flow_graph(flows_between([0] * 9, [1] * 9), GraphSettings(k=8, most_neighbours=3))
    assert graph["neighbours"].shape == (9, 3)
    assert graph["degree"].tolist() == [8] * 9


def test_host_numbers_do_not_matter():
    flows = flows_between(*np.random.default_rng(2).integers(9, size=(2, 200)))
    names = np.random.default_rng(3).permutation(1000)
    renamed = flow_graph(replace(flows, src=names[flows.src], dst=names[flows.dst]), GraphSettings())
    for name, array in flow_graph(flows, GraphSettings()).items():
        assert np.array_equal(array, renamed[name])


@pytest.mark.parametrize("host", [0, -1], ids=["addresses", "no addresses"])
def test_packed_graphs_stay_apart(host):
    flows = flows_between([host] * 3, [host] * 3)
    assert neighbours_of(pack([flows, flows])) == [{1, 2}, {0, 2}, {0, 1}, {4, 5}, {3, 5}, {3, 4}]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(2, 9))
def test_blocks_hold_every_flow_once_and_only_one_part(lengths, size):
    flows = pack([flows_between([0] * length, [1] * length) for length in lengths])
    graph = flow_graph(flows, GraphSettings(block_flows=size))
    blocks = graph["blocks"]
    assert blocks[blocks >= 0].tolist() == blocks.ravel()[graph["place"]].tolist() == list(range(len(flows)))
    assert len(blocks) == sum(-(-length // size) for length in lengths)
    assert all(len(set(flows.part[block[block >= 0]])) == 1 for block in blocks)
