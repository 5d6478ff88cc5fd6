"""Outputs that appear whole, destroy nothing and leak nothing; and scratch folders that outlive no run."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nidscli.errors import InputError, NidsError

SCRATCH_PREFIX = ".nids-scratch-"
_LOCK = ".lock"
_NO_GROUP = -1
_LARGEST_TOML = 4 << 20

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Output:
    """What one option writes. `is_earlier` knows an earlier output of that option: see earlier_outputs.py."""

    path: AnyPath | None  # None if the option was not given
    is_earlier: Callable[[Path], bool] = lambda path: False  # asked of files, not of folders
    # For `atomic_file`, `atomic_folder` or `atomic_files_in`; or a case, which may lie in a folder of inputs.
    kind: Literal["file", "folder", "added to", "case"] = "file"


@dataclass(frozen=True)
class _Audience:
    """Who besides the owner may read all of some files."""

    everybody: bool = True
    groups: frozenset[int] = frozenset()  # or else those who are in all of these

    def limited_by(self, status: os.stat_result, right: int) -> "_Audience":
        """`right` is the bit that gives the others access: to read a file, or to enter a folder."""
        if status.st_mode & right:
            return self
        group = frozenset([status.st_gid if status.st_mode & right << 3 else _NO_GROUP])
        return _Audience(False, self.groups | group)

    def permissions(self, group: int) -> int:
        return 0o777 if self.everybody else 0o770 if self.groups == {group} else 0o700


@dataclass(frozen=True)
class _Guard:
    is_earlier: Callable[[Path], bool]
    force: bool
    inputs: list[Path]
    audience: _Audience


_guards: dict[Path, _Guard] = {}  # by real path: what `guard_outputs` decided, for when the output is written


def read_toml(path: AnyPath) -> dict[str, Any]:
    import tomllib

    try:
        with Path(path).open("rb") as file:
            content = file.read(_LARGEST_TOML + 1)
        if len(content) > _LARGEST_TOML:
            raise InputError(path, f"a TOML file may hold at most {_LARGEST_TOML >> 20} MiB")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(path, (error.strerror or str(error)).lower()) from error
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"not a TOML file in UTF-8: {error}") from error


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
    with explained(path):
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
    with explained(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as scratch:
            (draft := scratch / "new").mkdir()
            yield draft
            for part in (draft, *draft.rglob("*")):
                restrict(part, target)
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
    with explained(path):
        if not Path(path).is_dir():
            Path(path).mkdir(parents=True, exist_ok=True)
            restrict(Path(path), Path(path))
        with scratch_folder(Path(path)) as scratch:
            yield scratch
            moves = {draft: Path(path) / draft.name for draft in sorted(scratch.iterdir())}
            sources, guard = _existing(inputs), _guards.get(Path(path).resolve())
            for target in filter(Path.exists, moves.values()):
                _check_not_input(target, sources)
                if guard:
                    _check_file(target, guard)
            for draft, target in moves.items():
                _move(draft, target)


def guard_outputs(
    inputs: Iterable[AnyPath | None],
    outputs: Iterable[Output],
    *,
    force: bool = False,
    also_read: Iterable[AnyPath | None] = (),
) -> None:
    """Fail, before long work starts, if an output could not be written or would destroy something. None is skipped.

    When the outputs are written, they are made no more readable than `inputs`. `also_read` are files such as settings
    and models, which are never replaced either, but hold no traffic.
    """
    traffic, taken = _existing(inputs), set()
    sources = traffic + _existing(also_read)
    for output in outputs:
        if output.path is None or (
            output.kind == "file" and (str(output.path) == "-" or _is_stream(Path(output.path)))
        ):
            continue
        path = Path(output.path)
        with explained(path):
            if (target := Path(os.path.realpath(path))) in taken:
                raise NidsError(f"{path}: named for two outputs")
            taken.add(target)
            _guards[target] = guard = _Guard(output.is_earlier, force, sources, _audience(traffic, target))
            if target.exists():
                _check_replaceable(path, output.kind, guard)
            nearest = next(place for place in (target, *target.parents) if place.exists())
            with scratch_folder(target.parent if output.kind == "file" else nearest):
                pass


def check_added(path: Path) -> None:
    """Fail now if this file, which will join a guarded folder, may not be replaced."""
    if path.exists():
        _check_file(path, _guards[path.parent.resolve()])


def _audience(inputs: list[Path], output: Path) -> _Audience:
    """A closed folder above an input hides it too, unless the output is in that folder as well."""
    audience, above_output = _Audience(), set(output.parents)
    for source in inputs:
        closed = set(source.resolve().parents) - above_output if source.is_file() or source.is_dir() else ()
        for path in (*closed, source, *(source.rglob("*") if source.is_dir() else ())):
            with suppress(OSError):  # its reader will say so
                status = path.stat()
                audience = audience.limited_by(status, stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH)
    return audience


def _existing(inputs: Iterable[AnyPath | None]) -> list[Path]:
    """With the links inside the folders among them, since those lead to inputs that lie elsewhere."""
    paths = (Path("/dev/stdin" if path == "-" else path) for path in inputs if path is not None)
    found, entered = list(filter(os.path.exists, paths)), set()
    for path in found:  # it grows
        if path.is_dir() and path.resolve() not in entered:
            entered.add(path.resolve())
            found += filter(os.path.exists, filter(os.path.islink, path.rglob("*")))
    return found


def _check_not_input(path: Path, sources: list[Path]) -> None:
    above = path.resolve().parents
    if any(source.samefile(path) or source.resolve() in above for source in sources):
        raise NidsError(f"{path}: is among the inputs; write the output somewhere else")


def _check_replaceable(path: Path, kind: str, guard: _Guard) -> None:
    if kind == "file":
        _check_file(path, guard)
        return
    if kind != "case":
        _check_not_input(path, guard.inputs)
    if not path.is_dir():
        raise NidsError(f"{path}: is not a folder")
    if kind == "folder" and (held := [one for one in guard.inputs if path.resolve() in one.resolve().parents]):
        raise NidsError(f"{path}: holds the input {held[0]}; write the output somewhere else")


def _check_file(path: Path, guard: _Guard) -> None:
    _check_not_input(path, guard.inputs)
    if path.is_dir():
        raise NidsError(f"{path}: is a folder")
    # `--html conn.*.log` is one slip away, and evidence cannot be made again.
    with suppress(ValueError, RecursionError, OSError):  # not even the right kind of file
        if guard.force or not path.stat().st_size or guard.is_earlier(path):
            return
    raise NidsError(f"{path}: exists, and is not an earlier output of this option; choose another name, or add --force")


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor, which is written to and never replaced."""
    descriptor = str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))
    return descriptor or (os.path.exists(path) and not path.is_file() and not path.is_dir())  # noqa: PTH110


def _move(draft: Path, target: Path) -> None:
    if target.is_file():
        shutil.copymode(target, draft)  # a report that was private stays private
    restrict(draft, target)
    draft.replace(target)


def restrict(draft: Path, target: Path) -> None:
    """Take from `draft` what permissions the inputs of `target` do not give."""
    target = target.resolve()
    if guard := next(filter(None, map(_guards.get, (target, *target.parents))), None):
        status = draft.stat()
        if (mode := stat.S_IMODE(status.st_mode)) & ~(allowed := guard.audience.permissions(status.st_gid)) & 0o777:
            with suppress(PermissionError):  # a file system without permissions, such as FAT
                draft.chmod(mode & allowed)


@contextmanager
def explained(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        pass  # the reader has all that it wants
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise NidsError(f"{path}: cannot be written: {cause.lower()}") from error
