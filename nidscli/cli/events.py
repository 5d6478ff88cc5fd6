"""`nids events`"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, get_args

from typer import Option

from nidscli.cli import options
from nidscli.cli.console import say, show_progress
from nidscli.cli.flows import TableFormat, end_with_accounts, table_file, table_format, tasks_of
from nidscli.earlier_outputs import column_names
from nidscli.errors import NidsError
from nidscli.files import Output, atomic_files_in, check_added, guard_outputs
from nidscli.text import amount

EventType = Literal["dns", "http", "tls", "ssh", "smb", "rpc", "login", "file", "address"]
_FIRST_COLUMNS = ["time_ms", "src_ip", "src_port", "dst_ip", "dst_port", "protocol", "community_id", "uid"]


def events(
    inputs: options.Inputs,
    event_type: Annotated[
        EventType | None, Option("--type", case_sensitive=False, help="The one type to write. [default: all]")
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE|DIR",
            help="With --type, a .csv, .parquet or .jsonl file; without, a folder. [default: standard output]",
        ),
    ] = None,
    output_format: Annotated[
        TableFormat | None, Option("--format", help="[default: by the file's name, or else csv]")
    ] = None,
    host: Annotated[
        list[str] | None, Option(metavar="ADDRESS|CIDR|NAME", help="Only events of this host; may be repeated.")
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    force: options.Force = False,
    how: options.HowToRead = options.AS_FOUND,
    cluster: options.Cluster = None,
) -> None:
    """List what the protocols said: look-ups, requests, logins, remote calls and files.

    A row is one transaction, from a capture or from the logs of Zeek or Suricata. Passwords and tokens are masked. The
    status is 3 if part of the input could not be read.

    \b
    Examples:
      nids events capture.pcap --type dns | head
      nids events capture.pcap --type file --host 10.0.0.5
      nids events zeek-logs/ --output events/ --format parquet
    """
    start, end = options.period(since, until)
    if event_type:
        chosen_format = output_format or table_format(output)
        guard_outputs(inputs, [Output(output, _is_event_table)], force=force, also_read=[how.column_map])
    elif output is None or str(output) == "-" or (output.suffix[1:] in get_args(TableFormat) and not output.is_dir()):
        raise NidsError(f"choose one --type ({', '.join(get_args(EventType))}), or a folder for all with --output DIR")
    else:
        chosen_format = output_format or "csv"
        guard_outputs(inputs, [Output(output, _is_event_table, "added to")], force=force, also_read=[how.column_map])
        for name in get_args(EventType):
            check_added(output / f"{name}.{chosen_format}")

    from nidscli.flows.event_filters import event_filter
    from nidscli.flows.read import read_inputs
    from nidscli.flows.write_events import write_segment_events

    with tasks_of(cluster) as tasks:
        read_options = how.options(
            meter="compiled",  # nfstream adds nothing to events
            unknown_dialogues=False,
            flows_needed=False,
            hash_files=event_type == "file",
            tasks=tasks,
        )
        with show_progress() as progress:
            reading = read_inputs(inputs, read_options, progress)
            write = partial(write_segment_events, reading, event_filter(reading, host or [], start, end), chosen_format)
        if event_type:
            with table_file(output, chosen_format) as file:
                counts: dict[str, int] = {event_type: write(event_type, file)}
        elif output:
            counts = _write_folder(write, output, chosen_format)
    if output:
        by_type = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        say(f"Wrote {amount(sum(counts.values()), 'event')} to {output}" + (f": {by_type}" if len(counts) > 1 else ""))
    if not any(account.packets or account.protocol_rows for account in reading.inputs):
        say("nids: flow records hold no events; those come from captures, and from Zeek's and Suricata's protocol logs")
    end_with_accounts(reading.inputs)


def _write_folder(write: Callable[[str, BinaryIO], int], folder: Path, chosen_format: TableFormat) -> dict[str, int]:
    """Gives the count of each type that has any events."""
    from nidscli.tasks.runner import side_by_side

    with atomic_files_in(folder) as drafts:

        def written(event_type: str) -> tuple[str, int]:
            with (drafts / f"{event_type}.{chosen_format}").open("wb") as file:
                return event_type, write(event_type, file)

        return {event_type: count for event_type, count in side_by_side(written, get_args(EventType), 4) if count}


def _is_event_table(path: Path) -> bool:
    return column_names(path)[: len(_FIRST_COLUMNS)] == _FIRST_COLUMNS
