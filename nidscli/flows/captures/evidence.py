"""Writes the original packets of groups of flows, byte for byte, as a capture for each group."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nidscli.flows.captures.frames import copy_frames
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.captures.selection import packet_counts, select_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress, no_progress

_HELD_BYTES = 1 << 24  # gathered before writing, so that few files are opened and fragments regain their places


@dataclass(frozen=True)
class EvidenceFile:
    path: Path
    packets: int
    sha256: str


class _Output:
    def __init__(self, path: Path) -> None:
        self.path, self.packets = path, 0
        self.writer, self.digest = PcapngWriter(), hashlib.sha256()

    def append(self, data: np.ndarray, frames: np.ndarray) -> None:
        with self.path.open("ab" if self.packets else "wb") as file:
            for piece in self.writer.encode(data, frames):
                file.write(piece)
                self.digest.update(piece)
        self.packets += len(frames)


def write_evidence(
    captures: Sequence[Source],
    table: FlowTable,
    groups: np.ndarray,
    paths: Sequence[Path],
    progress: Progress = no_progress,
) -> list[EvidenceFile | None]:
    """Write group `n` to `paths[n]` as pcapng. `groups` has -1 for other flows. An empty group gets no file."""
    rows = np.flatnonzero(groups >= 0)
    outputs = [_Output(path) for path in paths]
    counts = packet_counts(table, rows)
    missing = int(counts[counts > 0].sum())
    held: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    held_bytes = 0
    with closing(select_packets(captures, table, rows, "Collecting evidence", progress)) as selected:
        for batch, found in selected:
            data, frames = copy_frames(batch.data, batch.frames.take(batch.packets["frame"]))
            frames["start"] += held_bytes
            held.append((data, frames, groups[found]))
            held_bytes, missing = held_bytes + len(data), missing - len(frames)
            if not missing:
                break
            if held_bytes >= _HELD_BYTES:
                _write(held, outputs)
                held, held_bytes = [], 0
    if held:
        _write(held, outputs)
    return [EvidenceFile(out.path, out.packets, out.digest.hexdigest()) if out.packets else None for out in outputs]


def _write(held: list[tuple[np.ndarray, np.ndarray, np.ndarray]], outputs: list[_Output]) -> None:
    data, frames, groups = map(np.concatenate, zip(*held, strict=True))
    order = np.lexsort([frames["sequence"], groups])
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        outputs[groups[rows[0]]].append(data, frames.take(rows))
