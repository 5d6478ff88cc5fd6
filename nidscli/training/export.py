"""A network as ONNX, and the proof that it scores the same there."""

import io
import json
import logging
import warnings
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np
import onnx
import torch
from onnxscript import ir
from onnxscript.optimizer import remove_unused_nodes
from torch import Tensor, nn

from nidscli.errors import ModelError
from nidscli.graphs.arrays import Arrays, FlowArrays
from nidscli.graphs.windows import window_inputs
from nidscli.networks.base import GraphBatch, Network
from nidscli.scoring.card import Parity, Port
from nidscli.scoring.model import NETWORK, SavedModel
from nidscli.scoring.runtime import Session
from nidscli.scoring.scores import OUTPUTS
from nidscli.training.folding import folded

TOLERANCE = 1e-4
_OPSET = 18
_AXES = {("degree", 0): "hosts"}
_COMPARED = ("score", "class_probability", "attention")


class _Exported(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        outputs = self.network(GraphBatch.of(inputs)).named()
        return tuple(outputs[name] for name in OUTPUTS)


def to_onnx(network: Network, typical: FlowArrays) -> bytes:
    """`typical` holds at least one plausible flow. Any axis that differs between two windows is left dynamic."""
    rng, window = np.random.default_rng(0), network.settings.window_flows
    example, other = (
        window_inputs(_made_up(network, typical, rng.integers(flows // 3, size=(2, flows)), rng), network.settings)
        for flows in (max(window // 2, 700) + 3, max(window, 1400) + 901)
    )
    axes = {
        name: {
            axis: "flows" if size == len(example["flow"]) else _AXES.get((name, axis), f"{name}_{axis}")
            for axis, size in enumerate(array.shape)
            if size != other[name].shape[axis]
        }
        for name, array in example.items()
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    logging.getLogger("torch.export").setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):  # it remarks on its own insides
        program = torch.onnx.export(
            _Exported(folded(network)).cpu().eval(),
            (),
            kwargs={"inputs": {name: torch.as_tensor(array) for name, array in example.items()}},
            dynamic_shapes={"inputs": axes},
            input_names=list(example),
            output_names=list(OUTPUTS),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    _scatter_rows(program.model.graph)
    remove_unused_nodes(program.model)
    proto = program.model_proto
    _forget_origins(proto.graph)
    return proto.SerializeToString()


def _forget_origins(graph: onnx.GraphProto) -> None:
    """Stack traces, with the paths of the machine that trained."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        _forget_origins(attribute.g)


def _scatter_rows(graph: ir.Graph) -> None:
    """Add whole rows where each element of a row has the same index. That is ten times as fast."""
    for node in graph:
        if node.op_type == "ScatterElements" and node.attributes.get_string("reduction") == "add":
            expansion = (indices := node.inputs[1]) and indices.producer()
            rows = expansion.inputs[0] if expansion and expansion.op_type == "Expand" else None
            if rows and rows.shape and rows.shape[1:] == (1,) and node.attributes.get_int("axis", 0) == 0:
                node.op_type = "ScatterND"
                node.attributes.pop("axis", None)
                node.replace_input_with(1, rows)


def _scatter_elements(graph: onnx.GraphProto) -> None:
    """Undo `_scatter_rows`, whose sums ONNX Runtime gets wrong if it has several threads for one run."""
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "ScatterND" and any(attribute.s == b"add" for attribute in node.attribute):
            (_, rows, updates), shape, indices = node.input, f"{node.name}_shape", f"{node.name}_indices"
            node.op_type, node.input[1] = "ScatterElements", indices
            graph.node.insert(place, onnx.helper.make_node("Expand", [rows, shape], [indices]))
            graph.node.insert(place, onnx.helper.make_node("Shape", [updates], [shape]))


def standalone_onnx(model: SavedModel) -> bytes:
    """The network that scans run, with what it takes to use it alone as JSON in its metadata."""
    description, proto = model.description, onnx.load_from_string(model.read(NETWORK))
    _scatter_elements(proto.graph)
    own = description.inputs.own
    metadata = {
        "classes": description.classes,
        "thresholds": description.decision.thresholds,
        "flow": description.inputs.flow,
        "context": description.inputs.context,
        "own": own.features if own else [],
        "graph": description.graph.model_dump(),
        "model_sha256": model.sha256,
    }
    onnx.helper.set_model_props(proto, {name: json.dumps(value) for name, value in metadata.items()})
    return proto.SerializeToString()


def ports(exported: bytes) -> tuple[list[Port], list[Port]]:
    """The inputs and the outputs."""

    def port(value: onnx.ValueInfoProto) -> Port:
        tensor = value.type.tensor_type
        shape = [axis.dim_param or axis.dim_value for axis in tensor.shape.dim]
        return Port(name=value.name, type=onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name, shape=shape)

    graph = onnx.load_from_string(exported).graph
    return [port(value) for value in graph.input], [port(value) for value in graph.output]


def made_up_windows(network: Network, typical: FlowArrays) -> list[tuple[str, Arrays]]:
    """Graphs of the shapes on which exporters are known to go wrong."""
    rng, most = np.random.default_rng(1), network.settings.window_flows
    many, few = np.arange(1, most + 1), np.arange(1, 38)
    shapes = {
        "one flow": [[0], [1]],
        "a host calling itself": [[0, 0, 0], [0, 0, 0]],
        "lone pairs": [2 * few, 2 * few + 1],
        "one pair, many flows": [0 * many[::3], 0 * many[::3] + 1],
        "one host to many": [0 * many[::2], many[::2]],
        "many hosts to one": [many, 0 * many],
        "random": rng.integers(60, size=(2, 517)),
    }
    flows = {name: _made_up(network, typical, np.array(ends), rng) for name, ends in shapes.items()}
    return [(name, window_inputs(graph, network.settings)) for name, graph in flows.items()]


def check_parity(network: Network, exported: bytes, windows: Iterable[tuple[str, Arrays]]) -> list[Parity]:
    session, results = Session(exported), []
    for name, arrays in windows:
        expected, got = network.cpu().run(arrays), session.run(arrays, _COMPARED)
        gaps = [np.abs(got[output] - expected[output]) / np.maximum(expected[output], 1) for output in _COMPARED]
        difference = float(np.max([gap.max() for gap in gaps]))
        if not difference <= TOLERANCE:
            raise ModelError(f"ONNX Runtime and torch differ by {difference:.2g} on the graph {name!r}")
        results.append(Parity(graph=name, flows=len(arrays["flow"]), difference=difference))
    return results


def _made_up(network: Network, typical: FlowArrays, ends: np.ndarray, rng: np.random.Generator) -> FlowArrays:
    """Flows scattered around typical ones, a fifth of them with fields missing."""
    flows = typical.take(rng.integers(len(typical), size=len(ends[0])))
    scales = dict(zip(network.encoder.scaler.features, network.encoder.scaler.scale, strict=True))

    def scattered(columns: np.ndarray, names: Iterable[str]) -> np.ndarray:
        spread = np.array([scales.get(name, 0) for name in names], np.float32)
        return columns + spread * rng.standard_normal(columns.shape, np.float32)

    flow = np.round((flows.flow + 1) * rng.lognormal(size=flows.flow.shape)).astype(np.float32)
    flow[(rng.random((len(flow), 1)) < 0.2) & (rng.random(flow.shape) < 0.5)] = np.nan
    inputs = network.encoder.inputs
    own = scattered(flows.own, inputs.own.features) if inputs.own and flows.own is not None else None
    return replace(
        flows, flow=flow, context=scattered(flows.context, inputs.context), own=own, src=ends[0], dst=ends[1], part=None
    )
