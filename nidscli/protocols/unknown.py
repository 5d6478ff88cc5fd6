"""What the first bytes of an unknown protocol look like."""

import math

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.octets import u8
from nidscli.protocols.file_kinds import FIRST_TEXT_KIND, MAGIC_BYTES, kind_number, text_length
from nidscli.protocols.framing import TCP, UDP
from nidscli.protocols.prefixes import look_up, prefix_table

_SAMPLE, _PING_SAMPLE, _LEAST_OF_A_CUT_SAMPLE = 128, 64, 16
_COUNT_BITS = np.array([count * math.log2(max(count, 1)) for count in range(_SAMPLE + 1)])

# A shell's banner or prompt; a command for one; a description of the sender's machine; an executable.
OPENINGS = ("", "shell", "command", "host", "program")
_SHELL, _COMMAND, _HOST, _PROGRAM = range(1, len(OPENINGS))
_PROGRAM_STARTS = prefix_table(
    (_PROGRAM, magic) for magic in (b"MZ\x90\0", b"MZP\0", b"MZ\xe8\0", b"MZARUH", b"\x7fELF")
)
_LENGTH_BYTES = 4  # a loader is told how much is coming
_COMMAND_STARTS = prefix_table(
    (_COMMAND, start)
    for start in (
        *(word + end for word in (b"id", b"ls", b"dir", b"pwd", b"hostname") for end in (b"\n", b"\r", b" -", b";")),
        *(b"whoami", b"uname", b"ipconfig", b"ifconfig", b"systeminfo", b"net user", b"cat /", b"cd /", b"/bin/"),
        *(b"python -c", b"python3 -c"),
    )
)
_PHRASES = prefix_table(
    [
        *((_SHELL, phrase) for phrase in (b"[version ", b"microsoft corp", b"windows powershell", b"ps c:\\")),
        *(
            (_SHELL, phrase)
            for phrase in (b"job control", b"(root) gid=", b"(www-data)", b"nt authority\\", b"system32>")
        ),
        *((_HOST, phrase) for phrase in (b"desktop-", b"windows 7", b"windows 1", b"windows xp", b"win 7", b"win 10")),
    ]
)


@lean_kernel
def opening_number(data: np.ndarray) -> int:
    """An index of OPENINGS."""
    if look_up(_PROGRAM_STARTS, data, False) or look_up(_PROGRAM_STARTS, data[_LENGTH_BYTES:], False):
        return _PROGRAM
    if look_up(_COMMAND_STARTS, data, True):
        return _COMMAND
    sample = data[:_SAMPLE]
    if kind_number(sample) < FIRST_TEXT_KIND:
        return 0
    size, last = sample.size, u8(sample, max(sample.size - 2, 0))
    is_text = (text_length(sample) == size) | (u8(sample, 0) == 0x1B)  # an escape sets a terminal's title
    if is_text & (1 < size < _SAMPLE) & ((last == ord("$")) | (last == ord("#"))) & (u8(sample, size - 1) == 32):
        return _SHELL
    opening = 0
    for at in range(size):
        found = look_up(_PHRASES, sample[at:], True)
        if (found == _SHELL) & is_text:
            return found
        opening = _HOST if found == _HOST else opening
    return opening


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
