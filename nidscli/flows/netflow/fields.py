"""From the values in records, which every vendor spells in its own way, to the columns of the flow table."""

import numpy as np

from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.netflow.templates import ABSENT, SLOTS
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING, TCP

MAX_COUNT = 1 << 48  # no link has carried more in one flow; exporters write all ones for "unknown"
MAX_RATE = 1 << 24
LATEST_MS = 1 << 42  # the year 2109
_NTP_EPOCH_S = 2_208_988_800
_ETHERNET_HEADER, _LONGEST_TCP_HEADERS = 14, 100
COUNTERS = ("src2dst_packets", "src2dst_bytes", "dst2src_packets", "dst2src_bytes")

Columns = dict[str, np.ndarray]


class Values:
    """Unpacked records, by the names in templates.py. A field that a record lacks is ABSENT."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix

    def __getitem__(self, name: str) -> np.ndarray:
        return self.matrix[SLOTS[name]]

    def below(self, name: str, limit: int) -> np.ndarray:
        return np.where((self[name] >= 0) & (self[name] < limit), self[name], ABSENT)

    def count(self, name: str) -> np.ndarray:
        return self.below(name, MAX_COUNT)


def first_known(*choices: np.ndarray) -> np.ndarray:
    chosen = choices[-1]
    for choice in reversed(choices[:-1]):
        chosen = np.where(choice >= 0, choice, chosen)
    return chosen


def endpoints(values: Values) -> tuple[np.ndarray, np.ndarray]:
    """All source addresses and then all destinations, and which records are IPv6.

    Some templates have room for both families, and leave one of them zero.
    """
    v4 = np.stack([values["src_v4"], values["dst_v4"]])
    v6 = np.stack([np.stack([values[f"{end}_v6"], values[f"{end}_v6_low"]], axis=1) for end in ("src", "dst")])
    filled = v6.any(axis=(0, 2)) & ~(v6 == ABSENT).all(axis=2).any(axis=0)
    is_v6 = (v4 == ABSENT).any(axis=0) | (filled & ((values["ip_version"] != 4) | ~v4.any(axis=0)))
    v6[:, ~is_v6, 0] = 0
    v6[:, ~is_v6, 1] = v4[:, ~is_v6] | IPV4_MAPPED
    return v6.reshape(-1, 2).view(np.uint64), is_v6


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


def counters(values: Values, is_v6: np.ndarray, out_is_reverse: np.ndarray) -> Columns:
    """Packets and IP bytes, with `is_total` for counts since the flow began, and `is_out` for doubtful answers."""
    headers = np.where(is_v6, 40, 20) + np.where(values["protocol"] == TCP, 20, 8)
    has_payload = values["payload"] >= 0  # without it, Huawei uses the answer's number for something else
    has_totals = (values.count("total_bytes") >= 0) | (values.count("total_packets") >= 0)
    is_total = has_totals & (values.count("packets") <= 0) & (values.count("bytes") <= 0) & ~has_payload
    columns = {}
    for direction, side in (("src2dst", ""), ("dst2src", "reverse_")):
        packets = values.count(f"{side}packets")
        payload = np.where(has_payload, values.count(f"{side}payload"), ABSENT)
        size = first_known(
            values.count(f"{side}bytes"), np.where(payload >= 0, payload + headers * np.maximum(packets, 0), ABSENT)
        )
        for name, delta in (("packets", packets), ("bytes", size)):
            total = values.count(f"{side}total_{name}")
            columns[f"{direction}_{name}"] = np.where(is_total, first_known(total, delta), delta)
    is_out = out_is_reverse & (columns["src2dst_bytes"] >= 0) & (columns["dst2src_bytes"] < 0)
    is_out &= values.count("out_bytes") >= 0
    only_out = (columns["src2dst_bytes"] < 0) & (columns["src2dst_packets"] < 0)
    for name in ("packets", "bytes"):
        out = values.count(f"out_{name}")
        columns[f"dst2src_{name}"] = np.where(is_out, out, columns[f"dst2src_{name}"])
        columns[f"src2dst_{name}"] = np.where(only_out, out, columns[f"src2dst_{name}"])
    unframed = values.count("frame_bytes") - _ETHERNET_HEADER * np.maximum(columns["src2dst_packets"], 0)
    columns["src2dst_bytes"] = first_known(columns["src2dst_bytes"], np.maximum(unframed, MISSING))
    return columns | {"is_total": is_total, "is_out": is_out}


def times(values: Values, export_ms: np.ndarray) -> Columns:
    """Start and end. Where `is_uptime`, they count from the exporter's boot, which clocks.py finds."""
    start, end = (
        first_known(_clock_time(values, edge), _before_export(values.below(f"{edge}_ago_us", 1 << 32), export_ms))
        for edge in ("start", "end")
    )
    start_uptime, end_uptime = values["start_uptime"], values["end_uptime"]
    is_uptime = (start < 0) & (end < 0) & ((start_uptime >= 0) | (end_uptime >= 0))
    start, end = np.where(is_uptime, start_uptime, start), np.where(is_uptime, end_uptime, end)
    duration = first_known(values.below("duration_ms", 1 << 32), values.below("duration_us", 1 << 42) // 1000)
    event = np.where(is_uptime, ABSENT, _clock_time(values, "event"))
    end = first_known(end, np.where((start >= 0) & (duration >= 0), start + duration, ABSENT), event, start, export_ms)
    start = np.where(start >= 0, start, end - np.clip(duration, 0, end))
    return {FIRST_SEEN: start, LAST_SEEN: end, "is_uptime": is_uptime}


def _clock_time(values: Values, edge: str) -> np.ndarray:
    ntp = values[f"{edge}_ntp"]
    seconds, fraction = ((ntp >> 32) - _NTP_EPOCH_S) & 0xFFFF_FFFF, ntp & 0xFFFF_FFFF  # which wrap in 2036
    from_ntp = np.where((ntp == ABSENT) | (ntp == 0), ABSENT, seconds * 1000 + ((fraction + 4096) * 1000 >> 32))
    choices = (values.below(f"{edge}_ms", LATEST_MS), from_ntp, values.below(f"{edge}_s", 1 << 32) * 1000)
    return first_known(*(np.where(choice > 0, choice, ABSENT) for choice in choices))


def _before_export(microseconds: np.ndarray, export_ms: np.ndarray) -> np.ndarray:
    return np.where(microseconds >= 0, np.maximum(export_ms - microseconds // 1000, 0), ABSENT)


def sampling_rate(values: Values) -> np.ndarray:
    """One packet in how many was counted, where the record says."""

    def ratio(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
        return np.where((whole > 0) & (part > 0), (whole + part // 2) // np.maximum(part, 1), ABSENT)

    taken, left = values.count("packets_taken"), values.count("packets_left")
    probability = values["probability"].view(np.float64)
    is_probability = (probability >= 1 / MAX_RATE) & (probability <= 1)
    choices = (
        ratio(values.count("population"), values.count("sample_size")),
        ratio(np.where(left >= 0, taken + left, ABSENT), taken),
        values["interval"],
        np.where(is_probability, np.rint(1 / np.where(is_probability, probability, 1)), ABSENT).astype(np.int64),
    )
    return first_known(*(np.where((choice > 0) & (choice <= MAX_RATE), choice, ABSENT) for choice in choices))


def drop_mirrored_answers(columns: Columns, exporter: np.ndarray, is_out: np.ndarray) -> None:
    """The "out" counters are the answers, unless all of an exporter's repeat its "in" counters, as FortiGate's do."""
    packets, size, out_packets, out_size = (columns[name] for name in COUNTERS)
    truthful = np.unique(exporter[is_out & (out_size > 0) & ((packets != out_packets) | (size != out_size))])
    mirrored = is_out & ~np.isin(exporter, truthful)
    out_packets[mirrored] = out_size[mirrored] = MISSING


def drop_unreported_flags(columns: Columns, exporter: np.ndarray) -> None:
    """Some exporters write zero for all TCP flags, even of flows with data. That is not a null scan."""
    flags, is_tcp = columns["src2dst_tcp_flags"], columns["protocol"] == TCP
    packets, size, out_packets, out_size = (columns[name] for name in COUNTERS)
    has_data = is_tcp & (size + out_size > _LONGEST_TCP_HEADERS * (np.maximum(packets, 1) + np.maximum(out_packets, 0)))
    silent = np.setdiff1d(exporter[has_data & (flags == 0)], exporter[is_tcp & (flags > 0)])
    flags[is_tcp & np.isin(exporter, silent)] = MISSING
