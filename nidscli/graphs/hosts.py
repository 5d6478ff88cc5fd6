"""The host graph: a node for each host, and an edge for each flow, from client to server."""

import numpy as np

from nidscli.features.sliding import number_keys
from nidscli.graphs.arrays import Arrays, FlowArrays, GraphSettings

DEGREES = ("flows_out", "flows_in", "peers_out", "peers_in")


def number_hosts(flows: FlowArrays) -> tuple[np.ndarray, int]:
    """Each flow's two nodes, as int64 [2, flows], and the number of nodes.

    Nodes are numbered in the order in which they appear, so that names cannot matter. An end without an address is a
    node of its own.
    """
    ends = np.stack([flows.src, flows.dst], axis=1).ravel().astype(np.int64)
    ends = np.where(ends < 0, -1 - np.arange(len(ends)), ends)
    node = number_keys(ends).astype(np.int64)
    return np.ascontiguousarray(node.reshape(-1, 2).T), int(node.max(initial=-1)) + 1


def host_graph(flows: FlowArrays, settings: GraphSettings) -> Arrays:
    """`edge_index`, and `degree`: float32 [nodes, DEGREES], counted within the window."""
    edge_index, nodes = number_hosts(flows)
    pairs = np.sort(edge_index[0] << 32 | edge_index[1])
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    counts = [np.bincount(end, minlength=nodes) for end in (*edge_index, pairs >> 32, pairs & 0xFFFFFFFF)]
    return {"edge_index": edge_index, "degree": np.stack(counts, axis=1).astype(np.float32)}
