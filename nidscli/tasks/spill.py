"""Where tasks leave what they make: in memory while there is room, and after that in private temporary files."""

import errno
import os
import pickle
import struct
import tempfile
import threading
import weakref
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from nidscli.errors import NidsError
from nidscli.files import scratch_folder

Item = TypeVar("Item")

MEMORY_BYTES = 350 << 20
_TWO_NUMBERS = struct.Struct("<QQ")
_LEAST_FRAME = 1 << 16  # a smaller buffer stays inside the pickle
_CODEC = "lz4_raw"
_POOL = pa.system_memory_pool()  # NumPy's, so that what one frees serves the other


class Kept(Sequence[Item]):
    """Items that are read back one at a time, and must not be changed. A task may be handed this in their place."""

    @abstractmethod
    def __getitem__(self, index: int) -> Item: ...  # type: ignore[override]

    def pop(self, index: int) -> Item:
        """Read an item for the last time, which frees its memory. A file keeps it, for a task that is run again."""
        return self[index]

    @abstractmethod
    def discard(self) -> None: ...


class Spill:
    """`memory` is in bytes. With None, all stays in memory.

    An input that needs the disk at all is a large one. From then on the memory is left to the tasks.
    """

    def __init__(self, memory: int | None = MEMORY_BYTES, parent: Path | None = None) -> None:
        self._room, self._parent = memory, parent
        self._folder: Path | None = None
        self._lock, self._cleanup = threading.RLock(), ExitStack()

    def __enter__(self) -> "Spill":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_folder, (self.folder,)

    def shared(self) -> "Spill":
        """One for a cluster, whose workers all write to the folder. It lasts as long as this one."""
        return _in_folder(self.folder)

    @property
    def is_on_disk(self) -> bool:
        return self._folder is not None

    @property
    def folder(self) -> Path:
        with self._lock:
            if self._folder is None:
                with _explained(self._parent or Path(tempfile.gettempdir())):
                    self._folder = self._cleanup.enter_context(scratch_folder(self._parent))
            return self._folder

    def keep(self, items: Iterable[Item]) -> Kept[Item]:
        """A slice of an Arrow array counts, and is written, with all of the array."""
        if self._room is None:
            return _InMemory(list(items))
        held, sizes, items = list[Item](), list[int](), iter(items)
        for item in items:
            held.append(item)
            if self._folder or not self._reserve(size := sum(map(len, _frames(item)))):
                self._reserve(-sum(sizes))
                del item
                return _write(self.folder, chain((held.pop(0) for _ in range(len(held))), items))
            sizes.append(size)
        return self._in_memory(held, sizes)

    def hold(self, item: Item) -> Kept[Item] | None:
        """`keep([item])` if there is room in memory. Nothing is written."""
        if self._room is None:
            return _InMemory([item])
        fits = not self._folder and self._reserve(size := sum(map(len, _frames(item))))
        return self._in_memory([item], [size]) if fits else None

    def _in_memory(self, items: list[Item], sizes: list[int]) -> Kept[Item]:
        kept = _InMemory(items)
        kept.releases = [weakref.finalize(kept, self._reserve, -size) for size in sizes]
        return kept

    def _reserve(self, size: int) -> bool:
        with self._lock:
            if self._room is None or size > self._room:
                return False
            self._room -= size
            return True


NO_SPILL = Spill(None)


def _in_folder(folder: Path) -> Spill:
    spill = Spill(0)
    spill._folder = folder
    return spill


class _InMemory(Kept[Item]):
    def __init__(self, items: list[Item]) -> None:
        self._items, self._count = dict(enumerate(items)), len(items)
        self.releases: list[weakref.finalize] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _InMemory, (list(self),)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Item:  # type: ignore[override]
        return self._items[range(self._count)[index]]

    def pop(self, index: int) -> Item:
        if self.releases:
            self.releases[index]()
        return self._items.pop(range(self._count)[index])

    def discard(self) -> None:
        for index in list(self._items):
            self.pop(index)


class _InFile(Kept[Item]):
    """Each item's compressed frames, and from the byte `table` on, where each item begins and the last one ends.

    Nothing is mapped, since mapped pages would count as the process's memory.
    """

    def __init__(self, path: str, count: int, table: int) -> None:
        self._path, self._count, self._table = path, count, table

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Item:  # type: ignore[override]
        place, frames = self._table + 8 * range(self._count)[index], []
        with _explained(Path(self._path).parent), Path(self._path).open("rb") as file:
            start, end = _TWO_NUMBERS.unpack(os.pread(file.fileno(), _TWO_NUMBERS.size, place))
            file.seek(start)
            while file.tell() < end:
                size, stored = _TWO_NUMBERS.unpack(file.read(_TWO_NUMBERS.size))
                frames.append(pa.decompress(file.read(stored), size, _CODEC, memory_pool=_POOL))
        return pickle.loads(frames[0], buffers=frames[1:])

    def discard(self) -> None:
        Path(self._path).unlink(missing_ok=True)


def _frames(item: object) -> list[memoryview]:
    """The pickle, and then its large buffers, which are not copied."""
    buffers = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if not (small := len(raw := buffer.raw()) < _LEAST_FRAME):
            buffers.append(raw)
        return small

    return [memoryview(pickle.dumps(item, 5, buffer_callback=stays_inside)), *buffers]


def _write(folder: Path, items: Iterable[Item]) -> Kept[Item]:
    with _explained(folder):
        descriptor, path = tempfile.mkstemp(dir=folder)
    with os.fdopen(descriptor, "wb", buffering=0) as file:

        def append(*parts: Any) -> int:
            rest = memoryview(b"".join(parts))
            with _explained(folder):
                while rest:
                    rest = rest[file.write(rest) :]
                return file.tell()

        starts = [0]
        for item in items:
            parts = []
            for frame in _frames(item):
                stored = pa.compress(frame, _CODEC, memory_pool=_POOL)
                parts += [_TWO_NUMBERS.pack(len(frame), len(stored)), stored]
            starts.append(append(*parts))
        append(struct.pack(f"<{len(starts)}Q", *starts))
    return _InFile(path, len(starts) - 1, starts[-1])


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = "there is too little disk space" if full else (error.strerror or str(error)).lower()
        raise NidsError(
            f"this input needs temporary files in {folder}, but {cause}; set TMPDIR to a folder with room for them"
        ) from error
