"""JSON objects as rows: one on each line, or indented, or in an array."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nidscli.arrow import from_numpy, from_texts
from nidscli.flows.streams import Stream
from nidscli.flows.tables.layout import Layout, key
from nidscli.flows.tables.sources import (
    MAX_COLUMNS,
    THREADS,
    Batch,
    Cutting,
    Wanted,
    blocks,
    excerpt,
    head_text,
    in_parallel,
)

_START = re.compile(r"\s*(\[\s*)?(?=\{\s*\")")
_BETWEEN = re.compile(r"\s*,?\s*(?=\{)")
_NAME = re.compile(r'"([^"\\]{1,100})"\s*:')
_SAMPLE_BYTES = 1 << 16
_ONE_OBJECT_A_LINE = bytes.maketrans(b"\n\0", b" \n")

Member = tuple[str, ...]  # the names that lead to a value


@dataclass(frozen=True)
class Shape:
    names: list[str]  # of the members seen in the head, at any depth
    plain: list[str]  # of the first object's members that are neither objects nor lists
    boundary: bytes | None  # between two objects, from brace to brace; None where each has its own line


def find_shape(head: bytes) -> Shape | None:
    text = head_text(head)
    # A log that was cut from a larger one may begin in the middle of a row.
    start = _START.match(text) or _START.match(text, text.find("}\n") + 1)
    if not start:
        return None
    names = list(dict.fromkeys(_NAME.findall(text)))[:MAX_COLUMNS]
    plain = []
    with suppress(ValueError, RecursionError):
        first, end = json.JSONDecoder().raw_decode(text, start.end())
        plain = [name for name in names if not isinstance(first.get(name, []), dict | list)]
        between = _BETWEEN.match(text, end)
        gap = between[0] if between else ","
        if start[1] or "\n" in text[start.end() : end] or (between and "\n" not in gap):
            return Shape(names, plain, f"}}{gap}{{".encode())
    return Shape(names, plain, None)


def read_json(stream: Stream, shape: Shape, layout: Layout, wanted: Wanted) -> Iterator[Batch]:
    seen, spelled = set(shape.names), {key(name): name for name in reversed(shape.names)}
    named = [name for names in layout.columns.values() for name in names]
    members = [
        tuple(part if part in seen else spelled.get(key(part), part) for part in name.split("/")) for name in named
    ]
    members += [(name,) for name in shape.plain if wanted(name) and not any(name in member for member in members)]
    types: dict[Member, pa.DataType] = dict.fromkeys(members, pa.null())

    def cuttings() -> Iterator[Cutting]:
        for number, block in enumerate(blocks(stream, shape.boundary or b"\n")):
            yield partial(_cut, block, number, shape.boundary, types)

    return in_parallel(cuttings())


def _cut(block: bytes, number: int, boundary: bytes | None, types: dict[Member, pa.DataType]) -> Batch:
    """Arrow needs each member's type beforehand, and a few rows usually show them.

    A block with a surprise is read the slow way, which takes any type and any damage, and teaches `types` for the next.
    """
    if boundary:
        block = b"{" + block if number else block.lstrip().removeprefix(b"[")
        block = block.replace(boundary, b"}".ljust(len(boundary) - 2) + b"\0{").translate(_ONE_OBJECT_A_LINE)
        block = block[:-1] if block.endswith(b"\n{") else block.rstrip().removesuffix(b"]")
    if number <= THREADS:
        _read_slowly(block[: block.find(b"\n", _SAMPLE_BYTES)], types)
    try:
        return _read_quickly(block, types.copy())
    except pa.ArrowException:
        return _read_slowly(block, types)


def _read_quickly(block: bytes, types: dict[Member, pa.DataType]) -> Batch:
    table = pyarrow.json.read_json(
        pa.BufferReader(block),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema(_struct(types)), unexpected_field_behavior="ignore"),
    )
    columns = {}
    for member in types:
        column = table[member[0]].combine_chunks()
        for name in member[1:]:
            column = pc.struct_field(column, name)
        if pa.types.is_list(column.type):  # VLAN tags, of which the innermost is the last
            ends = np.frombuffer(column.offsets.buffers()[1], np.int32, len(column) + 1)
            column = column.values.take(from_numpy(ends[1:] - 1, np.diff(ends) > 0))
        columns["/".join(member)] = column
    return Batch(columns)


def _struct(types: dict[Member, pa.DataType]) -> pa.StructType:
    def inside(name: str) -> pa.DataType:
        return _struct({member[1:]: kind for member, kind in types.items() if member[0] == name})

    names = dict.fromkeys(member[0] for member in types)
    return pa.struct([(name, types[name,] if (name,) in types else inside(name)) for name in names])


def _read_slowly(block: bytes, types: dict[Member, pa.DataType]) -> Batch:
    rows, bad = [], []
    for line in block.splitlines():
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict):
            rows.append(row)
        elif line.strip() and not line.startswith(b"```"):
            bad.append(line)
    columns = {}
    for member in types:
        values: list[Any] = rows
        for name in member:
            values = [value.get(name) if isinstance(value, dict) else None for value in values]
        if (example := next((value for value in values if value is not None), None)) is not None:
            kinds = {str: pa.string(), bool: pa.bool_(), list: pa.list_(pa.float64())}
            types[member] = kinds.get(type(example), pa.float64())
        columns["/".join(member)] = from_texts([_text(value) for value in values])
    example = f"{excerpt(bad[0].decode(errors='replace'))} is not a JSON object" if bad else ""
    return Batch(columns, bad_rows=len(bad), example=example)


def _text(value: Any) -> str:
    if isinstance(value, list):
        value = value[-1] if value else None
    if isinstance(value, list | dict):
        return "{...}"
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
