"""Arrow columns from what a compiled parser wrote."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, from_texts, take, text_bytes, to_numpy
from nidscli.compiled import int64, lean_kernel
from nidscli.octets import append_bytes, u16
from nidscli.protocols.events import ADDRESS
from nidscli.protocols.redaction import redacted_uris

MAX_TEXT_BYTES = 3 << 29  # that one parser keeps; an Arrow column holds 2 GiB
_SLASH, _COLON = b"/:"
_ENDS_PATH = np.isin(np.arange(256), list(b"?#;"))


def _validity(present: np.ndarray | None) -> pa.Buffer | None:
    return None if present is None or present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))


def _offsets(sizes: np.ndarray) -> pa.Buffer:
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    return pa.py_buffer(offsets)


def binaries(data: np.ndarray, spans: np.ndarray) -> pa.Array:
    """Each row of `spans` is a start and an end in `data`. An empty one gives null."""
    spans, offsets = np.ascontiguousarray(spans, np.int32), np.empty(len(spans) + 1, np.int32)
    if not (size := _measure_spans(len(data), spans, offsets)):
        return pa.nulls(len(spans), pa.binary())
    content = pa.allocate_buffer(size)
    _copy_spans(data, spans, offsets, np.frombuffer(content, np.uint8))
    buffers = [_validity(offsets[1:] > offsets[:-1]), pa.py_buffer(offsets), content]
    return pa.Array.from_buffers(pa.binary(), len(spans), buffers)


@lean_kernel
def _measure_spans(most: int, spans: np.ndarray, offsets: np.ndarray) -> int:
    size = offsets[0] = int64(0)
    for row in range(len(spans)):
        size = offsets[row + 1] = size + max(min(spans[row, 1], most) - spans[row, 0], 0)
    return size


@lean_kernel
def _copy_spans(data: np.ndarray, spans: np.ndarray, offsets: np.ndarray, content: np.ndarray) -> None:
    for row in range(len(spans)):
        append_bytes(content[: offsets[row + 1]], int64(offsets[row]), data[spans[row, 0] :])


def last_segments(uris: pa.Array) -> pa.Array:
    """The file's name in each URI or path; null where it ends in a folder or a host.

    It is masked now, since only its place in the path may show it to be a secret.
    """
    import pyarrow.compute as pc

    offsets, characters = text_bytes(redacted_uris(pc.replace_substring_regex(uris, r"\?.*", "")))
    spans = np.zeros((len(uris), 2), np.int32)
    _find_last_segments(characters, offsets, spans)
    return binaries(characters, spans).view(pa.string())


@lean_kernel
def _find_last_segments(characters: np.ndarray, offsets: np.ndarray, spans: np.ndarray) -> None:
    for row in range(len(spans)):
        start = end = int64(offsets[row])
        is_host = False
        while end < offsets[row + 1] and not _ENDS_PATH[characters[end]]:
            if characters[end] == _SLASH:
                start, is_host = end + 1, u16(characters, end - 2) == _COLON << 8 | _SLASH and end - 2 >= offsets[row]
            end += 1
        spans[row, 0], spans[row, 1] = start, start if is_host else end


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
