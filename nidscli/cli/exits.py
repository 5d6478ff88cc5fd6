"""Exit statuses, and how each kind of failure becomes one line and one of them."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from importlib.util import find_spec

import typer

from nidscli.cli.console import verbosity, warn
from nidscli.errors import InputError, NidsError
from nidscli.text import printable

_EXTRAS = {
    "train": ("torch", "torch_geometric", "onnx", "onnxscript", "safetensors", "sklearn", "lightgbm", "matplotlib"),
    "cluster": ("distributed", "cryptography"),
}


class Status(IntEnum):
    OK = 0
    FINDINGS = 1
    FAILURE = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


def require_extra(extra: str, needed_by: str) -> None:
    """Say how to install an optional part, before importing it fails."""
    if not all(map(find_spec, _EXTRAS[extra])):
        raise NidsError(f"{needed_by} needs the {extra} extra; in a clone of nids, run: pip install '.[{extra}]'")


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Left to itself, Python ends an unexpected exception with status 1, which a playbook would read as findings."""
    try:
        yield
    except (typer.Exit, typer.TyperException):
        raise
    except (Exception, KeyboardInterrupt) as error:
        if verbosity.debug:
            traceback.print_exception(error)
        if _interrupted(error):
            warn("nids: interrupted")
            raise typer.Exit(Status.INTERRUPTED) from error
        for line in f"nids: {_describe(error)}".split("\n"):
            warn(line)
        raise typer.Exit(Status.FAILURE) from error


def _interrupted(error: BaseException | None) -> bool:
    """Extension modules wrap a Ctrl-C that reaches them in an error of their own."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _interrupted(error.__context__))


def _describe(error: BaseException) -> str:
    if isinstance(error, InputError):  # its cause may go on to show an example
        return f"{printable(error.path)}: {error.cause}"
    text = " ".join(str(error).split("\n"))
    if isinstance(error, NidsError):
        return text
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{printable(error.filename)}: {error.strerror.lower()}" if error.filename else error.strerror.lower()
    return f"unexpected {type(error).__name__}: {text}" + ("" if verbosity.debug else " (--debug shows where)")
