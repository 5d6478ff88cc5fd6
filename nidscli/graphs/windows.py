"""Windows: the runs of consecutive flows that a network sees together, and the inputs that each gives it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import TypeVar

from nidscli.features.extraction import Features
from nidscli.flows.table import FlowTable
from nidscli.graphs.arrays import Arrays, FlowArrays, GraphSettings
from nidscli.graphs.cuts import Place, even_starts, window_starts
from nidscli.graphs.flows import flow_graph
from nidscli.graphs.hosts import host_graph

Item = TypeVar("Item")

_BUILDERS: dict[str, Callable[[FlowArrays, GraphSettings], Arrays]] = {
    "host": host_graph,
    "flow": flow_graph,
    "none": lambda flows, settings: {},
}


def windows(flows: int | FlowTable | Features, settings: GraphSettings, place: Place | None = None) -> list[slice]:
    """The rows of each window. Flows are cut as in a scan; of those without times, the number will do."""
    if isinstance(flows, FlowTable | Features):
        starts, end = window_starts(flows, settings.window_flows, place), len(flows)
    else:
        starts, end = even_starts(flows, settings.window_flows), flows
    return [slice(*ends) for ends in pairwise([*starts.tolist(), end])]


def batched(items: Iterable[Item], size: Callable[[Item], int], most: int) -> Iterator[list[Item]]:
    """Runs of consecutive items whose sizes add up to `most` or less. A larger item goes alone."""
    batch: list[Item] = []
    total = 0
    for item in items:
        if (total := total + size(item)) > most and batch:
            yield batch
            batch, total = [], size(item)
        batch.append(item)
    if batch:
        yield batch


def window_inputs(flows: FlowArrays, settings: GraphSettings) -> Arrays:
    own = {} if flows.own is None else {"own": flows.own}
    context = flows.context.astype("float32", copy=False)
    return {"flow": flows.flow, "context": context, **own, **_BUILDERS[settings.graph](flows, settings)}
