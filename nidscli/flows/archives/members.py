"""An archive's file as an input: a stretch of the archive itself, or of a temporary file that has no name."""

import io
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from nidscli.errors import InputError
from nidscli.flows.streams import Source, Stored, os_cause

MAX_FILES = 100_000
MAX_EXPANSION, FREE_BYTES = 500, 256 << 20  # an archive may unpack to so many times its size, and this much more
PIECE_BYTES = 1 << 20


class PastLimitError(InputError):
    """Nothing of the outermost archive is read."""


class Allowance:
    """What one archive may still unpack to, together with the archives in it."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._files, self._bytes = path, MAX_FILES, FREE_BYTES + MAX_EXPANSION * size

    def spend(self, size: int, files: int = 1) -> None:
        self._files, self._bytes = self._files - files, self._bytes - max(size, 0)
        if self._files < 0:
            raise PastLimitError(self._path, f"the archive holds more than {MAX_FILES:,} files; unpack it first")
        if self._bytes < 0:
            cause = f"the archive unpacks to more than {MAX_EXPANSION} times its size; if you trust it, unpack it first"
            raise PastLimitError(self._path, cause)


class Member(Source):
    def __init__(self, path: str, holder: "Source | Spool", start: int, size: int) -> None:
        self.path, self.size, self._pipe, self.stretches = path, size, None, []
        self._holder, self._start = holder, start

    def __getstate__(self) -> dict[str, Any]:
        raise InputError(self.path, "a file in an archive cannot be read by a cluster; unpack the archive first")

    def growth(self) -> int:
        return 0

    def rewritten(self) -> bool:
        return isinstance(self._holder, Source) and self._holder.rewritten()

    @contextmanager
    def stored(self) -> Iterator[Stored]:
        with self._holder.stored() as whole:
            yield Stored(self.path, self.size, lambda view, position: whole.read_at(view, self._start + position))


@dataclass(frozen=True)
class Entry:
    path: str
    member: Member | None
    fault: str = ""  # why there is no member, or why it is only a part of the file


def entry_path(archive: Source, name: str) -> str:
    return "/".join([archive.path, *(part for part in name.split("/") if part not in ("", "."))])


class Spool:
    """Unpacked files, end to end. They are read several times, and a compressed archive only from its start."""

    def __init__(self) -> None:
        self.size = 0
        self._file: IO[bytes] | None = None

    def keep(self, path: str, pieces: Iterable[bytes]) -> Member:
        start = self.size
        for piece in pieces:
            try:
                self._write(piece)
            except OSError as error:
                cause = f"it could not be unpacked to a temporary file ({os_cause(error)}); set TMPDIR"
                raise PastLimitError(path, cause) from error
        return self.kept_from(path, start)

    def kept_from(self, path: str, start: int) -> Member:
        return Member(path, self, start, self.size - start)

    def keep_until_damage(self, path: str, pieces: Iterable[bytes]) -> Entry:
        start = self.size
        try:
            return Entry(path, self.keep(path, pieces))
        except PastLimitError:
            raise
        except InputError as damage:
            return Entry(path, self.kept_from(path, start) if self.size > start else None, damage.cause)

    def release_from(self, start: int) -> None:
        if self._file:
            os.ftruncate(self._file.fileno(), start)
        self.size = start

    @contextmanager
    def stored(self) -> Iterator[Stored]:
        yield Stored("", self.size, lambda view, at: os.preadv(self._file.fileno(), [view], at) if self._file else 0)

    def _write(self, piece: bytes) -> None:
        if not self._file:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        rest = memoryview(piece)
        while rest:
            written = os.pwrite(self._file.fileno(), rest, self.size)
            rest, self.size = rest[written:], self.size + written


class _Seekable(io.RawIOBase):
    def __init__(self, stored: Stored) -> None:
        self._stored = stored

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._stored.position, self._stored.size or 0)[whence] + offset
        if position < 0:
            raise OSError("it points before its own start")
        self._stored.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        return self._stored.readinto(buffer) if self._stored.position < (self._stored.size or 0) else 0


@contextmanager
def open_seekable(source: Source) -> Iterator[IO[bytes]]:
    """The stored bytes of a source that is no pipe."""
    with source.stored() as stored:
        yield io.BufferedReader(_Seekable(stored))
