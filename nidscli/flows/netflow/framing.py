"""The messages of a file in which they lie end to end (RFC 5655, or datagrams saved as they came)."""

import re
from collections.abc import Iterator

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.netflow.messages import CUT_SHORT, IPFIX, MAX_MESSAGE, V5, V9, message_length
from nidscli.flows.netflow.sets import Source
from nidscli.flows.streams import Stream
from nidscli.progress import Progress

BLOCK_BYTES = 1 << 20
DAMAGED = "bytes that are no export message"
_DOMAIN_BYTES = {0: slice(4, 12), V5: slice(20, 24), V9: slice(16, 20), IPFIX: slice(12, 16)}  # 0 is sFlow
NO_MESSAGE = "it does not begin with a NetFlow v5, NetFlow v9, IPFIX or sFlow v5 message"
_LOOKAHEAD = MAX_MESSAGE + 8
_PADDING = re.compile(rb"\0+(?=\0[^\0]|\Z)")  # some v9 exporters fill their datagrams with zeros


def read_messages(stream: Stream, source: Source, progress: Progress) -> Iterator[bytes]:
    """Each message, the last perhaps cut short. After damage, reading goes on at the next header like the last one."""
    buffer, at, last, is_lost, account = b"", 0, b"", False, source.account
    for block in read_blocks(stream, account):
        buffer, at = buffer[at:] + block, 0
        data = np.frombuffer(buffer, np.uint8)
        stop = len(buffer) - (_LOOKAHEAD if block else 0)  # before which every message is wholly in the buffer
        while at < stop:
            length = message_length(data, at, len(buffer))
            if length > 0:
                last, at, is_lost = buffer[at : at + length], at + length, False
                yield last
            elif length == CUT_SHORT:
                account.problems.append("The last export message is cut short.")
                yield buffer[at:]
                return
            elif not is_lost and last[1:2] == bytes([V9]) and (padding := _PADDING.match(buffer, at, at + MAX_MESSAGE)):
                at, is_lost = padding.end(), True
            elif last:
                found = _header_like(last).search(buffer, at + 1)
                resume, is_lost = min(found.start(), stop) if found else stop, True
                source.lose(DAMAGED, resume - at)
                at = resume
            else:
                raise InputError(account.path, NO_MESSAGE)
        progress("Reading records", stream.position, stream.size)


def _header_like(message: bytes) -> re.Pattern[bytes]:
    domain = _DOMAIN_BYTES[message[1]]
    return re.compile(re.escape(message[:2]) + b".{%d}" % (domain.start - 2) + re.escape(message[domain]), re.DOTALL)


def read_blocks(stream: Stream, account: InputAccount) -> Iterator[bytes]:
    """The content, and then an empty block."""
    try:
        yield from iter(lambda: stream.read1(BLOCK_BYTES), b"")
    except InputError as damage:
        account.problems.append(f"Reading stopped early: {damage.cause}.")
    yield b""
