"""The one flow table: a row for each two-way flow, held as NumPy columns under nfstream's names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy
from nidscli.flows.addresses import unique_hosts

IDLE_TIMEOUT_MS = 120_000
ACTIVE_TIMEOUT_MS = 1_800_000
MISSING = -1  # in integer columns; float columns use NaN
BENIGN, UNKNOWN = "benign", "unknown"
FIRST_SEEN, LAST_SEEN = "bidirectional_first_seen_ms", "bidirectional_last_seen_ms"
DIRECTIONS = ("src2dst", "dst2src")
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
PORT_PROTOCOLS = (TCP, UDP, 33, 132, 136, MISSING)  # with DCCP, SCTP and UDP-Lite

# What only packets can tell, for each direction. Sizes (ps) are IP bytes; piat is the time between packets.
PACKET_STATISTICS = ("min_ps", "max_ps", "stddev_ps", "max_piat_ms", "stddev_piat_ms", "psh_packets")

COLUMNS: dict[str, type[np.generic]] = {
    "src_ip": np.int32,  # a row of FlowTable.hosts
    "src_port": np.int32,  # 0 where the protocol has no ports
    "dst_ip": np.int32,
    "dst_port": np.int32,
    "protocol": np.int16,
    "vlan_id": np.int16,
    FIRST_SEEN: np.int64,  # since 1970, UTC
    LAST_SEEN: np.int64,
    "bidirectional_duration_ms": np.int64,  # stored only by sources that have no times; see FlowTable.duration_ms
    "src2dst_packets": np.int64,
    "src2dst_bytes": np.int64,  # IP bytes, header included
    "dst2src_packets": np.int64,
    "dst2src_bytes": np.int64,
    "src2dst_tcp_flags": np.int16,  # every flag seen, ORed as in NetFlow; 0 for other protocols
    "dst2src_tcp_flags": np.int16,
    "icmp_type": np.int16,  # of the first packet; missing for other protocols
    "icmp_code": np.int16,
    "sampling_rate": np.int32,  # one packet in this many was counted
    "counts_scaled": np.int8,  # 1 where a collector has already multiplied the counts by that rate
    "estimated_split": np.int8,  # 1 where only the total of packets was known; 2 where the same goes for the bytes
    **{f"{direction}_{statistic}": np.float32 for direction in DIRECTIONS for statistic in PACKET_STATISTICS},
    "time_resolution_ms": np.int32,  # where a log rounds its times; missing for a millisecond or finer
}

LEADING_COLUMNS = (
    FIRST_SEEN,
    "src_port",
    "dst_port",
    "protocol",
    LAST_SEEN,
    "src2dst_bytes",
    "dst2src_bytes",
)  # in order

_CODED = pa.dictionary(pa.int32(), pa.string())
TEXT_COLUMNS: dict[str, pa.DataType] = {
    "service": _CODED,  # what the payload showed the flow to be
    "server_name": _CODED,  # from the flow itself, or else from the look-up that led to it
    "uid": pa.string(),  # Zeek's uid or Suricata's flow_id
}


def missing_value(dtype: np.dtype) -> float | int | None:
    return np.nan if dtype.kind == "f" else MISSING if dtype.kind == "i" else None


@dataclass(frozen=True, kw_only=True)
class FlowTable:
    """Flows. A column that the source lacks is absent, and `table[name]` then gives missing values, never zeros."""

    columns: dict[str, np.ndarray]  # some of COLUMNS, in its types
    hosts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint64))  # distinct; see addresses.py
    labels: np.ndarray | None = None  # the truth, as objects: BENIGN, UNKNOWN or a class name
    own: dict[str, np.ndarray] = field(default_factory=dict)  # a dataset's other columns: float32, or text as objects
    names: dict[str, np.ndarray] = field(default_factory=dict)  # nDPI's text columns, as objects; None where unseen
    texts: dict[str, pa.Array] = field(default_factory=dict)  # some of TEXT_COLUMNS, in its types; null where unknown

    def __len__(self) -> int:
        return len(next(iter((self.columns or self.own).values()), ()))

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        dtype = np.dtype(COLUMNS[name])
        return np.full(len(self), missing_value(dtype), dtype)

    def text(self, name: str) -> pa.Array:
        return self.texts[name] if name in self.texts else pa.nulls(len(self), TEXT_COLUMNS[name])

    @property
    def duration_ms(self) -> np.ndarray:
        timed = (self[FIRST_SEEN] != MISSING) & (self[LAST_SEEN] != MISSING)
        return np.where(timed, self[LAST_SEEN] - self[FIRST_SEEN], self["bidirectional_duration_ms"])

    @property
    def count_factor(self) -> np.ndarray:
        """What turns a flow's packets and bytes into estimates of the traffic before sampling."""
        return np.where(self["counts_scaled"] == 1, 1, np.maximum(self["sampling_rate"], 1))

    def take(self, rows: np.ndarray | slice) -> "FlowTable":
        """These rows, with the same host numbers."""
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            labels=None if self.labels is None else self.labels[rows],
            own={name: column[rows] for name, column in self.own.items()},
            names={name: column[rows] for name, column in self.names.items()},
            texts={name: _take_texts(column, rows) for name, column in self.texts.items()},
        )

    def with_columns(self, **columns: np.ndarray) -> "FlowTable":
        typed = {name: np.asarray(column, COLUMNS[name]) for name, column in columns.items()}
        return replace(self, columns=self.columns | typed)

    def with_texts(self, **texts: pa.Array) -> "FlowTable":
        typed = {name: column.cast(TEXT_COLUMNS[name]) for name, column in texts.items()}
        return replace(self, texts=self.texts | typed)

    def in_time_order(self) -> "FlowTable":
        return self.take(self.time_order())

    def time_order(self, by_address: bool = False) -> np.ndarray:
        """The order that all later steps expect: by start, then by every other column but the hosts.

        Rows that differ in nothing else keep the order that they had, unless `by_address` settles that too.
        """
        ends = ("src_ip", "dst_ip")
        names = [*LEADING_COLUMNS, *(name for name in COLUMNS if name not in (*LEADING_COLUMNS, *ends))]
        names += ends if by_address else ()
        return sorted_rows([self.columns[name] for name in names if name in self], len(self))


