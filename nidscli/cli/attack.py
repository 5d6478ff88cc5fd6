"""`nids attack`"""

import math
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from nidscli.cli import options
from nidscli.cli.console import say, show_progress, warn
from nidscli.cli.evaluate import save_page, show
from nidscli.cli.exits import Status, require_extra
from nidscli.cli.flows import warn_of_unread
from nidscli.errors import NidsError

_LARGEST_EPS = 100  # no standardised feature has so wide a range


def attack(
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA", help="Labelled tables, manifests or plain captures. Default: the sample."),
    ] = None,
    model: options.Model = "default",
    eps: Annotated[
        list[str] | None,
        Option(
            "--eps",
            metavar="EPS[,EPS...]",
            help="The most that a feature may move, in standard deviations; a list gives a curve.  [default: 0.05]",
        ),
    ] = None,
    steps: Annotated[int, Option("--steps", min=1, metavar="N", help="Of BIM and of each run of PGD.")] = 10,
    restarts: Annotated[int, Option("--restarts", min=1, metavar="N", help="Runs of PGD, from random starts.")] = 2,
    max_evasion: Annotated[
        float | None,
        Option("--max-evasion", metavar="RATE", help="Exit with 1 if any eps gives a higher evasion rate (0 to 1)."),
    ] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Of all random choices.")] = 0,
    output_format: options.Format = "table",
    html: options.Html = None,
    force: options.Force = False,
    device: options.Device = "auto",
    meter: options.Meter = "auto",
    how: options.HowToRead = options.AS_FOUND,
) -> None:
    """Check how easily a model is fooled. It changes flows and events in memory, and sends nothing.

    \b
    Examples:
      nids attack
      nids attack capture.pcap --eps 0.05,0.2,1 --html robustness.html
      nids attack labelled.csv --model site --max-evasion 0.01
    """
    require_extra("train", "nids attack")
    bounds = [_parse_eps(item) for text in eps or ["0.05"] for item in text.replace(",", " ").split() or [text]]
    if max_evasion is not None and not 0 <= max_evasion <= 1:
        raise NidsError(f"--max-evasion is a rate from 0 to 1, such as 0.01 for 1%, and not {max_evasion:g}")

    from nidscli import earlier_outputs
    from nidscli.bundled import SAMPLES
    from nidscli.files import Output, guard_outputs
    from nidscli.flows.labelled import read_labelled
    from nidscli.scoring.model import load_model
    from nidscli.scoring.scorer import Scorer

    saved = load_model(model)
    description = saved.description
    if not data:
        data = [str(SAMPLES / "manifest.csv")]
        say("No DATA given, so this checks the model on the labelled sample that is installed with nids.")
    page = Output(html, earlier_outputs.attack_page)
    guard = partial(guard_outputs, outputs=[page], force=force, also_read=[how.column_map, saved.folder])
    guard(data)
    scorer = Scorer(saved, device)
    reading = how.options(
        meter=meter,
        keep_own_columns=bool(description.inputs.own),
    )
    with show_progress() as progress:
        captures = read_labelled(data, reading, progress)
        accounts = [account for capture in captures for account in capture.accounts]
        guard([*data, *(account.path for account in accounts)])  # a manifest names further inputs
        for capture in captures:
            description.inputs.check(capture.table)
        progress("Loading torch", 0, None)

        from nidscli.report.attack_document import AttackDocument, CheckedInput, Effort, Gate
        from nidscli.report.attack_terminal import print_attack
        from nidscli.report.envelope import ModelStamp
        from nidscli.robustness.assessment import assess
        from nidscli.robustness.problem_space import Pipeline
        from nidscli.robustness.worst_case import Settings
        from nidscli.training.devices import on_device
        from nidscli.training.saving import load_network

        pipeline = Pipeline(score=scorer.score, decision=description.decision, classes=description.classes)
        settings = Settings(eps=bounds, steps=steps, restarts=restarts, seed=seed)
        captures = [capture.in_content_order() for capture in captures]
        assessment, where = on_device(
            device,
            lambda where: (assess(load_network(saved, where), pipeline, captures, settings, progress), where),
            warn,
        )
    document = AttackDocument(
        **dict(assessment),
        model=ModelStamp(name=description.name, sha256=saved.sha256, provider=scorer.provider),
        inputs=[CheckedInput(path=each.name, flows=len(each.table), complete=each.complete) for each in captures],
        effort=Effort(steps=steps, restarts=restarts, seed=seed, device=where.type),
        gate=None if max_evasion is None else Gate.of(assessment, max_evasion),
    )
    if html:
        from nidscli.report.attack_page import attack_page

        save_page(attack_page(document), html)
    if scorer.runtime.fallback:
        warn(scorer.runtime.fallback)
    show(document, output_format, print_attack)
    warn_of_unread(accounts)
    if document.gate and not document.gate.passed:
        raise typer.Exit(Status.FINDINGS)
    if not all(capture.complete for capture in captures):
        raise typer.Exit(Status.INCOMPLETE)


def _parse_eps(text: str) -> float:
    try:
        eps = float(text)
    except ValueError:
        eps = math.nan
    if not 0 <= eps <= _LARGEST_EPS:
        raise NidsError(f"--eps takes numbers from 0 to {_LARGEST_EPS}, such as 0.05 or 0.05,0.2,1, and not {text!r}")
    return eps
