"""A saved model whose weights are set by hand, so that tests of the report do not hang on what training found."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from nidscli.features.catalog import CONTEXT_INPUT, FLOW_FIELDS
from nidscli.graphs.arrays import GraphSettings
from nidscli.networks.inputs import Inputs, Scaler
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import NETWORK, Description, write_model

# Flows without data are a scan from inside and a flood from outside; DNS to an outside server is a tunnel.
ATTACK = {"empty": 24, "to_dns": 12, "server_private": -12, "bias": -6}
CLASSES = {"scan": {"client_private": 10}, "ddos": {"bias": 5}, "tunnel": {"to_dns": 20}}


def write_rule_model(folder, attack=ATTACK, classes=CLASSES):
    inputs = Inputs(flow=[field.name for field in FLOW_FIELDS], context=[feature.name for feature in CONTEXT_INPUT])

    def linear(name, rules):
        weights = np.array([[rule.get(feature, 0) for rule in rules] for feature in inputs.context], np.float32)
        bias = np.array([rule.get("bias", 0) for rule in rules], np.float32)
        return [numpy_helper.from_array(weights, f"{name}_w"), numpy_helper.from_array(bias, f"{name}_b")]

    nodes = [
        helper.make_node("Gemm", ["context", "attack_w", "attack_b"], ["embedding"]),
        helper.make_node("Reshape", ["embedding", "flat"], ["attack_logit"]),
        helper.make_node("Sigmoid", ["attack_logit"], ["score"]),
        helper.make_node("Identity", ["score"], ["attention"]),
        helper.make_node("Gemm", ["context", "class_w", "class_b"], ["class_logits"]),
        helper.make_node("Softmax", ["class_logits"], ["class_probability"]),
    ]
    outputs = ("score", "attack_logit", "class_probability", "attention", "embedding")
    graph = helper.make_graph(
        nodes,
        "rules",
        [helper.make_tensor_value_info("context", TensorProto.FLOAT, ["flows", len(inputs.context)])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [
            *linear("attack", [attack]),
            *linear("class", classes.values()),
            numpy_helper.from_array(np.array([-1]), "flat"),
        ],
    )
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    description = Description(
        name="rules",
        classes=tuple(classes),
        decision=Decision.plain(tuple(classes)),
        inputs=inputs,
        scaler=Scaler(features=inputs.context, mean=[0] * len(inputs.context), scale=[1] * len(inputs.context)),
        graph=GraphSettings(),
        config={},
        typical_benign=dict.fromkeys(inputs.flow, 10.0) | dict.fromkeys(inputs.context, 0.0),
    )
    folder.mkdir(exist_ok=True)
    write_model(folder, description, {NETWORK: network.SerializeToString()})
    return folder
