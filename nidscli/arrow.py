"""Between NumPy and Arrow by their buffers.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, which would take a third of a small scan's time. For the same
reason, no Python value is ever an argument of an Arrow compute function here.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def from_numpy(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Numbers or booleans; null where not `present`."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    validity = None if present is None or present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(data)])


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def scalar(text: str) -> pa.Scalar:
    return from_texts([text])[0]


def to_numpy(array: pa.Array, dtype: type[np.number], null: float) -> np.ndarray:
    """A writable copy, with `null` in place of nulls."""
    if array.null_count == len(array):
        return np.full(len(array), null, dtype)
    array = array.cast(pa.from_numpy_dtype(dtype), safe=False)
    validity, data = array.buffers()
    end = array.offset + len(array)
    values = np.frombuffer(data, dtype, end)[array.offset :].copy()
    if array.null_count:
        present = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")[array.offset :]
        values[present == 0] = null
    return values


def distinct(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """The distinct texts, of which the last is the empty one for nulls, and each cell's index among them."""
    encoded = cells.cast(pa.string()).dictionary_encode()
    return [*encoded.dictionary.to_pylist(), ""], to_numpy(encoded.indices, np.int32, len(encoded.dictionary))
