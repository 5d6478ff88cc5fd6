"""An input as a stream of its content: a file or standard input, plain or compressed."""

import hashlib
import io
import math
import mmap
import os
import select
import stat
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from nidscli.errors import InputError, NidsError
from nidscli.flows.compression import Decompressed, detect_compression
from nidscli.flows.mapping import Mapper

STANDARD_INPUT = "-"
HEAD_BYTES = 1 << 16
PIPE_MEMORY_BYTES = 1 << 25
_HASHED_BLOCK = 1 << 21
_COMPARED_BYTES = 1 << 12


class Stream(io.BufferedReader):
    """Content whose first HEAD_BYTES can be peeked at in one piece."""

    path: str
    compression: str | None
    stored: "Stored"

    @property
    def position(self) -> int:
        """How many stored bytes have been read, for progress against `size`."""
        return self.stored.position

    @property
    def size(self) -> int | None:
        return self.stored.size

    def read_mapped(self, length: int, before: int) -> mmap.mmap | None:
        """The next bytes, and some of those `before` them, without a copy; None if they must be read."""
        if (
            self.compression
            or not self.stored.mapper
            or (start := self.tell()) < before
            or start + length > (self.size or 0)
        ):
            return None
        if mapped := self.stored.mapper.map(start - before, before + length):
            self.seek(start + length)
        return mapped


class Stored(io.RawIOBase):
    """The bytes of a source as stored, from its start."""

    def __init__(self, path: str, size: int | None, read_at: Callable[[memoryview, int], int]) -> None:
        self.path, self.size, self.read_at, self.position = path, size, read_at, 0
        self.gaps: deque[range] = deque()  # to be left out, in order
        self.mapper: Mapper | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.size is not None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(offset + (0, self.position, self.size or 0)[whence], 0)
        return self.position

    def readinto(self, buffer: Any) -> int:
        while self.gaps and self.gaps[0].start == self.position:
            self.position = self.gaps.popleft().stop
        end = self.gaps[0].start if self.gaps else self.size
        view = memoryview(buffer).cast("B")[: None if end is None else max(end - self.position, 0)]
        filled = 0
        try:
            # A pipe gives what it has, but a peek must see the whole head.
            while filled < len(view) and (count := self.read_at(view[filled:], self.position + filled)):
                filled += count
        except OSError as error:
            raise InputError(self.path, os_cause(error)) from error
        if len(view) and not filled and self.size is not None:
            raise InputError(self.path, "it shrank while it was being read")
        self.position += filled
        return filled


def os_cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


class _Pipe:
    """Input that comes only once. A copy lets it be read again: in memory, then in a file that has no name."""

    def __init__(self, file: io.FileIO, keep_bytes: float, hashed: bool) -> None:
        self.file, self.keep_bytes, self.position = file, keep_bytes, 0
        self.digest = hashlib.sha256() if hashed else None
        self.copy = tempfile.SpooledTemporaryFile(PIPE_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, file.close)
        weakref.finalize(self, _discard, self.copy)

    def read_at(self, view: memoryview, position: int) -> int:
        if position < self.position:
            if self.copy.closed:
                raise OSError("a pipe this long is read only once; save it to a file first")
            self.copy.seek(position)
            return self.copy.readinto(view)
        count = self.file.readinto(view)
        if count is None:  # whoever gave us the pipe made it non-blocking
            select.select([self.file], [], [])
            return self.read_at(view, position)
        self.position += count
        if self.digest:
            self.digest.update(view[:count])
        if self.position > self.keep_bytes:
            _discard(self.copy)
        if not self.copy.closed:
            self._keep(view[:count])
        return count

    def _keep(self, content: memoryview) -> None:
        try:
            self.copy.seek(0, os.SEEK_END)
            self.copy.write(content)
            self.copy.flush()
        except OSError as error:
            _discard(self.copy)
            if self.keep_bytes == math.inf:
                raise OSError(f"its temporary copy could not be written: {os_cause(error)}") from error


