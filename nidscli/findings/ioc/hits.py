"""The flows and events that match a list."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, from_texts, is_present, to_numpy
from nidscli.findings.facts.names import standing
from nidscli.findings.ioc.entries import Kind
from nidscli.findings.ioc.matching import Matcher
from nidscli.flows.addresses import address_texts
from nidscli.flows.table import MISSING
from nidscli.store.events import EventSet
from nidscli.store.memory import Store


class Sighting(Enum):
    """How an entry showed itself, the most telling first."""

    FILE = auto()
    REQUEST = auto()
    SERVER = auto()
    FINGERPRINT = auto()
    URL_HOST = auto()
    LOOKUP = auto()
    ANSWER = auto()
    CLIENT = auto()


@dataclass(frozen=True)
class Hits:
    """A row for each matching flow or event. Hosts and flows are ids, or MISSING."""

    sighting: Sighting
    entries: np.ndarray
    clients: np.ndarray
    servers: np.ndarray
    flows: np.ndarray
    events: EventSet | None = None

    def take(self, rows: np.ndarray) -> "Hits":
        columns = {name: getattr(self, name)[rows] for name in ("entries", "clients", "servers", "flows")}
        return replace(self, **columns, events=self.events[rows] if self.events else None)

    def without_relays(self) -> "Hits":
        """A resolver or proxy that passes a client's request on is no client."""
        served = self.entries << 32 | self.servers & 0xFFFF_FFFF
        is_own = (self.clients == self.servers) | ~np.isin(self.entries << 32 | self.clients & 0xFFFF_FFFF, served)
        # Hosts that ask one another leave no first client.
        return self.take(is_own | ~np.isin(self.entries, self.entries[is_own]))


def find_hits(store: Store, matcher: Matcher) -> list[Hits]:
    by_host = np.append(matcher.addresses(store.hosts()), MISSING)
    names, name_of = store.coded("server_name")
    by_name = [
        *_in_events(store, matcher),
        _of_flows(store, Sighting.SERVER, matcher.hosts(from_texts(names))[name_of]),
    ]
    found = [
        hits if hits.sighting in (Sighting.FILE, Sighting.FINGERPRINT) else hits.without_relays() for hits in by_name
    ]
    found.append(_of_flows(store, Sighting.SERVER, by_host[store.column("dst_ip")]))
    found.append(_of_flows(store, Sighting.CLIENT, by_host[store.column("src_ip")]))
    return sorted((hits for hits in found if len(hits.entries)), key=lambda hits: hits.sighting.value)


def _in_events(store: Store, matcher: Matcher) -> Iterator[Hits]:
    if files := store.events("file"):
        yield _of_events(store, Sighting.FILE, files, matcher.exactly(Kind.SHA256, files.column("sha256")))
    if http := store.events("http"):
        hosts = _named_or_dialled(http, "host")
        yield _of_events(
            store, Sighting.REQUEST, http, matcher.urls(hosts, http.column("uri"), http.numbers("dst_port"))
        )
        yield _of_events(store, Sighting.SERVER, http, _match_distinct(hosts, matcher.hosts))
        tunnels = http.where("method", ["CONNECT"])
        yield _of_events(store, Sighting.URL_HOST, tunnels, _url_hosts(tunnels.column("uri"), matcher))
    if tls := store.events("tls"):
        hosts = _named_or_dialled(tls, "server_name")
        yield _of_events(store, Sighting.SERVER, tls, _match_distinct(hosts, matcher.hosts))
        yield _of_events(store, Sighting.FINGERPRINT, tls, matcher.exactly(Kind.JA4, tls.column("ja4")))
        yield _of_events(store, Sighting.URL_HOST, tls, _url_hosts(hosts, matcher))
    if dns := store.events("dns"):
        asked, answers = _match_distinct(dns.column("query"), matcher.hosts), dns.column("answers")
        yield _of_events(store, Sighting.LOOKUP, dns, asked)
        matches, answered = _match_distinct(answers.flatten(), matcher.hosts), np.full(len(dns), MISSING)
        lookups = np.repeat(np.arange(len(dns)), to_numpy(pc.list_value_length(answers), np.int64, 0))
        answered[lookups[matches != MISSING]] = matches[matches != MISSING]
        yield _of_events(store, Sighting.ANSWER, dns, np.where(asked == MISSING, answered, MISSING))


def _match_distinct(texts: pa.Array, match: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    coded = texts.dictionary_encode()
    return np.append(match(coded.dictionary), MISSING)[to_numpy(coded.indices, np.int64, MISSING)]


def _named_or_dialled(events: EventSet, name: str) -> pa.Array:
    names = events.column(name)
    if (unnamed := ~is_present(names)).any():
        return pc.replace_with_mask(names, from_numpy(unnamed), address_texts(events[unnamed].column("dst_ip")))
    return names


def _url_hosts(hosts: pa.Array, matcher: Matcher) -> np.ndarray:
    """TLS hides the path. The host alone tells something only if no well-known site owns it."""

    def match(names: pa.Array) -> np.ndarray:
        found = matcher.hosts_of_encrypted_urls(names)
        for row in np.flatnonzero(found != MISSING).tolist():
            if standing(names[row].as_py().lower().removesuffix(":443")) == "trusted":
                found[row] = MISSING
        return found

    return _match_distinct(hosts, match)


def _of_flows(store: Store, sighting: Sighting, entries: np.ndarray) -> Hits:
    flows = np.flatnonzero(entries != MISSING)
    clients, servers = (store.column(end, flows).astype(np.int64) for end in ("src_ip", "dst_ip"))
    return Hits(sighting, entries[flows], clients, servers, flows)


def _of_events(store: Store, sighting: Sighting, events: EventSet, entries: np.ndarray) -> Hits:
    events, entries = events[entries != MISSING], entries[entries != MISSING]
    flows, ends = events.numbers("flow"), []
    for end in ("src_ip", "dst_ip"):
        coded = events.column(end).dictionary_encode()
        known = store.host_ids(address_texts(coded.dictionary).to_pylist()) if len(coded.dictionary) else flows[:0]
        hosts = np.append(known.astype(np.int64), MISSING)[to_numpy(coded.indices, np.int64, MISSING)]
        only_flow = (hosts == MISSING) & (flows != MISSING)
        hosts[only_flow] = store.column(end, flows[only_flow])
        ends.append(hosts)
    return Hits(sighting, entries, ends[0], ends[1], flows, events)
