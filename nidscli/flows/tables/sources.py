"""What all syntaxes (delimited text, JSON, lines of messages, Parquet) have in common."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from nidscli.errors import InputError
from nidscli.flows.streams import Stream
from nidscli.flows.tables.layout import ADDRESS_FIELDS, Layout, key

BLOCK_BYTES = 8 << 20
MAX_ROW_BYTES = 16 << 20
MAX_COLUMNS = 4096
THREADS = 3  # more would only wait for the one that converts
CARRIERS = ("message", "@message", "fulllog", "_raw", "log", "original", "payload")  # where shippers put a log's line
REDUCED = "_red"  # ends the names of Corelight's logs with fewer repeats
_SEARCHED_FOR_SECRETS = 2000
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True, kw_only=True)
class RowBatch:
    """Rows of one layout, cut into cells, and what was found among them that could not be."""

    layout: Layout | None = None
    rows: int = 0
    columns: Mapping[str, pa.Array] = field(default_factory=dict)  # by the keys of their names
    names: Mapping[str, str] = field(default_factory=dict)  # by key, as the file spells those that are not nested
    kind: str = ""  # of the rows that do not name theirs
    delimited: bool = False
    decimal_comma: bool = False
    open_cell: str | None = None  # where the last row has no line end: the key of the cell that it ends in, or ""
    count_blank_rows: Callable[[], int] | None = None  # those whose unread columns are empty too

    bad_rows: int = 0
    fault: str = ""  # the first of those, and what is wrong with it
    odd_lines: bytes = b""  # text for another cutter to try: foreign lines, or the log that the rows carry
    odd_fault: str = "is a line of no known kind"
    odd_from_program: bool = False  # a known program wrote them, though we do not know what they say


class RowTooLong(Exception):
    @property
    def cause(self) -> str:
        return f"a row is longer than {MAX_ROW_BYTES >> 20} MiB"


Cutting = Callable[[], RowBatch]  # the work of cutting one block into cells


class Cutter(Protocol):
    """Cuts one syntax into rows, block by block."""

    block_end: bytes  # after which a block may end
    in_threads: bool  # whether its cuttings have work left that is worth a thread

    def cuttings(self, block: bytes, last: bool) -> Iterator[Cutting]:
        """`last`: no row goes on after this block."""


def in_parallel(cuttings: Iterator[Cutting]) -> Iterator[RowBatch]:
    """The batches in order. Arrow releases the GIL, so the next ones are cut while one is converted."""
    pending: deque[Future[RowBatch]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        try:
            for cutting in cuttings:
                pending.append(pool.submit(cutting))
                if len(pending) > THREADS:
                    yield pending.popleft().result()
        except (InputError, RowTooLong):
            yield from map(Future.result, pending)
            raise
        yield from map(Future.result, pending)


def first_fit(layouts: Collection[Layout], keys: set[str]) -> tuple[Layout, str] | None:
    """The layout of rows with these columns, and their kind if the columns tell it."""
    for layout in layouts:
        if layout.fits(keys):
            return layout, ""
    return next(((layout, kind) for layout in layouts if (kind := layout.kind_of(keys))), None)


def wanted_keys(layout: Layout, kind: str, keys: Collection[str], all_columns: bool) -> list[str]:
    """Only the fields of the rows' kind, unless they may be of several, or the addresses have still to be found."""
    wanted = layout.keys
    if layout.dialect == "zeek" and not layout.is_flow(kind):
        from nidscli.protocols.logs.registry import log_of

        wanted = wanted | set(map(key, log_of("zeek", kind.removesuffix(REDUCED)).fields))
    of_any_kind = layout.dialect and (
        layout.has("kind", keys) or (layout.dialect == "eve" and not layout.is_flow(kind))
    )
    everything = all_columns or of_any_kind or not all(layout.has(end, keys) for end in ADDRESS_FIELDS)
    return [name for name in keys if everything or name in wanted]


def with_plain_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def head_text(head: bytes) -> str:
    return with_plain_line_ends(head).decode("utf-8-sig", "replace")


def blocks(stream: Stream, end: bytes = b"\n") -> Iterator[bytes]:
    """Valid UTF-8 with plain line ends, in blocks of whole lines, or parts of one that stop after `end`.

    At damage, the rows before it come first.
    """
    if stream.peek(3).startswith(BYTE_ORDER_MARK):
        stream.read(3)
    pieces: list[bytes] = []
    damage = None
    while True:
        size, piece = 0, b""
        try:
            while size < BLOCK_BYTES and (piece := stream.read1(BLOCK_BYTES)):
                pieces.append(piece)
                size += len(piece)
        except InputError as error:
            damage = error
        if any(b"\r" in part for part in pieces):
            held = b"\r" if piece.endswith(b"\r") else b""  # the other half of a line end may follow
            pieces = [with_plain_line_ends(b"".join(pieces).removesuffix(held)), held]
        finished = not piece and not damage
        block, pieces = (b"".join(pieces), []) if finished else _cut_after(pieces, end)
        if block:
            yield block if block.isascii() else block.decode(errors="replace").encode()
        if damage:
            raise damage
        if finished:
            return
        if sum(map(len, pieces)) > MAX_ROW_BYTES:
            raise RowTooLong


def _cut_after(pieces: list[bytes], end: bytes) -> tuple[bytes, list[bytes]]:
    """The text up to the last line end, or else to the last `end`, and what is left. It is copied only once."""
    for mark in (b"\n", end):
        for number in reversed(range(len(pieces))):
            if cut := pieces[number].rfind(mark) + 1:
                piece = pieces[number]
                return b"".join([*pieces[:number], memoryview(piece)[:cut]]), [piece[cut:], *pieces[number + 1 :]]
    return b"", pieces


def excerpt(text: str) -> str:
    """A row that could not be read may hold anything, and is quoted in reports."""
    from nidscli.protocols.redaction import redacted_uri

    text = redacted_uri(text[:_SEARCHED_FOR_SECRETS])
    return repr(text if len(text) <= 60 else text[:57] + "...")
