"""Templates: which of an exporter's fields we use, and where they lie in its records."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.flows.netflow.messages import FIRST_DATA_SET, IPFIX, V9
from nidscli.octets import u8, u16

MAX_FIELDS = 1024
VARIABLE = 65_535  # a length that each record states for itself
_FIRST_PRIVATE = 1 << 15  # v9 has no enterprise numbers
ABSENT = UNUSED = -1
REVERSE, CERT, NTOP = 29305, 6871, 35632  # enterprise numbers: RFC 5103, YAF, nProbe

Element = int | tuple[int, int]  # an IANA number, or (enterprise, number)

# Several elements under one name say the same thing; the first in a template wins.
ELEMENTS: dict[str, tuple[Element, ...]] = {
    "src_v4": (8,),
    "dst_v4": (12,),
    "src_v6": (27,),
    "src_v6_low": (),
    "dst_v6": (28,),
    "dst_v6_low": (),
    "ip_version": (60,),
    "src_port": (7, 180, 182),
    "dst_port": (11, 181, 183),
    "protocol": (4,),
    "vlan": (58, 243),
    "flags": (6, (CERT, 15)),
    "first_flags": ((CERT, 14),),
    "reverse_flags": ((REVERSE, 6), (CERT, 16399)),
    "reverse_first_flags": ((CERT, 16398),),
    "icmp_v4": (32,),
    "icmp_v6": (139,),
    "reverse_icmp": ((REVERSE, 32), (REVERSE, 139)),
    "initiator": (239,),
    "nat_dst_v4": (226, 40002),  # the second is Cisco ASA's, before version 9
    "nat_dst_v6": (282,),
    "nat_dst_v6_low": (),
    "nat_dst_port": (228, 40004),
    "icmp_type": (176, 178),
    "icmp_code": (177, 179),
    "bytes": (1,),
    "packets": (2, 298),
    "reverse_bytes": ((REVERSE, 1),),
    "reverse_packets": ((REVERSE, 2), 299),
    "total_bytes": (85,),
    "total_packets": (86,),
    "reverse_total_bytes": ((REVERSE, 85),),
    "reverse_total_packets": ((REVERSE, 86),),
    "out_bytes": (23,),
    "out_packets": (24,),
    "payload": (231,),
    "reverse_payload": (232,),
    "frame_bytes": (352,),
    "reverse_frame_bytes": ((REVERSE, 352),),
    "total_frame_bytes": (353,),
    "reverse_total_frame_bytes": ((REVERSE, 353),),
    "start_s": (150,),
    "end_s": (151,),
    "start_ms": (152,),
    "end_ms": (153,),
    "start_ntp": (154, 156),
    "end_ntp": (155, 157),
    "start_ago_us": (158,),
    "end_ago_us": (159,),
    "start_uptime": (22,),
    "end_uptime": (21,),
    "boot_ms": (160,),
    "duration_ms": (161,),
    "duration_us": (162,),
    "event_s": (322,),
    "event_ms": (323,),
    "event_ntp": (324, 325),
    "interval": (34, 50),
    "packets_taken": (305,),
    "packets_left": (306,),
    "sample_size": (309,),
    "population": (310,),
    "probability": (311,),
    "short_probability": (),  # the same element as a float32
    "sampler": (48, 302),
    "interface": (10,),
    "out_interface": (14,),
    "egress": (61,),
    "observer": (130, 403, 138),  # a mediator names the first exporter, and a probe its observation point
    "template": (145,),
}
ELEMENTS |= {
    f"reverse_{name}": tuple((REVERSE, number) for number in numbers if isinstance(number, int))
    for name, numbers in ELEMENTS.items()
    if name.startswith(("start_", "end_"))
}
SLOTS = {name: slot for slot, name in enumerate(ELEMENTS)}
_NAMES = {element: name for name, elements in ELEMENTS.items() for element in elements}
_V9_SCOPES = {2: 10, 5: 145}  # v9 numbers its scopes apart from its fields
_TRAFFIC = {1, 2, 23, 24, 85, 86, 231, 298, 313, 315, 352, 353}  # counters, and sections of sampled packets
_LINK_LAYER = {56, 80, 256}
_NAT_EVENTS = {230, 283, 284, 361}  # of pools, port blocks and bindings, which name no destination
_ENDS = {"src_v4", "dst_v4", "src_v6", "dst_v6", "src_port", "dst_port"}


class Kind(IntEnum):
    FLOWS = auto()
    OPTIONS = auto()
    ADDRESSLESS_TRAFFIC = auto()  # sums by network or AS, sampled packets, or fields that are all a vendor's own
    OTHER = auto()  # such as NAT pool events, or flows that are not IP


class TemplateSet(IntEnum):
    V9_FLOWS, V9_OPTIONS, IPFIX_FLOWS, IPFIX_OPTIONS = range(4)


class BadTemplateError(ValueError):
    pass


@dataclass(frozen=True)
class Layout:
    kind: Kind
    steps: tuple[tuple[int, int], ...]  # (length, slot) through a record
    shortest: int  # record
    out_is_reverse: bool  # v9 and nProbe put the answers in the "out" counters; for IPFIX they are the same packets


def make_layout(fields: Sequence[tuple[Element, int]], version: int, options: bool = False) -> Layout:
    steps: list[tuple[int, int]] = []
    used: set[str] = set()
    for element, length in fields:
        name = "short_probability" if (element, length) == (311, 4) else _NAMES.get(element, "")
        fits = length == 16 if name.endswith("_v6") and "icmp" not in name else 0 < length <= 8
        if name and name not in used and fits and (length == 4 or element not in (8, 12, 226, 40002)):
            used.add(name)
            steps += [(8, SLOTS[name]), (8, SLOTS[name] + 1)] if length == 16 else [(length, SLOTS[name])]
        elif steps and steps[-1][1] == UNUSED and steps[-1][0] + length < VARIABLE:
            steps[-1] = (steps[-1][0] + length, UNUSED)
        elif length:
            steps.append((length, UNUSED))
    if not steps:
        raise BadTemplateError
    elements = {element for element, _ in fields}
    if {"src_v4", "dst_v4"} <= used or {"src_v6", "dst_v6"} <= used:
        kind = Kind.OPTIONS if options and not elements & _TRAFFIC else Kind.FLOWS
    elif options or (used & {"interval", "packets_taken", "population"} and not elements & _TRAFFIC):
        kind = Kind.OPTIONS
    else:
        kind = Kind.ADDRESSLESS_TRAFFIC if _may_be_traffic(elements, used) else Kind.OTHER
    from_nprobe = any(isinstance(element, tuple) and element[0] == NTOP for element in elements)
    shortest = sum(1 if length == VARIABLE else length for length, _ in steps)
    return Layout(kind, tuple(steps), shortest, out_is_reverse=version == V9 or from_nprobe)


def _may_be_traffic(elements: set[Element], used: set[str]) -> bool:
    if elements & _TRAFFIC:
        return bool(elements & {313, 315}) or not elements & _LINK_LAYER
    is_unknown = not any(isinstance(element, int) and element < _FIRST_PRIVATE for element in elements)
    return is_unknown or bool(used & _ENDS and not elements & _NAT_EVENTS)


_V5_FIELDS = (
    *((8, 4), (12, 4), (0, 4), (10, 2), (14, 2), (2, 4), (1, 4), (22, 4), (21, 4)),
    *((7, 2), (11, 2), (0, 1), (6, 1), (4, 1), (0, 9)),
)
V5_LAYOUT = make_layout(_V5_FIELDS, V9)


@lru_cache(maxsize=256)  # exporters repeat their templates, some in every message
def read_templates(set_id: int, body: bytes) -> tuple[tuple[int, Layout | None], ...]:
    """The (id, layout) of each template in a set. None marks one that is damaged, and so cannot be used."""
    return tuple(_templates(TemplateSet(set_id), body))


def _templates(kind: TemplateSet, body: bytes) -> Iterator[tuple[int, Layout | None]]:
    version = V9 if kind <= TemplateSet.V9_OPTIONS else IPFIX
    options = kind in (TemplateSet.V9_OPTIONS, TemplateSet.IPFIX_OPTIONS)
    at = 0
    while at + 4 <= len(body):
        template_id, count = struct.unpack_from("!HH", body, at)
        at += 4
        if count == 0 and (kind != TemplateSet.V9_OPTIONS or template_id == 0):
            continue  # padding, or a withdrawal, which needs no action: a new use of the id brings a new template
        try:
            scopes = 0
            if kind == TemplateSet.V9_OPTIONS:  # it counts bytes, not fields
                scopes = count // 4
                count = scopes + struct.unpack_from("!H", body, at)[0] // 4
            at += 2 * options
            if template_id < FIRST_DATA_SET or count > MAX_FIELDS:
                raise BadTemplateError
            fields: list[tuple[Element, int]] = []
            for index in range(count):
                number, length = struct.unpack_from("!HH", body, at)
                at += 4
                if version == IPFIX and number & 0x8000:
                    fields.append(((struct.unpack_from("!I", body, at)[0], number & 0x7FFF), length))
                    at += 4
                else:
                    fields.append((_V9_SCOPES.get(number, 0) if index < scopes else number, length))
            yield template_id, make_layout(fields, version, options)
        except (struct.error, BadTemplateError):
            yield template_id, None
            return


@lean_kernel
def unpack_sets(data: np.ndarray, sets: np.ndarray, steps: np.ndarray, values: np.ndarray, found: np.ndarray) -> None:
    """Write each record to a column of `values`, and the (records, bytes left over) of each set to `found`.

    A row of `sets` is (length, first step, last step + 1); their bodies lie end to end in `data`.
    """
    row, start = 0, 0
    for index in range(len(sets)):
        end = min(start + sets[index, 0], len(data))
        at, first_row = start, row
        filled = end  # zeros at the end are padding, however many
        while filled > start and data[filled - 1] == 0:
            filled -= 1
        while at < filled and row < values.shape[1]:
            after = _unpack_record(data, at, end, steps[sets[index, 1] : sets[index, 2]], values, row)
            if after < 0:
                for slot in range(len(values)):
                    values[slot, row] = ABSENT
                break
            at, row = after, row + 1
        found[index, 0] = row - first_row
        found[index, 1] = end - at if at < filled else 0
        start = end


@subroutine
def _unpack_record(data: np.ndarray, at: int, end: int, steps: np.ndarray, values: np.ndarray, row: int) -> int:
    for step in range(len(steps)):
        length, slot = steps[step, 0], steps[step, 1]
        if length == VARIABLE:
            length, at = u8(data, at), at + 1
            if length == 255:
                length, at = u16(data, at), at + 2
        if at + length > end:
            return -1
        if slot != UNUSED:
            value = 0
            for offset in range(length):
                value = value << 8 | u8(data, at + offset)
            values[slot, row] = value
        at += length
    return at
