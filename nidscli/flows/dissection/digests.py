"""SHA-256 of the streams of no known protocol, some of which turn out to be FTP's data connections."""

import hashlib

import numpy as np

from nidscli.arrow import is_present
from nidscli.flows.dissection.tracking import DATA, GAP, HELD_DATA
from nidscli.protocols.columns import optional_texts
from nidscli.protocols.parser import Transactions
from nidscli.protocols.services import FTP_DATA, UNKNOWN


class StreamDigests:
    def __init__(self) -> None:
        self._hashes: dict[tuple[int, int], hashlib._Hash | None] = {}  # by connection's id and side; None after a loss

    def add(
        self,
        data: np.ndarray,
        held_data: np.ndarray,
        segments: np.ndarray,
        tracks: np.ndarray,
        connections: np.ndarray,
        tags: np.ndarray,
    ) -> None:
        """Takes ordered segments."""
        rows = tracks["connection"][segments["stream"] >> 1]
        wanted = (connections["service"][rows] == UNKNOWN) & connections["opened"][rows]
        wanted &= np.isin(segments["kind"], (DATA, HELD_DATA, GAP))
        fields = segments[wanted][["stream", "kind", "start", "captured", "length"]].tolist()
        for number, (stream, kind, start, captured, length) in zip(
            tags["id"][rows[wanted]].tolist(), fields, strict=True
        ):
            key = number, stream & 1
            if captured < length:
                self._hashes[key] = None
            elif digest := self._hashes[key] if key in self._hashes else self._hashes.setdefault(key, hashlib.sha256()):
                digest.update((held_data if kind == HELD_DATA else data)[start : start + captured].data)

    def ended(self, tags: np.ndarray, has_ended: np.ndarray) -> np.ndarray:
        """For each of `tags`, which ascend, the digests of its two ends. Those that are given are forgotten."""
        digests, keys = np.zeros((len(tags), 2), "S64"), list(self._hashes)
        for key, row in zip(keys, np.searchsorted(tags["id"], [number for number, _ in keys]).tolist(), strict=True):
            if has_ended[row] and (digest := self._hashes.pop(key)):
                digests[row, key[1]] = digest.hexdigest()
        return digests


def fill_in_digests(files: Transactions, connections: np.ndarray, digests: np.ndarray) -> None:
    """Give its hash to each file that is all of a data connection, which was seen to its end."""
    carriers = connections.take(files.connections)
    if not (carriers["service"] == FTP_DATA).any():
        return
    sides, each = carriers["bytes"].argmax(axis=1), np.arange(len(carriers))
    whole = (carriers["service"] == FTP_DATA) & is_present(files.columns["size"])
    whole &= carriers["end_position"][each, sides] == carriers["bytes"][each, sides]
    files.columns["sha256"] = optional_texts(
        np.where(whole, digests[files.connections, sides], b"").astype(str).tolist()
    )
