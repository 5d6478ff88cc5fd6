"""Which entry of a list each address, name and URL of the traffic matches, or MISSING."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, from_texts, is_present, is_true, matches, to_numpy
from nidscli.findings.ioc.entries import ANY_SCHEME, Kind, address_ranges, part
from nidscli.findings.ioc.lists import IndicatorList
from nidscli.flows.addresses import as_hosts, parse_addresses
from nidscli.flows.table import MISSING

_LONGEST_NAME = 254
_DEEPEST_FOLDER = 16


class Matcher:
    """The traffic's values are hashed or sorted, never the list's, which is by far the longer."""

    def __init__(self, listed: IndicatorList) -> None:
        self._listed = listed

    def addresses(self, hosts: np.ndarray) -> np.ndarray:
        """The narrowest entry that holds each."""
        first, last, entries = self._ranges
        found = np.full(len(hosts), MISSING)
        if not len(entries) or not len(hosts):
            return found
        order = np.argsort(keys := _sortable(hosts))
        low, high = np.searchsorted(keys[order], first), np.searchsorted(keys[order], last, side="right")
        hits = np.flatnonzero(high > low)
        for hit in hits[np.lexsort((first[hits] == last[hits], low[hits] - high[hits]))].tolist():
            found[order[low[hit] : high[hit]]] = entries[hit]
        return found

    def hosts(self, texts: pa.Array) -> np.ndarray:
        """Of names or addresses, as a Host header or a DNS answer gives them."""
        hosts = _bare_hosts(texts)
        found = self._domains(hosts)
        if len(self._ranges[2]):
            rows = np.flatnonzero(matches(hosts, r"^[\d.]+$|:"))
            parsed = parse_addresses(hosts.take(from_numpy(rows)))
            found[rows] = np.where(is_present(parsed), self.addresses(as_hosts(parsed)), MISSING)
        return found

    def exactly(self, kind: Kind, texts: pa.Array) -> np.ndarray:
        return _look_up(pc.ascii_lower(texts), *self._listed.of(kind))

    def urls(self, hosts: pa.Array, uris: pa.Array, ports: np.ndarray) -> np.ndarray:
        """An entry matches with any query if it has none, and all below it if it ends in a slash."""
        rests, listed_hosts, entries, _ = self._urls
        found, bare = np.full(len(hosts), MISSING), _bare_hosts(hosts)
        rows = np.flatnonzero((_look_up(bare, listed_hosts, entries) != MISSING) & is_present(uris))
        requests = list(
            zip(*(one.take(from_numpy(rows)).to_pylist() for one in (hosts, uris)), ports[rows], strict=True)
        )
        spellings = {request: _spellings(*request) for request in requests}
        texts = [text for some in spellings.values() for text in some]
        matches = dict(zip(texts, _look_up(from_texts(texts), rests, entries).tolist(), strict=True))
        best = {
            key: next((matches[one] for one in some if matches[one] >= 0), MISSING) for key, some in spellings.items()
        }
        found[rows] = [best[request] for request in requests]
        return found

    def hosts_of_encrypted_urls(self, texts: pa.Array) -> np.ndarray:
        _, hosts, entries, may_be_encrypted = self._urls
        return _look_up(_bare_hosts(texts), hosts.filter(from_numpy(may_be_encrypted)), entries[may_be_encrypted])

    def _domains(self, names: pa.Array) -> np.ndarray:
        """The longest entry that is the name, or that the name is below."""
        listed, entries = self._listed.of(Kind.DOMAIN)
        found, rows = np.full(len(names), MISSING), np.flatnonzero(is_present(names))
        if not len(entries):
            return found
        most_dots = pc.max(pc.count_substring(listed, ".")).as_py()
        names, endings, owners = pc.utf8_slice_codeunits(names.take(from_numpy(rows)), -_LONGEST_NAME), [], []
        while len(names):
            dots = to_numpy(pc.count_substring(names, "."), np.int64, 0)
            endings.append(names.filter(from_numpy(dots <= most_dots)))
            owners.append(rows[dots <= most_dots])
            parts = pc.split_pattern(names.filter(from_numpy(dots > 1)), ".", max_splits=1).flatten()
            names, rows = parts.take(from_numpy(np.arange(1, len(parts), 2))), rows[dots > 1]
        if endings:
            matches, rows = _look_up(pa.concat_arrays(endings), listed, entries)[::-1], np.concatenate(owners)[::-1]
            found[rows[matches != MISSING]] = matches[matches != MISSING]
        return found

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = [(self._listed.of(kind), kind) for kind in (Kind.IPV4, Kind.IPV6, Kind.RANGE)]
        ranges = [(*map(_sortable, address_ranges(texts, kind)), entries) for (texts, entries), kind in parts]
        first, last, entries = map(np.concatenate, zip(*ranges, strict=True))
        return first, last, entries

    @cached_property
    def _urls(self) -> tuple[pa.Array, pa.Array, np.ndarray, np.ndarray]:
        """Without their schemes; their hosts; their numbers; and whether they may be fetched over TLS."""
        texts, entries = self._listed.of(Kind.URL)
        rests = part(texts, "://", 1)
        may_be_encrypted = is_true(pc.starts_with(texts, "https")) | is_true(pc.starts_with(texts, ANY_SCHEME))
        return rests, _bare_hosts(part(rests, "/", 0)), entries, may_be_encrypted


def _sortable(hosts: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(hosts, ">u8").view("S16").ravel()


def _bare_hosts(texts: pa.Array) -> pa.Array:
    """In lower case, without a port, brackets or a final dot."""
    texts = pc.ascii_lower(texts)
    if (has_colon := is_true(pc.match_substring(texts, ":"))).any():
        bare = pc.replace_substring_regex(texts.filter(chosen := from_numpy(has_colon)), r"^(\[.*\]|[^:]*):\d*$", r"\1")
        texts = pc.replace_with_mask(texts, chosen, bare)
    return pc.ascii_trim(texts, ". []")


def _look_up(values: pa.Array, listed: pa.Array, entries: np.ndarray) -> np.ndarray:
    """The first of the `entries` whose text each value is."""
    if not len(values) or not len(entries):
        return np.full(len(values), MISSING)
    coded = values.dictionary_encode()
    places = to_numpy(pc.index_in(listed, coded.dictionary), np.int64, MISSING)[::-1]
    found = np.full(len(coded.dictionary) + 1, MISSING)
    found[places[places != MISSING]] = entries[::-1][places != MISSING]
    return found[to_numpy(coded.indices, np.int64, MISSING)]


def _spellings(host: str, uri: str, port: int) -> Sequence[str]:
    """The ways in which a list may name a request, the most exact first."""
    host, target = host.lower(), "/" + re.sub(r"^([a-z]+://[^/]*)?/?", "", uri.lower())
    name = re.sub(r"\.?(:\d*)?$", "", host, count=1)
    path = target.partition("?")[0]
    folders = [path[: slash.end()] for slash in re.finditer("/", path)][1:_DEEPEST_FOLDER]
    return [
        authority + ending
        for ending in dict.fromkeys((target, path, f"{path}/", *folders[::-1]))
        for authority in dict.fromkeys((host, f"{name}:{port}", name))
    ]
