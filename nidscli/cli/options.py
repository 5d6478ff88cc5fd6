"""Options that several commands share. Nothing heavy is imported here, since `--help` loads it."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from nidscli.cli.console import verbosity
from nidscli.errors import NidsError

_LEAST_UNIX_DIGITS = 9  # 20260302 is a date


def _set_quiet(value: bool) -> None:
    verbosity.quiet |= value


def _set_debug(value: bool) -> None:
    verbosity.debug |= value


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    with suppress(ValueError):
        if offset := datetime.strptime(name.upper().removeprefix("UTC") or "Z", "%z").tzinfo:
            return offset
    if known := next((zone for zone in available_timezones() if zone.lower() == name.lower()), None):
        return ZoneInfo(known)
    raise BadParameter(f"{name!r} is not a zone such as Europe/Berlin, or an offset such as +02:00")


def period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    start, end = _time("--since", since), _time("--until", until)
    if start and end and start >= end:
        raise NidsError("--since must be earlier than --until")
    return start, end


def _time(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if ((seconds := text.partition(".")[0]).isdigit() and len(seconds) >= _LEAST_UNIX_DIGITS) or text == "0":
            return datetime.fromtimestamp(float(text), UTC)
        moment = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
    except (ValueError, OverflowError, OSError) as error:
        raise NidsError(f"{option}: {text!r} is neither a time like 2026-03-02T09:15:00Z nor Unix seconds") from error
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT...", help="Captures, NetFlow or flow logs: files, folders, or - for standard input."),
]
Model = Annotated[str, Option("--model", metavar="NAME|DIR", help="A shipped model's name, or a saved model's folder.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option("--device", help="auto uses CUDA where it really works.")]
Format = Annotated[Literal["table", "json"], Option("--format", help="How the result is written.")]
Html = Annotated[Path | None, Option("--html", metavar="FILE", help="Also write a self-contained HTML report.")]
Meter = Annotated[
    Literal["auto", "nfstream", "compiled"],
    Option("--meter", help="What turns packets into flows."),
]
InputFormat = Annotated[
    str | None,
    Option("--input-format", metavar="FORMAT", help="Read the input as this format, whatever its content suggests."),
]
ColumnMap = Annotated[
    Path | None,
    Option("--column-map", metavar="FILE", help="Names the columns of an unfamiliar table."),
]
Timezone = Annotated[
    tzinfo | None,
    Option("--timezone", metavar="ZONE", parser=_zone, help="The zone of times that a log writes without one."),
]
Password = Annotated[
    str | None,
    Option("--password", metavar="TEXT", envvar="NIDS_PASSWORD", help="Opens encrypted zip files."),
]
Since = Annotated[str | None, Option(metavar="TIME", help="From this time: 2026-03-02T09:15 (UTC), or Unix seconds.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time.")]
Force = Annotated[bool, Option("--force", help="Replace files that are not earlier outputs.")]
Cluster = Annotated[
    str | None,
    Option("--cluster", metavar="ADDRESS", help="Have a Dask cluster read the files; local starts one on loopback."),
]
# These two take effect through their callbacks: a command only has to list them.
Quiet = Annotated[bool, Option("--quiet", "-q", callback=_set_quiet, help="No progress or messages.")]
Debug = Annotated[bool, Option("--debug", callback=_set_debug, help="Show the traceback of a failure.")]
