"""Results go to standard output; messages and progress go to standard error."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from nidscli.errors import NidsError
from nidscli.files import atomic_file
from nidscli.progress import Progress, no_progress
from nidscli.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_LOGGED_EVERY_S = 15


@dataclass
class Verbosity:
    quiet: bool = False
    debug: bool = False
    was_cut_off: bool = False  # the reader of standard output closed it before the end


verbosity = Verbosity()


def say(message: str) -> None:
    """A message that --quiet turns off."""
    if not verbosity.quiet:
        warn(message)


def warn(message: str) -> None:
    """A message that is always shown."""
    if sys.stderr is None:  # closed by the caller; print would fall back to standard output
        return
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


@contextmanager
def results(output: Path | None = None) -> Iterator[TextIO]:
    """Where a result is written: the file `output`, atomically, or else standard output.

    A reader that closes the pipe ends the block quietly, so the command still exits with its own status.
    """
    if output is not None and str(output) != "-":
        with atomic_file(output) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    if sys.stdout is None:
        raise NidsError("standard output is closed; name a file with --output")
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        verbosity.was_cut_off = True
        if not isinstance(error, BrokenPipeError):
            raise NidsError(f"standard output cannot be written: {str(error.strerror or error).lower()}") from error


@contextmanager
def rich_results(output: Path | None = None) -> Iterator["Console"]:
    """`results` as a Rich console that reads no markup; style with `rich.text.Text`."""
    from rich.console import Console

    with results(output) as stream:
        width = None if stream.isatty() else int(os.environ.get("COLUMNS") or 80)
        console = Console(file=stream, width=width, markup=False, emoji=False, highlight=False)
        with console.capture() as captured:  # on a closed pipe Rich itself would exit with status 1
            yield console
        stream.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar on a terminal, and elsewhere a line now and then. It also says when code has to be compiled."""
    if verbosity.quiet:
        yield no_progress
        return
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    with _announce_compiling(), (_bar if on_terminal else _log)() as progress:
        yield progress


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}", markup=False), rich.BarColumn(), rich.TaskProgressColumn()
    bar = rich.Progress(
        *columns, rich.TimeElapsedColumn(), console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    lock = threading.Lock()
    shown: dict[str, rich.TaskID] = {}

    def progress(step: str, done: float, total: float | None) -> None:
        with lock:
            if step not in shown:
                for earlier in shown.values():
                    bar.remove_task(earlier)
                shown.clear()
                shown[step] = bar.add_task(printable(step), total=total)
            bar.update(shown[step], completed=done, total=total)

    with bar:
        yield progress


@contextmanager
def _log() -> Iterator[Progress]:
    last = time.monotonic()

    def progress(step: str, done: float, total: float | None) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOGGED_EVERY_S:
            last = time.monotonic()
            say(f"{step}: {done / total:.0%}" if total else step)

    yield progress


@contextmanager
def _announce_compiling() -> Iterator[None]:
    from numba.core import event

    class Announcer(event.Listener):
        first = threading.Lock()

        def on_start(self, _: event.Event) -> None:  # not called for code that is loaded from the cache
            if self.first.acquire(blocking=False):
                say("Compiling for this machine. That is done once, and later runs start at once.")

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


def _discard(stream: TextIO) -> None:
    """Python flushes its streams as it exits, and would complain of this one again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
