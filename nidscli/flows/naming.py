"""What each flow is (`service`) and whom it is with (`server_name`), from its events or from its log's own word."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_texts, is_present, is_true, map_texts, take, to_numpy, whole
from nidscli.flows.events import FlowFinder, flow_rows
from nidscli.flows.host_keys import end_keys, text_keys
from nidscli.flows.lookups import ADDRESS_LIKE, answered_addresses, lookup_questions
from nidscli.flows.matching import HostFinder
from nidscli.flows.table import MISSING, SYN, TCP, UDP, FlowTable
from nidscli.protocols.events import Events
from nidscli.protocols.logs.services import service_name


class LookedUp(NamedTuple):
    flows: np.ndarray
    ranks: np.ndarray  # see Lookups.ranks
    queries: pa.Array


def with_names(finder: FlowFinder, events: Events, *, dissected: bool = False, by_lookups: bool = True) -> FlowTable:
    """`dissected`: the input has dialogues, even if this partition of it has none."""
    table = finder.table
    services, servers = _services(table, events), _own_server_names(table, events)
    if (dissected or "dialogue" in events) and not services.lacking.all():
        # A connection outlives the meter's timeouts, but shows what it is only at its start.
        unopened = (table["src2dst_tcp_flags"] | table["dst2src_tcp_flags"]) & SYN == 0
        continuing = services.lacking & (table["protocol"] == TCP) & unopened
        continuing |= services.lacking & (table["protocol"] == UDP)
        if len(flows := np.flatnonzero(continuing)):
            beginnings = finder.earlier_parts(flows, among=~continuing)
            services.inherit(flows, beginnings)
            servers.inherit(flows, beginnings)
    _offer_services(services, events, "ssh", "smb", "rpc")
    if "dns" in events and by_lookups:
        _offer_queries(servers, looked_up(table, np.flatnonzero(servers.lacking), events["dns"]))
    return table.with_texts(service=services.column(), server_name=servers.column())


def looked_up(table: FlowTable, flows: np.ndarray, dns: pa.Table) -> LookedUp:
    """Those of `flows` that a look-up led to. Of names that gave one address at one time, their hashes choose."""
    queries, codes = _coded(dns["query"])
    tags = (text_keys(queries) >> np.uint64(2)).view(np.int64)
    questions, lookups = lookup_questions(table, end_keys(table), flows, dns, np.append(tags, 0)[codes])
    answers = {name: question.measure(question.keys, question.columns) for name, question in questions.items()}
    found, by_tag = lookups.found(answers), np.argsort(tags)
    led = np.flatnonzero(found != MISSING)
    return LookedUp(
        flows[led], lookups.ranks(answers)[led], take(queries, by_tag[np.searchsorted(tags[by_tag], found[led])])
    )


def with_server_names(table: FlowTable, names: LookedUp) -> FlowTable:
    """Of a flow's several names, the first counts."""
    servers = _own_server_names(table, {})
    _offer_queries(servers, names)
    return table.with_texts(server_name=servers.column())


def _offer_queries(servers: "_FirstKnown", names: LookedUp) -> None:
    texts, codes = _coded(names.queries)
    servers.offer(names.flows, plain_names(texts), codes)


def answered_hosts(dns: pa.Table, hosts: HostFinder) -> tuple[np.ndarray, np.ndarray]:
    """For each answer that is a host's address: its row of `dns`, and the host."""
    lookups, addresses = answered_addresses(dns)
    answered = hosts.rows(addresses)
    return lookups[answered != MISSING], answered[answered != MISSING]


class _FirstKnown:
    """A text for each flow, from the first of several sources that has one."""

    def __init__(self, length: int) -> None:
        self._codes = np.full(length, MISSING, np.int32)
        self._texts: list[pa.Array] = [from_texts([])]

    @property
    def lacking(self) -> np.ndarray:
        return self._codes == MISSING

    def offer(self, flows: np.ndarray, texts: pa.Array, codes: np.ndarray) -> None:
        """`texts[codes]` for `flows`. Of a flow's several offers, the first counts."""
        known = np.append(is_present(texts), False)[codes] & np.append(self.lacking, False)[flows]
        self._codes[flows[known][::-1]] = codes[known][::-1] + sum(map(len, self._texts))
        self._texts.append(texts)

    def inherit(self, flows: np.ndarray, others: np.ndarray) -> None:
        heirs = self.lacking[flows] & (others != MISSING)
        self._codes[flows[heirs]] = self._codes[others[heirs]]

    def column(self) -> pa.Array:
        texts = pa.concat_arrays(self._texts).dictionary_encode()
        return pa.DictionaryArray.from_arrays(take(texts.indices, self._codes), texts.dictionary)


def _coded(cells: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    encoded = whole(cells).dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices, np.int32, MISSING)


def _offer_services(services: _FirstKnown, events: Events, *event_types: str) -> None:
    for event_type in filter(events.__contains__, event_types):
        if "service" in (part := events[event_type]).column_names:
            words, codes = _coded(part["service"])
            services.offer(flow_rows(part), map_texts(words, service_name), codes)
        else:
            services.offer(flow_rows(part), from_texts([event_type]), np.zeros(len(part), np.int32))


def _services(table: FlowTable, events: Events) -> _FirstKnown:
    services = _FirstKnown(len(table))
    _offer_services(services, events, "dns", "dialogue")  # Zeek calls mDNS, LLMNR and NBNS dns too
    if "service" in table.texts:
        words, codes = _coded(table.texts["service"])
        services.offer(np.arange(len(table)), map_texts(words, service_name), codes)
    _offer_services(services, events, "http", "tls")
    return services


def _own_server_names(table: FlowTable, events: Events) -> _FirstKnown:
    names = _FirstKnown(len(table))
    for event_type, column in (("tls", "server_name"), ("http", "host")):
        if event_type in events:
            texts, codes = _coded(events[event_type][column])
            names.offer(flow_rows(events[event_type]), plain_names(texts), codes)
    if "server_name" in table.texts:
        names.offer(np.arange(len(table)), *_coded(table.texts["server_name"]))
    return names


def plain_names(texts: pa.Array) -> pa.Array:
    """In lower case, without a login, a port or a final dot. Null for an address, which is no name."""
    names = pc.ascii_lower(pc.replace_substring_regex(texts, r"^\s*(?:.*@)?([^:@]*?)\.?(:\d*)?\s*$", r"\1"))
    nameless = is_true(pc.match_substring_regex(names, r"^$|^\[|" + ADDRESS_LIKE))
    return take(names, np.where(nameless, MISSING, np.arange(len(names))))
