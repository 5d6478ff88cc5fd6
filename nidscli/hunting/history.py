"""What one machine did, and what was done to it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from nidscli.findings.describing import plain_finding
from nidscli.findings.facts.calling_out import programs
from nidscli.findings.facts.logins import attempts
from nidscli.findings.finding import EPOCH, DocumentModel, moment
from nidscli.findings.grouping import rows_by_group
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.hunting.groups import first_rows, numbered, total
from nidscli.hunting.hunt import LONGEST_TEXT
from nidscli.hunting.services import services_of
from nidscli.hunting.survey import Survey
from nidscli.protocols.redaction import redacted_uri
from nidscli.store.events import EventSet
from nidscli.store.memory import Store
from nidscli.text import amount, listing, shortened, size

Kind = Literal["finding", "lead", "name", "peer", "login", "file"]
_NO_SUCH_NAME = 3
_MOST_SERVICES = 3


class Entry(DocumentModel):
    """One thing in a machine's history, at the time when it first happened."""

    time: datetime | None
    last_seen: datetime | None = None
    kind: Kind
    summary: str
    count: int = Field(default=1, description="Of flows, look-ups or logins.")
    outgoing: bool = Field(default=True, description="The machine was the client, or a finding's source.")
    peer: str | None = None
    name: str | None = Field(default=None, description="Of a server, a look-up or a file.")
    user: str | None = None
    success: bool | None = None
    bytes_sent: int | None = Field(default=None, description="By the machine.")
    bytes_received: int | None = None
    sha256: str | None = None
    finding: str | None = Field(default=None, description="The id that a scan gives it.")


class Section(NamedTuple):
    entries: list[Entry]  # in time order
    total: int  # before they were cut to the most telling


def tell_history(survey: Survey, hosts: np.ndarray, top: int) -> dict[str, Section]:
    """`hosts` are the ids of the machine's addresses. Each section has at most `top` entries."""
    store = survey.store
    sections = {
        "findings": _findings(survey, hosts, top, leads=False),
        "leads": _findings(survey, hosts, top, leads=True),
        "names": _names(store, hosts, top),
        "peers": _peers(store, hosts, top),
        "logins": _logins(store, hosts, top),
        "files": _files(store, hosts, top),
    }
    return {name: Section(in_time_order(entries), count) for name, (entries, count) in sections.items()}


def in_time_order(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.time or EPOCH)


def _findings(survey: Survey, hosts: np.ndarray, top: int, leads: bool) -> Section:
    def has_part(others: np.ndarray) -> bool:
        return bool(np.isin(others, hosts).any())

    found = survey.leads if leads else survey.findings
    involving = [one for one in found if has_part(one.traffic.sources) or has_part(one.traffic.targets)]
    entries = []
    for assessed in involving[:top]:
        finding = plain_finding(assessed, unproven=leads)
        entry = Entry(
            time=finding.first_seen,
            last_seen=finding.last_seen,
            kind="lead" if leads else "finding",
            summary=f"{'unproven' if leads else finding.severity}: {finding.title}",
            count=finding.flows,
            outgoing=has_part(assessed.traffic.sources),
            finding=finding.id,
        )
        entries.append(entry)
    return Section(entries, len(involving))


def _best_groups(groups: np.ndarray, merits: np.ndarray, top: int) -> Iterator[np.ndarray]:
    """The rows of the `top` groups of highest merit."""
    best, places = np.argsort(-merits, kind="stable")[:top], np.full(len(merits), -1)
    places[best] = np.arange(len(best))
    return (rows for _, rows in rows_by_group(places[groups]))


def _peers(store: Store, hosts: np.ndarray, top: int) -> Section:
    """Those with the most bytes."""
    flows = store.flows_of(hosts)
    outgoing = np.isin(store.column("src_ip", flows), hosts)

    def own_first(client_column: str, server_column: str) -> tuple[np.ndarray, np.ndarray]:
        client, server = store.column(client_column, flows), store.column(server_column, flows)
        return np.where(outgoing, client, server), np.where(outgoing, server, client)

    (_, peer), (sent, received) = own_first("src_ip", "dst_ip"), own_first("src2dst_bytes", "dst2src_bytes")
    names, name = store.coded("server_name", flows)
    groups = numbered(peer, np.where(outgoing, name, -1))
    count, entries = len(first_rows(groups)), []
    sent, received = total(groups, sent, count), total(groups, received, count)
    for rows in _best_groups(groups, sent + received, top):
        row, group = rows[0], groups[rows[0]]
        address = None if peer[row] == MISSING else store.addresses(peer[rows[:1]])[0]
        called = _text(names[name[row]]) if outgoing[row] else None
        who = f"{called} at {address}" if called else address or "an unknown host"
        volume = f"{amount(len(rows), 'flow')}, {size(sent[group])} sent, {size(received[group])} received"
        services = listing(*services_of(store, flows[rows], _MOST_SERVICES))
        entry = Entry(
            time=moment(store.column(FIRST_SEEN, flows[rows]).min()),
            last_seen=moment(store.column(LAST_SEEN, flows[rows]).max()),
            kind="peer",
            summary=f"{'called' if outgoing[row] else 'was called by'} {who} on {services}: {volume}",
            count=len(rows),
            outgoing=bool(outgoing[row]),
            peer=address,
            name=called,
            bytes_sent=int(sent[group]),
            bytes_received=int(received[group]),
        )
        entries.append(entry)
    return Section(entries, count)