def _discard(copy: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing fails to flush
        copy.close()


class Source:
    """An input that gives the same bytes each time it is opened, even if the file grows meanwhile."""

    def __init__(self, path: str, keep_bytes: float = PIPE_MEMORY_BYTES, hashed: bool = False) -> None:
        """A pipe can be opened again if it is no longer than `keep_bytes`, and has a hash only if `hashed`."""
        self.path, self._file = path, Path(path)
        self._identity: tuple[int, int] | None = None
        self.size: int | None = None  # None for a pipe
        self._pipe: _Pipe | None = None
        self._modified_ns = 0
        self.stretches: list[Any] = []  # what the first pass over a capture noted for the second
        try:
            if path == STANDARD_INPUT:
                self._pipe = _Pipe(io.FileIO(0, closefd=False), keep_bytes, hashed)
                return
            status = self._file.stat()
            if stat.S_ISREG(status.st_mode):
                self.size, self._identity = status.st_size, (status.st_dev, status.st_ino)
                self._modified_ns = status.st_mtime_ns
            else:
                self._pipe = _Pipe(io.FileIO(path), keep_bytes, hashed)
        except OSError as error:
            raise InputError(path, os_cause(error)) from error

    def __getstate__(self) -> dict[str, Any]:
        # For a worker, which has its own working folder, and on another machine its own device numbers.
        if self._pipe:
            raise InputError(self.path, "a pipe cannot be read by a cluster; save it to a file first")
        return self.__dict__ | {"_file": self._file.absolute(), "_identity": None, "ends": self._ends()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        ends = state.pop("ends")
        self.__dict__ = state
        try:
            cause = None if self._ends() == ends else "it is another file there"
        except InputError as error:
            cause = error.cause
        if cause:  # the file is sound, so this must not pass for an unreadable input
            raise NidsError(f"{self._file}: {cause}; all workers must see the inputs under this machine's paths")

    def _ends(self) -> bytes:
        """A digest of the first and last bytes."""
        assert self.size is not None
        length = min(self.size, _COMPARED_BYTES)
        try:
            with self._file.open("rb") as file:
                ends = [os.pread(file.fileno(), length, start) for start in (0, self.size - length)]
        except OSError as error:
            raise InputError(self.path, os_cause(error)) from error
        return hashlib.sha256(b"".join(ends)).digest()

    @property
    def repeatable(self) -> bool:
        return not self._pipe or not self._pipe.copy.closed

    def growth(self) -> int:
        """The bytes that were added to the file after it was first seen; negative if it shrank."""
        with suppress(OSError):
            if self.size is not None and ((now := self._file.stat()).st_dev, now.st_ino) == self._identity:
                return now.st_size - self.size
        return 0

    def rewritten(self) -> bool:
        """Whether the file was changed, other than by growing, after it was first seen."""
        with suppress(OSError):
            if self.size is not None and (now := self._file.stat()).st_size <= self.size:
                return (now.st_size, now.st_mtime_ns) != (self.size, self._modified_ns)
        return False

    @contextmanager
    def stored(self) -> Iterator[Stored]:
        if self._pipe:
            yield Stored(self.path, None, self._pipe.read_at)
            return
        try:
            file = io.FileIO(self._file)
        except OSError as error:
            raise InputError(self.path, os_cause(error)) from error
        with file:
            status = os.fstat(file.fileno())
            if self._identity and (status.st_dev, status.st_ino) != self._identity:
                raise InputError(self.path, "it was replaced while it was being read")
            stored = Stored(self.path, self.size, lambda view, position: os.preadv(file.fileno(), [view], position))
            with closing(Mapper(self._file, file.fileno())) as stored.mapper:
                yield stored

    @contextmanager
    def open(self, gaps: Iterable[range] = ()) -> Iterator[Stream]:
        """The decompressed content. Damage raises InputError; `read1` and `readinto1` first give all before it."""
        with self.stored() as stored, ExitStack() as stack:
            stored.gaps.extend(gaps)
            stored.mapper = None if stored.gaps else stored.mapper
            content = stream = Stream(stored, HEAD_BYTES)
            if compression := detect_compression(stream.peek(10)):
                # Ctrl-C could not end a thread that waits on a pipe.
                raw = Decompressed(self.path, compression, content, in_thread=not self._pipe)
                stream = Stream(stack.enter_context(raw), HEAD_BYTES)
            stream.path, stream.compression, stream.stored = self.path, compression, stored
            yield stream

    def sha256(self) -> str:
        """Of the stored bytes. A file may be hashed in a thread while it is read, and a pipe afterwards."""
        digest, block = hashlib.sha256(), memoryview(bytearray(_HASHED_BLOCK))
        if self._pipe:
            assert self._pipe.digest
            while self._pipe.read_at(block, self._pipe.position):
                pass
            return self._pipe.digest.hexdigest()
        with self.stored() as stored:
            while count := stored.readinto(block):
                digest.update(block[:count])
        return digest.hexdigest()


def open_stream(path: str) -> AbstractContextManager[Stream]:
    return Source(path).open()
