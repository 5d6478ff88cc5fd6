"""A hash of what copies of one IP packet share, wherever on its way they were taken."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import u32

_MIXER = 0x9E3779B97F4A7C15 - (1 << 64)
_HASHED_BYTES = 20  # a TCP header, which the shortest snap lengths in use still keep


@subroutine
def _mixed(state: int, word: int) -> int:
    state = (state ^ word) * _MIXER
    return state ^ state >> 32 & 0xFFFFFFFF


@subroutine
def fingerprint(frame: np.ndarray, transport: int, source: int, destination: int, identity: int, shape: int) -> int:
    """16 bits for the two hosts, 16 of the IP identification, and 32 for all of it with the transport header."""
    hosts = _mixed(source * _MIXER, destination)
    content = int64(identity) << 48 ^ shape
    for at in range(transport, transport + _HASHED_BYTES, 4):
        content = (content ^ u32(frame, at)) * _MIXER
    return hosts << 48 | (identity & 0xFFFF) << 32 | _mixed(hosts, content) & 0xFFFFFFFF


@subroutine
def same_hosts(fingerprint: int, other: int) -> bool:
    return (fingerprint ^ other) >> 48 == 0


@subroutine
def identification(fingerprint: int) -> int:
    return fingerprint >> 32 & 0xFFFF
