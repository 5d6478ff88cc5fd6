from dataclasses import replace

import numpy as np
import pytest
import torch

from nidscli.features.catalog import CONTEXT_INPUT, FLOW_FIELDS, PROTOCOL_FEATURES
from nidscli.flows.table import PACKET_STATISTICS
from nidscli.graphs.windows import window_inputs
from nidscli.networks.encoder import current_inputs
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.experiment import Run, train_network
from nidscli.training.export import check_parity, made_up_windows, to_onnx
from nidscli.training.settings import merge_settings
from tests.networks.detectors import batch_of, labelled_graph, output_of, untrained

COLUMNS = [feature.name for feature in CONTEXT_INPUT]
KNOWN_NAME, CARRIED = COLUMNS.index("name_known"), COLUMNS.index(PROTOCOL_FEATURES[0].name)


def with_protocols(flows, seed, known_name=0):
    context = flows.context.copy()
    context[:, CARRIED:] = np.random.default_rng(seed).random(context[:, CARRIED:].shape) < 0.2
    context[:, KNOWN_NAME] = known_name
    return replace(flows, context=context)


@pytest.fixture(scope="module")
def graph():
    graph = labelled_graph()
    return replace(graph, flows=with_protocols(graph.flows, 0, np.arange(len(graph)) % 2))


@pytest.fixture
def network(graph):
    """Its header network is sure of the first class, and the other of nothing."""
    network = untrained(graph, "ah-eat", header_width=16, ramps=0, indicators=True)
    with torch.no_grad():
        network.headers.heads.linear.bias += torch.tensor([5.0, 10, 0])
    network.name_classes([True, False])
    return network


def test_the_header_network_sees_no_more_than_netflow_shows(graph, network):
    statistics = [field.name.endswith(PACKET_STATISTICS) for field in FLOW_FIELDS]
    other = with_protocols(replace(graph.flows, flow=np.where(statistics, np.nan, graph.flows.flow)), 1)
    for member, is_blind in ((network.headers, True), (network.main, False)):
        before, after = (output_of(member, flows).attack_logit for flows in (graph.flows, other))
        assert torch.equal(before, after) == is_blind


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_an_attacker_writes_takes_a_flow_below_its_floor(graph, network, seed):
    network.align(np.array([0.5, -1]))
    output = output_of(network, flows := with_protocols(graph.flows, seed))
    floor = output_of(network.headers, flows).attack_logit + 0.5
    torch.testing.assert_close(output.attack_logit, floor, atol=1e-3, rtol=0)
    assert (output.class_logits.argmax(1) == 0).all()


@pytest.mark.parametrize(("known_name", "calls_out"), [(1, True), (0, False)])
def test_a_known_name_or_a_victim_s_replies_overrule_the_headers(graph, network, known_name, calls_out):
    network.name_classes([calls_out, False])
    flows = with_protocols(graph.flows, 1, known_name)
    assert torch.equal(output_of(network, flows).attack_logit, output_of(network.main, flows).attack_logit)


def test_unread_flows_get_the_higher_score_in_any_class_and_no_lift(network):
    network.name_classes([False, False])
    network.align(np.ones(2))
    flows = labelled_graph().flows
    assert torch.equal(output_of(network, flows).attack_logit, output_of(network.headers, flows).attack_logit)


def test_attacks_and_exports_meet_the_network_that_scans(graph, network):
    batch = batch_of(network, graph.flows)
    torch.testing.assert_close(network.classify(network.encode(batch), batch), network(batch))
    with torch.no_grad():
        network.headers.heads.linear.bias.zero_()  # so that each leads for some flows
    windows = [*made_up_windows(network, graph.flows), ("real", window_inputs(graph.flows, network.settings))]
    assert len(check_parity(network, to_onnx(network, graph.flows), windows)) == len(windows)


def test_the_header_network_learns_from_few_simulated_samples_and_keeps_its_own_checkpoint(graph, tmp_path):
    def train(simulated_label, resume=False):
        settings = {"header_width": 16, "header_simulated": 0.0, "steps": 6, "checks": 2, "ramps": 0, "batch_flows": 1}
        simulated = replace(graph, labels=np.full(len(graph), simulated_label), simulated=True)
        run = Run(
            recipe=merge_settings(settings),
            inputs=current_inputs(),
            classes=("botnet", "scan"),
            train=[graph, simulated],
        )
        return train_network(run, checkpoint=Checkpoint(tmp_path / "model.checkpoint", resume))[0]

    one, other, resumed = train(0), train(1), train(1, resume=True)
    assert one.calls_out.tolist() == [1, 0]
    torch.testing.assert_close(one.headers.state_dict(), other.headers.state_dict())
    assert not torch.equal(one.main.mix.weight, other.main.mix.weight)
    torch.testing.assert_close(resumed.state_dict(), other.state_dict())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.checkpoint", "model.headers.checkpoint"]
