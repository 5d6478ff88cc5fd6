"""The store in memory.

A flow's id is its place in order of arrival, and so is a host's. Each answer is a copy, or a view that must not be
changed. It holds a whole input, one segment, or an excerpt of an input that is too large (findings/excerpts).
"""

import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from ipaddress import IPv6Address, ip_address
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, from_texts, take, to_numpy, whole
from nidscli.features.context import channel_keys
from nidscli.features.extraction import Features
from nidscli.features.orientation import began_at_server, turn
from nidscli.flows.addresses import as_addresses, pack_address, unique_hosts
from nidscli.flows.segments import compact
from nidscli.flows.table import (
    COLUMNS,
    FIRST_SEEN,
    LAST_SEEN,
    MISSING,
    FlowTable,
    concatenate,
    missing_value,
    sorted_rows,
)
from nidscli.protocols.events import Events, schema
from nidscli.store.events import EventColumns, EventSet

if TYPE_CHECKING:
    from nidscli.flows.matching import HostFinder

Ids = np.ndarray | slice
Derived = TypeVar("Derived")
ALL = slice(None)
_ENDS = ("src_ip", "dst_ip")
EVEN_SAMPLE_FLOWS = 200_000
EVEN_SAMPLE_COLUMNS = (*_ENDS, "protocol", "src2dst_packets", "dst2src_packets")


@dataclass(frozen=True)
class HostLoad:
    """How many flows each host opened and received, by its id."""

    opened: np.ndarray
    received: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Census:
    """What the store of an excerpt knows of the whole input."""

    load: HostLoad
    is_complete: np.ndarray  # for each host: the excerpt has all its flows
    channel_flows: np.ndarray  # for each flow
    kept_share: np.ndarray  # of the crowd of suspects that it is in; else 1
    even_sample: "Store"


