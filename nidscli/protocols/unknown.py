"""What the first bytes of an unknown protocol look like."""

import math

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.protocols.file_kinds import FIRST_TEXT_KIND, MAGIC_BYTES, kind_number
from nidscli.protocols.framing import TCP, UDP

_SAMPLE, _PING_SAMPLE, _LEAST_OF_A_CUT_SAMPLE = 128, 64, 16
_COUNT_BITS = np.array([count * math.log2(max(count, 1)) for count in range(_SAMPLE + 1)])


@lean_kernel
def describe_start(data: np.ndarray, stream: np.record, connection: np.record, side: int, counts: np.ndarray) -> None:
    """`counts` is 256 zeros, and is left so."""
    kind = connection.file_kind[side] = kind_number(data)
    # Joined midway, these ports show the middle of a known protocol's message.
    port = stream.server_port
    if (stream.transport == TCP) & (not stream.opened) & ((port == 22) | (port == 139) | (port == 443) | (port == 445)):
        return
    sample = data[: _SAMPLE if (stream.transport == TCP) | (stream.transport == UDP) else _PING_SAMPLE]
    if kind < FIRST_TEXT_KIND:  # a file's content is no metadata, so a trimmed capture lacks it
        sample = sample[:MAGIC_BYTES]
    if sample.size < min(stream.in_hand, _LEAST_OF_A_CUT_SAMPLE) or not sample.size:
        return
    printable, bits = 0, _COUNT_BITS[sample.size]
    for at in range(sample.size):
        byte = sample[at]
        printable += (32 <= byte < 127) | (byte == 9) | (byte == 10) | (byte == 13)
        counts[byte] += 1
    for at in range(sample.size):
        bits -= _COUNT_BITS[counts[sample[at]]]
        counts[sample[at]] = 0
    connection.printable[side] = printable / sample.size
    connection.entropy[side] = max(bits, 0) / _COUNT_BITS[sample.size] if sample.size > 1 else 0
