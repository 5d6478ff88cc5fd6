"""A request or reply of any version of SMB, as one record."""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.octets import ordered_u32

# What a request asks for. A reply is only a REPLY, and means what its request makes it mean.
LOGIN, CONNECT, OPEN, READ, WRITE, DELETE, RENAME, QUERY, TRANSACTION = range(9)
CLOSE, RESIZE, TRANSCEIVE, REPLY, MORE_DATA, IGNORED, MALFORMED = range(9, 16)
NONE = -1
DELETE_ON_CLOSE = 0x1000  # an option of opening

# Pairs are the start and end of a span in the message, which may run past what was kept.
COMMAND = np.dtype(
    [
        ("id", np.int64),  # that a reply shares with its request
        ("session", np.int64),
        ("tree", np.int64),
        ("handle", np.int64),
        ("status", np.int64),
        ("offset", np.int64),  # in the file
        ("file_size", np.int64),
        ("data_start", np.int64),
        ("data_end", np.int64),
        ("name_start", np.int64),  # 0 for no name
        ("name_end", np.int64),
        ("old_name_start", np.int64),
        ("message", np.int32),
        # Tracking fills in the rows of the action and of its file's opening.
        ("action", np.int32),
        ("file", np.int32),
        ("verb", np.uint8),
        ("wide", np.bool_),  # names are in UTF-16
        ("related", np.bool_),  # it is about the file of the command before it
        ("deletes", np.bool_),  # the file, on closing it
        ("pipe", np.bool_),
        ("guest", np.bool_),
        ("binds", np.bool_),  # a session of another connection to this one
        ("legacy", np.bool_),  # a login with names for data, in place of a token
        ("cleartext", np.bool_),
    ],
    align=True,
)


@subroutine
def little_u32(data: np.ndarray, at: int) -> int:
    return ordered_u32(data, at, False)


@subroutine
def little_u64(data: np.ndarray, at: int) -> int:
    return little_u32(data, at) | little_u32(data, at + 4) << 32


@subroutine
def set_data(command: np.record, start: int, size: int) -> None:
    command.data_start, command.data_end = start, start + size
