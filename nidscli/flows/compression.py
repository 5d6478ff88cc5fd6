"""gzip, bzip2, xz and zstd, streamed, with a cut told apart from the end."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

from nidscli.errors import InputError
from nidscli.flows.threads import made_ahead

_STORED_BLOCK = 1 << 18
_PIECE_BYTES = 1 << 20
_PIECES_AHEAD = 4
_ZSTD_STEP = 1 << 11  # its decompressor has no cap on output, and 2 KiB expand to 64 MiB at the very most


class Decompressed(io.RawIOBase):
    """Gives all that precedes a cut or damage, and only then raises."""

    def __init__(self, path: str, compression: str, stored: io.BufferedReader, in_thread: bool) -> None:
        self.path, self.compression = path, compression
        self.pieces = _gathered(_zstd_pieces(stored) if compression == "zstd" else _pieces(compression, stored))
        if in_thread:
            self.pieces = _ahead(self.pieces)
        self.piece = memoryview(b"")
        self.damage: InputError | None = None

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self.pieces.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view) and (self.piece or self._advance()):
            count = min(len(self.piece), len(view) - filled)
            view[filled : filled + count] = self.piece[:count]
            self.piece, filled = self.piece[count:], filled + count
        if self.damage and not filled:
            raise self.damage
        return filled

    def _advance(self) -> bool:
        try:
            self.piece = memoryview(next(self.pieces, b""))
        except EOFError:
            self.damage = InputError(self.path, f"the {self.compression} data is cut short")
        except (OSError, zlib.error, lzma.LZMAError) as error:
            self.damage = InputError(self.path, f"the {self.compression} data is damaged ({error})")
        return bool(self.piece)


def _ahead(pieces: Iterator[bytes]) -> Generator[bytes, None, None]:
    """The same pieces. Once it is clear that more than the head is wanted, a thread makes them ahead of their use."""
    made = 0
    while made < 2 * _PIECE_BYTES and (piece := next(pieces, b"")):
        made += len(piece)
        yield piece
    if made >= 2 * _PIECE_BYTES:
        yield from made_ahead(pieces, _PIECES_AHEAD)


def _gathered(pieces: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Pieces that are never empty, and after the first large enough to be worth handing from thread to thread."""
    held: list[bytes] = []
    size, enough = 0, _PIECE_BYTES // 16
    try:
        for piece in pieces:
            held.append(piece)
            if (size := size + len(piece)) >= enough:
                yield b"".join(held)
                held, size, enough = [], 0, _PIECE_BYTES // 2
    except Exception:
        if size:
            yield b"".join(held)
        raise
    if size:
        yield b"".join(held)


def _pieces(compression: str, stored: io.BufferedReader) -> Iterator[bytes]:
    from isal import igzip_lib

    decompressors: dict[str, Callable[[], Any]] = {
        "gzip": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
        "bzip2": bz2.BZ2Decompressor,
        "xz": lzma.LZMADecompressor,
    }
    block = stored.read(_STORED_BLOCK)
    while block:  # compressed files may be joined end to end
        decompressor = decompressors[compression]()
        while not decompressor.eof:
            starved = decompressor.needs_input and not (block := block or stored.read(_STORED_BLOCK))
            try:
                piece = decompressor.decompress(block, _PIECE_BYTES)
            except igzip_lib.IsalError as error:  # type: ignore[misc]
                raise OSError(error) from error
            if starved and not piece and not decompressor.eof:
                raise EOFError
            block = b""
            yield piece
        block = decompressor.unused_data.lstrip(b"\0")  # and padded with zeros
        while not block and (block := stored.read(_STORED_BLOCK)):
            block = block.lstrip(b"\0")


def _zstd_pieces(stored: io.BufferedReader) -> Iterator[bytes]:
    import zstandard

    # The library's stream reader takes a cut for the end of the data; this form tells them apart.
    context = zstandard.ZstdDecompressor()
    frame = context.decompressobj()
    while block := (frame.unused_data if frame.eof else b"") or stored.read(_ZSTD_STEP):
        if frame.eof:
            frame = context.decompressobj()
        try:
            yield frame.decompress(block)
        except zstandard.ZstdError as error:
            raise OSError(error) from error
    if not frame.eof:
        raise EOFError


def detect_compression(head: bytes) -> str | None:
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bzip2"
    if head.startswith(b"\xfd7zXZ\0"):
        return "xz"
    return "zstd" if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")) else None
