"""Finds the files in an archive. Their names are only ever shown: no file is made under any of them."""

from collections.abc import Iterator

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.archives.members import Allowance, Entry, PastLimitError, Spool
from nidscli.flows.streams import Source

MAX_DEPTH = 4  # archives within archives
_TAR_BLOCK = 512
_UNREAD = {b"7z\xbc\xaf\x27\x1c": "7-Zip", b"Rar!\x1a\x07": "RAR"}

Contents = list[tuple[InputAccount, Source | None]]


class Unpacker:
    """For all inputs of a run, which share one temporary file."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._spool = options, Spool()

    def unpack(self, source: Source, account: InputAccount) -> Contents | None:
        """An archive's files, those of the archives in it included, or None for any other input."""
        if not (kind := _kind(source)):
            return None
        used = self._spool.size
        try:
            archive = source
            if source.size is None:
                with source.stored() as stored:
                    archive = self._spool.keep(source.path, iter(lambda: stored.read(1 << 20), b""))
            contents = self._contents(archive, account, kind, Allowance(source.path, archive.size or 0), depth=1)
        except InputError:
            self._spool.release_from(used)
            raise
        if contents is not None and self._options.hash_inputs:
            account.sha256 = archive.sha256()
        return contents

    def _contents(
        self, archive: Source, account: InputAccount, kind: str, allowance: Allowance, depth: int
    ) -> Contents | None:
        if depth > MAX_DEPTH:
            raise InputError(archive.path, f"archives are nested more than {MAX_DEPTH} deep")
        if kind == "zip":
            from nidscli.flows.archives.zips import read_zip

            entries = read_zip(archive, account, self._spool, allowance, self._options.password)
        else:
            from nidscli.flows.archives.tars import read_tar

            entries = read_tar(archive, account, self._spool, allowance)
        if entries is None:
            return None
        account.format = kind
        if not entries:
            raise InputError(archive.path, "; ".join(account.problems) or "the archive holds no files")
        account.set_aside("an archive")
        entries.sort(key=lambda entry: entry.path)
        return [found for entry in entries for found in self._opened(entry, allowance, depth)]

    def _opened(self, entry: Entry, allowance: Allowance, depth: int) -> Iterator[tuple[InputAccount, Source | None]]:
        account = InputAccount(path=entry.path, problems=[entry.fault] if entry.fault else [], failed=not entry.member)
        inner = None
        try:
            if entry.member and (kind := _kind(entry.member)):
                inner = self._contents(entry.member, account, kind, allowance, depth + 1)
        except PastLimitError:
            raise
        except InputError as error:
            account.fail(error.cause)
        yield account, entry.member if inner is None and not account.failed else None
        yield from inner or ()


def _kind(source: Source) -> str | None:
    try:
        with source.open() as stream:
            head = stream.peek(_TAR_BLOCK)[:_TAR_BLOCK]
    except InputError:  # its reader meets the same fault, and reports it
        return None
    if head.startswith((b"PK\3\4", b"PK\5\6", b"PK\7\x08PK\3\4")):
        return "zip"
    for magic, name in _UNREAD.items():
        if head.startswith(magic):
            raise InputError(source.path, f"it is a {name} archive, which is not read; unpack it with `7z x`")
    if head[257:262] != b"ustar":
        return None
    from nidscli.flows.archives.tars import is_header

    return "tar" if is_header(head) else None
