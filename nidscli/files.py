"""Outputs that appear whole or not at all, and scratch folders that outlive no run."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nidscli.errors import NidsError

SCRATCH_PREFIX = ".nids-scratch-"
_LOCK = ".lock"
_CAPTURE_NAME = re.compile(r"\.(p?cap|pcapng)\d*(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)

AnyPath = str | os.PathLike[str]


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder (by default in the system's temporary one). If this run is killed, the next one clears it."""
    parent = parent or Path(tempfile.gettempdir())
    clear_leftovers(parent)
    folder = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent))
    try:
        # The lock gets its name only once it is held, so no other run can take this folder for a leftover.
        with (folder / "claim").open("w") as lock:
            with suppress(OSError):  # a file system without locks: its leftovers stay
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "claim").rename(folder / _LOCK)
            (folder / "work").mkdir()
            yield folder / "work"
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clear_leftovers(parent: Path | None = None) -> None:
    """Remove the scratch folders whose run has died, which the kernel shows by releasing their lock."""
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError), (folder / _LOCK).open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


@contextmanager
def atomic_file(path: AnyPath) -> Iterator[Path]:
    """A path of the same name to write to; it takes the place of `path` if the block ends without an error."""
    with _explained(path):
        if _is_stream(Path(path)):
            yield Path(path)
            return
        target = Path(path).resolve()
        with scratch_folder(target.parent) as scratch:
            yield (draft := scratch / Path(path).name)
            _move(draft, target)


@contextmanager
def atomic_folder(path: AnyPath) -> Iterator[Path]:
    """An empty folder to fill; it takes the place of `path`, and of all that `path` holds, if the block ends well."""
    target = Path(path).resolve()
    with _explained(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as scratch:
            (draft := scratch / "new").mkdir()
            yield draft
            try:
                if target.exists():
                    target.rename(scratch / "old")
                draft.rename(target)
            finally:
                if not target.exists() and (scratch / "old").exists():
                    (scratch / "old").rename(target)


@contextmanager
def atomic_files_in(path: AnyPath, inputs: Iterable[AnyPath] = ()) -> Iterator[Path]:
    """An empty folder to fill; its files join those in the folder `path` if the block ends well."""
    with _explained(path):
        Path(path).mkdir(parents=True, exist_ok=True)
        with scratch_folder(Path(path)) as scratch:
            yield scratch
            moves = {draft: Path(path) / draft.name for draft in sorted(scratch.iterdir())}
            sources = _existing(inputs)
            for target in filter(Path.exists, moves.values()):
                _check_not_input(target, sources)
            for draft, target in moves.items():
                _move(draft, target)


def check_outputs(
    inputs: Iterable[AnyPath | None],
    files: Iterable[AnyPath | None] = (),
    folders: Iterable[AnyPath | None] = (),
    added_to: Iterable[AnyPath | None] = (),
) -> None:
    """Fail before long work starts if an output could not be written, or would replace an input. None is skipped.

    `folders` are for `atomic_folder`, and `added_to` for `atomic_files_in`.
    """
    sources, taken = _existing(inputs), set()
    streamless = [path for path in files if path is not None and str(path) != "-" and not _is_stream(Path(path))]
    for kind, paths in (("file", streamless), ("folder", folders), ("added to", added_to)):
        for path in (Path(path) for path in paths if path is not None):
            with _explained(path):
                if (target := Path(os.path.realpath(path))) in taken:
                    raise NidsError(f"{path}: named for two outputs")
                taken.add(target)
                if target.exists():
                    _check_not_input(path, sources)
                    _check_replaceable(path, kind, sources)
                nearest = next(place for place in (target, *target.parents) if place.exists())
                with scratch_folder(target.parent if kind == "file" else nearest):
                    pass


def _existing(inputs: Iterable[AnyPath | None]) -> list[Path]:
    paths = (Path("/dev/stdin" if path == "-" else path) for path in inputs if path is not None)
    return list(filter(os.path.exists, paths))


def _check_not_input(path: Path, sources: list[Path]) -> None:
    above = path.resolve().parents
    if any(source.samefile(path) or source.resolve() in above for source in sources):
        raise NidsError(f"{path}: is among the inputs; write the output somewhere else")


def _check_replaceable(path: Path, kind: str, sources: list[Path]) -> None:
    if path.is_dir() == (kind == "file"):
        raise NidsError(f"{path}: is {'' if kind == 'file' else 'not '}a folder")
    if kind == "folder" and (held := [source for source in sources if path.resolve() in source.resolve().parents]):
        raise NidsError(f"{path}: holds the input {held[0]}; write the output somewhere else")
    # `--output *.pcap` is one slip away, and a capture cannot be made again.
    if kind == "file" and _CAPTURE_NAME.search(path.name):
        raise NidsError(f"{path}: is named like a capture, and will not be replaced")


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor, which is written to and never replaced."""
    descriptor = str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))
    return descriptor or (os.path.exists(path) and not path.is_file() and not path.is_dir())  # noqa: PTH110


def _move(draft: Path, target: Path) -> None:
    if target.is_file():
        shutil.copymode(target, draft)  # a report that was private stays private
    draft.replace(target)


@contextmanager
def _explained(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        pass  # the reader has all that it wants
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise NidsError(f"{path}: cannot be written: {cause.lower()}") from error
