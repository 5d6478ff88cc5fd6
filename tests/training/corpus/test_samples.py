from functools import cache

import numpy as np
import pytest

from nidscli.features.catalog import CONTEXT_INPUT, FLOW_FIELDS, PROTOCOL_FEATURES
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED
from nidscli.robustness.pinned import pin
from nidscli.training.cache import Cache
from nidscli.training.corpus import samples
from nidscli.training.corpus.samples import Composer, augmented_samples, capture_shares
from tests.findings.builders import port_scan, table_of
from tests.training.builders import quick
from tests.training.corpus.builders import CLASSES, beacon, capture_of, corpus, office


@cache
def made(seed, simulated=1):
    return augmented_samples(corpus(1), CLASSES, quick(augmented_samples=6, simulated=simulated, seed=seed), 0)


def content(graphs):
    return b"".join(array.tobytes() for g in graphs for array in (g.flows.flow, g.flows.context, g.weights))


def composer_of(**settings):
    tables = [capture.table for capture in corpus(1)]
    return Composer(tables, np.ones(3), CLASSES, quick(**settings).augmentation, np.random.default_rng(0))


def test_samples_are_small_weighted_graphs_of_every_class():
    for graph in made(0):
        assert 0 < len(graph) < 200 and (graph.weights > 0).all()
        assert graph.flows.flow.shape[1] == len(FLOW_FIELDS) and graph.flows.context.shape[1] == len(CONTEXT_INPUT)
    # Simulated attacks of a class that the model lacks are company, and never taught as benign.
    assert {label for graph in made(0) for label in graph.labels} == {UNLABELLED, BENIGN_LABEL, 1, 2}
    assert len(made(0)) == 2 * len(made(0, simulated=0))


def test_the_seed_decides_them():
    assert content(made(0)) == content(made.__wrapped__(0)) != content(made(1))


def test_an_attack_is_shown_both_alone_and_in_company():
    composer, scan = composer_of(), table_of(port_scan())
    graphs = [composer.graph(scan) for _ in range(25)]
    assert all((graph.labels == 2).any() for graph in graphs)
    assert {(graph.labels == BENIGN_LABEL).any() for graph in graphs} == {False, True}


@pytest.mark.parametrize(("hidden", "shown"), [(0.5, {False, True}), (1, {False})])
def test_protocol_features_stay_with_their_flows_or_are_hidden_for_a_whole_sample(hidden, shown):
    piece = table_of(beacon(label="marked"))
    piece = pin(piece, np.full((len(piece), len(PROTOCOL_FEATURES)), 201, np.uint8))
    composer, seen = composer_of(hide_protocols=hidden), set()
    composer.classes = ["marked"]
    for graph in (composer.graph(piece) for _ in range(12)):
        codes = graph.flows.context[:, CONTEXT_INPUT.index(PROTOCOL_FEATURES[0])]  # a log gives it too
        seen.add(is_shown := bool((codes == 201).any()))
        assert np.array_equal(codes == 201, (graph.labels == 1) & is_shown)
        assert is_shown or not graph.flows.context[:, -len(PROTOCOL_FEATURES) :].any()
    assert seen == shown


def test_architectures_share_cached_samples_and_other_data_does_not(tmp_path, monkeypatch):
    def cached(captures, arch="ah-eat", **settings):
        recipe = quick(arch, augmented_samples=1, simulated=0, **settings)
        return content(augmented_samples(captures, CLASSES, recipe, 0, Cache(tmp_path / "cache")))

    first = cached(corpus(1))
    assert first != cached(corpus(2)[3:]) and first != cached(corpus(1), seed=1)
    monkeypatch.delattr(samples, "Composer")
    assert cached(corpus(1), "ccnn-bilstm", learning_rate=1) == first


def test_a_source_with_many_files_counts_for_less_than_their_number():
    shares = capture_shares([capture_of(office(), source=name) for name in ["many"] * 9 + ["one"]])
    assert 1 < shares[:9].sum() / shares[9] < 5


def test_only_captures_without_attacks_are_backgrounds():
    assert (composer_of().background_shares > 0).tolist() == [True, False, False]
