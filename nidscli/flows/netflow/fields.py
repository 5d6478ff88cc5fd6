"""From the values in records, which every vendor spells in its own way, to the columns of the flow table."""

import numpy as np

from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.conversations import ARBITRARY, DESTINATION, SOURCE
from nidscli.flows.netflow.templates import ABSENT, SLOTS
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING

MAX_COUNT = 1 << 48  # no link has carried more in one flow; exporters write all ones for "unknown"
MAX_RATE = 1 << 24
LATEST_MS = 1 << 42  # the year 2109
_NTP_EPOCH_S = 2_208_988_800
_ETHERNET_HEADER = 14
_FLOAT32_ONE = 0x3F80_0000

Columns = dict[str, np.ndarray]


class Values:
    """Unpacked records, by the names in templates.py. A field that a record lacks is ABSENT."""

    def __init__(self, matrix: np.ndarray, slots: list[int]) -> None:
        """`matrix` has a row for each of the `slots` that some template fills."""
        self._matrix, self._slots = matrix, slots
        self._rows, self._absent = dict(zip(slots, matrix, strict=True)), np.full(matrix.shape[1], ABSENT)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._rows.get(SLOTS[name], self._absent)

    def of(self, chosen: np.ndarray) -> "Values":
        return self if chosen.all() else Values(self._matrix[:, chosen], self._slots)

    def has(self, *names: str) -> bool:
        return any(SLOTS[name] in self._rows for name in names)

    def below(self, name: str, limit: int) -> np.ndarray:
        if not self.has(name):
            return self._absent
        return np.where((self[name] >= 0) & (self[name] < limit), self[name], ABSENT)

    def count(self, name: str) -> np.ndarray:
        return self.below(name, MAX_COUNT)


def first_known(*choices: np.ndarray) -> np.ndarray:
    chosen = choices[-1]
    for choice in reversed(choices[:-1]):
        chosen = np.where(choice >= 0, choice, chosen)
    return chosen


def endpoints(values: Values) -> np.ndarray:
    """The addresses of all sources, then of all destinations, and then of those after NAT if any record has one.

    Some templates have room for both families, and leave one of them zero.
    """
    v4 = np.stack([values["src_v4"], values["dst_v4"]])
    v6 = np.stack([np.stack([values[f"{end}_v6"], values[f"{end}_v6_low"]], axis=1) for end in ("src", "dst")])
    filled = v6.any(axis=(0, 2)) & ~(v6 == ABSENT).all(axis=2).any(axis=0)
    is_v6 = (v4 == ABSENT).any(axis=0) | (filled & ((values["ip_version"] != 4) | ~v4.any(axis=0)))
    v6[:, ~is_v6, 0] = 0
    v6[:, ~is_v6, 1] = v4[:, ~is_v6] | IPV4_MAPPED
    if values.has("nat_dst_v4", "nat_dst_v6"):
        after = np.stack([values["nat_dst_v6"], values["nat_dst_v6_low"]], axis=1)
        after[(after == ABSENT).all(axis=1) | ~is_v6] = 0
        after[~is_v6, 1] = np.maximum(values["nat_dst_v4"][~is_v6], 0) | IPV4_MAPPED
        v6 = np.concatenate([v6, after[None]])
    return v6.reshape(-1, 2).view(np.uint64)


def transport(values: Values) -> Columns:
    protocol = values.below("protocol", 256)
    ports = {end: np.maximum(values.below(end, 1 << 16), 0) for end in ("src_port", "dst_port")}
    packed = np.maximum(values.below("icmp_v4", 1 << 16), values.below("icmp_v6", 1 << 16))
    # Zero everywhere is an echo reply. Beside a port that is set, it is a field left empty: joining reads the ports.
    is_empty = (ports["src_port"] | ports["dst_port"] > 0) | (protocol == ICMPV6)
    packed = np.where(packed > 0, packed, np.where(is_empty, ABSENT, 0))
    is_icmp = (protocol == ICMP) | (protocol == ICMPV6)
    return ports | {
        "protocol": protocol,
        "vlan_id": np.where(values["vlan"] >= 0, values["vlan"] & 0xFFF, MISSING),
        "icmp_type": np.where(is_icmp, first_known(values.below("icmp_type", 256), packed >> 8), MISSING),
        "icmp_code": np.where(is_icmp, first_known(values.below("icmp_code", 256), _low_byte(packed)), MISSING),
        "src2dst_tcp_flags": _flags(values["flags"], values["first_flags"]),
        "dst2src_tcp_flags": _flags(values["reverse_flags"], values["reverse_first_flags"]),
    }


