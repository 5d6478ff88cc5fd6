"""From the paths that a user gives to the files that are read, and their hashes."""

import hashlib
import math
import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from nidscli.errors import InputError
from nidscli.files import SCRATCH_PREFIX
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.archives.entry import Contents, Unpacker
from nidscli.flows.case.manifest import is_case
from nidscli.flows.other_files import cannot_be_traffic, is_notes, is_our_document, is_tools_own
from nidscli.flows.readers import Input, readers
from nidscli.flows.streams import HEAD_BYTES, PIPE_MEMORY_BYTES, STANDARD_INPUT, Source, os_cause
from nidscli.tasks.runner import Tasks, usable_cores

NAMING_COPY_BYTES = 1 << 30
_ANY_TABLE = "table"  # what the reader of tables calls any text in columns


def find_inputs(paths: Sequence[str], options: ReadOptions) -> Contents:
    """Each file once, however often it is named. One that cannot be opened has a failed account and no source."""
    found: Contents = []
    seen: set[str] = set()
    # Evidence, nfstream and a mix of inputs need a pipe twice. A scan, which hashes, would like it twice, for names.
    needed = options.keep_packets or options.meter == "nfstream" or len(paths) > 1
    keep_bytes = math.inf if needed else NAMING_COPY_BYTES if options.hash_inputs else PIPE_MEMORY_BYTES
    unpacker = Unpacker(options)

    def opened(path: str, cause: str | None) -> Contents:
        """The file; and if it is an archive, all that it holds."""
        account = InputAccount(path=path)
        try:
            if cause:
                raise InputError(path, cause)
            source = Source(path, keep_bytes, hashed=options.hash_inputs)
            contents = unpacker.unpack(source, account)
        except InputError as error:
            account.fail(error.cause)
            return [(account, None)]
        return [(account, source)] if contents is None else [(account, None), *contents]

    for given in map(os.fspath, paths):
        entries = [one for path, cause in _expand(given, seen, inside_folder=False) for one in opened(path, cause)]
        wanted = [(account, source) for account, source in entries if not _is_clutter(account, source, given)]
        if entries and all(account.aside for account, _ in wanted):
            wanted = opened(given, "it holds no captures or logs")
        found += wanted
    return found


def _expand(path: str, seen: set[str], inside_folder: bool) -> Iterator[tuple[str, str | None]]:
    """Paths, each with the reason why it cannot be read, if there is one."""
    identity = path if path == STANDARD_INPUT else os.path.realpath(path)
    if identity in seen:
        return
    seen.add(identity)
    try:
        if not path:
            yield path, "no such file or directory"
        elif is_case(path):
            yield path, "it is a case, which is read only when it is named by itself"
        elif path != STANDARD_INPUT and Path(path).is_dir():
            entries = sorted(entry for entry in Path(path).iterdir() if not entry.name.startswith(SCRATCH_PREFIX))
            if not entries and not inside_folder:
                yield path, "the folder holds no files"
            for entry in entries:
                name = f"./{entry}" if str(entry) == STANDARD_INPUT else str(entry)
                yield from _expand(name, seen, inside_folder=True)
        else:
            # A pipe that nobody named may never end.
            special = inside_folder and Path(path).exists() and not Path(path).is_file()
            yield path, "it is not a regular file" if special else None
    except OSError as error:
        yield path, os_cause(error)


def _is_clutter(account: InputAccount, source: Source | None, given: str) -> bool:
    """Whether a file that nobody named is known to be no traffic. A hidden name is not enough."""
    if not source or account.problems or source.path == given:
        return False
    names = os.path.relpath(source.path, given).split(os.sep)  # noqa: PTH206
    try:
        with source.open() as stream:
            head = stream.peek(HEAD_BYTES)
            if is_our_document(stream):
                return True
    except InputError:
        return False
    if not head or cannot_be_traffic(head, hidden=any(name.startswith(".") for name in names)):
        return True
    if is_tools_own(names, head):
        return all(reader.detect(head) in (None, _ANY_TABLE) for reader in readers())
    return is_notes(names[-1], head) and not _has_rows(source)


def _has_rows(source: Source) -> bool:
    """Prose can look like a table, so only reading it tells."""
    from nidscli.flows.tables import reader

    try:
        with source.open() as stream:
            list(reader.read(stream, account := InputAccount(path=source.path), ReadOptions()))
    except InputError:
        return False
    return not account.aside


def in_order_of_names(inputs: Sequence[Input]) -> list[Input]:
    """So that the order in which they were given changes nothing. Numbers count as numbers, as in rotated files."""

    def key(one: Input) -> list[str | int]:
        return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", one[0].path))]

    return sorted(inputs, key=lambda one: (key(one), one[0].path))


def find_copies(inputs: Sequence[Input]) -> list[tuple[InputAccount, InputAccount]]:
    """Each file whose content, once decompressed, is that of an earlier one; and that one."""
    files = [(account, source) for account, source in inputs if source.size]
    return [
        (copy, same[0][0])
        for alike in (_same_digest(files, HEAD_BYTES) if len(files) > 1 else ())
        for same in _same_digest(alike, None)
        for copy, _ in same[1:]
    ]


def _same_digest(inputs: Sequence[Input], length: int | None) -> list[list[Input]]:
    groups: dict[bytes, list[Input]] = {}
    for account, source in inputs:
        with suppress(InputError), source.open() as stream:  # its reader reports the damage
            digest = hashlib.sha256(stream.peek(length)) if length else hashlib.file_digest(stream, "sha256")
            groups.setdefault(digest.digest(), []).append((account, source))
    return [group for group in groups.values() if len(group) > 1]


def hash_files(inputs: Sequence[tuple[InputAccount, Source]], tasks: Tasks) -> None:
    """Hash in the background. An account's `sha256` waits for its result."""
    jobs: list[tuple[Future[str | None], Source]] = [(Future(), source) for _, source in inputs]
    for (account, _), (digest, _) in zip(inputs, jobs, strict=True):
        account.sha256 = digest
    waiting = iter(jobs)

    def work() -> None:
        for digest, source in waiting:
            try:
                digest.set_result(next(tasks.map(Source.sha256, [source])))
            except InputError:  # the reader meets the same fault, and reports it
                digest.set_result(None)
            except BaseException as error:
                digest.set_exception(error)

    for _ in range(min(len(jobs), max((tasks.threads if tasks.remote else usable_cores()) // 2, 1))):
        threading.Thread(target=work, daemon=True).start()  # a daemon, so that Ctrl-C need not wait for it
