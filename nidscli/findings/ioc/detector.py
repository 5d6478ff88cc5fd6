"""A list's hits as statements: one for each entry and each client that used it, and one for each listed client."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nidscli.findings.finding import MOST_LISTED, Indicators
from nidscli.findings.grouping import rows_by_group
from nidscli.findings.incident import Detector, Statement
from nidscli.findings.ioc.entries import ANY_SCHEME, Kind
from nidscli.findings.ioc.hits import Hits, Sighting, find_hits
from nidscli.findings.ioc.lists import IndicatorList
from nidscli.findings.ioc.matching import Matcher
from nidscli.flows.table import MISSING
from nidscli.protocols.redaction import redacted_uri
from nidscli.store.memory import Store
from nidscli.text import amount, listing, shortened

MOST_STATEMENTS = 1000  # for clients, and as many for listed clients. Further hits are told together
_NAMED_ENTRIES = 3
_CONFIDENCE = {Sighting.URL_HOST: 0.7, Sighting.FINGERPRINT: 0.8, Sighting.ANSWER: 0.8}
_DEEDS = {  # after the client; `seen` is what the traffic showed
    Sighting.FILE: "{transferred} a file{seen} with the SHA-256 {entry}",
    Sighting.REQUEST: "requested {entry}",
    Sighting.SERVER: "connected to {seen}{entry}",
    Sighting.FINGERPRINT: "connected to {servers} with the TLS fingerprint {entry}",
    Sighting.URL_HOST: "made an encrypted connection to the host of {entry}",
    Sighting.LOOKUP: "looked up {seen}{entry}",
    Sighting.ANSWER: "looked up {seen}, and was pointed to {entry}",
    Sighting.CLIENT: "opened {flows} to {servers}",
}


def detector_of(listed: IndicatorList) -> Detector:
    return partial(_statements, listed)


def _statements(listed: IndicatorList, store: Store) -> Iterator[Statement]:
    return (_statement(store, listed, group) for group in _groups(find_hits(store, Matcher(listed))))


def _groups(found: Sequence[Hits]) -> Iterator[list[Hits]]:
    for is_inbound in (False, True):
        some = [hits for hits in found if (hits.sighting == Sighting.CLIENT) == is_inbound]
        keys = [hits.entries << 32 | (0 if is_inbound else hits.clients & 0xFFFF_FFFF) for hits in some]
        first_keys = np.unique(np.concatenate([np.zeros(0, np.int64), *keys]))[:MOST_STATEMENTS]
        groups: dict[int, list[Hits]] = defaultdict(list)
        for hits, key in zip(some, keys, strict=True):
            for number, rows in rows_by_group(np.searchsorted(first_keys, key)):
                groups[number].append(hits.take(rows))
        yield from groups.values()


def _statement(store: Store, listed: IndicatorList, group: list[Hits]) -> Statement:
    best = group[0]
    entries, clients, flows = (
        _distinct([getattr(hits, name) for hits in group]) for name in ("entries", "clients", "flows")
    )
    # The resolver is a target only if nothing came of the look-up.
    connections = [hits for hits in group if hits.sighting not in (Sighting.LOOKUP, Sighting.ANSWER)]
    sources, targets = (
        store.addresses(clients),
        store.addresses(_distinct([hits.servers for hits in connections or group])),
    )
    shown = {entry: _shown(listed, entry) for entry in entries[:MOST_LISTED].tolist()}
    who, name = listing(sources[:1], len(sources)) or "A host", Path(listed.path).name
    if len(entries) > 1:
        named = listing([shortened(text, 80) for text in shown.values()][:_NAMED_ENTRIES], len(entries))
        title = f"Traffic of {who} matches {len(entries):,} more listed indicators"
        reasons = [f"The traffic matches {named}, which are on the list {name}."]
    else:
        ((entry, text),) = shown.items()
        deeds = list(dict.fromkeys(_deed(store, hits, text, targets) for hits in _first_of_each(group)))
        title = f"Listed indicator: {who} {deeds[0]}"
        reasons = [
            f"{text} is on line {listed.lines[entry]:,} of the list {name}.",
            *(f"{who} {deed}." for deed in deeds),
        ]
    by_kind = {kind: [text for entry, text in shown.items() if listed.kinds[entry] == kind] for kind in Kind}
    return Statement(
        attack_class=_likeliest_class(best),
        class_is_guess=True,
        basis="ioc",
        title=shortened(title, 140),
        reasons=tuple(reasons),
        sources=tuple(sources),
        targets=tuple(targets),
        events=tuple(hits.events for hits in group if hits.events),
        flows=flows,
        confidence=max(_CONFIDENCE.get(hits.sighting, 0.95) for hits in group),
        indicators=Indicators(domains=by_kind[Kind.DOMAIN], urls=by_kind[Kind.URL], sha256=by_kind[Kind.SHA256]),
    )


def _distinct(parts: list[np.ndarray]) -> np.ndarray:
    ids = np.unique(np.concatenate(parts))
    return ids[ids != MISSING]


def _first_of_each(group: list[Hits]) -> list[Hits]:
    return [hits for at, hits in enumerate(group) if not at or hits.sighting != group[at - 1].sighting]


def _shown(listed: IndicatorList, entry: int) -> str:
    text = listed.texts[entry].as_py()
    if listed.kinds[entry] == Kind.URL:
        return redacted_uri(text.replace(f"{ANY_SCHEME}://", "http://", 1))
    return str(text).replace("\0", "-")


def _likeliest_class(hits: Hits) -> str:
    """A list says that something is hostile, not how. The model's class replaces this where it has one."""
    if hits.sighting == Sighting.CLIENT:
        return "scan"
    if hits.sighting == Sighting.FILE and hits.events and hits.events.numbers("upload")[0] == 1:
        return "webattack" if hits.events[:1].values("service") == ["http"] else "lateral"
    return "botnet"


def _deed(store: Store, hits: Hits, entry: str, servers: list[str]) -> str:
    seen, upload = "", False
    if hits.sighting == Sighting.FILE and hits.events:
        (name,), upload = hits.events[:1].values("name"), hits.events.numbers("upload")[0] == 1
        seen = f", {shortened(redacted_uri(name), 60)}," if name else ""
    elif hits.sighting == Sighting.ANSWER and hits.events:
        seen = shortened(hits.events[:1].values("query")[0] or "a name", 60)
    elif hits.sighting in (Sighting.SERVER, Sighting.LOOKUP) and (name := _name_seen(store, hits)) not in (entry, ""):
        seen = f"{shortened(name, 60)}, which matches "
    return _DEEDS[hits.sighting].format(
        entry=entry,
        seen=seen,
        transferred="sent" if upload else "fetched",
        servers=listing(servers[:1], len(servers)) or "a host",
        flows=amount(len(hits.flows), "flow"),
    )


def _name_seen(store: Store, hits: Hits) -> str:
    if hits.events:
        column = {"dns": "query", "http": "host", "tls": "server_name"}[hits.events.event_type]
        if name := hits.events[:1].values(column)[0]:
            return str(name).lower()
    return next(iter(store.addresses(_distinct([hits.servers[:1]]))), "")
