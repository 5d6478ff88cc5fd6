"""The description of a table: which column holds what, and in which units. A user's column map is one of these."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

from nidscli.arrow import from_texts, matches
from nidscli.errors import InputError, NidsError
from nidscli.files import read_toml
from nidscli.flows.table import DIRECTIONS, PACKET_STATISTICS, TEXT_COLUMNS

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
    "time_resolution_ms",
    *_each_way("payload_bytes", "header_bytes", *(f"{flag}_packets" for flag in FLAG_NAMES if flag != "psh")),
)
NAME_FIELDS = (
    *("application_name", "application_category_name", "requested_server_name"),
    *("client_fingerprint", "server_fingerprint", "user_agent", "content_type"),
)
# Whether a row is so is told by the layout's `words`.
VERDICT_FIELDS = (
    "denied",  # a firewall stopped it
    "allowed",  # a firewall let its first packet pass, and says no more about it
    "continued",  # it counts from the flow's previous row
    "interim",  # a later row repeats its counts
    "unordered",  # its source may be the server; a row of the same `connection` may tell
)
DETAIL_TIME_FIELDS = ("event_ms", "received_ms")
DETAIL_FIELDS = (  # see records.DETAILS
    *("exporter", "in_interface", "out_interface", "egress", "nat_dst_ip", "nat_dst_port"),
    *DETAIL_TIME_FIELDS,
)
FIELDS = (
    *(*ADDRESS_FIELDS, *PORT_FIELDS, "protocol", *TIME_FIELDS, "duration", *COUNT_FIELDS, *LABEL_FIELDS),
    *(*FLAG_FIELDS, *STATE_FIELDS, *STATISTIC_FIELDS, *WHOLE_FIELDS, *NAME_FIELDS, *TEXT_COLUMNS),
    *(*VERDICT_FIELDS, *DETAIL_FIELDS, "connection", "packet_rate", "kind"),
)
# A value and the fixed text after it. `{name}` reaches to that text's first character, or else to the end of a word;
# `{name*}` and `*` reach to wherever the text next stands. `{name=value}`, at the end, gives a column a value.
TEMPLATE_PART = re.compile(r"(?:(\*)|\{([^{}=*]*)(?:=([^{}]+))?(\*)?\})([^{*]*)")

EXAMPLE_MAP = (
    'columns = { src_ip = "Source", dst_ip = "Destination", dst_port = "Port", protocol = "Protocol", start = "Time", '
    'duration = "Seconds", src2dst_packets = "Packets", src2dst_bytes = "Bytes", label = "Verdict" }'
)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A column's name without the case, spaces and punctuation that differ between copies of one table."""
    added_by_shipper = name[:1] if name[:1] in ("_", "@") else ""  # a row may have both `_path` and `path`
    return added_by_shipper + re.sub(r"[\W_]+", "", tidy(name))


def tidy(name: str) -> str:
    """A column's or class's name in lower-case words, joined by underscores. A wildcard is kept."""
    return re.sub(r"(?:[^\w*]|_)+", "_", normalize("NFKC", name).lower()).strip("_")


