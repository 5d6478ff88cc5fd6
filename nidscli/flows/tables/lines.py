"""Lines of text as Arrow arrays, and what syslog puts before them."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import is_true, matches, scalar
from nidscli.flows.tables.layout import Layout
from nidscli.octets import gather_bytes

# These expressions suit both Python and Arrow.
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?"
_BSD_TIME = r"[A-Z][a-z]{2} +\d\d?(?: \d{4})? \d\d:\d\d:\d\d(?:\.\d+)?(?: \d{4}\b)?(?: UTC| GMT)?"
_PRIORITY = r"(?:(?:\d+ )?<\d{1,3}>(?:1 |[ :])?)?"  # over TCP, the message's length may come first
_DMESG_PREFIX = rf"^\[(?: *\d+\.\d{{6}}|\w{{3}} {_BSD_TIME})\] "
_STRUCTURED_DATA = r'(?:-|(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\])+)'
_ADDRESS = r"(?:\b(?:\d{1,3}\.){3}\d{1,3}\b|\b(?:[0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]|\b[0-9a-fA-F]{1,4}::[0-9a-fA-F])"
TWO_ADDRESSES = f"{_ADDRESS}.*{_ADDRESS}"
# Their messages may name two hosts, but are no record of traffic.
_DAEMONS = (
    "sshd|sudo|(?i:cron)|systemd[\\w-]*|dhcpd|dhclient|kea-dhcp[46]|dnsmasq[\\w-]*|named|unbound|ntpd|chronyd|"
    "NetworkManager|avahi-daemon|openvpn|charon|dpinger|php-fpm"
)


def syslog_prefix(program: str = r"[^\s:\[]+") -> str:
    """An expression for all that precedes this program's message, under RFC 5424 or as in RFC 3164."""
    modern = rf"(?:{_ISO_TIME}|-) \S+ {program} \S+ \S+ {_STRUCTURED_DATA} "
    classic = rf"(?:{_ISO_TIME}|{_BSD_TIME}) (?:\S+ ){{0,2}}?{program}(?:\[\d+\])?: ?"
    return f"^{_PRIORITY}(?:{modern}|{classic})"


def syslog_program(line: str) -> str | None:
    found = re.match(syslog_prefix(r"([^\s:\[]+)"), line[:1000])
    return (found[1] or found[2]) if found else None


def texts_at(text: bytes, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The stretches of `text`, with null for an empty one."""
    lengths = ends - starts
    characters, offsets = gather_bytes(np.frombuffer(text, np.uint8), starts.astype(np.int32, copy=False), lengths)
    offsets = np.append(offsets, len(characters)).astype(np.int32)
    validity = None if lengths.all() else pa.py_buffer(np.packbits(lengths > 0, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(starts), [validity, pa.py_buffer(offsets), pa.py_buffer(characters)])


def line_bounds(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Where each line that is not empty begins and ends."""
    ends = np.append(np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")), len(text))
    starts = np.append(0, ends[:-1] + 1)
    return starts[starts < ends], ends[starts < ends]


def split_lines(text: bytes) -> pa.Array:
    return texts_at(text, *line_bounds(text))


def join_lines(lines: pa.Array) -> bytes:
    ended = pc.binary_join_element_wise(lines.drop_null(), scalar(""), scalar("\n"))
    _, offsets, characters = ended.buffers()
    return characters[: np.frombuffer(offsets, np.int32)[len(ended)]].to_pybytes() if len(ended) else b""


def lines_at(text: bytes, starts: np.ndarray, ends: np.ndarray) -> bytes:
    """Some of the text's lines. One that has no line end gets none."""
    lines = join_lines(texts_at(text, starts, ends))
    return lines[:-1] if len(ends) and ends[-1] == len(text) else lines


def logged_times(text: bytes, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The time at which syslog, or dmesg, says that each line was written."""
    beginnings = texts_at(text, starts, np.minimum(ends, starts + 56)).view(pa.binary())
    expression = rf"^{_PRIORITY}(?:\[\w{{3}} )?(?P<time>{_ISO_TIME}|{_BSD_TIME})"
    return pc.struct_field(pc.extract_regex(beginnings, expression), "time").view(pa.string())


def other_messages(lines: pa.Array, layouts: Collection[Layout], from_program: bool) -> np.ndarray:
    """Which of the lines that no layout could read cannot be traffic: a program's message that joins no two hosts."""
    any_prefix = f"{syslog_prefix()}|^{_PRIORITY}{_BSD_TIME} \\S+ |{_DMESG_PREFIX}"
    messages = pc.replace_substring_regex(lines, any_prefix, "", max_replacements=1)
    from_syslog = is_true(pc.less(pc.binary_length(messages), pc.binary_length(lines)))
    harmless = (from_syslog | from_program) & ~matches(messages, TWO_ADDRESSES)
    harmless |= matches(lines, syslog_prefix(f"(?:{_DAEMONS})"))
    for expression in {layout.other_lines for layout in layouts} - {""}:
        harmless |= matches(lines, expression)
    for expression in {layout.marks for layout in layouts} - {""}:
        harmless &= ~matches(lines, expression)
    return harmless
