"""All that the readers found, in lots that stay in memory while there is room, and can be read by partition."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, is_present, to_numpy
from nidscli.flows.addresses import as_hosts
from nidscli.flows.host_keys import host_keys
from nidscli.flows.segments import compact
from nidscli.flows.shuffle import (
    Partition,
    Shuffled,
    buckets_of,
    conversation_hashes,
    rows_by_group,
    shuffled,
)
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable
from nidscli.protocols.events import Events
from nidscli.tasks.keyed import mix
from nidscli.tasks.spill import Kept, Spill

if TYPE_CHECKING:
    from nidscli.flows.captures.meter import HeaderLot
    from nidscli.flows.dissection.lots import ConnectionLot, MessageLot
    from nidscli.flows.readers import LogRows
    from nidscli.flows.records import Summary
    from nidscli.protocols.logs.registry import Dialect

Table = TypeVar("Table", FlowTable, pa.Table)


@dataclass(frozen=True)
class TableLot(Generic[Table]):
    table: Table
    hashes_of: Callable[[Table], np.ndarray]

    def buckets(self) -> np.ndarray:
        return buckets_of(self.hashes_of(self.table))

    def divided(self, groups: np.ndarray, count: int) -> Iterator["TableLot[Table]"]:
        table: Any = self.table if isinstance(self.table, FlowTable) else self.table.combine_chunks()
        for rows in rows_by_group(groups, count):
            part = flows_apart(table, rows) if isinstance(table, FlowTable) else table.take(from_numpy(rows))
            yield TableLot(part, self.hashes_of)


def keep_table(
    table: Table, hashes_of: Callable[[Table], np.ndarray], spill: Spill, pieces: int | None = None, weight: float = 1
) -> Shuffled[TableLot[Table]]:
    return shuffled(TableLot(table, hashes_of), weight * len(table), spill, pieces)


def tables_of(lot: Shuffled[TableLot[Table]], partition: Partition) -> list[Table]:
    return [piece.table for piece in lot.read(partition)]


def flows_apart(table: FlowTable, rows: np.ndarray | slice) -> FlowTable:
    """These rows with only their own hosts and texts, in a time that does not depend on how many others there are."""
    part = table.take(np.arange(*rows.indices(len(table))) if isinstance(rows, slice) else rows)
    if 16 * len(part) < len(part.hosts) and "src_ip" in part and "dst_ip" in part:
        used, numbers = np.unique_inverse(np.concatenate([[MISSING], part["src_ip"], part["dst_ip"]]))
        sources, targets = np.split(numbers[1:] - 1, 2)
        part = replace(part, hosts=part.hosts[used[1:]]).with_columns(src_ip=sources, dst_ip=targets)
    return compact(part)


def flow_hashes(table: FlowTable) -> np.ndarray:
    """By conversation. Rows without addresses have none, and need only meet their own copies."""
    by_host = np.append(host_keys(table.hosts), np.uint64(0))
    hosts = by_host[table["src_ip"]], by_host[table["dst_ip"]]
    hashes = conversation_hashes(hosts, (table["src_port"], table["dst_port"]), table["protocol"])
    if (nowhere := (table["src_ip"] == MISSING) & (table["dst_ip"] == MISSING)).any():
        content = (table[name] for name in (FIRST_SEEN, "bidirectional_duration_ms", "src2dst_bytes"))
        hashes = np.where(nowhere, mix(hashes, *content), hashes)
    return hashes


def in_conversation(events: pa.Table) -> np.ndarray:
    """Which rows may have a flow by their five-tuple. ARP has addresses too."""
    in_ip = is_present(events["protocol"]) | is_present(events["dst_port"])
    return in_ip & is_present(events["src_ip"]) & is_present(events["dst_ip"])


def event_hashes(events: pa.Table) -> np.ndarray:
    """Those of their flows. The others go by time, so that those of one moment keep their order."""
    hosts = host_keys(as_hosts(events["src_ip"])), host_keys(as_hosts(events["dst_ip"]))
    *ports, protocol = (to_numpy(events[name], np.int32, MISSING) for name in ("src_port", "dst_port", "protocol"))
    hashes = conversation_hashes(hosts, (ports[0], ports[1]), protocol)
    return np.where(in_conversation(events), hashes, mix(to_numpy(events["time_ms"], np.int64, MISSING)))


class EventLot(NamedTuple):
    event_type: str
    rows: Shuffled[TableLot[pa.Table]]


class RecordLot(NamedTuple):
    input: int
    summary: "Summary"
    rows: Shuffled[TableLot[FlowTable]]


class LogLot(NamedTuple):
    input: int
    dialect: "Dialect"
    kind: str
    rows: Shuffled[TableLot[pa.Table]]


@dataclass
class Lots:
    """Inputs are known by their place in the list of all."""

    headers: list["HeaderLot"] = field(default_factory=list)
    captures: list[int] = field(default_factory=list)  # the inputs that the headers number from 0
    messages: list[Shuffled["MessageLot"]] = field(default_factory=list)
    connections: list[Shuffled["ConnectionLot"]] = field(default_factory=list)
    unparsed: Counter[str] = field(default_factory=Counter)
    flows: list[Shuffled[TableLot[FlowTable]]] = field(default_factory=list)  # that are final
    events: list[EventLot] = field(default_factory=list)
    records: list[RecordLot] = field(default_factory=list)
    log_rows: list[LogLot] = field(default_factory=list)
    uid_rows: list[LogLot] = field(default_factory=list)  # log rows with a uid, by which they are shuffled first
    looked_up: list[Kept["LogRows"]] = field(default_factory=list)  # those that other connections' rows refer to

    def extend(self, other: "Lots") -> None:
        for one in fields(self):
            getattr(self, one.name).__iadd__(getattr(other, one.name))

    def add_events(self, events: Events, spill: Spill, pieces: int | None = None) -> None:
        for event_type, table in events.items():
            if len(table):
                self.events.append(EventLot(event_type, keep_table(table, event_hashes, spill, pieces)))

    def to_assemble(self) -> list[Shuffled[Any]]:
        others: tuple[EventLot | RecordLot | LogLot, ...] = (
            *self.events,
            *self.records,
            *self.log_rows,
            *self.uid_rows,
        )
        return [*(lot.headers for lot in self.headers), *self.flows, *(lot.rows for lot in others)]

    def every(self) -> list[Shuffled[Any]]:
        return [*self.messages, *self.connections, *self.to_assemble()]