def _choice(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    format: str = "table"
    # By field; in a row, the first that has a value counts. "a+b" is two columns, joined by a space.
    columns: dict[str, list[str]] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)  # the columns by which it is recognised
    header: list[str] = field(default_factory=list)  # for files that are published without one
    row: str = ""  # how each of its rows then begins: an expression over cells without spaces, joined by commas
    more_columns: bool = False  # such rows may go on after the header's last column
    unnamed_after: str = ""  # where rows have one value more than the header has names, it follows this column
    clue: str = ""  # where the columns say too little: an expression to be found in the file's name or beginning
    footer: str = ""  # lines that sum up or head the rows, as a regular expression
    templates: list[str] = field(default_factory=list)  # for messages whose values have no names; see TEMPLATE_PART
    marks: str = ""  # an expression that is found in every line that tells of traffic, however damaged
    other_lines: str = ""  # and one for the program's other messages
    note: str = ""

    one_way: bool = False  # a row is one direction of a flow
    pieces: bool = False  # a row counts both directions, but perhaps only for part of the flow's life
    exported: bool = False  # the rows are NetFlow records, as a collector prints them
    running_totals: bool = False  # a long flow may have several rows, each counting from its start
    optional_addresses: bool = False  # it is also published without them
    bytes: str = _choice("ip", "ethernet", "payload")  # what byte counts and packet sizes include
    ipv6_header_uncounted: bool = False
    time_unit: str = _choice("auto", *MILLISECONDS)  # of times that are numbers; auto takes only Unix times
    duration_unit: str = _choice(*MILLISECONDS)  # also of the times between packets
    date_order: str = _choice("auto", "day-first", "month-first")  # where the dates themselves do not tell
    office_hours: bool = False  # a 12-hour clock without AM or PM: 1 to 7 o'clock are in the afternoon
    duration_wraps_at: int = 0  # durations just below this were subtracted from it
    icmp_ports: str = _choice("netflow", "zeek", "argus")  # how type and code stand in the ports
    flags: str = _choice("decimal", "suricata", "aws")  # hexadecimal and 0 where untracked; or without ACK and PSH
    keep_non_ip: bool = False  # published figures count these rows
    not_ip_hosts: list[str] = field(default_factory=list)  # addresses that stand for a frame without IP
    blank: dict[str, float] = field(default_factory=dict)  # by field, what an empty cell means
    unset: dict[str, float] = field(default_factory=dict)  # by field, the number that means "not known"
    words: dict[str, str] = field(default_factory=dict)  # for each of VERDICT_FIELDS, the expression that says yes

    # Values of `kind`, where * is a wildcard. A kind in none of these lists, nor a protocol's, was not read.
    flow_kinds: list[str] = field(default_factory=list)
    lost_kinds: list[str] = field(default_factory=list)  # they stand for traffic that was left out of the log
    alert_kinds: list[str] = field(default_factory=list)  # they say more about flows that have rows of their own
    other_kinds: list[str] = field(default_factory=list)  # they are not about traffic
    dialect: str = _choice("", "zeek", "eve")  # of its protocol rows, which give events
    # By kind, the sets of columns that tell it in rows without `needs`. After a bar come the only others allowed.
    signatures: dict[str, list[str]] = field(default_factory=dict)

    classes: dict[str, list[str]] = field(default_factory=dict)  # by class, its labels; * is a wildcard
    ignore: list[str] = field(default_factory=list)  # columns that would give the label away

    @property
    def ours(self) -> bool:
        """What `write_flows` wrote is read back as it stands."""
        return self.format == "nids"

    @cached_property
    def keys(self) -> set[str]:
        return {key(part) for names in self.columns.values() for name in names for part in name.split("+")} | {
            key(name) for names in self.columns.values() for name in names
        }

    @cached_property
    def telling_keys(self) -> set[str]:
        """A row that has none of these is not of this layout."""
        return (self._needed or self.keys).union(*(needed for _, needed, _ in self._signatures))

    def has(self, field: str, keys: Collection[str]) -> bool:
        return any(key(name) in keys for name in self.columns.get(field, ()))

    def fits(self, keys: set[str]) -> bool:
        return self._needed <= keys and bool(self.needs or not self.templates)

    def kind_of(self, keys: set[str]) -> str | None:
        for kind, needed, allowed in self._signatures:
            if needed <= keys and (allowed is None or all(name in allowed or name[:1] == "_" for name in keys)):
                return kind
        return None

    def is_flow(self, kind: str) -> bool:
        return not kind or is_among(kind, self.flow_kinds)

    @cached_property
    def _needed(self) -> set[str]:
        return set(map(key, self.needs))

    @cached_property
    def _signatures(self) -> list[tuple[str, set[str], set[str] | None]]:
        found = []
        for kind, signatures in self.signatures.items():
            for needed, bar, others in (signature.partition("|") for signature in signatures):
                allowed = set(map(key, f"{needed} {others}".split())) if bar else None
                found.append((kind, set(map(key, needed.split())), allowed))
        return found


def is_among(kind: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(kind.lower(), pattern.lower()) for pattern in patterns)


@cache
def known_layouts() -> tuple[Layout, ...]:
    """Those in the folder `layouts`, where two more keys save words.

    `like` starts from an earlier layout, whose `row` may then be named as {like}. `same_name` lists the fields whose
    columns bear the field's own name.
    """
    files = sorted(Path(__file__).with_name("layouts").glob("*.toml"))
    descriptions = tomllib.loads("\n".join(file.read_text("utf-8") for file in files))
    layouts: dict[str, dict[str, Any]] = {}
    for name, description in descriptions.items():
        like = layouts.get(description.pop("like", None), {})
        same = {name: name for name in description.pop("same_name", ())}
        columns = like.get("columns", {}) | same | description.get("columns", {})
        if "row" in description:
            description["row"] = description["row"].replace("{like}", like.get("row", ""))
        like = {option: value for option, value in like.items() if option not in ("signatures", "header", "row")}
        layouts[name] = {"format": name} | like | description | {"columns": columns}
    # The one that asks for more is the more particular.
    return tuple(sorted(map(_layout, layouts.values()), key=lambda layout: -len(layout.needs)))


def read_column_map(path: Path) -> Layout:
    try:
        description = read_toml(path)
        columns = _layout(description).columns
        if not columns:
            raise ValueError("it names no columns; they go under [columns]")
        single = (names[0] for names in columns.values() if len(names) == 1 and not description.get("templates"))
        _check_expressions(_layout(description))
        return _layout(description | {"needs": [name for name in single if "+" not in name]})
    except InputError as error:  # it would pass for a fault of the log
        raise NidsError(f"{path}: not a valid column map: {error.cause}") from error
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
    for name in ("columns", "classes", "signatures"):
        checked[name] = {item: _texts(item, value) for item, value in description.get(name, {}).items()}
    layout = Layout(**checked)
    _require_known([*layout.columns, *layout.blank, *layout.unset], FIELDS, "field", "")
    numbers = (*layout.blank.values(), *layout.unset.values())
    if not all(isinstance(value, int | float) and abs(value) < 1 << 63 for value in numbers):
        raise ValueError("blank and unset take numbers")
    _require_known([*layout.words], VERDICT_FIELDS, "verdict", "")
    for name in layout.columns.keys() & VERDICT_FIELDS:
        if not isinstance(layout.words.get(name), str):
            raise ValueError(f"the field {name} needs an expression under [words]")
    for template in layout.templates:
        if not template or TEMPLATE_PART.sub("", template) or all(part[2] for part in TEMPLATE_PART.findall(template)):
            raise ValueError(f"the template {template!r} must begin with * or a value in braces, and close each brace")
    return layout


def _check_expressions(layout: Layout) -> None:
    re.compile(layout.row), re.compile(layout.footer)
    for expression in (layout.row, layout.marks, layout.other_lines, *map(str, layout.words.values())):
        matches(from_texts([""]), expression)  # Arrow's error is a ValueError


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
