"""NTLM, whatever carries it. Only the names are read, and never the responses."""

import struct
from typing import NamedTuple

from nidscli.protocols.conversations import text

_AUTHENTICATE = b"NTLMSSP\0\3\0\0\0"
_NAMES = struct.Struct("<28xH2xIH2xIH2xI")  # the length and offset of the domain, the user and the workstation
_FLAGS_AT, _UNICODE = 60, 1


class Identity(NamedTuple):
    """An anonymous user is the empty text. None stands for a name that was not sent, or not captured."""

    user: str | None
    domain: str | None
    host_name: str | None


def authenticate(token: bytes) -> Identity | None:
    """Who logs in, if the token holds NTLM's third message, bare or wrapped."""
    start = token.find(_AUTHENTICATE)
    message = token[start:]
    if start < 0 or len(message) < _NAMES.size:
        return None
    numbers = _NAMES.unpack_from(message)
    spans = [(offset, offset + size) for size, offset in zip(numbers[::2], numbers[1::2], strict=True)]
    # The oldest form has no flags, and its names start where they would be.
    has_flags = len(message) > _FLAGS_AT and all(start == end or start > _FLAGS_AT for start, end in spans)
    wide = has_flags and bool(message[_FLAGS_AT] & _UNICODE)
    domain, user, host_name = (
        text(message[start:end], wide).rstrip("\0") if start == end or end <= len(message) else None
        for start, end in spans
    )
    return Identity(user, domain or None, host_name or None)
