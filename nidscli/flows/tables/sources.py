"""What the three containers (delimited text, JSON, Parquet) have in common."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa

from nidscli.errors import InputError
from nidscli.flows.streams import Stream
from nidscli.flows.tables.layout import Layout

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
MAX_COLUMNS = 4096
THREADS = 3  # more would only wait for the one that converts
BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Wanted = Callable[[str], bool]  # whether to read the column of this name


@dataclass(frozen=True)
class Batch:
    columns: dict[str, pa.Array]  # by the file's names
    decimal_comma: bool = False
    bad_rows: int = 0  # that could not be cut into cells
    example: str = ""  # the first of them, and what is wrong with it


Cutting = Callable[[], Batch]  # the work of cutting one block into cells


def in_parallel(cuttings: Iterator[Cutting]) -> Iterator[Batch]:
    """The batches in order. Arrow releases the GIL, so the next ones are cut while one is converted."""
    pending: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        try:
            for cutting in cuttings:
                pending.append(pool.submit(cutting))
                if len(pending) > THREADS:
                    yield pending.popleft().result()
        except InputError:
            yield from map(Future.result, pending)
            raise
        yield from map(Future.result, pending)


def first_fit(layouts: Collection[Layout], keys: Collection[str]) -> Layout | None:
    return next((layout for layout in layouts if layout.fits(keys)), None)


def with_plain_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def head_text(head: bytes) -> str:
    return with_plain_line_ends(head).decode("utf-8-sig", "replace")


def blocks(stream: Stream, end: bytes = b"\n") -> Iterator[bytes]:
    """Valid UTF-8 with plain line ends, in blocks that stop after `end`. At damage, the rows before it come first."""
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
        text = b"".join(pieces)
        finished = not piece and not damage
        held = b"\r" if piece.endswith(b"\r") else b""  # the other half of a line end may follow
        text = with_plain_line_ends(text.removesuffix(held))
        cut = len(text) if finished else at + len(end) if (at := text.rfind(end)) >= 0 else 0
        block, pieces = text[:cut], [text[cut:], held]
        if block:
            yield block if block.isascii() else block.decode(errors="replace").encode()
        if damage:
            raise damage
        if finished:
            return
        if len(pieces[0]) > MAX_ROW_BYTES:
            raise InputError(stream.path, f"a row is longer than {MAX_ROW_BYTES >> 20} MiB")


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
