"""Numbers in words, and hostile text (from a capture, a log or a file name) kept plain wherever it is shown."""

import re
from collections.abc import Sequence
from datetime import datetime

_FORMULA = re.compile(r'(^|;)(?=[ "]*[=+\-@])')  # in much of the world, a spreadsheet also cuts cells at a semicolon


def printable(text: object) -> str:
    """Control characters, direction overrides and undecodable bytes become visible escapes such as \\x1b."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def encodable(text: str) -> str:
    """A file's name need not be valid UTF-8, but JSON must be."""
    return text.encode(errors="backslashreplace").decode()


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet does not take for a formula."""
    return _FORMULA.sub(r"\1'", printable(text))


def amount(count: float, noun: str) -> str:
    """1 port, 1,994 ports"""
    plural = "" if round(count) == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,.0f} {noun}{plural}"


def percent(share: float) -> str:
    """Rounded, but never to all or nothing."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= 2 * scale:
            return f"{_figure(count / scale)} {unit}"
    return amount(count, "byte")


def span(milliseconds: float) -> str:
    for unit, scale, least in (("days", 86_400_000, 2), ("h", 3_600_000, 2), ("min", 60_000, 2), ("s", 1000, 1)):
        if milliseconds >= least * scale:
            return f"{_figure(milliseconds / scale)} {unit}"
    return f"{milliseconds:.0f} ms" if milliseconds >= 1 else "under 1 ms"


def clock(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def listing(shown: Sequence[str], total: int | None = None) -> str:
    """a, b and c; or a, b and 7 more, where `total` is larger than what is shown"""
    items = [*shown, f"{total - len(shown):,} more"] if total and total > len(shown) else list(shown)
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def shortened(text: str, longest: int) -> str:
    """Both ends are kept, since a name is known by its last part and a path by its first."""
    return text if len(text) <= longest else f"{text[: longest * 3 // 5]}...{text[3 - longest * 2 // 5 :]}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}".removesuffix(".0")
