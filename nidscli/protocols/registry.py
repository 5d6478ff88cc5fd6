"""Every protocol's probe, framer and parser."""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.protocols.framing import EITHER, LOST
from nidscli.protocols.services import UNKNOWN

# By service, and imported at its first message. Services that name one class share one parser.
PARSERS: dict[int, str] = {}


@lean_kernel
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    return UNKNOWN, EITHER


@lean_kernel
def frame(data: np.ndarray, stream: np.record, peer: np.record) -> tuple[int, int]:
    return LOST, 0
