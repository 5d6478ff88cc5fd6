"""A table of figures, made once for both the terminal and a page (templates/grids.html)."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nidscli.text import printable


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the rest are numbers


def print_grid(console: Console, grid: Grid) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for number, heading in enumerate(grid.header):
        is_text = number < grid.text_columns
        table.add_column(
            printable(heading), justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold"
        )
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(f"\n{printable(grid.title)}", style="bold"))
    console.print(table)
