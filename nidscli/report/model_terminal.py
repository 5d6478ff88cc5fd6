"""`train`, `evaluate`, `export` and `models` in a terminal."""

import shlex
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nidscli.report.grids import Grid, print_grid
from nidscli.report.model_documents import CardDocument, EvaluateDocument, ExportDocument, ModelsDocument
from nidscli.report.model_grids import classes_grid, data_grids, facts, result_grids, scores_grid
from nidscli.text import amount, listing, printable

_COARSE_AND_FINE = "Coarse is attack against benign; fine also names the class."


def print_trained(console: Console, document: CardDocument) -> None:
    _heading(console, f"Trained {document.arch} and saved it in {document.path}")
    for grid in result_grids(document):
        print_grid(console, grid)
    _notes(console, "Limits", document.limits)
    console.print()
    console.print(printable(next_command(document)), soft_wrap=True)


def next_command(document: CardDocument) -> str:
    # A bare name could be a shipped model's.
    folder = shlex.quote(document.path if "/" in document.path else f"./{document.path}")
    if any(name.startswith("own:") for name in document.features):
        return f"Use it on a table with the same columns: nids scan --model {folder} TABLE"
    return f"Use it: nids scan --model {folder} CAPTURE"


def print_card(console: Console, document: CardDocument) -> None:
    _heading(console, f"{document.model.name}: {document.summary}")
    _pairs(console, facts(document).items())
    _notes(console, "Limits", document.limits)
    for grid in (*result_grids(document), *data_grids(document)):
        print_grid(console, grid)


def print_models(console: Console, document: ModelsDocument) -> None:
    _pairs(console, ((model.name, f"{model.summary}. Finds {listing(model.classes)}.") for model in document.models))
    console.print(Text("\n`nids models NAME` shows a model's card.", style="dim"))


def print_evaluation(console: Console, document: EvaluateDocument) -> None:
    _heading(console, f"{document.model.name} on {amount(document.flows, 'labelled flow')}")
    console.print(Text(_COARSE_AND_FINE, style="dim"))
    print_grid(console, scores_grid("Scores", document, document.baselines))
    print_grid(console, classes_grid(document))
    _notes(console, "Notes", document.notes)


def print_export(console: Console, document: ExportDocument) -> None:
    _heading(console, f"Wrote {document.model.name} to {document.output}")
    if document.example:
        console.print(printable(f"One window's inputs and outputs are in {document.example}"))
    for title, ports in (("Inputs", document.inputs), ("Outputs", document.outputs)):
        rows = [[port.name, port.type, " x ".join(map(str, port.shape))] for port in ports]
        print_grid(console, Grid(title, ["name", "type", "shape"], rows, text_columns=3))
    rows = [[check.graph, f"{check.flows:,}", f"{check.difference:.1e}"] for check in document.parity]
    title = f"It scores the same in ONNX Runtime as in torch, within {document.tolerance:g}"
    print_grid(console, Grid(title, ["graph", "flows", "largest difference"], rows))


def _heading(console: Console, text: str) -> None:
    console.print(Text(printable(text), style="bold"))


def _pairs(console: Console, pairs: Iterable[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for pair in pairs:
        table.add_row(*(Text(printable(text)) for text in pair))
    console.print(table)


def _notes(console: Console, title: str, notes: list[str]) -> None:
    if notes:
        console.print()
        _heading(console, title)
        _pairs(console, (("-", note) for note in notes))
