"""An input as a stream of its content: a file or standard input, plain or compressed."""

import bz2
import io
import lzma
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nidscli.errors import InputError

STANDARD_INPUT = "-"
HEAD_BYTES = 1 << 16
_STORED_BLOCK = 1 << 18
_ZSTD_STEP = 1 << 11  # its decompressor has no cap on output, and 2 KiB expand to 64 MiB at the very most

Tap = Callable[[memoryview], object]


class Stream(io.BufferedReader):
    """Content whose first HEAD_BYTES can be peeked at in one piece."""

    path: str
    compression: str | None
    stored: "_Stored"

    @property
    def position(self) -> int:
        """How many stored bytes have been read, for progress against `size`."""
        return self.stored.position

    @property
    def size(self) -> int | None:
        return self.stored.size


class _Stored(io.RawIOBase):
    """The bytes as stored. A file ends where it ended when opened, so that one that grows is still read as one thing."""

    def __init__(self, path: str, file: Any, size: int | None, tap: Tap | None) -> None:
        self.path, self.file, self.size, self.tap, self.position = path, file, size, tap, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: None if self.size is None else self.size - self.position]
        filled = 0
        try:
            # A pipe gives what it has, but a peek must see the whole head.
            while filled < len(view) and (count := self.file.readinto(view[filled:])):
                filled += count
        except OSError as error:
            raise InputError(self.path, _cause(error)) from error
        self.position += filled
        if self.tap:
            self.tap(view[:filled])
        return filled


class _Decompressed(io.RawIOBase):
    """Gives all that precedes a cut or damage, and only then raises."""

    def __init__(self, path: str, compression: str, stored: io.BufferedReader) -> None:
        self.path, self.compression = path, compression
        self.pieces = _zstd_pieces(stored) if compression == "zstd" else _pieces(compression, stored)
        self.piece = memoryview(b"")
        self.damage: InputError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view) and (self.piece or self._advance()):
            count = min(len(self.piece), len(view) - filled)
            view[filled : filled + count] = self.piece[:count]
            self.piece, filled = self.piece[count:], filled + count
        if self.damage and not filled:
            raise self.damage
        return filled

    def _advance(self) -> bool:
        try:
            self.piece = memoryview(next(filter(None, self.pieces), b""))
        except EOFError:
            self.damage = InputError(self.path, f"the {self.compression} data is cut short")
        except (OSError, zlib.error, lzma.LZMAError) as error:
            self.damage = InputError(self.path, f"the {self.compression} data is damaged ({error})")
        return bool(self.piece)


def _pieces(compression: str, stored: io.BufferedReader) -> Iterator[bytes]:
    from isal import igzip_lib

    decompressors: dict[str, Callable[[], Any]] = {
        "gzip": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
        "bzip2": bz2.BZ2Decompressor,
        "xz": lzma.LZMADecompressor,
    }
    block = stored.read(_STORED_BLOCK)
    while block:  # compressed files may be joined end to end
        decompressor = decompressors[compression]()
        while not decompressor.eof:
            starved = decompressor.needs_input and not (block := block or stored.read(_STORED_BLOCK))
            try:
                piece = decompressor.decompress(block, _STORED_BLOCK)
            except igzip_lib.IsalError as error:
                raise OSError(error) from error
            if starved and not piece and not decompressor.eof:
                raise EOFError
            block = b""
            yield piece
        block = decompressor.unused_data.lstrip(b"\0")  # and padded with zeros
        while not block and (block := stored.read(_STORED_BLOCK)):
            block = block.lstrip(b"\0")


def _zstd_pieces(stored: io.BufferedReader) -> Iterator[bytes]:
    import zstandard

    # The library's stream reader takes a cut for the end of the data; this form tells them apart.
    context = zstandard.ZstdDecompressor()
    frame = context.decompressobj()
    while block := (frame.unused_data if frame.eof else b"") or stored.read(_ZSTD_STEP):
        if frame.eof:
            frame = context.decompressobj()
        try:
            yield frame.decompress(block)
        except zstandard.ZstdError as error:
            raise OSError(error) from error
    if not frame.eof:
        raise EOFError


def _compression(head: bytes) -> str | None:
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bzip2"
    if head.startswith(b"\xfd7zXZ\0"):
        return "xz"
    return "zstd" if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")) else None


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


@contextmanager
def open_stream(path: str, tap: Tap | None = None, size: int | None = None) -> Iterator[Stream]:
    """The decompressed content of `path`, or of its first `size` bytes. `tap` sees the stored bytes as they are read.

    Reading raises InputError at damage. `read1` and `readinto1` first give everything that precedes it.
    """
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb", 0))
            if size is None and path != STANDARD_INPUT and stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                size = status.st_size
        except OSError as error:
            raise InputError(path, _cause(error)) from error
        stored = _Stored(path, file, size, tap)
        plain = stream = Stream(stored, HEAD_BYTES)
        if compression := _compression(plain.peek(10)):
            stream = Stream(_Decompressed(path, compression, plain), HEAD_BYTES)
        stream.path, stream.compression, stream.stored = path, compression, stored
        yield stream
