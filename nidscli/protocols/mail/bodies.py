"""A mail and its attachments (RFC 2045 and 2046) as files. Nothing is kept but their names, kinds, sizes and hashes.

The standard library reads each part's headers. It would read bodies line by line, and nest without limit.
"""

import re
from binascii import a2b_base64, a2b_qp
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice

from nidscli.protocols.conversations import MALFORMED, MAX_TEXT, File, Journal
from nidscli.protocols.file_kinds import file_kind

MAX_HELD_BYTES = 128 << 20  # of all mail under way
MAX_DEPTH, MAX_PARTS = 8, 256
_MAX_HEADERS = 1 << 16  # bytes of one part's
_BLANK_LINE = re.compile(rb"(?:\A|\n)\r?\n")
_CONTENT_HEADER = re.compile(
    rb"^content-(?:type|disposition|transfer-encoding):.{0,998}(?:\n[ \t].{0,998}){0,8}", re.I | re.M
)
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(set(range(256)) - set(_BASE64))


class Body:
    def __init__(self, journal: Journal, time_ns: int, hashed: bool) -> None:
        self.time_ns, self._journal, self._hashed = time_ns, journal, hashed
        self._start = bytearray()  # up to the first byte that was missed
        self._size = 0

    def add(self, missed: int, data: bytes, length: int) -> None:
        """`data` is the start of `length` bytes. No mail starts with a zero, but a trimmed capture has those for it."""
        follows = self._size + missed == len(self._start) and (self._start or data[:1] != b"\0")
        if follows and self._journal.held_bytes < MAX_HELD_BYTES:
            self._start += data
            self._journal.held_bytes += len(data)
        self._size += missed + length

    def files(self, recipient: str | None, whole: bool, terminator: int) -> Iterator[File]:
        """`terminator` is the length of the dot's line that ends the body, if dots were doubled for its sake."""
        self._journal.held_bytes -= len(self._start)
        whole, size = whole and len(self._start) == self._size, max(self._size - terminator, 0)
        mail = bytes(self._start[:size])
        if terminator:
            mail = mail.replace(b"\n..", b"\n.")
        # Its size is that on the wire, which a capture without the body also knows.
        yield File("smtp", recipient and f"mail to {recipient}", True, "mail", size, self._hash(mail, whole))
        try:
            for name, content, is_whole in filter(None, islice(_parts(mail, whole, MAX_DEPTH), MAX_PARTS)):
                known_size = len(content) if is_whole else None
                yield File("smtp", name, True, file_kind(content), known_size, self._hash(content, is_whole))
        except (*MALFORMED, TypeError):  # the library cannot sort a name that is both whole and in pieces
            self._journal.unparsed += 1

    def _hash(self, content: bytes, whole: bool) -> str | None:
        return sha256(content).hexdigest() if whole and self._hashed else None


def _parts(part: bytes, whole: bool, depth: int) -> Iterator[tuple[str | None, bytes, bool] | None]:
    """Of an attachment its name, its content and whether that is whole. Of any other part None."""
    from email import message_from_string

    blank = _BLANK_LINE.search(part, 0, _MAX_HEADERS)
    if not blank:
        yield None
        return
    lines = [line.rstrip() for line in _CONTENT_HEADER.findall(part, 0, blank.start())[:8]]
    headers, content = message_from_string(b"\n".join(lines).decode(errors="replace")), part[blank.end() :]
    boundary, name = headers.get_boundary(), headers.get_filename()
    if headers.get_content_maintype() == "multipart" and boundary and depth:
        yield None
        pieces = (b"\n" + content).split(b"\n--" + boundary.encode(errors="replace"), MAX_PARTS)
        for number, piece in enumerate(pieces[1:], 2):
            if not piece.startswith(b"--"):
                inner = piece.partition(b"\n")[2].removesuffix(b"\r")
                yield from _parts(inner, whole or number < len(pieces), depth - 1)
    elif headers.get_content_type() == "message/rfc822" and depth:
        yield from _parts(content, whole, depth - 1)
    elif name or headers.get_content_maintype() != "text" or headers.get_content_disposition() == "attachment":
        encoding = headers.get("content-transfer-encoding", "").strip().lower()
        yield name and _decoded_name(name), _decoded(content, encoding), whole
    else:
        yield None


def _decoded(content: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        letters = content.translate(None, _NOT_BASE64)
        return a2b_base64(letters[: len(letters) - (len(letters) % 4 == 1)] + b"==")
    return a2b_qp(content) if encoding == "quoted-printable" else content


def _decoded_name(name: str) -> str:
    from email.errors import MessageError
    from email.header import decode_header, make_header

    name = name[:MAX_TEXT]
    try:
        return str(make_header(decode_header(name))) if "=?" in name else name
    except (MessageError, *MALFORMED):
        return name
