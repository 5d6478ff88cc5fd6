"""`nids attack` in a terminal."""

from dataclasses import replace

from rich.console import Console
from rich.text import Text

from nidscli.report.attack_document import (
    TERMS,
    AttackDocument,
    eps_headline,
    eps_in_plain_units,
    gate_verdict,
    grids,
    headline,
    subject,
)
from nidscli.report.grids import print_grid
from nidscli.text import printable

_FEATURES_SHOWN = 6


def print_attack(console: Console, document: AttackDocument) -> None:
    console.print(Text(f"{printable(headline(document))}.", style="bold"))
    console.print(Text(printable(subject(document)), style="dim"))
    tables = grids(document)
    if "traffic" in tables:
        print_grid(console, tables.pop("traffic"))
    if headline(document) != eps_headline(document):
        console.print(Text(f"\n{eps_headline(document)}.", style="bold"))
    console.print(eps_in_plain_units(document))
    for name, grid in tables.items():
        print_grid(console, replace(grid, rows=grid.rows[:_FEATURES_SHOWN]) if name == "features" else grid)
    console.print("", *(Text(f"{term}: {meaning}", style="dim") for term, meaning in TERMS), sep="\n")

    closing = [Text(f"Note: {printable(note)}", style="dim") for note in document.notes]
    closing += [Text(f"Warning: {printable(warning)}", style="yellow") for warning in document.warnings]
    if document.gate:
        closing.append(Text(gate_verdict(document), style="bold green" if document.gate.passed else "bold red"))
    if closing:
        console.print("", *closing, sep="\n")
