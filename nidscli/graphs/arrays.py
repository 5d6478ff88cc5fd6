"""Flows as the arrays from which a network's inputs are built, and the settings that shape their graph."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

Arrays = dict[str, np.ndarray]  # one window's inputs, under their names in the ONNX file


class GraphSettings(BaseModel, frozen=True, extra="forbid"):
    graph: Literal["host", "flow", "none"] = "host"  # what the nodes are
    window_flows: int = Field(4096, ge=2)  # the most flows that are seen together

    # For flows as nodes
    k: int = Field(6, ge=0, le=32)  # the most similar flows that each flow is joined to, at each of its hosts
    chain: bool = True  # also join it to the flows just before and after it there
    most_neighbours: int = Field(25, ge=1)  # that send it a message
    block_flows: int = Field(32, ge=2, le=1024)  # the most flows that attend to each other in a Transformer


@dataclass(frozen=True, kw_only=True)
class FlowArrays:
    """A row for each flow, in time order."""

    flow: np.ndarray  # float32, a column for each of FLOW_FIELDS
    context: np.ndarray  # a column for each context feature that the model names; may be held in a smaller type
    src: np.ndarray  # host numbers, of which only equality matters; negative where the input has no addresses
    dst: np.ndarray
    own: np.ndarray | None = None  # float32: a dataset's own columns, encoded
    part: np.ndarray | None = None  # where several graphs are packed together: the number of each flow's, ascending

    def __len__(self) -> int:
        return len(self.flow)

    def take(self, rows: np.ndarray | slice) -> "FlowArrays":
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return FlowArrays(**{name: column[rows] for name, column in columns.items() if column is not None})


def pack(graphs: Sequence[FlowArrays]) -> FlowArrays:
    """Several graphs as one, in which no two of them share a host."""
    names = [name for name in ("flow", "context", "src", "dst", "own") if getattr(graphs[0], name) is not None]
    flows = FlowArrays(**{name: np.concatenate([getattr(graph, name) for graph in graphs]) for name in names})
    return in_parts(flows, [len(graph) for graph in graphs])


def in_parts(flows: FlowArrays, sizes: Sequence[int]) -> FlowArrays:
    """Consecutive runs of these sizes as separate graphs, packed."""
    part = np.repeat(np.arange(len(sizes)), sizes)
    src, dst = (np.where(hosts < 0, -1, hosts + (part << 32)) for hosts in (flows.src, flows.dst))
    return replace(flows, src=src, dst=dst, part=part)