class KeyIndex:
    """Finds the places at which keys occur, without a pass over all of them."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = sorted_rows([keys], len(keys)).astype(np.int32)
        self._keys = keys[self._order]

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """In ascending order. `wanted` holds no key twice."""
        wanted = wanted.astype(self._keys.dtype, copy=False)
        if len(wanted) == 1:  # the usual question, and the sort was stable
            return self._order[self._keys.searchsorted(wanted[0]) : self._keys.searchsorted(wanted[0], "right")].astype(
                np.int64
            )
        low, high = self._keys.searchsorted(wanted), self._keys.searchsorted(wanted, "right")
        counts = high - low
        return np.sort(self._order[np.repeat(high - counts.cumsum(), counts) + np.arange(counts.sum())]).astype(
            np.int64
        )


class Store:
    """Each flow is held with its client as the source, whichever end sent the first packet."""

    def __init__(self) -> None:
        self._table, self._turned = FlowTable(columns={}), np.zeros(0, bool)
        self._events: dict[str, EventColumns] = {}
        self.census: Census | None = None  # if it holds an excerpt
        self._forget()

    @classmethod
    def of(cls, features: Features) -> "Store":
        """The flows that `features` describe, with their rows as ids."""
        return cls.holding(*features.oriented)

    @classmethod
    def holding(cls, table: FlowTable, turned: np.ndarray | None = None, events: Events | None = None) -> "Store":
        """Flows whose sources are their clients already."""
        store = cls()
        store._table, store._turned = table, np.zeros(len(table), bool) if turned is None else turned
        for event_type, part in (events or {}).items():
            store._events[event_type] = EventColumns({name: whole(part[name]) for name in part.column_names})
        return store

    def add(self, table: FlowTable, events: Events) -> None:
        """Take in flows as they were read. An event's `flow` is a row of `table`, or -1."""
        first, turned = len(self), began_at_server(table)
        table = turn(table, turned)
        self._table = self._joined(table) if first or self.host_count else table
        self._turned = np.append(self._turned, turned)
        for event_type, new in events.items():
            columns = {name: whole(new[name]) for name in new.column_names}
            flow = to_numpy(columns["flow"], np.int64, MISSING)
            columns["flow"] = from_numpy(np.where(flow == MISSING, MISSING, flow + first))
            if old := self._events.get(event_type):
                columns = {name: pa.concat_arrays([column, columns[name]]) for name, column in old.arrays.items()}
            self._events[event_type] = EventColumns(columns)
        self._forget()

    def _joined(self, table: FlowTable) -> FlowTable:
        ids = np.append(self._register(table.hosts), np.int32(MISSING))
        ends = {end: np.append(self.column(end), ids[table[end]]) for end in _ENDS}
        return replace(concatenate([self._table, table]), hosts=self._table.hosts).with_columns(**ends)

    def _forget(self) -> None:
        self._indexes: dict[tuple[str, str], KeyIndex] = {}
        self._texts: dict[str, tuple[list[str], np.ndarray]] = {}
        self._derived: dict[Callable[[Store], Any], Any] = {}

    def cached(self, derive: Callable[["Store"], Derived]) -> Derived:
        """`derive(store)`, computed once until more arrives."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]

    # Flows

    def __len__(self) -> int:
        return len(self._turned)

    def has(self, name: str) -> bool:
        return name in self._table

    def column(self, name: str, flows: Ids = ALL) -> np.ndarray:
        """Missing values, if the input lacks the column."""
        if name in self._table:
            return self._table[name][flows]
        dtype = np.dtype(COLUMNS[name])
        return np.full(len(self._turned[flows]), missing_value(dtype), dtype)

    def coded(self, name: str, flows: Ids = ALL) -> tuple[list[str], np.ndarray]:
        """A text column's distinct values, of which the last is "" for null, and each flow's index among them."""
        if name not in self._table.texts:
            return [""], np.zeros(len(self._turned[flows]), np.int32)
        if name not in self._texts:
            self._texts[name] = distinct(self._table.texts[name])
        return self._texts[name][0], self._texts[name][1][flows]

    def flows(self, flows: Ids = ALL, columns: Sequence[str] | None = None) -> FlowTable:
        if columns is None:
            return self._table.take(flows)
        return FlowTable(columns={name: self.column(name, flows) for name in columns}, hosts=self._table.hosts)

    def flows_as_read(self, flows: Ids = ALL) -> FlowTable:
        """With each flow's source the sender of its first packet again."""
        return turn(self._table.take(flows), self._turned[flows])

    def turned(self, flows: Ids = ALL) -> np.ndarray:
        """Whether the first packet came from the server."""
        return self._turned[flows]

    def channels(self) -> np.ndarray:
        """A number for each flow's client, server and service."""
        return self.cached(_channels)

    def channel_flows(self, flows: Ids) -> np.ndarray:
        """How many flows each one's channel has."""
        if self.census:
            return self.census.channel_flows[flows]
        return np.bincount(self.channels()).astype(np.int32)[self.channels()[flows]]

    def kept_share(self, flows: np.ndarray) -> float:
        """Of the flows for which these stand."""
        return float(self.census.kept_share[flows].min(initial=1)) if self.census else 1.0

    @property
    def even_sample(self) -> "Store":
        """The EVEN_SAMPLE_COLUMNS of flows at even steps through the whole input."""
        if self.census:
            return self.census.even_sample
        return Store.holding(
            compact(self.flows(slice(0, None, len(self) // EVEN_SAMPLE_FLOWS + 1), EVEN_SAMPLE_COLUMNS))
        )

    @property
    def has_times(self) -> bool:
        return bool((self.column(FIRST_SEEN) != MISSING).any())

    def flows_of(self, hosts: np.ndarray) -> np.ndarray:
        """The ids of the flows with one of `hosts` at either end."""
        wanted = np.zeros(self.host_count + 1, bool)  # the last is for a missing address
        wanted[hosts] = True
        return np.flatnonzero(wanted[self.column("src_ip")] | wanted[self.column("dst_ip")])

    def flows_to(self, hosts: np.ndarray) -> np.ndarray:
        """The ids of the flows whose server is one of `hosts`."""
        return self.cached(_by_server).find(hosts)

    def active_during(self, since_ms: float, until_ms: float) -> np.ndarray:
        """For each flow, whether it was active at some time in the period. One without a time always was."""
        first, last = self.column(FIRST_SEEN), self.column(LAST_SEEN)
        return (first == MISSING) | ((np.maximum(first, last) >= since_ms) & (first < until_ms))

    # Hosts

    @property
    def host_count(self) -> int:
        return len(self._table.hosts)

    def hosts(self, hosts: Ids = ALL) -> np.ndarray:
        """Their addresses, in the form of flows/addresses.py."""
        return self._table.hosts[hosts]

    def addresses(self, hosts: np.ndarray) -> list[str]:
        return [_address_text(*host) for host in self.hosts(hosts).tolist()] if len(hosts) else []

    def host_ids(self, addresses: Sequence[str]) -> np.ndarray:
        """An address that is in no flow, such as one that only spoke ARP, gets a new id."""
        packed = np.array([pack_address(ip_address(address)) for address in addresses], np.uint64).reshape(-1, 2)
        return self._register(packed)

    def _register(self, hosts: np.ndarray) -> np.ndarray:
        ids = self.cached(_host_finder).rows(as_addresses(hosts)).astype(np.int32)
        if (new := ids == MISSING).any():
            added, places = unique_hosts(hosts[new])
            ids[new] = self.host_count + places
            self._table = replace(self._table, hosts=np.concatenate([self._table.hosts, added]))
            self._forget()
        return ids

    @property
    def load(self) -> HostLoad:
        return self.cached(_known_load) if self.census else self.cached(_load)

    def has_all_flows_of(self, hosts: np.ndarray) -> bool:
        return not self.census or bool(np.append(self.census.is_complete, False).take(hosts, mode="clip").all())

    # Events

    @property
    def event_types(self) -> list[str]:
        """Those of which there are any."""
        return list(self._events)

    def event_tables(self) -> Events:
        tables = {name: part.arrays for name, part in self._events.items()}
        return {name: pa.Table.from_arrays(list(arrays.values()), list(arrays)) for name, arrays in tables.items()}

    def events(self, event_type: str, **keys: np.ndarray) -> EventSet:
        """All of a type, or those with `flow` among some flow ids and address columns among some host ids.

        For example `events("login", src_ip=guessers, dst_ip=servers)`. The ids of one key are distinct.
        """
        if event_type not in self._events:
            return EventSet(event_type, np.zeros(0, np.int64), _no_events(event_type))
        columns = self._events[event_type]
        found = [self._index(event_type, name).find(wanted) for name, wanted in keys.items()]
        ids = found[0] if found else np.arange(len(columns.arrays["flow"]))
        for others in found[1:]:
            ids = np.intersect1d(ids, others, assume_unique=True)
        return EventSet(event_type, ids, columns)

    def fill_in(self, events: EventSet, name: str, texts: Sequence[str | None]) -> None:
        """Give these events a text that was found later, where they have none."""
        import pyarrow.compute as pc

        arrays, places = self._events[events.event_type].arrays, np.full(len(self.events(events.event_type)), MISSING)
        places[events.ids] = np.where([text is not None for text in texts], np.arange(len(texts)), MISSING)
        column = pc.coalesce(arrays[name], take(from_texts([text or "" for text in texts]), places))
        self._events[events.event_type] = EventColumns(arrays | {name: column})
        self._forget()

    def _index(self, event_type: str, name: str) -> KeyIndex:
        if (event_type, name) not in self._indexes:
            events = self.events(event_type)
            keys = events.numbers(name) if name == "flow" else self.cached(_host_finder).rows(events.column(name))
            self._indexes[event_type, name] = KeyIndex(keys)
        return self._indexes[event_type, name]


def _address_text(high: int, low: int) -> str:
    if not high and low >> 32 == 0xFFFF:
        return socket.inet_ntoa(low.to_bytes(8)[4:])
    return str(IPv6Address(high << 64 | low))


def _channels(store: Store) -> np.ndarray:
    return channel_keys(store.flows(columns=(*_ENDS, "protocol", "dst_port")))


def _by_server(store: Store) -> KeyIndex:
    return KeyIndex(store.column("dst_ip"))


def _load(store: Store) -> HostLoad:
    return HostLoad(*(np.bincount(store.column(end) + 1, minlength=store.host_count + 1)[1:] for end in _ENDS))


def _known_load(store: Store) -> HostLoad:
    """Hosts that got their ids after the census are in no flow."""
    assert store.census
    added = (0, store.host_count - len(store.census.is_complete))
    return HostLoad(np.pad(store.census.load.opened, added), np.pad(store.census.load.received, added))


def _host_finder(store: Store) -> "HostFinder":
    from nidscli.flows.matching import HostFinder

    return HostFinder(store.hosts())


@cache
def _no_events(event_type: str) -> EventColumns:
    fields = schema(event_type).append(pa.field("flow", pa.int64()))
    return EventColumns({field.name: pa.nulls(0, field.type) for field in fields})
