"""The failures that a user can mend. The command line prints each as one line and exits with status 2."""

from os import PathLike


class NidsError(Exception):
    """Wrong usage, or a failure whose message says all that the user needs."""


class InputError(NidsError):
    """A file that cannot be read; the only error that a reader raises."""

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(str(path), cause)
        self.path, self.cause = str(path), cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class ModelError(NidsError):
    """A saved model that is missing, damaged, too new, or unfit for the input."""
