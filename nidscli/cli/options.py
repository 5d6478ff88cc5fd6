"""Options that several commands share. Nothing heavy is imported here, since `--help` loads it."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import wraps
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from nidscli.cli.console import verbosity
from nidscli.errors import NidsError

if TYPE_CHECKING:
    from nidscli.flows.accounting import ReadOptions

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


def home_networks(values: list[str] | None) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(text.strip(), strict=False) for value in values or () for text in value.split(",")]
    except ValueError as error:
        raise NidsError(f"--home-net: {error}") from error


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
ListFormat = Annotated[
    Literal["table", "json", "csv"], Option("--format", case_sensitive=False, help="How the result is written.")
]
HomeNet = Annotated[
    list[str] | None,
    Option(metavar="CIDR", help="Your own networks; repeat it, or use commas. [default: the private ranges]"),
]
Since = Annotated[str | None, Option(metavar="TIME", help="From this time: 2026-03-02T09:15 (UTC), or Unix seconds.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time.")]
Force = Annotated[bool, Option("--force", help="Replace files that are not earlier outputs.")]
Cluster = Annotated[
    str | None,
    Option("--cluster", metavar="ADDRESS", help="Have a Dask cluster read the files; local starts one on loopback."),
]
# These two take effect through their callbacks.
Quiet = Annotated[bool, Option("--quiet", "-q", callback=_set_quiet, help="No progress or messages.")]
Debug = Annotated[bool, Option("--debug", callback=_set_debug, help="Show the traceback of a failure.")]


@dataclass(frozen=True, kw_only=True)
class HowToRead:
    """The options of every command that reads traffic, which it takes as its one parameter `how`."""

    input_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Read the input as this format, whatever its content suggests.")
    ] = None
    column_map: Annotated[Path | None, Option(metavar="FILE", help="Names the columns of an unfamiliar table.")] = None
    timezone: Annotated[
        tzinfo | None, Option(metavar="ZONE", parser=_zone, help="The zone of times that a log writes without one.")
    ] = None
    password: Annotated[
        str | None, Option(metavar="TEXT", envvar="NIDS_PASSWORD", help="Opens encrypted zip files.")
    ] = None

    def options(self, **others: Any) -> "ReadOptions":
        from nidscli.flows.accounting import ReadOptions

        return ReadOptions(**vars(self), **others)


AS_FOUND = HowToRead()


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer sees it: with the fields of HowToRead in place of `how`, and with --quiet and --debug."""
    own = dict(inspect.signature(command).parameters)
    of_reading = inspect.signature(HowToRead).parameters if own.pop("how", None) else {}
    switches = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=kind)
        for name, kind in (("quiet", Quiet), ("debug", Debug))
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        how = {"how": HowToRead(**{name: given[name] for name in of_reading})} if of_reading else {}
        command(**{name: given[name] for name in own}, **how)

    parameters = [*own.values(), *of_reading.values(), *switches]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
