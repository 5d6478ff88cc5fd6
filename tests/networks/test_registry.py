"""What every architecture owes the training loop and a scan."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from nidscli.errors import NidsError
from nidscli.features.catalog import CONTEXT_FEATURES
from nidscli.graphs.arrays import pack
from nidscli.networks.registry import ARCHITECTURES
from nidscli.scoring.decision import Decision
from nidscli.training.detectors import network_detector, predict
from nidscli.training.experiment import train_network
from nidscli.training.export import TOLERANCE, check_parity, made_up_windows, to_onnx
from nidscli.training.metrics import measure
from nidscli.training.splits import Role
from tests.networks.detectors import labelled_graph, output_of, untrained
from tests.training.builders import quick, run_of, table_of, with_telling_columns

GRAPH = labelled_graph(120)
FORMS = [(arch, paper) for arch in ARCHITECTURES for paper in (False, True)]
BLIND = [("ah-eat", True), ("e-graphsage", True), ("e-gcn", True)]  # to flows that share a server; tested apart


@pytest.mark.parametrize(("arch", "paper"), [form for form in FORMS if form[0] != "anomal-e" and form not in BLIND])
def test_it_learns_to_tell_attacks(arch, paper):
    config = quick(arch, paper=paper, egan_steps=5, checks=1)
    dataset, run = run_of(table_of(300), config)
    network, _ = train_network(run)
    predictions = predict(
        network_detector(network), dataset, dataset.classes, Decision.plain(dataset.classes), Role.TRAIN
    )
    assert measure(predictions, dataset.names).coarse.roc_auc > 0.8


@pytest.mark.parametrize(("arch", "paper"), FORMS)
def test_a_flow_does_not_depend_on_the_other_run_of_its_batch(arch, paper):
    network = untrained(GRAPH, arch, paper, width=16)
    parts = [GRAPH.flows.take(rows) for rows in (slice(0, 1), slice(1, 3), slice(3, 80), slice(80, 120))]
    alone = zip(*(output_of(network, part) for part in parts), strict=True)
    for packed, pieces in zip(output_of(network, pack(parts)), alone, strict=True):
        torch.testing.assert_close(packed, torch.cat(pieces), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("arch", "paper"), FORMS)
def test_attention_tells_flows_apart(arch, paper):
    network = untrained(GRAPH, arch, paper, width=16)
    # Clients are servers too, or else the published AH-EAT, whose messages go one way, could not tell them apart.
    attention = output_of(network, replace(GRAPH.flows, dst=GRAPH.flows.dst - 10)).attention.numpy()
    assert attention.shape == (len(GRAPH),)
    assert (attention >= 0).all() and len(np.unique(attention.round(4))) > 2


@pytest.mark.parametrize(
    ("arch", "paper"),
    [("sage-transformer", False), ("ccnn-bilstm", False), ("ah-eat", True), ("gat", True), ("gcn", False)],
)
def test_onnx_runtime_gives_what_torch_gives(arch, paper):
    network = untrained(GRAPH, arch, paper, width=16, layers=1, window_flows=300)
    parities = check_parity(network, to_onnx(network, GRAPH.flows), made_up_windows(network, GRAPH.flows))
    assert max(parity.difference for parity in parities) < TOLERANCE


@pytest.mark.parametrize("settings", [{"graph": "host"}, {"pretrain_steps": 5}])
def test_a_setting_that_the_architecture_cannot_follow_is_refused(settings):
    with pytest.raises(NidsError, match=next(iter(settings))):
        quick("sage-transformer", **settings)


def test_a_published_form_sees_no_context_whatever_else_is_left_out():
    features = untrained(GRAPH, "ah-eat", paper=True, without=["byte_balance"]).encoder.features
    assert "packet_balance" in features
    assert not {"byte_balance", *(feature.name for feature in CONTEXT_FEATURES)} & set(features)


def test_the_published_hybrid_numbers_text_values_alphabetically():
    config = quick("sage-transformer", paper=True)
    _, run = run_of(with_telling_columns(table_of(100)), config)
    assert run.inputs.own.target["tool"].codes == {"": 0, "bruteforce": 1, "scan": 2}
