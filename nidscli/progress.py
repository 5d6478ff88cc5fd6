"""How library code reports long work without printing."""

from collections.abc import Callable

# Called with the step's name, the amount done and the total (None where unknown). Safe to call from any thread.
Progress = Callable[[str, float, float | None], None]


def no_progress(step: str, done: float, total: float | None) -> None:
    """Ignore progress."""
