"""A table of figures, made once for both the terminal and a page (templates/grids.html)."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nidscli.text import printable

_NARROW_HEADING = 12


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the rest are numbers


def print_grid(console: Console, grid: Grid) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    too_wide = sum(max(map(len, column)) + 2 for column in zip(grid.header, *grid.rows, strict=False)) > console.width
    for number, heading in enumerate(map(printable, grid.header)):
        is_text = number < grid.text_columns
        # Headings give way before names do, and the further the more columns there are.
        room = min(_NARROW_HEADING, console.width // len(grid.header) - 2)
        lines = textwrap.fill(heading, max(room, 1), break_long_words=False) if too_wide else heading
        table.add_column(lines, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(f"\n{printable(grid.title)}", style="bold"))
    console.print(table)
