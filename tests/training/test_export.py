import numpy as np
import onnx
import pytest
import torch

from nidscli.errors import ModelError
from nidscli.graphs.windows import window_inputs
from nidscli.scoring.model import NETWORK, load_model
from nidscli.scoring.runtime import Session
from nidscli.scoring.scorer import Scorer, typical_flows
from nidscli.training.export import check_parity, made_up_windows, standalone_onnx, to_onnx
from nidscli.training.folding import folded
from nidscli.training.saving import load_network
from nidscli.training.site.parent import adapted_network
from nidscli.training.site.preset import site_recipe
from tests.networks.detectors import output_of


def test_the_parity_check_notices_a_slightly_different_network(trained):
    model = load_model(trained.folder)
    network = load_network(model)
    windows = made_up_windows(network, typical_flows(model.description, 1))
    assert len(check_parity(network, model.read(NETWORK), windows)) == len(windows) > 5
    with torch.no_grad():
        network.layers[0].message.weight *= 1.02
    with pytest.raises(ModelError, match="differ by"):
        check_parity(network, model.read(NETWORK), windows)


def test_the_standalone_file_holds_no_racing_operator_and_no_path(trained):
    model = load_model(trained.folder)
    content, network = standalone_onnx(model), load_network(model)
    assert "ScatterND" not in {node.op_type for node in onnx.load_from_string(content).graph.node}
    assert b".py" not in content
    assert check_parity(network, content, made_up_windows(network, typical_flows(model.description, 1)))


def test_the_folded_network_scores_flows_alike_with_and_without_protocols_beside_them():
    model = load_model("default")
    network, typical = load_network(model), typical_flows(model.description, 1)
    assert folded(network) is not network
    content, (*_, (_, arrays)) = to_onnx(network, typical), made_up_windows(network, typical)
    assert b".py" not in content
    arrays["context"][:, folded(network).encoder.first_protocol :] = 0
    # One more flow, between hosts of its own, takes the whole window through the other branch.
    hosts = len(arrays["degree"])
    mixed = {
        name: np.pad(array, [(0, 2 if name == "degree" else 1), (0, 0)], constant_values=1)
        for name, array in arrays.items()
    }
    mixed["edge_index"] = np.append(arrays["edge_index"], [[hosts], [hosts + 1]], axis=1)
    assert check_parity(network, content, [("headers", arrays), ("mixed", mixed)])
    alone, beside = (Session(content).run(window)["attack_logit"] for window in (arrays, mixed))
    np.testing.assert_array_equal(alone, beside[:-1])


def test_a_host_without_flows_changes_nothing(trained):
    scorer = Scorer(load_model(trained.folder))
    arrays = window_inputs(typical_flows(scorer.description, 5), scorer.description.graph)
    padded = arrays | {"degree": np.pad(arrays["degree"], [(0, 3), (0, 0)])}
    np.testing.assert_allclose(scorer.run(padded)["attack_logit"], scorer.run(arrays)["attack_logit"], rtol=1e-5)


def test_a_network_with_a_class_added_starts_with_its_parents_outputs(trained):
    model = load_model(trained.folder)
    flows = typical_flows(model.description, 4)
    before = output_of(load_network(model), flows)
    after = output_of(adapted_network(model, 3, site_recipe({}, model)).eval(), flows)
    torch.testing.assert_close(after.attack_logit, before.attack_logit)
    torch.testing.assert_close(after.class_logits[:, :2], before.class_logits)
    assert after.class_logits.shape[1] == 3