def _low_byte(values: np.ndarray) -> np.ndarray:
    return np.where(values >= 0, values & 0xFF, MISSING)


def _flags(flags: np.ndarray, first: np.ndarray) -> np.ndarray:
    return _low_byte(flags | np.maximum(first, 0))


def counters(values: Values, out_is_reverse: np.ndarray) -> Columns:
    """Packets and bytes, with the details that say what they count."""
    has_payload = values["payload"] >= 0  # without it, Huawei uses the answer's number for something else
    has_totals = first_known(*(values.count(f"total_{name}") for name in ("packets", "bytes", "frame_bytes"))) >= 0
    is_total = has_totals & (values.count("packets") <= 0) & (values.count("bytes") <= 0) & ~has_payload
    is_payload = has_payload & (values.count("bytes") < 0)

    def count(side: str, name: str) -> np.ndarray:
        delta = values.count(side + name)
        return np.where(is_total, first_known(values.count(f"{side}total_{name}"), delta), delta)

    columns = {}
    for direction, side in (("src2dst", ""), ("dst2src", "reverse_")):
        columns[f"{direction}_packets"] = count(side, "packets")
        columns[f"{direction}_bytes"] = np.where(is_payload, values.count(f"{side}payload"), count(side, "bytes"))
    is_out = out_is_reverse & (columns["src2dst_bytes"] >= 0) & (columns["dst2src_bytes"] < 0)
    is_out &= values.count("out_bytes") >= 0
    only_out = (columns["src2dst_bytes"] < 0) & (columns["src2dst_packets"] < 0)
    for name in ("packets", "bytes"):
        out = values.count(f"out_{name}")
        columns[f"dst2src_{name}"] = np.where(is_out, out, columns[f"dst2src_{name}"])
        columns[f"src2dst_{name}"] = np.where(only_out, out, columns[f"src2dst_{name}"])
    if values.has("frame_bytes", "total_frame_bytes"):
        for direction, side in (("src2dst", ""), ("dst2src", "reverse_")):
            unframed = count(side, "frame_bytes") - _ETHERNET_HEADER * np.maximum(columns[f"{direction}_packets"], 0)
            columns[f"{direction}_bytes"] = first_known(columns[f"{direction}_bytes"], np.maximum(unframed, MISSING))
    return columns | {"is_total": is_total, "is_out": is_out, "is_payload": is_payload}


def details(values: Values) -> Columns:
    """Those of `records.DETAILS` that a record states as they are."""
    limits = {"nat_dst_port": 1 << 16, "reverse_icmp": 1 << 16, "egress": 2, "out_interface": 1 << 32}
    found = {name: values.below(name, limit) for name, limit in limits.items() if values.has(name)}
    if values.has("event_s", "event_ms", "event_ntp"):
        found["event_ms"] = _clock_time(values, "event")
    if values.has("observer"):
        found["exporter"] = values["observer"]
    return found | {"in_interface": values["interface"]}


