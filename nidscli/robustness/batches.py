"""The windows that a scan would cut, as batches, for the flows that matter."""

from collections.abc import Iterator, Sequence

import numpy as np

from nidscli.features.extraction import Features
from nidscli.graphs.arrays import pack
from nidscli.graphs.windows import batched, window_inputs, windows
from nidscli.networks.base import GraphBatch, Network


def first_rows(parts: Sequence[Features]) -> np.ndarray:
    """Flows are numbered through all parts. Where each part begins, and where the last ends."""
    return np.cumsum([0, *map(len, parts)])


def batches(network: Network, parts: Sequence[Features], wanted: np.ndarray) -> Iterator[tuple[np.ndarray, GraphBatch]]:
    """Each window that holds a wanted flow, with its flows' numbers. Small windows are packed, and share no host."""
    settings, inputs = network.settings, network.encoder.inputs
    chosen = (
        (first + np.arange(rows.start, rows.stop), inputs.arrays(features, rows))
        for features, first in zip(parts, first_rows(parts)[:-1], strict=True)
        for rows in windows(features, settings)
        if wanted[first + rows.start : first + rows.stop].any()
    )
    for group in batched(chosen, lambda window: len(window[0]), settings.window_flows):
        numbers, flows = zip(*group, strict=True)
        yield np.concatenate(numbers), GraphBatch.from_arrays(window_inputs(pack(flows), settings), network.device)
