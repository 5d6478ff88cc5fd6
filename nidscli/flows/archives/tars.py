"""The files of a tar archive. Those of a plain one are read where they lie."""

import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.archives.members import (
    PIECE_BYTES,
    Allowance,
    Entry,
    Member,
    PastLimitError,
    Spool,
    entry_path,
    open_seekable,
)
from nidscli.flows.streams import Source

CUT_SHORT, DAMAGED = "the archive is cut short", "the archive is damaged"
_MAX_METADATA_BYTES = 1 << 20  # of a long name or extended header, which tarfile holds in memory
_MAX_IDLE_BLOCKS = 1 << 16  # of padding or damage
_METADATA = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, b"X")
_FAULTS = (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError, OSError)


def is_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


class _Watch:
    """tarfile takes a cut or a damaged header for the end of the archive. This sees each block that it tries."""

    def __init__(self, allowance: Allowance) -> None:
        self.idle_blocks, self.is_damaged, self.has_ended = 0, False, False
        watch = self

        class Header(tarfile.TarInfo):
            @classmethod
            def frombuf(cls, block: Any, encoding: str, errors: str) -> Any:
                try:
                    header = super().frombuf(block, encoding, errors)
                except tarfile.HeaderError:
                    watch.note_idle(block)
                    raise
                if header.size < 0 or (header.type in _METADATA and header.size > _MAX_METADATA_BYTES):
                    raise tarfile.TarError
                allowance.spend(header.size * (header.type in _METADATA), files=0)
                watch.has_ended = False
                return header

        self.header_class = Header

    def note_idle(self, block: bytes) -> None:
        self.idle_blocks += 1
        if self.idle_blocks > _MAX_IDLE_BLOCKS:
            raise tarfile.TarError
        if len(block) == tarfile.BLOCKSIZE:
            self.has_ended = not any(block)
            self.is_damaged |= not self.has_ended
        else:
            self.is_damaged |= self.has_ended and any(block)


def read_tar(archive: Source, account: InputAccount, spool: Spool, allowance: Allowance) -> list[Entry]:
    entries, watch, links = [], _Watch(allowance), 0
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(archive.open())
            is_plain = not stream.compression
            file = stack.enter_context(open_seekable(archive)) if is_plain else stream
            how: dict[str, Any] = {"tarinfo": watch.header_class, "ignore_zeros": True, "errors": "replace"}
            how |= {"mode": "r:"} if is_plain else {"mode": "r|", "bufsize": 1 << 16}
            for header in (tar := stack.enter_context(tarfile.open(fileobj=file, **how))):
                allowance.spend(header.size)
                if header.size < 0:
                    raise tarfile.TarError
                if header.issym():
                    links += 1
                elif header.isreg() or header.type not in tarfile.SUPPORTED_TYPES:
                    path = entry_path(archive, header.name)
                    if is_plain and header.sparse is None:
                        entries.append(_in_place(archive, path, header))
                    else:
                        entries.append(spool.keep_until_damage(path, _content(tar, path, header)))
        account.problems += [DAMAGED] if watch.is_damaged else [] if watch.has_ended else [CUT_SHORT]
    except PastLimitError:
        raise
    except InputError as damage:
        account.problems.append(damage.cause)
    except _FAULTS:
        account.problems.append("the archive is cut short or damaged")
    account.notes += [f"Symbolic links in an archive are not followed: {links:,}."] * bool(links)
    return entries


def _in_place(archive: Source, path: str, header: tarfile.TarInfo) -> Entry:
    size = min(header.size, max((archive.size or 0) - header.offset_data, 0))
    return Entry(path, Member(path, archive, header.offset_data, size), CUT_SHORT if size < header.size else "")


def _content(tar: tarfile.TarFile, path: str, header: tarfile.TarInfo) -> Iterator[bytes]:
    try:
        if content := tar.extractfile(header):
            yield from iter(lambda: content.read(PIECE_BYTES // 16), b"")
    except _FAULTS as error:
        raise InputError(path, CUT_SHORT) from error
