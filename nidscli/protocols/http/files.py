"""HTTP bodies as files: their names, and their hashes. Nothing of a body is stored."""

import hashlib
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import take
from nidscli.protocols.columns import optional_texts
from nidscli.protocols.file_kinds import MAGIC_BYTES, file_kind
from nidscli.protocols.http.framer import BODY_START, HASHED, MORE_BODY, RESPONSE
from nidscli.protocols.parser import END, Messages

MAX_DECODED_BYTES = 1 << 26  # of one compressed body
MAX_EXPANSION = 200  # beyond its first megabyte
_DEFLATED = ("gzip", "x-gzip", "deflate")
_FILE_NAME = r"""(?i)filename\*?=(?:[\w-]+'[\w-]*')?(?P<name>"[^"\r\n]+|[^"';\s]+)"""
_LAST_SEGMENT = r"^(?:[a-z]+://[^/]*)?(?:[^?#;]*/)(?P<name>[^/?#;]+)(?:[?#;]|$)"


def file_names(dispositions: pa.Array, uris: pa.Array, bodies: pa.Array) -> pa.Array:
    """From Content-Disposition, also that of a form's first part; or else from the end of the path."""
    stated = pc.struct_field(pc.extract_regex(pc.coalesce(dispositions, bodies), _FILE_NAME), [0])
    return pc.coalesce(pc.utf8_ltrim(stated, '"'), pc.struct_field(pc.extract_regex(uris, _LAST_SEGMENT), [0]))


class _Body:
    """As Zeek does, it hashes what gzip or deflate decode to, and any other coding as it is."""

    def __init__(self, head: int, coding: str | None) -> None:
        self.head, self.seen, self.decoded, self.start = head, 0, 0, b""
        self._hash, self._deflated = hashlib.sha256(), (coding or "").lower() in _DEFLATED
        self._inflater: zlib._Decompress | None = None
        self._failed = False

    def add(self, content: bytes) -> None:
        self.seen += len(content)
        if self._failed or not content:
            return
        if self._deflated:
            # Servers send deflate with zlib's header and without.
            wrapped = content[0] == 0x1F or content[0] & 0x0F == 8
            self._inflater = self._inflater or zlib.decompressobj(32 + zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
            room = min(MAX_DECODED_BYTES, (1 << 20) + MAX_EXPANSION * self.seen) - self.decoded
            try:
                content = self._inflater.decompress(content, room + 1)
                self._failed = len(content) > room or bool(self._inflater.unused_data)
            except zlib.error:
                self._failed, content = True, b""
        self.decoded, self.start = self.decoded + len(content), self.start + content[: MAGIC_BYTES - len(self.start)]
        self._hash.update(content)

    def digest(self) -> str | None:
        return None if self._failed or (self._inflater and not self._inflater.eof) else self._hash.hexdigest()


class BodyHasher:
    def __init__(self) -> None:
        self._heads = 0  # how many marks came before
        self._open: dict[tuple[int, bool], _Body] = {}
        self._done: dict[int, tuple[int, str | None, str | None]] = {}  # by the head's mark: bytes, digest and kind

    def add(self, messages: Messages, codings: pa.Array) -> None:
        """`codings` has a cell for each message but those of MORE_BODY."""
        kinds, first = messages.rows["kind"], self._heads
        self._heads += len(codings)
        if not self._open and not ((kinds != END) & (kinds >= HASHED)).any():
            return
        data, mark = memoryview(messages.data), -1  # type: ignore[arg-type]
        rows = messages.rows[["connection", "from_client", "kind", "start", "size"]].tolist()
        for connection, from_client, kind, start, size in rows:
            mark += kind != MORE_BODY
            if kind in (BODY_START, MORE_BODY):
                if body := self._open.get((connection, from_client)):
                    body.add(bytes(data[start : start + size]))
                continue
            if (body := self._open.pop((connection, from_client), None)) and body.seen:
                self._done[body.head] = body.seen, body.digest(), file_kind(body.start)
            if HASHED <= kind <= HASHED + RESPONSE:
                self._open[connection, from_client] = _Body(first + mark, codings[mark].as_py())

    def results(self, marks: np.ndarray, heads: np.ndarray) -> tuple[pa.Array, pa.Array]:
        """For each of these heads, the hash of its body if that was captured whole, and its kind once decoded."""
        places = np.flatnonzero(np.isin(heads, list(self._done)))
        digests, kinds, rows = [], [], np.full(len(heads), -1)
        rows[places] = np.arange(len(places))
        for head in heads[places].tolist():
            seen, digest, kind = self._done[head]
            digests.append(digest if marks["whole"][head] and seen == marks["body_size"][head] else None)
            kinds.append(kind)
        return take(optional_texts(digests), rows), take(optional_texts(kinds), rows)
