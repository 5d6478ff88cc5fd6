"""`nids evaluate`, and the writing of a document, which the other commands about models share."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from nidscli import earlier_outputs
from nidscli.cli import options
from nidscli.cli.console import results, rich_results, say, show_progress, warn
from nidscli.cli.exits import Status, require_extra
from nidscli.cli.flows import warn_of_unread
from nidscli.files import Output, guard_outputs

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

    from nidscli.flows.accounting import InputAccount

Document = TypeVar("Document", bound="BaseModel")


def evaluate(
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Labelled tables or logs, or manifests.")],
    model: options.Model = "default",
    output_format: options.Format = "table",
    html: options.Html = None,
    force: options.Force = False,
    device: options.Device = "auto",
    meter: options.Meter = "auto",
    how: options.HowToRead = options.AS_FOUND,
) -> None:
    """Score a saved model on labelled data.

    Each flow is judged alone, at the model's thresholds. --html adds the confusion matrix, ROC and precision-recall
    curves, the training curves and a t-SNE of the embeddings.

    \b
    Examples:
      nids evaluate manifest.csv
      nids evaluate labelled.csv --model ./nids-model --html scores.html
    """
    require_extra("train", "nids evaluate")
    from nidscli.report.model_documents import EvaluateDocument
    from nidscli.report.model_terminal import print_evaluation
    from nidscli.scoring.model import load_model
    from nidscli.scoring.scorer import Scorer
    from nidscli.training.dataset import DataReader, tested_dataset
    from nidscli.training.detectors import predict
    from nidscli.training.evaluation import cautions
    from nidscli.training.metrics import majority, measure

    saved = load_model(model)
    description, page = saved.description, Output(html, earlier_outputs.evaluation_page)
    guard = partial(guard_outputs, outputs=[page], force=force, also_read=[how.column_map, saved.folder])
    guard(data)
    scorer = Scorer(saved, device)
    reading = how.options(meter=meter)
    reader = DataReader(options=reading).with_own_columns(bool(description.inputs.own))
    with show_progress() as progress:
        dataset = tested_dataset(reader.read(data, progress), description.classes, progress)
        guard([*data, *(account.path for account in dataset.accounts)])  # a manifest names further inputs
        predictions = predict(
            partial(scorer.score, progress=progress), dataset, description.classes, description.decision
        )
        document = EvaluateDocument.of(
            scorer,
            dataset,
            measure(predictions, dataset.names),
            {"majority": measure(majority(predictions.truth, predictions.truth), dataset.names)},
            [*dataset.notes, *cautions(scorer, dataset)],
        )
        if html:
            from nidscli.report.evaluation_page import EMBEDDED_FLOWS, evaluation_page
            from nidscli.training.evaluation import sample_embeddings

            progress("Drawing the plots", 0, None)
            embeddings = sample_embeddings(scorer, dataset, EMBEDDED_FLOWS)
            save_page(evaluation_page(document, predictions, embeddings, dataset.names, description.card.history), html)
    if scorer.runtime.fallback:
        warn(scorer.runtime.fallback)
    show(document, output_format, print_evaluation)
    exit_if_incomplete(dataset.accounts)


def show(document: Document, output_format: str, print_table: Callable[["Console", Document], None]) -> None:
    if output_format == "json":
        with results() as stream:
            stream.write(document.model_dump_json(indent=2) + "\n")
    else:
        with rich_results() as console:
            print_table(console, document)


def save_page(page: str, html: Path) -> None:
    with results(html) as stream:
        stream.write(page)
    say(f"Wrote {html}")


def exit_if_incomplete(accounts: Sequence["InputAccount"]) -> None:
    warn_of_unread(accounts)
    if not all(account.complete for account in accounts):
        raise typer.Exit(Status.INCOMPLETE)
