"""`nids flows`, and the writing of the flow table, which `nids scan --flows` shares."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal, cast, get_args

import typer

from nidscli import earlier_outputs
from nidscli.cli import options
from nidscli.cli.console import results, say, show_progress, warn
from nidscli.cli.exits import Status, require_extra
from nidscli.errors import NidsError
from nidscli.files import Output, guard_outputs
from nidscli.text import amount, listing

if TYPE_CHECKING:
    from nidscli.flows.accounting import InputAccount
    from nidscli.flows.table import FlowTable
    from nidscli.flows.write import Added
    from nidscli.tasks.runner import Tasks

TableFormat = Literal["csv", "parquet", "jsonl"]


def flows(
    inputs: options.Inputs,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .csv, .parquet or .jsonl file. [default: standard output]"
        ),
    ] = None,
    output_format: Annotated[
        TableFormat | None, typer.Option("--format", help="[default: by the file's name, or else csv]")
    ] = None,
    force: options.Force = False,
    meter: options.Meter = "auto",
    how: options.HowToRead = options.AS_FOUND,
    cluster: options.Cluster = None,
) -> None:
    """Convert captures, NetFlow and logs to the flow table.

    A row is a two-way flow, under nfstream's column names. The status is 3 if part of the input could not be read.

    \b
    Examples:
      nids flows capture.pcap | head
      nids flows captures/ --output flows.parquet
      cat conn.log.gz | nids flows - --format jsonl
    """
    output_format = output_format or table_format(output)
    guard_outputs(inputs, [Output(output, earlier_outputs.flow_table)], force=force, also_read=[how.column_map])
    from nidscli.flows.read import read_inputs

    with tasks_of(cluster) as tasks:
        read_options = how.options(meter=meter, names_only=True, unknown_dialogues=False, tasks=tasks)
        with show_progress() as progress:
            reading = read_inputs(inputs, read_options, progress)
        save_tables(((segment.flows(), {}) for segment in reading.segments), output, output_format)
    if meter == "auto" and any(account.meter == "compiled" for account in reading.inputs):
        say("nids: nfstream did not run, so application_name and nDPI's other columns are empty; see --meter nfstream")
    if output:
        say(f"Wrote {amount(sum(map(len, reading.segments)), 'flow')} to {output}")
    end_with_accounts(reading.inputs)


def end_with_accounts(accounts: Sequence["InputAccount"]) -> None:
    """Say what is worth knowing about the inputs, and exit with status 3 if some traffic was not read."""
    for account in accounts:
        for note in account.notes:
            say(f"nids: {account.path}: {note}")
    if unzoned := [account.path for account in accounts if account.zone_unknown]:
        say(f"nids: {listing(unzoned[:1], len(unzoned))}: the times' zone is unknown; name it with --timezone")
    if duplicates := sum(account.duplicates for account in accounts):
        say(f"nids: {amount(duplicates, 'duplicate')} dropped")
    if unparsed := sum((account.unparsed for account in accounts), Counter[str]()):
        counts = ", ".join(f"{name} ({count:,})" for name, count in unparsed.most_common())
        say(f"nids: messages that could not be parsed, though their flows were read: {counts}")
    warn_of_unread(accounts)
    if not all(account.complete for account in accounts):
        raise typer.Exit(Status.INCOMPLETE)


def tasks_of(cluster: str | None) -> AbstractContextManager["Tasks"]:
    if cluster is None:
        from nidscli.tasks.runner import local_tasks

        return local_tasks()
    require_extra("cluster", "--cluster")
    from nidscli.tasks.cluster import cluster_tasks

    return cluster_tasks(cluster)


def table_format(path: Path | None) -> TableFormat:
    suffix = (path.suffix.lower().lstrip(".") if path else "") or "csv"
    if suffix not in get_args(TableFormat):
        raise NidsError(f"{path}: the name of a table must end in .csv, .parquet or .jsonl")
    return cast(TableFormat, suffix)


def save_tables(parts: Iterable[tuple["FlowTable", "Added"]], output: Path | None, output_format: TableFormat) -> None:
    from nidscli.flows.write import write_flow_parts

    with table_file(output, output_format) as file:
        write_flow_parts(parts, file, output_format)


@contextmanager
def table_file(output: Path | None, output_format: TableFormat) -> Iterator[BinaryIO]:
    with results(output) as stream:
        if output_format == "parquet" and stream.isatty():
            raise NidsError("Parquet is not text; name a file with --output")
        yield stream.buffer


def warn_of_unread(accounts: Iterable["InputAccount"]) -> None:
    for account in accounts:
        for problem in account.problems:
            warn(f"nids: incomplete: {account.path}: {problem}")
