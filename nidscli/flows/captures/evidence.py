"""Writes the original packets of groups of flows, byte for byte, as a capture for each group."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nidscli.flows.captures.frames import copy_frames, join_frames
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.captures.selection import packet_counts, select_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress, no_progress

_HELD_BYTES = 1 << 24  # gathered before writing, so that few files are opened and fragments regain their places


@dataclass(frozen=True)
class EvidenceFile:
    path: Path
    packets: int  # as the flows count them; an aggregated 802.11 frame holds several
    ip_bytes: int
    sha256: str


class _Output:
    def __init__(self, path: Path) -> None:
        self.path, self.begun = path, False
        self.writer, self.digest = PcapngWriter(), hashlib.sha256()

    def append(self, data: np.ndarray, frames: np.ndarray) -> None:
        with self.path.open("ab" if self.begun else "wb") as file:
            for piece in self.writer.encode(data, frames):
                file.write(piece)
                self.digest.update(piece)
        self.begun = True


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
    packets, ip_bytes = np.zeros((2, len(paths)), np.int64)
    with closing(select_packets(captures, table, rows, "Collecting evidence", progress)) as selected:
        for batch, found in selected:
            data, frames = copy_frames(batch.data, batch.frames.take(batch.packets["frame"]))
            np.add.at(packets, groups[found], 1)
            np.add.at(ip_bytes, groups[found], batch.packets["size"].astype(np.int64))
            held.append((data, frames, groups[found]))
            held_bytes, missing = held_bytes + len(data), missing - len(frames)
            if not missing:
                break
            if held_bytes >= _HELD_BYTES:
                _write(held, outputs)
                held, held_bytes = [], 0
    if held:
        _write(held, outputs)
    return [
        EvidenceFile(output.path, count, size, output.digest.hexdigest()) if count else None
        for output, count, size in zip(outputs, packets.tolist(), ip_bytes.tolist(), strict=True)
    ]


def _write(held: list[tuple[np.ndarray, np.ndarray, np.ndarray]], outputs: list[_Output]) -> None:
    data, frames = join_frames([(data, frames) for data, frames, _ in held])
    groups = np.concatenate([groups for _, _, groups in held])
    order = np.lexsort([frames["sequence"], groups])
    is_new = np.diff(frames["sequence"][order], prepend=-1) | np.diff(groups[order], prepend=-1) != 0
    order = order[is_new]  # an aggregated frame is written once
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        outputs[groups[rows[0]]].append(data, frames.take(rows))
