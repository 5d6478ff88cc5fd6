"""From the paths that a user gives to the files that are read, and their hashes."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.captures import formats
from nidscli.flows.streams import HEAD_BYTES, PIPE_MEMORY_BYTES, STANDARD_INPUT, Source, open_stream, os_cause
from nidscli.flows.workers import Workers, usable_cores

NAMING_COPY_BYTES = 1 << 30


def find_inputs(paths: Sequence[str], options: ReadOptions) -> list[tuple[InputAccount, Source | None]]:
    """Each file once, however often it is named. One that cannot be opened has a failed account and no source."""
    found: list[tuple[InputAccount, Source | None]] = []
    seen: set[str] = set()
    # Evidence, nfstream and a mix of inputs need a pipe twice. A scan, which hashes, would like it twice, for names.
    needed = options.keep_packets or options.meter == "nfstream" or len(paths) > 1
    keep_bytes = math.inf if needed else NAMING_COPY_BYTES if options.hash_inputs else PIPE_MEMORY_BYTES
    for given in paths:
        for path, cause in _expand(os.fspath(given), seen, inside_folder=False):
            account, source = InputAccount(path=path), None
            try:
                source = None if cause else Source(path, keep_bytes, hashed=options.hash_inputs)
            except InputError as error:
                cause = error.cause
            if cause:
                account.fail(cause)
            found.append((account, source))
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
        elif path != STANDARD_INPUT and Path(path).is_dir():
            entries = sorted(filter(_is_input, Path(path).iterdir()))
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


def _is_input(entry: Path) -> bool:
    """Hidden entries belong to other programs (.git, .DS_Store), but a capture is evidence under any name."""
    if not entry.name.startswith("."):
        return True
    with suppress(InputError, OSError):
        if entry.is_file():
            with open_stream(str(entry)) as stream:
                return formats.detect(stream.peek(HEAD_BYTES)) is not None
    return False


def hash_files(inputs: Sequence[tuple[InputAccount, Source]], workers: Workers | None) -> None:
    """Hash in the background. An account's `sha256` waits for its result."""
    jobs: list[tuple[Future[str | None], Source]] = [(Future(), source) for _, source in inputs]
    for (account, _), (digest, _) in zip(inputs, jobs, strict=True):
        account.sha256 = digest
    waiting = iter(jobs)

    def work() -> None:
        for digest, source in waiting:
            try:
                digest.set_result(workers.submit(Source.sha256, source).result() if workers else source.sha256())
            except InputError:  # the reader meets the same fault, and reports it
                digest.set_result(None)
            except BaseException as error:
                digest.set_exception(error)

    for _ in range(min(len(jobs), max((workers.ahead if workers else usable_cores()) // 2, 1))):
        threading.Thread(target=work, daemon=True).start()  # a daemon, so that Ctrl-C need not wait for it
