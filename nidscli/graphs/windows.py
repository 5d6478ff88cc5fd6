"""Windows: the runs of consecutive flows that a network sees together, and the inputs that each gives it."""

from collections.abc import Callable
from itertools import pairwise

from nidscli.graphs.arrays import Arrays, FlowArrays, GraphSettings
from nidscli.graphs.flows import flow_graph
from nidscli.graphs.hosts import host_graph

_BUILDERS: dict[str, Callable[[FlowArrays, GraphSettings], Arrays]] = {
    "host": host_graph,
    "flow": flow_graph,
    "none": lambda flows, settings: {},
}


def windows(flows: int, settings: GraphSettings) -> list[slice]:
    """As few windows as will do, of even size, so that the last is not a stub with no neighbours in it."""
    count = -(-flows // settings.window_flows)
    return [slice(*ends) for ends in pairwise(flows * number // max(count, 1) for number in range(count + 1))]


def window_inputs(flows: FlowArrays, settings: GraphSettings) -> Arrays:
    own = {} if flows.own is None else {"own": flows.own}
    context = flows.context.astype("float32", copy=False)
    return {"flow": flows.flow, "context": context, **own, **_BUILDERS[settings.graph](flows, settings)}