def _names(store: Store, hosts: np.ndarray, top: int) -> Section:
    """Those that the fewest other hosts looked up."""
    lookups = store.events("dns", src_ip=hosts)
    own = set(store.addresses(hosts))  # a machine that announces its own name is looking nothing up
    local = np.flatnonzero(~lookups.matches("service", "^dns$"))
    announces = [not own.isdisjoint(answers or ()) for answers in lookups[local].values("answers")]
    lookups = lookups[np.setdiff1d(np.arange(len(lookups)), local[np.array(announces, bool)])]
    everyones, (names, name) = store.events("dns").tally("query") if len(lookups) else {}, lookups.coded("query")
    asked = np.bincount(name, minlength=len(names))[:-1]
    by_others = np.array([everyones.get(text, 0) for text in names[:-1]]) - asked
    entries = []
    for rows in _best_groups(name, np.append(-by_others, -np.inf), min(top, len(asked))):
        some, query = lookups[rows], _text(names[name[rows[0]]])
        answers = [answer for answers in some[:1].values("answers") for answer in answers or ()]
        missing = bool((some.numbers("rcode") == _NO_SUCH_NAME).all())
        outcome = "no such name" if missing else listing([shortened(text, 60) for text in answers[-2:]], len(answers))
        summary = f"looked up {query}{_times(some)}" + f": {outcome}" * bool(outcome)
        entries.append(Entry(**_period(some), kind="name", summary=summary, name=query))
    return Section(entries, len(asked))


def _logins(store: Store, hosts: np.ndarray, top: int) -> Section:
    """Those that succeeded, then the commonest."""
    sent = store.events("login", src_ip=hosts)
    logins = attempts(sent | store.events("login", dst_ip=hosts))
    keys = logins.records("src_ip", "dst_ip", "service", "user", "success", "inferred")
    numbers: dict[tuple, int] = {}
    groups = np.array([numbers.setdefault(tuple(key.values()), len(numbers)) for key in keys], np.int64)
    merits, entries = total(groups, 1 + len(logins) * (logins.numbers("success") == 1), len(numbers)), []
    for rows in _best_groups(groups, merits, top):
        key, some = keys[rows[0]], logins[rows]
        outgoing, user = bool(np.isin(some.ids[0], sent.ids)), _text(key["user"])
        peer = key["dst_ip" if outgoing else "src_ip"]
        outcome = {True: "logged in", False: "failed to log in", None: "tried to log in"}[key["success"]]
        where = f"{'to' if outgoing else 'here from'} {peer} by {key['service']}"
        summary = f"{user or 'an unknown account'} {outcome} {where}{_times(some)}" + " (inferred)" * bool(
            key["inferred"]
        )
        details = {"outgoing": outgoing, "peer": peer, "user": user, "success": key["success"]}
        entries.append(Entry(**_period(some), kind="login", summary=summary, **details))
    return Section(entries, len(numbers))


def _files(store: Store, hosts: np.ndarray, top: int) -> Section:
    """Programs, then the largest."""
    asked = store.events("file", src_ip=hosts)
    files = asked | store.events("file", dst_ip=hosts)
    best = np.lexsort([-files.numbers("size"), ~np.isin(files.ids, programs(files).ids)])[:top]
    shown, entries = files[np.sort(best)], []
    for file, outgoing in zip(shown.records(), np.isin(shown.ids, asked.ids).tolist(), strict=True):
        name, peer = _text(redacted_uri(file["name"] or "")), file["dst_ip" if outgoing else "src_ip"]
        received = outgoing != bool(file["upload"])
        facts = [
            file["kind"],
            None if file["size"] is None else size(file["size"]),
            file["sha256"] and f"SHA-256 {file['sha256']}",
        ]
        deed = f"{'received' if received else 'sent'} {name or 'a file'} {'from' if received else 'to'} {peer}"
        entry = Entry(
            time=moment(file["time_ms"]),
            kind="file",
            summary=f"{deed} by {file['service']}" + f": {', '.join(filter(None, facts))}" * any(facts),
            outgoing=outgoing,
            peer=peer,
            name=name,
            bytes_sent=None if received else file["size"],
            bytes_received=file["size"] if received else None,
            sha256=file["sha256"],
        )
        entries.append(entry)
    return Section(entries, len(files))


def _period(events: EventSet) -> dict[str, Any]:
    times = events.numbers("time_ms")
    return {"time": moment(times.min()), "last_seen": moment(times.max()), "count": len(events)}


def _times(events: EventSet) -> str:
    return f" {len(events):,} times" * (len(events) > 1)


def _text(text: str | None) -> str | None:
    return shortened(text, LONGEST_TEXT) if text else None
