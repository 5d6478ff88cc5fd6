"""`nids attack` in a terminal."""

from dataclasses import replace

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nidscli.report.attack_document import (
    AttackDocument,
    Grid,
    eps_in_plain_units,
    gate_verdict,
    grids,
    headline,
    subject,
)
from nidscli.text import printable

_FEATURES_SHOWN = 6


def print_attack(console: Console, document: AttackDocument) -> None:
    console.print(Text(f"{headline(document)}.", style="bold"))
    console.print(Text(printable(subject(document)), style="dim"))
    console.print(eps_in_plain_units(document))
    for name, grid in grids(document).items():
        _print_grid(console, replace(grid, rows=grid.rows[:_FEATURES_SHOWN]) if name == "features" else grid)

    closing = [Text(f"Note: {printable(note)}", style="dim") for note in document.notes]
    closing += [Text(f"Warning: {printable(warning)}", style="yellow") for warning in document.warnings]
    if document.gate:
        closing.append(Text(gate_verdict(document), style="bold green" if document.gate.passed else "bold red"))
    if closing:
        console.print("", *closing, sep="\n")


def _print_grid(console: Console, grid: Grid) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for number, heading in enumerate(grid.header):
        is_text = number < grid.text_columns
        table.add_column(heading, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(f"\n{grid.title}", style="bold"))
    console.print(table)
