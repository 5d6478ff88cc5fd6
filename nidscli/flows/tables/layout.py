"""The description of a table: which column holds what, and in which units. A user's column map is one of these."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

from nidscli.errors import NidsError
from nidscli.flows.table import DIRECTIONS, PACKET_STATISTICS

FORMAT_VERSION_KEY, FORMAT_VERSION = "nids.flows.version", 1  # in the metadata of our Parquet files
MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
FLAG_NAMES = ("fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr")  # from the lowest bit up


def _each_way(*names: str) -> tuple[str, ...]:
    return tuple(f"{direction}_{name}" for direction in DIRECTIONS for name in names)


ADDRESS_FIELDS = ("src_ip", "dst_ip")
PORT_FIELDS = ("src_port", "dst_port")
TIME_FIELDS = ("start", "end")
LABEL_FIELDS = ("label", "class")
COUNT_FIELDS = ("packets", "bytes", *_each_way("packets", "bytes"))
FLAG_FIELDS = ("tcp_flags", *_each_way("tcp_flags"))
STATE_FIELDS = ("zeek_history", "zeek_state", "argus_state", "argus_direction")
STATISTIC_FIELDS = _each_way(*PACKET_STATISTICS)
WHOLE_FIELDS = (
    *("vlan_id", "icmp_type", "icmp_code", "icmp_type_and_code", "sampling_rate", "counts_scaled"),
    *_each_way("payload_bytes", "header_bytes", *(f"{flag}_packets" for flag in FLAG_NAMES if flag != "psh")),
)
NAME_FIELDS = (
    *("application_name", "application_category_name", "requested_server_name"),
    *("client_fingerprint", "server_fingerprint", "user_agent", "content_type"),
)
FIELDS = (
    *(*ADDRESS_FIELDS, *PORT_FIELDS, "protocol", *TIME_FIELDS, "duration", *COUNT_FIELDS, *LABEL_FIELDS),
    *(*FLAG_FIELDS, *STATE_FIELDS, *STATISTIC_FIELDS, *WHOLE_FIELDS, *NAME_FIELDS, "kind"),
)

EXAMPLE_MAP = (
    'columns = { src_ip = "Source", dst_ip = "Destination", dst_port = "Port", protocol = "Protocol", start = "Time", '
    'duration = "Seconds", src2dst_packets = "Packets", src2dst_bytes = "Bytes", label = "Verdict" }'
)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A column's name without the case, spaces and punctuation that differ between copies of one table."""
    return re.sub(r"[\W_]+", "", tidy(name))


def tidy(name: str) -> str:
    """A column's or class's name in lower-case words, joined by underscores. A wildcard is kept."""
    return re.sub(r"(?:[^\w*]|_)+", "_", normalize("NFKC", name).lower()).strip("_")


def _choice(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


@dataclass(frozen=True, kw_only=True)
class Layout:
    format: str = "table"
    columns: dict[str, list[str]] = field(default_factory=dict)  # by field; in a row, the first that has a value counts
    needs: list[str] = field(default_factory=list)  # the columns by which it is recognised
    header: list[str] = field(default_factory=list)  # for files that are published without one
    row: str = ""  # how such a file's rows begin, as a regular expression over cells joined by commas
    footer: str = ""  # lines that are not flows, as a regular expression
    note: str = ""

    one_way: bool = False  # a row is one direction of a flow
    bytes: str = _choice("ip", "ethernet", "payload")  # what byte counts and packet sizes include
    time_unit: str = _choice("auto", *MILLISECONDS)  # of times that are numbers; auto takes only Unix times
    duration_unit: str = _choice(*MILLISECONDS)  # also of the times between packets
    date_order: str = _choice("auto", "day-first", "month-first")  # where the dates themselves do not tell
    office_hours: bool = False  # a 12-hour clock without AM or PM: 1 to 7 o'clock are in the afternoon
    duration_wraps_at: int = 0  # durations just below this were subtracted from it
    icmp_ports: str = _choice("netflow", "zeek", "argus")  # how type and code stand in the ports
    flags: str = _choice("decimal", "suricata", "aws")  # hexadecimal and 0 where untracked; or without ACK and PSH
    keep_non_ip: bool = False  # published figures count these rows
    blank: dict[str, float] = field(default_factory=dict)  # by field, what an empty cell means
    unset: dict[str, float] = field(default_factory=dict)  # by field, the number that means "not known"
    flow_kinds: list[str] = field(default_factory=list)  # values of `kind` that are flows
    lost_kinds: list[str] = field(default_factory=list)  # values of `kind` that stand for traffic left out of the log

    classes: dict[str, list[str]] = field(default_factory=dict)  # by class, its labels; * is a wildcard
    ignore: list[str] = field(default_factory=list)  # columns that would give the label away

    @property
    def ours(self) -> bool:
        """What `write_flows` wrote is read back as it stands."""
        return self.format == "nids"

    def fits(self, keys: Collection[str]) -> bool:
        return all(key(name) in keys for name in self.needs)


@cache
def known_layouts() -> tuple[Layout, ...]:
    descriptions = tomllib.loads(Path(__file__).with_name("layouts.toml").read_text("utf-8"))
    layouts: dict[str, dict[str, Any]] = {}
    for name, description in descriptions.items():
        like = layouts.get(description.pop("like", None), {})
        same = {name: name for name in description.pop("same_name", ())}
        columns = like.get("columns", {}) | same | description.get("columns", {})
        layouts[name] = {"format": name} | like | description | {"columns": columns}
    # The one that asks for more is the more particular.
    return tuple(sorted(map(_layout, layouts.values()), key=lambda layout: -len(layout.needs)))


def read_column_map(path: Path) -> Layout:
    try:
        description = tomllib.loads(path.read_text("utf-8-sig"))
        columns = _layout(description).columns
        if not columns:
            raise ValueError("it names no columns; they go under [columns]")
        return _layout(description | {"needs": [names[0] for names in columns.values() if len(names) == 1]})
    except OSError as error:
        raise NidsError(f"{path}: the column map cannot be read: {error.strerror}") from error
    except (ValueError, re.error, RecursionError) as error:
        raise NidsError(f"{path}: not a valid column map: {error}") from error


def _layout(description: dict[str, Any]) -> Layout:
    options = {option.name: option for option in fields(Layout)}
    defaults, checked = Layout(), dict(description)
    _require_known(description, options, "option", "; columns go under [columns]")
    for name, value in description.items():
        kind = type(getattr(defaults, name))
        if kind is list:
            checked[name] = _texts(name, value)
        elif not isinstance(value, kind):
            raise ValueError(f"{name} is {value!r}, but must be like {getattr(defaults, name)!r}")
        elif value not in (choices := options[name].metadata.get("choices", [value])):
            raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(choices)}")
    for name in ("columns", "classes"):
        checked[name] = {item: _texts(item, value) for item, value in description.get(name, {}).items()}
    layout = Layout(**checked)
    _require_known([*layout.columns, *layout.blank, *layout.unset], FIELDS, "field", "")
    if not all(isinstance(value, int | float) for value in (*layout.blank.values(), *layout.unset.values())):
        raise ValueError("blank and unset take numbers")
    re.compile(layout.row), re.compile(layout.footer)
    return layout


def _texts(name: str, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int) for item in values):
        raise ValueError(f"{name} is {value!r}, but must be a name or a list of names")
    return [str(item) for item in values]


def _require_known(names: Collection[str], known: Collection[str], what: str, advice: str) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(name, list(known), 1)
            raise ValueError(f"unknown {what} {name!r}" + (f"; did you mean {close[0]!r}?" if close else advice))
