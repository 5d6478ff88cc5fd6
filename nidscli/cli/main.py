"""The `nids` command. Each subcommand is a thin file beside this one, which imports heavy code only when it runs."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from nidscli import __version__
from nidscli.cli import attack, evaluate, events, export, flows, hosts, hunt, models, scan, train
from nidscli.cli.console import verbosity
from nidscli.cli.exits import Status, one_line_errors
from nidscli.cli.options import Debug, Quiet, with_shared_options
from nidscli.files import clear_leftovers


class _Commands(TyperGroup):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        verbosity.quiet = verbosity.debug = verbosity.was_cut_off = False
        return super().main(*args, **kwargs)

    def invoke(self, ctx: Any) -> Any:
        with one_line_errors():
            return super().invoke(ctx)


app = typer.Typer(
    name="nids",
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,  # plain help starts fast, and its examples can be pasted
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
for command in (
    scan.scan, flows.flows, events.events, hosts.hosts, hunt.hunt,
    train.train, evaluate.evaluate, attack.attack, export.export, models.models,
):  # fmt: skip
    app.command()(with_shared_options(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nids {__version__}")
        raise typer.Exit


@app.callback()
def nids(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Network forensics, offline: who attacked whom, how, and which flows show it.

    \b
    Examples:
      nids scan capture.pcap
      nids scan captures/ --html report.html --evidence evidence/
      nids flows capture.pcap --output flows.parquet
      nids events capture.pcap --type dns

    \b
    Exit status:
      0  all input was read, and nothing was found
      1  findings
      2  wrong usage, unreadable input or any other failure
      3  no findings, but part of the input could not be read
    """
    with suppress(FileNotFoundError):  # a machine without a temporary folder
        clear_leftovers()  # a killed run may have left a copy of its input


def run() -> None:
    # These unwind like Ctrl-C, so that drafts and child processes are cleared away. nohup's choice is respected.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(500_000)  # the imports make many objects and little garbage
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would search all installed packages for them
    # Typer would build every command's options, which takes as long as scoring a small capture.
    asked = [one for one in app.registered_commands if one.callback and [one.callback.__name__] == sys.argv[1:2]]
    app.registered_commands = asked or app.registered_commands
    try:
        app(prog_name="nids")
    except SystemExit as stop:
        if stop.code == Status.INTERRUPTED:
            os._exit(Status.INTERRUPTED)  # without waiting for threads that are deep in compiled code
        gc.freeze()  # collecting them all on the way out would take a quarter of a small scan
        raise