def _take_texts(column: pa.Array, rows: np.ndarray | slice) -> pa.Array:
    if isinstance(rows, slice):
        return column[rows] if rows.step in (None, 1) else _take_texts(column, np.arange(len(column))[rows])
    rows = np.asarray(rows)
    if rows.dtype == bool:
        return column.filter(from_numpy(rows))
    return column.take(from_numpy(np.where(rows < 0, rows + len(column), rows).astype(np.int64, copy=False)))


def sorted_rows(columns: Sequence[np.ndarray], length: int) -> np.ndarray:
    """What `np.lexsort` gives, most significant column first, but each column sorts only the rows that still tie."""
    order = np.arange(length)
    places, runs = order.copy(), np.zeros(length, np.int64)  # the tied places in `order`, and the tie that each is in
    for column in columns:
        if not len(places):
            break
        rows = order[places]
        values = column[rows]
        if values.dtype.kind == "f" or int(values.max()) - int(values.min()) >= (1 << 62) // (int(runs[-1]) + 1):
            values = np.unique(values, return_inverse=True)[1]
        values = values.astype(np.int64) - values.min()
        keys = runs * (values.max() + 1) + values
        if (keys[1:] < keys[:-1]).any():
            by_key = _stable_order(keys)
            order[places], keys = rows[by_key], keys[by_key]
        opens = np.append(True, keys[1:] != keys[:-1])
        tied = ~(opens & np.append(opens[1:], True))
        places, runs = places[tied], np.cumsum(opens[tied]) - 1
    return order


def _stable_order(keys: np.ndarray) -> np.ndarray:
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    return np.sort(keys << bits | np.arange(len(keys))) & (1 << bits) - 1  # NumPy's plain sort is many times faster


def concatenate(tables: Sequence[FlowTable]) -> FlowTable:
    """All rows of `tables`, in order, with one number for each address."""
    if len(tables) <= 1:
        return tables[0] if tables else FlowTable(columns={})
    hosts, renumbered = unique_hosts(np.concatenate([table.hosts for table in tables]))
    numbers = np.split(renumbered, np.cumsum([len(table.hosts) for table in tables])[:-1])
    lengths = [len(table) for table in tables]
    columns = [
        table.columns
        | {end: np.append(number, np.int32(MISSING))[table[end]] for end in ("src_ip", "dst_ip") if end in table}
        for table, number in zip(tables, numbers, strict=True)
    ]
    labels = [np.full(len(table), UNKNOWN, object) if table.labels is None else table.labels for table in tables]
    return FlowTable(
        columns=_stack(columns, lengths),
        hosts=hosts,
        labels=np.concatenate(labels) if any(table.labels is not None for table in tables) else None,
        own=_stack([table.own for table in tables], lengths),
        names=_stack([table.names for table in tables], lengths),
        texts={
            name: pa.concat_arrays([table.text(name) for table in tables])
            for name in TEXT_COLUMNS
            if any(name in table.texts for table in tables)
        },
    )


def _stack(parts: Sequence[dict[str, np.ndarray]], lengths: Sequence[int]) -> dict[str, np.ndarray]:
    dtypes = {name: column.dtype for part in parts for name, column in part.items()}
    return {
        name: np.concatenate(
            [
                part[name] if name in part else np.full(length, missing_value(dtype), dtype)
                for part, length in zip(parts, lengths, strict=True)
            ]
        )
        for name, dtype in dtypes.items()
    }
