"""`nids train`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from nidscli.bundled import SAMPLES
from nidscli.cli import options
from nidscli.cli.console import say, show_progress, warn
from nidscli.cli.evaluate import exit_if_incomplete, show
from nidscli.cli.exits import require_extra
from nidscli.errors import NidsError

if TYPE_CHECKING:
    import torch

    from nidscli.flows.accounting import InputAccount
    from nidscli.scoring.model import SavedModel


def train(
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]...", help="Labelled tables or logs, or manifests of captures. [default: the sample]"),
    ] = None,
    arch: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="ah-eat, sage-transformer or ccnn-bilstm; or a baseline: e-graphsage, e-gcn, anomal-e, mlp, gcn, gat, "
            "graphsage, transformer, cnn-bilstm. [default: ah-eat]",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the model is saved.")] = Path("nids-model"),
    split: Annotated[
        Literal["source", "time", "random"] | None,
        Option(help="[default: source for a manifest, time for a table with times, or else random]"),
    ] = None,
    features: Annotated[
        Literal["common", "all"] | None,
        Option(help="common can scan any input; all adds a dataset's own columns. [default: common, if it has them]"),
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="DATA", help="Test on this, and hold no test flows out. May be repeated.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", min=0, max=2**32 - 1, help="[default: 0]")] = None,
    paper: Annotated[bool, Option("--paper", help="The architecture as it was published.")] = False,
    balance: Annotated[
        Literal["none", "weights", "oversample", "egan"] | None, Option(help="How rare classes get a larger say.")
    ] = None,
    parent: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Adapt this model, instead of starting afresh.")
    ] = None,
    benign: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="With --from: traffic that holds no attack, to stop alarms on. May be repeated."),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings in TOML, such as `epochs = 20` or `attention = false`.")
    ] = None,
    cross_validate: Annotated[
        bool,
        Option("--cross-validate", help="For a manifest: test on each fold of sources in turn, then train on all."),
    ] = False,
    keep_folds: Annotated[
        Path | None, Option(metavar="DIR", help="Cross-validate, and also save each fold's model in DIR.")
    ] = None,
    folds: Annotated[
        str | None,
        Option(metavar="N[,N...]", help="Cross-validate on these folds only, and save the first one's model."),
    ] = None,
    seal_fold: Annotated[
        int | None, Option(metavar="N", help="Leave this fold of the manifest out of everything; it is not even read.")
    ] = None,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Keep read captures and augmented samples here, for later runs.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from where the same command was stopped.")] = False,
    force: Annotated[bool, Option("--force", help="Replace the model in DIR.")] = False,
    trees: Annotated[bool, Option(help="Also train gradient-boosted trees, to compare with.")] = True,
    output_format: options.Format = "table",
    device: options.Device = "auto",
    meter: options.Meter = "auto",
    how: options.HowToRead = options.AS_FOUND,
) -> None:
    """Train and save a model, and score it on the test split.

    \b
    Examples:
      nids train
      nids train manifest.csv --out my-model
      nids train KDDTrain+.txt --test KDDTest+.txt --arch ccnn-bilstm
      nids train --from default --benign last-week.pcap --out site
      nids train labelled.csv --from default --out site
    """
    require_extra("train", "nids train")
    tested_folds = _parse_folds(folds)
    if not data and not benign:
        data = [str(SAMPLES / "manifest.csv")]
        say("No DATA given, so this trains on the small labelled sample that is installed with nids.")
    with show_progress() as progress:
        progress("Loading torch", 0, None)
        from nidscli.report.model_documents import CardDocument
        from nidscli.report.model_terminal import next_command, print_trained
        from nidscli.scoring.model import load_model
        from nidscli.training.cache import Cache
        from nidscli.training.dataset import DataReader
        from nidscli.training.devices import on_device
        from nidscli.training.pipeline import train_model
        from nidscli.training.request import Request, stopped_runs
        from nidscli.training.settings import chosen_settings

        reading = how.options(meter=meter)
        request = Request(
            data=data or (),
            test=test or (),
            out=out,
            settings=chosen_settings(config, arch=arch, paper=paper or None, seed=seed, balance=balance),
            split=split,
            features=features,
            parent=load_model(parent) if parent else None,
            benign=benign or (),
            reader=DataReader(options=reading, cache=Cache(cache), sealed_fold=seal_fold),
            trees=trees,
            cross_validate=cross_validate or keep_folds is not None or bool(tested_folds),
            folds=tested_folds,
            keep_folds=keep_folds,
            resume=resume,
            force=force,
        )
        if resume and not stopped_runs(out):
            say(f"There is no checkpoint for {out}, so training starts from the beginning.")
        earlier = stopped_runs(out)

        def run(where: "torch.device") -> "tuple[SavedModel, list[InputAccount]]":
            # After a GPU has failed, the CPU goes on from its checkpoints.
            return train_model(replace(request, device=where, resume=resume or stopped_runs(out) != earlier), progress)

        try:
            model, accounts = on_device(device, run, warn)
        except KeyboardInterrupt:
            if stopped_runs(out):
                say("Repeat the command with --resume to go on from the last checkpoint.")
            raise
    document = CardDocument.of(model, f"torch:{model.description.card.trained_on}")
    show(document, output_format, print_trained)
    if output_format == "json":
        say(next_command(document))
    exit_if_incomplete(accounts)


def _parse_folds(text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(item) for item in text.replace(",", " ").split() or [text]]
    except ValueError:
        raise NidsError(f"--folds takes numbers such as 2 or 1,2,5, and not {text!r}") from None
