"""Arrays that spare the next add some work. They are no part of the format: any that is lost is made again."""

import math
import mmap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, whole
from nidscli.flows.case.folder import CACHE, Case, file_name


class Arrays:
    """Mapped from the file, so that only what is used is read."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._batch = pa.ipc.open_file(pa.py_buffer(self._mapping)).get_batch(0)
        self.names = dict.fromkeys(self._batch.schema.names)

    def release(self) -> None:
        """What was read so far no longer counts as this process's memory. It can still be read."""
        self._mapping.madvise(mmap.MADV_DONTNEED)

    def array(self, name: str) -> pa.Array:
        return self._batch.column(name).values

    def numbers(self, name: str) -> np.ndarray:
        dtype, *shape = self._batch.schema.field(name).metadata[b"layout"].decode().split()
        count = math.prod(sizes := list(map(int, shape)))
        return np.frombuffer(self.array(name).buffers()[1] or b"", dtype, count).reshape(sizes)

    def under(self, folder: str) -> dict[str, str]:
        """The names that begin with `folder/`, by what follows that."""
        return {name[len(folder) + 1 :]: name for name in self.names if name.startswith(f"{folder}/")}


class Caches:
    """Those that were made by other code or another model, as `stamp` tells, do not count."""

    def __init__(self, case: Case, stamp: str) -> None:
        self.case = case
        if case.manifest.caches.get("stamp") != stamp:
            case.manifest.caches = {"stamp": stamp, "files": []}
        self._files: list[str] = case.manifest.caches["files"]
        self._open: dict[str, Arrays | None] = {}

    def numbers(self, kind: str) -> list[int]:
        folder = f"{CACHE}/{kind}/"
        return [int(name[len(folder) :].partition(".")[0]) for name in self._files if name.startswith(folder)]

    def get(self, kind: str, number: int) -> Arrays | None:
        if (name := file_name(f"{CACHE}/{kind}", number)) in self._files and name not in self._open:
            with suppress(OSError, ValueError, pa.ArrowException):
                self._open[name] = Arrays(self.case.file(f"{CACHE}/{kind}", number))
        return self._open.get(name)

    def put(self, kind: str, number: int, arrays: Mapping[str, np.ndarray | pa.Array | pa.ChunkedArray]) -> None:
        fields, columns = [], []
        for name, values in arrays.items():
            if isinstance(values, np.ndarray):
                array = from_numpy(np.ravel(values).view(np.uint8))
                metadata = {"layout": " ".join(map(str, (values.dtype.str, *values.shape)))}
            else:
                array, metadata = whole(values), None
            columns.append(pa.LargeListArray.from_arrays(from_numpy(np.array([0, len(array)])), array))
            fields.append(pa.field(name, columns[-1].type, metadata=metadata))
        batch = pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))
        with self.case.writing(f"{CACHE}/{kind}", number) as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)
        self._open.pop(name := file_name(f"{CACHE}/{kind}", number), None)
        self._files += [name] * (name not in self._files)

    def keep(self, kind: str, numbers: set[int]) -> None:
        for number in set(self.numbers(kind)) - numbers:
            self._files.remove(name := file_name(f"{CACHE}/{kind}", number))
            self._open.pop(name, None)
