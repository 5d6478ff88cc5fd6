"""A case's files, which change all at once or not at all.

New files are written as drafts, under names that pandas and DuckDB pass over. The manifest is then replaced, which is
the one step that changes the case. Only after that do the drafts get their names, and the files that they replace go.
A run that is killed in between leaves work that any reader can do without, and that the next add finishes.
"""

import fcntl
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from nidscli.errors import InputError, NidsError
from nidscli.files import SCRATCH_PREFIX, explained, restrict
from nidscli.flows.case.manifest import MANIFEST, Manifest, is_case, read_manifest
from nidscli.flows.streams import os_cause
from nidscli.protocols.events import INTERNAL_TYPES

FLOWS, DETAILS, CACHE = "flows", "internal/details", "internal/cache"
_LOCK = ".lock"
_OUR_FILE = re.compile(r"(\.)?(\d{6,}\.(?:parquet|arrow))(?(1)\.draft)")


def events_folder(event_type: str) -> str:
    return f"{'internal' if event_type in INTERNAL_TYPES else 'events'}/{event_type}"


def file_name(table: str, number: int) -> str:
    return f"{table}/{number:06}.{'arrow' if table.startswith(CACHE) else 'parquet'}"


def _files_of(manifest: Manifest) -> set[str]:
    return set(manifest.caches.get("files", ())) | {
        file_name(table, part.number)
        for part in manifest.parts
        for table in (FLOWS, DETAILS, *map(events_folder, part.events))
    }


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


class Case:
    def __init__(self, path: Path) -> None:
        self.path, self.manifest = path, read_manifest(path)
        self.files: set[str] | None = _files_of(self.manifest)  # of the manifest on disk, if that is certain
        self._unsynced: set[Path] = set()

    def file(self, table: str, number: int) -> Path:
        path = self.path / file_name(table, number)
        return draft if (draft := _draft(path)).exists() else path

    def new_number(self) -> int:
        self.manifest.next_number += 1
        return self.manifest.next_number - 1

    @contextmanager
    def writing(self, table: str, number: int) -> Iterator[BinaryIO]:
        with _drafting(self.path, path := self.path / file_name(table, number)) as file:
            self._unsynced.add(_draft(path))
            yield file

    def commit(self) -> None:
        with explained(self.path):
            if (text := self.manifest.text()) == (self.path / MANIFEST).read_text():
                return
            for path in (*self._unsynced, *_folders(self.path)):
                _sync(path)
            self.files = None
            _write_manifest(self.path, text)
            self.files = _files_of(self.manifest)


@contextmanager
def reading_case(path: Path, on_wait: Callable[[], None]) -> Iterator[Case]:
    try:
        lock = (path / _LOCK).open("rb")
    except FileNotFoundError:  # a copy that left it out, which nobody has added to
        yield Case(path)
        return
    except OSError as error:
        raise InputError(path, os_cause(error)) from error
    with lock:
        _wait_for(lock, fcntl.LOCK_SH, on_wait)
        yield Case(path)


@contextmanager
def changing_case(path: Path, on_wait: Callable[[], None]) -> Iterator[Case]:
    """It is made if there is none. Without `commit`, nothing changes."""
    with explained(path):
        path.mkdir(parents=True, exist_ok=True)
        ours = {_LOCK, _draft(path / MANIFEST).name, "lost+found"}
        names = {entry.name for entry in path.iterdir() if not entry.name.startswith(SCRATCH_PREFIX)}
        if names - ours and not is_case(path):
            raise NidsError(f"{path}: holds other files; a case needs a folder of its own")
        lock = os.fdopen(os.open(path / _LOCK, os.O_RDWR | os.O_CREAT, 0o666), "r+b")
    with lock:
        with explained(path):
            _wait_for(lock, fcntl.LOCK_EX, on_wait)
            restrict(path, path)  # before anything of a more private input is in it
            if not is_case(path):
                _write_manifest(path, Manifest().text())
        case = Case(path)
        try:
            yield case
        finally:
            with suppress(OSError, InputError):
                _tidy(path, _files_of(read_manifest(path)) if case.files is None else case.files)


def _wait_for(lock: IO[bytes], mode: int, on_wait: Callable[[], None]) -> None:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        on_wait()
        fcntl.flock(lock, mode)


@contextmanager
def _drafting(root: Path, path: Path) -> Iterator[BinaryIO]:
    """No file is more open than the folder, which the most private input so far has set."""
    with explained(root):
        mode = stat.S_IMODE(root.stat().st_mode)
        for folder in reversed(path.relative_to(root).parents[:-1]):
            (root / folder).mkdir(mode, exist_ok=True)
        _draft(path).unlink(missing_ok=True)
        with os.fdopen(os.open(_draft(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o666), "wb") as file:
            yield file


def _write_manifest(root: Path, text: str) -> None:
    with _drafting(root, root / MANIFEST) as file:
        file.write(text.encode())
    _sync(_draft(root / MANIFEST))
    _draft(root / MANIFEST).replace(root / MANIFEST)
    with suppress(OSError):  # the case has changed, and must not seem to have failed
        _sync(root)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _folders(root: Path) -> list[Path]:
    return [path for pattern in (FLOWS, "events/*", "internal/*", f"{CACHE}/*") for path in root.glob(f"{pattern}/")]


def _tidy(root: Path, wanted: set[str]) -> None:
    """Make the files those of the manifest on disk. A user's own files are left alone."""
    _draft(root / MANIFEST).unlink(missing_ok=True)
    for folder in _folders(root):
        table = folder.relative_to(root).as_posix()
        for name in os.listdir(folder):  # noqa: PTH208 - a week has tens of thousands
            if found := _OUR_FILE.fullmatch(name):
                if f"{table}/{found[2]}" not in wanted:
                    (folder / name).unlink()
                elif found[1]:
                    (folder / name).replace(folder / found[2])
