"""The windows that a scan would cut, as batches, for the flows that matter."""

from collections.abc import Iterator, Sequence

import numpy as np

from nidscli.features.extraction import Features
from nidscli.graphs.arrays import FlowArrays, pack
from nidscli.graphs.windows import window_inputs, windows
from nidscli.networks.base import Batch, Network


def first_rows(parts: Sequence[Features]) -> np.ndarray:
    """Flows are numbered through all parts. Where each part begins, and where the last ends."""
    return np.cumsum([0, *map(len, parts)])


def batches(network: Network, parts: Sequence[Features], wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
    """Each window that holds a wanted flow, with its flows' numbers. Small windows are packed, and share no host."""
    waiting: list[FlowArrays] = []
    numbers: list[np.ndarray] = []

    def packed() -> tuple[np.ndarray, Batch]:
        arrays = window_inputs(pack(waiting) if len(waiting) > 1 else waiting[0], network.config)
        return np.concatenate(numbers), Batch.from_arrays(arrays, network.encoder.mean.device)

    for features, first in zip(parts, first_rows(parts)[:-1], strict=True):
        for window in windows(len(features), network.config):
            rows = first + np.arange(window.start, window.stop)
            if not wanted[rows].any():
                continue
            if waiting and sum(map(len, waiting)) + len(rows) > network.config.batch_flows:
                yield packed()
                waiting, numbers = [], []
            waiting.append(network.encoder.inputs.arrays(features, window))
            numbers.append(rows)
    if waiting:
        yield packed()
