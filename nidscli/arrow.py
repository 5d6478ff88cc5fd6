"""Between NumPy and Arrow by their buffers.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, which would take a third of a small scan's time. For the same
reason, no Python value is ever an argument of an Arrow compute function here.
"""

from collections.abc import Callable, Collection, Sequence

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


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])


def take(column: pa.Array | pa.ChunkedArray, rows: np.ndarray) -> pa.Array:
    """Null where a row is negative."""
    return whole(column).take(from_numpy(rows, rows >= 0))


def is_present(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    return is_true(column.is_valid())


def is_true(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Null is not true."""
    return to_numpy(flags, np.uint8, 0).view(bool)


def to_numpy(array: pa.Array | pa.ChunkedArray, dtype: type[np.number], null: float) -> np.ndarray:
    """A writable copy, with `null` in place of nulls."""
    if array.null_count == len(array):
        return np.full(len(array), null, dtype)
    array = whole(array).cast(pa.from_numpy_dtype(dtype), safe=False)
    validity, data = array.buffers()
    end = array.offset + len(array)
    values = np.frombuffer(data, dtype, end)[array.offset :].copy()
    if array.null_count:
        present = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")[array.offset :]
        values[present == 0] = null
    return values


def text_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each text starts and the last one ends, and the bytes of just those. Both are read-only."""
    _, offsets, content = texts.buffers()
    places = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset) if len(texts) else np.zeros(1, np.int32)
    characters = np.frombuffer(content or b"", np.uint8)[places[0] : places[-1]]
    places = places - places[0]
    places.flags.writeable = characters.flags.writeable = False  # one type for the compiler, whoever owns them
    return places, characters


def distinct(cells: pa.Array | pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct texts, of which the last is the empty one for nulls, and each cell's index among them."""
    encoded = whole(cells).cast(pa.string()).dictionary_encode()
    return [*encoded.dictionary.to_pylist(), ""], to_numpy(encoded.indices, np.int32, len(encoded.dictionary))


def map_texts(cells: pa.Array | pa.ChunkedArray, change: Callable[[str], str | None]) -> pa.Array:
    """`change` runs once for each distinct text. Nulls stay null."""
    texts, index = distinct(cells)
    changed = [change(text) for text in texts[:-1]]
    present = np.array([*(text is not None for text in changed), False])
    return from_texts([text or "" for text in changed]).take(from_numpy(index, present[index]))


def matches(texts: pa.Array | pa.ChunkedArray, pattern: str, ignore_case: bool = False) -> np.ndarray:
    """In which texts RE2, whose time is linear in their length, finds the pattern. It is not found in null."""
    import pyarrow.compute as pc

    return is_true(pc.match_substring_regex(texts, pattern, ignore_case=ignore_case))


def map_matching(texts: pa.Array, pattern: str, change: Callable[[str], str | None]) -> pa.Array:
    """`map_texts` for the few texts in which RE2 finds `pattern`, so that the others stay out of Python."""
    import pyarrow.compute as pc

    if not (matching := matches(texts, pattern)).any():
        return texts
    chosen = from_numpy(matching)
    return pc.replace_with_mask(texts, chosen, map_texts(texts.filter(chosen), change))


def is_among(cells: pa.Array | pa.ChunkedArray, texts: Collection[str]) -> np.ndarray:
    found, index = distinct(cells)
    return np.array([*(text in texts for text in found[:-1]), False])[index]


def list_items(lists: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each item's row, and the items."""
    return np.repeat(np.arange(len(lists)), to_numpy(lists.value_lengths(), np.int64, 0)), lists.flatten()
