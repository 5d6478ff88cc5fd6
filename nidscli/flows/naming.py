"""What each flow is (`service`) and whom it is with (`server_name`), from its events or from its log's own word."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, from_texts, is_present, is_true, list_items, map_texts, take, to_numpy, whole
from nidscli.flows.addresses import parse_addresses
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.events import FlowFinder, flow_rows, times_of
from nidscli.flows.matching import HostFinder, latest_before, pairs
from nidscli.flows.table import ACK, FIRST_SEEN, MISSING, SYN, TCP, UDP, FlowTable
from nidscli.protocols.events import Events
from nidscli.protocols.logs.services import service_name

LOOKUP_REACH_MS = 12 * 3_600_000  # programs keep an answer far longer than its TTL
_WELL_KNOWN_PORTS = 1024
_ADDRESS_LIKE = r"^([0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F:.]*)$"


def with_names(finder: FlowFinder, events: Events) -> FlowTable:
    table = finder.table
    services, servers = _services(table, events), _own_server_names(table, events)
    if "dialogue" in events and not services.lacking.all():
        # A connection outlives the meter's timeouts, but shows what it is only at its start.
        unopened = (table["src2dst_tcp_flags"] | table["dst2src_tcp_flags"]) & SYN == 0
        continuing = services.lacking & (table["protocol"] == TCP) & unopened
        continuing |= services.lacking & (table["protocol"] == UDP)
        if len(flows := np.flatnonzero(continuing)):
            beginnings = finder.earlier_parts(flows, among=~continuing)
            services.inherit(flows, beginnings)
            servers.inherit(flows, beginnings)
    if "dns" in events:
        lookups = leading_lookups(table, events["dns"])
        flows = np.flatnonzero(servers.lacking & (lookups != MISSING))
        texts, codes = _coded(take(events["dns"]["query"], lookups[flows]))
        servers.offer(flows, plain_names(texts), codes)
    names = {"service": services.column(), "server_name": servers.column()}
    return table.with_texts(**names)


def leading_lookups(table: FlowTable, dns: pa.Table) -> np.ndarray:
    """For each flow, the row of `dns` whose answer led to it, or MISSING.

    That is the client's latest look-up that gave the server's address, or else anybody's, since the sensor may see only
    a resolver's forwarded question. A flow that may have been caught in its middle is tried in both directions.
    """
    hosts = HostFinder(table.hosts)
    lookups, answered = answered_hosts(dns, hosts)
    if not len(lookups):
        return np.full(len(table), MISSING, np.int64)
    times, start = times_of(dns)[lookups], table[FIRST_SEEN]
    askers = Numbering()
    own_keys = askers.add(pairs(hosts.rows(dns["src_ip"])[lookups], answered))
    source, target = table["src_ip"], table["dst_ip"]
    maybe_turned = _may_begin_at_server(table)
    server = np.where(maybe_turned & (table["src_port"] < _WELL_KNOWN_PORTS), source, target)
    found = np.full(len(table), MISSING, np.int64)
    for keys, asked in (
        (own_keys, askers.find(pairs(source, target))),
        (own_keys, np.where(maybe_turned, askers.find(pairs(target, source)), MISSING)),
        (answered, server),
    ):
        flows = np.flatnonzero((found == MISSING) & (asked != MISSING))
        latest = latest_before(keys, times, asked[flows], start[flows])
        in_reach = (latest != MISSING) & (start[flows] - times[latest] <= LOOKUP_REACH_MS)
        found[flows[in_reach]] = lookups[latest[in_reach]]
    return found


def answered_hosts(dns: pa.Table, hosts: HostFinder) -> tuple[np.ndarray, np.ndarray]:
    """For each answer that is a host's address: its row of `dns`, and the host."""
    lookups, answers = list_items(whole(dns["answers"]))
    texts = answers.dictionary_encode()
    is_address = is_true(pc.match_substring_regex(texts.dictionary, _ADDRESS_LIKE))
    by_text = np.full(len(is_address) + 1, MISSING)
    by_text[:-1][is_address] = hosts.rows(parse_addresses(texts.dictionary.filter(from_numpy(is_address))))
    answered = by_text[to_numpy(texts.indices, np.int32, MISSING)]
    useful = (answered != MISSING) & is_present(dns["query"])[lookups]
    return lookups[useful], answered[useful]


def _may_begin_at_server(table: FlowTable) -> np.ndarray:
    sent, received = table["src2dst_tcp_flags"], table["dst2src_tcp_flags"]
    flagged = (table["protocol"] == TCP) & (sent != MISSING)
    opened = flagged & (sent & SYN != 0) & ((received & SYN != 0) | (sent & ACK == 0))
    return ~opened & (table["dst_port"] >= _WELL_KNOWN_PORTS) & (table["src_port"] < table["dst_port"])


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


def _services(table: FlowTable, events: Events) -> _FirstKnown:
    services = _FirstKnown(len(table))

    def offer(event_type: str) -> None:
        if (part := events.get(event_type)) is None:
            return
        if "service" in part.column_names:
            words, codes = _coded(part["service"])
            services.offer(flow_rows(part), map_texts(words, service_name), codes)
        else:
            services.offer(flow_rows(part), from_texts([event_type]), np.zeros(len(part), np.int32))

    offer("dns")  # Zeek calls mDNS, LLMNR and NBNS dns too
    offer("dialogue")
    if "service" in table.texts:
        words, codes = _coded(table.texts["service"])
        services.offer(np.arange(len(table)), map_texts(words, service_name), codes)
    for event_type in ("http", "ssh", "smb", "rpc", "tls"):
        offer(event_type)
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
    nameless = is_true(pc.match_substring_regex(names, r"^$|^\[|" + _ADDRESS_LIKE))
    return take(names, np.where(nameless, MISSING, np.arange(len(names))))
