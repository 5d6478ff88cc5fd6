from functools import cache

import numpy as np

from nidscli.features.catalog import CONTEXT_INPUT, FLOW_FIELDS
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED
from nidscli.training.corpus.scenes import Composer, compose
from tests.findings.builders import port_scan, table_of
from tests.training.builders import quick
from tests.training.corpus.builders import CLASSES, capture_of, corpus, office


@cache
def scenes(seed, simulated=1):
    return compose(corpus(1), CLASSES, quick(scenes=6, simulated=simulated), np.random.default_rng(seed))


def test_scenes_are_small_weighted_graphs_of_every_class():
    for graph in scenes(0):
        assert 0 < len(graph) < 200 and (graph.weights > 0).all()
        assert graph.flows.flow.shape[1] == len(FLOW_FIELDS) and graph.flows.context.shape[1] == len(CONTEXT_INPUT)
    # Simulated attacks of a class that the model lacks are company, and never taught as benign.
    assert {label for graph in scenes(0) for label in graph.labels} == {UNLABELLED, BENIGN_LABEL, 1, 2}
    assert len(scenes(0)) == 2 * len(scenes(0, simulated=0))


def test_the_seed_decides_them():
    def content(graphs):
        return b"".join(array.tobytes() for g in graphs for array in (g.flows.flow, g.flows.context, g.weights))

    assert content(scenes(0)) == content(scenes.__wrapped__(0)) != content(scenes(1))


def test_an_attack_is_shown_both_alone_and_in_company():
    composer, scan = Composer(corpus(1), CLASSES, np.random.default_rng(0)), table_of(port_scan())
    graphs = [composer.graph(scan) for _ in range(25)]
    assert all((graph.labels == 2).any() for graph in graphs)
    assert {(graph.labels == BENIGN_LABEL).any() for graph in graphs} == {False, True}


def test_a_source_with_many_files_counts_for_less_than_their_number():
    captures = [capture_of(office(), source=name) for name in ["many"] * 9 + ["one"]]
    shares = Composer(captures, CLASSES, np.random.default_rng(0)).shares
    assert 1 < shares[:9].sum() / shares[9] < 5


def test_only_captures_without_attacks_are_backdrops():
    assert (Composer(corpus(1), CLASSES, np.random.default_rng(0)).backdrop_shares > 0).tolist() == [True, False, False]