def times(values: Values, export_ms: np.ndarray) -> Columns:
    """Start and end, and who began. Where `is_uptime`, they count from the exporter's boot, which clocks.py finds."""
    start, end, is_uptime = _stated_times(values, "", export_ms)
    stated = values["initiator"]
    initiator = np.where(stated == ABSENT, MISSING, ARBITRARY)
    if values.has(*(name for name in SLOTS if name.startswith(("reverse_start", "reverse_end")))):
        # Each direction has its own times, and those of one that sent nothing mean nothing.
        has_sent, has_answers = (
            (values.count(f"{side}packets") != 0) & (values.count(f"{side}total_packets") != 0)
            for side in ("", "reverse_")
        )
        reverse_start, reverse_end, reverse_is_uptime = _stated_times(values, "reverse_", export_ms)
        is_uptime = np.where(has_sent, is_uptime, reverse_is_uptime)
        has_answers &= reverse_is_uptime == is_uptime
        lead, lag = (
            np.where(is_uptime, (one - other).astype(np.int32), one - other)
            for one, other in ((start, reverse_start), (reverse_end, end))
        )
        has_start, has_end = has_answers & (reverse_start > 0), has_answers & (reverse_end > 0)
        is_second = has_start & ((lead > 0) | ~has_sent)
        initiator = np.select([is_second, has_start & (lead < 0) & (start >= 0)], [DESTINATION, SOURCE], initiator)
        start, end = (
            np.where(is_second, reverse_start, start),
            np.where(has_end & ((lag > 0) | ~has_sent), reverse_end, end),
        )
    duration = first_known(values.below("duration_ms", 1 << 32), values.below("duration_us", 1 << 42) // 1000)
    event = np.where(is_uptime, ABSENT, _clock_time(values, "event"))
    end = first_known(end, np.where((start >= 0) & (duration >= 0), start + duration, ABSENT), event, start, export_ms)
    start = np.where(start >= 0, start, end - np.clip(duration, 0, end))
    initiator = np.where((stated == SOURCE) | (stated == DESTINATION), stated, initiator)
    return {FIRST_SEEN: start, LAST_SEEN: end, "is_uptime": is_uptime, "initiator": initiator}


def _stated_times(values: Values, side: str, export_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    start, end = (
        first_known(_clock_time(values, edge), _before_export(values.below(f"{edge}_ago_us", 1 << 32), export_ms))
        for edge in (f"{side}start", f"{side}end")
    )
    start_uptime, end_uptime = values[f"{side}start_uptime"], values[f"{side}end_uptime"]
    is_uptime = (start < 0) & (end < 0) & ((start_uptime >= 0) | (end_uptime >= 0))
    return np.where(is_uptime, start_uptime, start), np.where(is_uptime, end_uptime, end), is_uptime


def _clock_time(values: Values, edge: str) -> np.ndarray:
    ntp = values[f"{edge}_ntp"]
    if not values.has(f"{edge}_ntp", f"{edge}_ms", f"{edge}_s"):
        return ntp
    seconds, fraction = ((ntp >> 32) - _NTP_EPOCH_S) & 0xFFFF_FFFF, ntp & 0xFFFF_FFFF  # which wrap in 2036
    from_ntp = np.where((ntp == ABSENT) | (ntp == 0), ABSENT, seconds * 1000 + ((fraction + 4096) * 1000 >> 32))
    choices = (values.below(f"{edge}_ms", LATEST_MS), from_ntp, values.below(f"{edge}_s", 1 << 32) * 1000)
    return first_known(*(np.where(choice > 0, choice, ABSENT) for choice in choices))


def _before_export(microseconds: np.ndarray, export_ms: np.ndarray) -> np.ndarray:
    return np.where(microseconds >= 0, np.maximum(export_ms - microseconds // 1000, 0), ABSENT)


def sampling_rate(values: Values) -> np.ndarray:
    """One packet in how many was counted, where the record says."""
    if not values.has("population", "packets_taken", "interval", "probability", "short_probability"):
        return values["interval"]

    def ratio(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
        return np.where((whole > 0) & (part > 0), (whole + part // 2) // np.maximum(part, 1), ABSENT)

    taken, left = values.count("packets_taken"), values.count("packets_left")
    probability, short = values["probability"].view(np.float64), values["short_probability"]
    is_short = (short > 0) & (short <= _FLOAT32_ONE)
    probability = np.where(is_short, (short * is_short).astype(np.uint32).view(np.float32), probability)
    is_probability = (probability >= 1 / MAX_RATE) & (probability <= 1)
    choices = (
        ratio(values.count("population"), values.count("sample_size")),
        ratio(np.where(left >= 0, taken + left, ABSENT), taken),
        values["interval"],
        np.where(is_probability, np.rint(1 / np.where(is_probability, probability, 1)), ABSENT).astype(np.int64),
    )
    return first_known(*(np.where((choice > 0) & (choice <= MAX_RATE), choice, ABSENT) for choice in choices))
