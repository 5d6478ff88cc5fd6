"""The flow graph: a node for each flow, joined to the most similar and the adjacent flows of its two hosts."""

import numpy as np

from nidscli.compiled import kernel
from nidscli.features.sliding import number_keys
from nidscli.graphs.arrays import Arrays, FlowArrays, GraphSettings

SEARCH_REACH = 16  # the flows of a group that are compared with a flow, on each side of it in time
_COMPARED_FIELDS = 5  # duration, packets and bytes: what every source has


def flow_graph(flows: FlowArrays, settings: GraphSettings) -> Arrays:
    """The arrays of a window's graph. An IP group is the flows of one client, or those of one server.

    neighbours  int64 [flows, most_neighbours]: rows of the window; a flow's own row fills the free slots
    degree      int64 [flows]: its neighbours, with those for which there was no slot
    blocks      int64 [blocks, block_flows]: runs of consecutive flows, for a Transformer; -1 fills the free slots
    place       int64 [flows]: where each flow is in `blocks`, flattened

    Flows without addresses make up one group. Nothing joins two parts of a packed window.
    """
    part = np.zeros(len(flows), np.int64) if flows.part is None else flows.part.astype(np.int64)
    shape = np.log1p(np.nan_to_num(flows.flow[:, :_COMPARED_FIELDS]).clip(min=0))
    chosen = np.full((len(flows), 2 * (settings.k + 2)), -1, np.int64)
    for hosts in (flows.src, flows.dst):
        group = number_keys(np.where(hosts < 0, -1 - part, hosts))
        order = np.argsort(group, kind="stable")
        _choose(order, group[order], shape[order], settings.k, settings.chain, chosen)
    neighbours, degree = _both_ways(chosen, settings.most_neighbours)
    return {"neighbours": neighbours, "degree": degree, **_blocks(part, settings.block_flows)}


def _blocks(part: np.ndarray, size: int) -> Arrays:
    """Each part is cut into as few blocks as will do, of even length."""
    lengths = np.bincount(part)
    counts = -(-lengths // size)
    rows = np.arange(len(part))
    within_part = rows - (lengths.cumsum() - lengths)[part]
    block = (counts.cumsum() - counts)[part] + within_part * counts[part] // lengths[part]
    place = block * size + rows - np.searchsorted(block, block)
    blocks = np.full(counts.sum() * size, -1, np.int64)
    blocks[place] = rows
    return {"blocks": blocks.reshape(-1, size), "place": place}


@kernel
def _choose(order: np.ndarray, group: np.ndarray, shape: np.ndarray, k: int, chain: bool, chosen: np.ndarray) -> None:
    """Add to each row of `chosen` the flow's chain and its k nearest. The other arrays are laid out by group."""
    nearest, distances = np.empty(k + 1, np.int64), np.empty(k + 1, np.float32)
    for at in range(len(order)):
        found = 0
        for step in range(1, SEARCH_REACH + 1):  # outwards, so that of equally similar flows the closest in time win
            for other in (at - step, at + step):
                if other < 0 or other >= len(order) or group[other] != group[at]:
                    continue
                if chain and step == 1:
                    _add(chosen[order[at]], order[other])
                distance = np.float32(0)
                for field in range(shape.shape[1]):
                    distance += (shape[at, field] - shape[other, field]) ** 2
                rank = found
                while rank and distances[rank - 1] > distance:
                    nearest[rank], distances[rank] = nearest[rank - 1], distances[rank - 1]
                    rank -= 1
                nearest[rank], distances[rank] = order[other], distance
                found = min(found + 1, k)
        for rank in range(found):
            _add(chosen[order[at]], nearest[rank])


@kernel
def _add(row: np.ndarray, flow: int) -> None:
    for slot in range(len(row)):
        if row[slot] < 0 or row[slot] == flow:
            row[slot] = flow
            return


@kernel
def _both_ways(chosen: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray]:
    """A flow's own choices come first, then the flows that chose it."""
    neighbours = np.empty((len(chosen), slots), np.int64)
    degree = np.zeros(len(chosen), np.int64)
    for flow in range(len(chosen)):
        neighbours[flow] = flow
        for other in chosen[flow]:
            if other >= 0:
                if degree[flow] < slots:
                    neighbours[flow, degree[flow]] = other
                degree[flow] += 1
    for flow in range(len(chosen)):
        for other in chosen[flow]:
            if other >= 0 and flow not in chosen[other]:
                if degree[other] < slots:
                    neighbours[other, degree[other]] = flow
                degree[other] += 1
    return neighbours, degree
