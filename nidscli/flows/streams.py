"""An input as a stream of its content: a file or standard input, plain or compressed."""

import bz2
import hashlib
import io
import lzma
import os
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from nidscli.errors import InputError

STANDARD_INPUT = "-"
HEAD_BYTES = 1 << 16
PIPE_MEMORY_BYTES = 1 << 25
_STORED_BLOCK = 1 << 18
_HASHED_BLOCK = 1 << 21
_ZSTD_STEP = 1 << 11  # its decompressor has no cap on output, and 2 KiB expand to 64 MiB at the very most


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
    """The bytes of a source as stored, from its start."""

    def __init__(self, path: str, size: int | None, read_at: Callable[[memoryview, int], int]) -> None:
        self.path, self.size, self.read_at, self.position = path, size, read_at, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: None if self.size is None else self.size - self.position]
        filled = 0
        try:
            # A pipe gives what it has, but a peek must see the whole head.
            while filled < len(view) and (count := self.read_at(view[filled:], self.position + filled)):
                filled += count
        except OSError as error:
            raise InputError(self.path, _cause(error)) from error
        if len(view) and not filled and self.size is not None:
            raise InputError(self.path, "it shrank while it was being read")
        self.position += filled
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


class _Pipe:
    """Input that comes only once. A copy lets it be read again: in memory, then in a file that has no name."""

    def __init__(self, file: io.FileIO, keep: bool) -> None:
        self.file, self.keep, self.position = file, keep, 0
        self.digest = hashlib.sha256()
        self.copy: IO[bytes] | None = tempfile.SpooledTemporaryFile(PIPE_MEMORY_BYTES)  # noqa: SIM115

    def read_at(self, view: memoryview, position: int) -> int:
        if position < self.position:
            if not self.copy:
                raise OSError("a pipe this long is read only once; save it to a file first")
            self.copy.seek(position)
            return self.copy.readinto(view)  # type: ignore[attr-defined]
        count = self.file.readinto(view)
        self.position += count
        self.digest.update(view[:count])
        if self.copy and (self.keep or self.position <= PIPE_MEMORY_BYTES):
            self.copy.seek(0, os.SEEK_END)
            try:
                self.copy.write(view[:count])
            except OSError as error:
                raise OSError(f"its temporary copy could not be written: {_cause(error)}") from error
        else:
            self.copy = None
        return count


class Source:
    """An input that gives the same bytes each time it is opened, even if the file grows meanwhile."""

    def __init__(self, path: str, keep: bool = False) -> None:
        """With `keep`, a pipe of any length can be opened again."""
        self.path = path
        self.size: int | None = None  # None for a pipe
        self._pipe: _Pipe | None = None
        try:
            if path == STANDARD_INPUT:
                self._pipe = _Pipe(io.FileIO(0, closefd=False), keep)
                return
            status = Path(path).stat()
            if stat.S_ISREG(status.st_mode):
                self.size, self._identity = status.st_size, (status.st_dev, status.st_ino)
            else:
                self._pipe = _Pipe(io.FileIO(path), keep)
        except OSError as error:
            raise InputError(path, _cause(error)) from error

    @property
    def repeatable(self) -> bool:
        return not self._pipe or self._pipe.copy is not None

    def growth(self) -> int:
        """The bytes that were added to the file after it was first seen; negative if it shrank."""
        with suppress(OSError):
            if self.size is not None and ((now := Path(self.path).stat()).st_dev, now.st_ino) == self._identity:
                return now.st_size - self.size
        return 0

    @contextmanager
    def _stored(self) -> Iterator[_Stored]:
        if self._pipe:
            yield _Stored(self.path, None, self._pipe.read_at)
            return
        try:
            file = io.FileIO(self.path)
        except OSError as error:
            raise InputError(self.path, _cause(error)) from error
        with file:
            if ((status := os.fstat(file.fileno())).st_dev, status.st_ino) != self._identity:
                raise InputError(self.path, "it was replaced while it was being read")
            yield _Stored(self.path, self.size, lambda view, _: file.readinto(view))

    @contextmanager
    def open(self) -> Iterator[Stream]:
        """The decompressed content. Damage raises InputError; `read1` and `readinto1` first give all before it."""
        with self._stored() as stored:
            plain = stream = Stream(stored, HEAD_BYTES)
            if compression := _compression(plain.peek(10)):
                stream = Stream(_Decompressed(self.path, compression, plain), HEAD_BYTES)
            stream.path, stream.compression, stream.stored = self.path, compression, stored
            yield stream

    def sha256(self) -> str:
        """Of the stored bytes. A file may be hashed in a thread while it is read, and a pipe afterwards."""
        digest, block = hashlib.sha256(), memoryview(bytearray(_HASHED_BLOCK))
        if self._pipe:
            while self._pipe.read_at(block, self._pipe.position):
                pass
            return self._pipe.digest.hexdigest()
        with self._stored() as stored:
            while count := stored.readinto(block):
                digest.update(block[:count])
        return digest.hexdigest()


def open_stream(path: str) -> AbstractContextManager[Stream]:
    return Source(path).open()
