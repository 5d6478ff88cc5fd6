"""Arrow columns from what a compiled parser wrote."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, from_texts, take, to_numpy
from nidscli.octets import gather_bytes
from nidscli.protocols.events import ADDRESS

MAX_TEXT_BYTES = 3 << 29  # that one parser keeps; an Arrow column holds 2 GiB


def _validity(present: np.ndarray | None) -> pa.Buffer | None:
    return None if present is None or present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))


def _offsets(sizes: np.ndarray) -> pa.Buffer:
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    return pa.py_buffer(offsets)


def binaries(data: np.ndarray, spans: np.ndarray) -> pa.Array:
    """Each row of `spans` is a start and an end in `data`. An empty one gives null."""
    if not spans[:, 1].any():
        return pa.nulls(len(spans), pa.binary())
    starts = spans[:, 0].astype(np.int64)
    sizes = np.maximum(np.minimum(spans[:, 1], len(data)) - starts, 0)
    buffers = [_validity(sizes > 0), _offsets(sizes), pa.py_buffer(gather_bytes(data, starts, sizes)[0])]
    return pa.Array.from_buffers(pa.binary(), len(spans), buffers)


def decoded(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def texts(data: np.ndarray, spans: np.ndarray) -> pa.Array:
    """As `binaries`, with \\xNN for each byte that is not UTF-8."""
    cells = binaries(data, spans)
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        _, offsets, content = cells.buffers()
        not_ascii = np.flatnonzero(np.frombuffer(content, np.uint8) > 127)
        doubtful = np.unique(np.searchsorted(np.frombuffer(offsets, np.int32), not_ascii, side="right") - 1)
        values, places = dictionary_encoded(take(cells, doubtful))
        escaped, rows = from_texts(list(map(decoded, values))).cast(pa.binary()), np.arange(len(cells))
        rows[doubtful] = len(cells) + places
        return take(pa.concat_arrays([cells, escaped]), rows).cast(pa.string())


def dictionary_encoded(cells: pa.Array) -> tuple[list, np.ndarray]:
    """The distinct values, and each cell's index among them, or -1 for null."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices, np.int32, -1)


def optional_texts(values: Sequence[str | None]) -> pa.Array:
    """Null for None and for the empty text."""
    rows = np.where(np.fromiter(map(bool, values), bool, len(values)), np.arange(len(values)), -1)
    return take(from_texts([value or "" for value in values]), rows)


def named(numbers: np.ndarray, names: Sequence[str]) -> pa.Array:
    return take(optional_texts(names), numbers.astype(np.int32))


def numbers(values: np.ndarray, dtype: type[np.generic]) -> pa.Array:
    """Null for a negative value."""
    return from_numpy(values.astype(dtype), values >= 0)


def lists(items: pa.Array, counts: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    return pa.Array.from_buffers(
        pa.list_(items.type), len(counts), [_validity(present), _offsets(counts)], children=[items]
    )


def addresses(halves: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """From rows of a high and a low half."""
    return pa.Array.from_buffers(ADDRESS, len(halves), [_validity(present), pa.py_buffer(halves.astype(">u8"))])


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """Record arrays end to end; as plain bytes, since NumPy would copy field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
