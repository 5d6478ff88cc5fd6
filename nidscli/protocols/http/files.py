"""HTTP bodies as files: their names, and their hashes. Nothing of a body is stored."""

import hashlib
import re
import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, take
from nidscli.protocols.columns import decoded, last_segments, optional_texts
from nidscli.protocols.file_kinds import MAGIC_BYTES, file_kind
from nidscli.protocols.http.framer import BODY_START, HASHED, MORE_BODY, RESPONSE
from nidscli.protocols.parser import END, Messages

MAX_DECODED_BYTES = 1 << 26  # of one compressed body
MAX_EXPANSION = 200  # beyond its first megabyte
MAX_FORM_BYTES = 1 << 16  # of a multipart form, before its first file
_DEFLATED = ("gzip", "x-gzip", "deflate")
_FILE_NAME = r"""(?i)filename\*?=(?:[\w-]+'[\w-]*')?(?P<name>"[^"\r\n]+|[^"';\s]+)"""
_BOUNDARY = re.compile(rb"(?:\r\n)?(--[ -~]{1,72})\r\n(?i:content-)")
_FILE_PART = re.compile(rb'(?i)filename="([^"\r\n]{1,255})"[^\n]{0,255}\n(?:[^\r\n]{1,255}\r\n){0,8}\r\n')
_FORM_START = 96


def file_names(dispositions: pa.Array, uris: pa.Array, bodies: pa.Array) -> pa.Array:
    """From Content-Disposition, also that of a form's first part; or else from the end of the path."""
    stated = pc.struct_field(pc.extract_regex(pc.coalesce(dispositions, bodies), _FILE_NAME), [0])
    return pc.coalesce(pc.utf8_ltrim(stated, '"'), last_segments(uris))


class _Digest:
    def __init__(self) -> None:
        self.size, self.start, self.sha256 = 0, b"", hashlib.sha256()

    def add(self, content: bytes) -> None:
        self.size, self.start = self.size + len(content), self.start + content[: MAGIC_BYTES - len(self.start)]
        self.sha256.update(content)


class _FormFile:
    """The first file in a multipart form, if the body is one."""

    def __init__(self) -> None:
        self.digest, self.name, self.is_whole = _Digest(), "", False
        self._pending, self._delimiter, self._given_up = b"", b"", False

    def add(self, content: bytes) -> None:
        if self._given_up or self.is_whole:
            return
        searched, self._pending = len(self._pending), self._pending + content
        if not self.name:
            boundary = _BOUNDARY.match(self._pending)
            if not (boundary and (part := _FILE_PART.search(self._pending, max(searched - 4096, 0)))):
                self._given_up = len(self._pending) > (MAX_FORM_BYTES if boundary else _FORM_START)
                return
            self.name, self._delimiter = decoded(part[1]), b"\r\n" + boundary[1]
            self._pending = self._pending[part.end() :]
        end = self._pending.find(self._delimiter)
        self.is_whole = end >= 0
        end = end if self.is_whole else max(len(self._pending) - len(self._delimiter), 0)
        self.digest.add(self._pending[:end])
        self._pending = self._pending[end:]


class _File(NamedTuple):
    seen: int  # bytes of the body
    size: int  # of the file
    sha256: str | None
    kind: str | None
    name: str


class _Body:
    """As Zeek does, it hashes what gzip or deflate decode to, and any other coding as it is."""

    def __init__(self, head: int, coding: str | None) -> None:
        self.head, self.seen = head, 0
        self._digest, self._form = _Digest(), _FormFile()
        self._deflated, self._failed = (coding or "").lower() in _DEFLATED, False
        self._inflater: zlib._Decompress | None = None

    def add(self, content: bytes) -> None:
        self.seen += len(content)
        if self._failed or not content:
            return
        if self._deflated:
            wrapped = content[0] == 0x1F or content[0] & 0x0F == 8  # some servers send deflate without zlib's header
            self._inflater = self._inflater or zlib.decompressobj(32 + zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
            room = min(MAX_DECODED_BYTES, (1 << 20) + MAX_EXPANSION * self.seen) - self._digest.size
            try:
                content = self._inflater.decompress(content, room + 1)
                self._failed = len(content) > room or bool(self._inflater.unused_data)
            except zlib.error:
                self._failed, content = True, b""
        self._digest.add(content)
        self._form.add(content)

    def file(self) -> _File:
        digest = self._form.digest if self._form.name else self._digest
        unfinished = (self._inflater and not self._inflater.eof) or (self._form.name and not self._form.is_whole)
        sha256 = None if self._failed or unfinished else digest.sha256.hexdigest()
        return _File(self.seen, digest.size, sha256, file_kind(digest.start), self._form.name)


class BodyHasher:
    def __init__(self) -> None:
        self._marks = 0  # how many came before
        self._open: dict[tuple[int, bool], _Body] = {}
        self._files: dict[int, _File] = {}  # by the head's mark

    def add(self, messages: Messages, codings: pa.Array) -> None:
        """`codings` has a cell for each message but those of MORE_BODY."""
        kinds, first = messages.rows["kind"], self._marks
        self._marks += len(codings)
        if not self._open and not ((kinds != END) & (kinds >= HASHED)).any():
            return
        mark, rows = -1, messages.rows[["connection", "from_client", "kind", "start", "size"]].tolist()
        for connection, from_client, kind, start, size in rows:
            mark += kind != MORE_BODY
            if kind in (BODY_START, MORE_BODY):
                if body := self._open.get((connection, from_client)):
                    body.add(messages.data[start : start + size].tobytes())
                continue
            if (body := self._open.pop((connection, from_client), None)) and body.seen:
                self._files[body.head] = body.file()
            if HASHED <= kind <= HASHED + RESPONSE:
                self._open[connection, from_client] = _Body(first + mark, codings[mark].as_py())

    def columns(self, heads: np.ndarray, sizes: np.ndarray, whole: np.ndarray) -> dict[str, pa.Array]:
        """What the bodies of these heads showed once decoded. Only one that was captured whole has a size and hash."""
        places, rows = np.flatnonzero(np.isin(heads, list(self._files))), np.full(len(heads), -1)
        rows[places] = np.arange(len(places))
        files = [self._files[head] for head in heads[places].tolist()]
        whole = whole[places] & (sizes[places] == [file.seen if file.sha256 else -1 for file in files])
        columns = {
            "name": optional_texts([file.name for file in files]),
            "kind": optional_texts([file.kind for file in files]),
            "size": from_numpy(np.array([file.size for file in files], np.int64), whole),
            "sha256": optional_texts([file.sha256 if known else "" for file, known in zip(files, whole, strict=True)]),
        }
        return {name: take(cells, rows) for name, cells in columns.items()}
