"""A hunt: the conversations that rank highest by one measure, described for a person."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import Field

from nidscli.errors import NidsError
from nidscli.features.domains import registered_domain
from nidscli.findings.finding import DocumentModel, moment
from nidscli.findings.identity import identities
from nidscli.findings.tallies import tally
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.hunting.conversations import Conversations
from nidscli.hunting.ranking import beacon_scores, rarities
from nidscli.hunting.services import services_of
from nidscli.hunting.survey import Survey
from nidscli.store.memory import KeyIndex
from nidscli.text import shortened

Measure = Literal["score", "beacon", "duration", "upload", "rarity"]
LONGEST_TEXT = 255
_MOST_ADDRESSES = 10
_MOST_OF_A_FINDING = 3  # or one port scan would fill the list
_LEAST_BEACON = 0.001


class Conversation(DocumentModel):
    """All that one client had with one port of one destination."""

    rank: int
    src_ip: str | None
    src_name: str | None
    dst_ip: str | None = Field(description="The address that was called most; a proxy or resolver if `relayed`.")
    dst_port: int | None
    protocol: int | None
    service: str = Field(description="The port, and what the payload showed it to be.")
    server_name: str | None = Field(description="The name that was called or looked up most.")
    domain: str | None = Field(description="Its registered domain.")
    name_count: int
    dst_ips: list[str] = Field(description="Up to ten, busiest first.")
    dst_count: int
    relayed: bool
    first_seen: datetime | None
    last_seen: datetime | None
    flows: int
    contacts: int = Field(description="Its HTTP requests and look-ups, and its flows that have neither.")
    bytes_sent: int
    bytes_received: int
    score: float | None = Field(description="Its worst flow's, or its finding's confidence. Only with --by score.")
    finding: str | None = Field(description="The id that a scan gives it. Only with --by score.")
    beacon: float = Field(description="From 0 to 1.")
    period_ms: int | None = Field(description="The usual time between contacts, if they are at all regular.")
    jitter: float | None = Field(description="Either way, as a share of the period.")
    duration_ms: int | None = Field(description="Of its longest connection, across the meter's timeouts.")
    upload: int = Field(description="Of bytes_sent, about so many were payload.")
    rarity: float = Field(description="From 0 to 1.")
    clients: int = Field(description="The hosts that called its domain or address.")


def hunt(survey: Survey, by: Measure, hosts: Sequence[str], top: int) -> tuple[list[Conversation], int]:
    """The first `top`, and how many there are to rank. All traffic counts for rarity, whatever `hosts` are chosen."""
    store = survey.store
    if not len(store):
        return [], 0
    if by == "beacon" and (store.column(FIRST_SEEN) == MISSING).all():
        raise NidsError("--by beacon cannot be used, since the input has no times")
    ranked = _Ranked(survey, by)
    candidates = ranked.order[_taking_part(survey, ranked.conversations, hosts)[ranked.order]]
    shown = ranked.without_repeats(candidates)[:top]
    clients = ranked.conversations.client[shown]
    who = identities(store, survey.home, store.addresses(clients[clients != MISSING]))
    names = {address: next(iter(one.names), None) for address, one in who.items()}
    members = np.flatnonzero(np.isin(ranked.conversations.numbers, shown))
    index = KeyIndex(ranked.conversations.numbers[members])
    return [
        ranked.describe(rank, number, members[index.find(np.array([number]))], names)
        for rank, number in enumerate(shown.tolist(), 1)
    ], len(candidates)


def _taking_part(survey: Survey, conversations: Conversations, hosts: Sequence[str]) -> np.ndarray:
    if not hosts:
        return np.ones(len(conversations), bool)
    # A name that is called chooses its own flows, and not all of a proxy's or a shared server's.
    calling = {text: survey.flows_calling([text]) for text in hosts}
    chosen = np.append(survey.hosts_matching([text for text in hosts if not calling[text].any()]), False)
    flows = np.any([chosen[survey.store.column("src_ip")], chosen[survey.store.column("dst_ip")], *calling.values()], 0)
    return conversations.largest(flows.astype(np.int8)) > 0


class _Ranked:
    def __init__(self, survey: Survey, by: Measure) -> None:
        self.survey, self.store = survey, survey.store
        self.conversations = conversations = Conversations(self.store, survey.home, by_address_too=by == "beacon")
        self.beacon, self.rarity = beacon_scores(conversations), rarities(conversations)
        self.score, self.finding = self._scores()
        self.sent, self.received = (
            conversations.sum(self.store.column(f"{way}_bytes")) for way in ("src2dst", "dst2src")
        )
        # What ranks them, most significant first, and which of them have a rank at all.
        keys, listed = {
            "score": ([self.score], self.score >= 0),
            "beacon": ([self.beacon], self.beacon >= _LEAST_BEACON),
            "duration": ([conversations.duration_ms], conversations.duration_ms > 0),
            "upload": ([conversations.leaves_home, conversations.uploaded], conversations.uploaded >= 1),
            "rarity": ([self.rarity], self.rarity > 0),
        }[by]
        rows = np.flatnonzero(listed)
        self.order = rows[np.lexsort([-key[rows].astype(float) for key in (self.sent + self.received, *keys[::-1])])]

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        """With the place of each conversation's worst finding among the findings, or -1."""
        if not self.survey.scored:
            return np.full(len(self.conversations), -1.0), np.full(len(self.conversations), -1)
        scores, findings = self.survey.scored.scores.score.copy(), self.survey.findings
        badness = np.zeros(len(self.store), np.int64)
        for number, finding in enumerate(reversed(findings), 1):
            flows = finding.traffic.rows
            scores[flows], badness[flows] = np.maximum(scores[flows], finding.traffic.incident.confidence), number
        worst = self.conversations.largest(badness)
        return self.conversations.largest(scores), np.where(worst > 0, len(findings) - worst, -1)

    def without_repeats(self, order: np.ndarray) -> np.ndarray:
        """Only the first few of each finding, and an address only if it ranks above all of its names."""
        conversations, findings = self.conversations, self.finding[order]
        by_finding, places = np.argsort(findings, kind="stable"), np.empty(len(order), np.int64)
        places[by_finding] = np.arange(len(order)) - np.searchsorted(findings[by_finding], findings[by_finding])
        order = order[(findings < 0) | (places < _MOST_OF_A_FINDING)]
        if not conversations.by_address.any():
            return order
        named, best = ~conversations.by_address[conversations.numbers], np.zeros(len(self.store))
        np.maximum.at(best, conversations.flows[named], self.beacon[conversations.numbers[named]])
        return order[(~conversations.by_address | (self.beacon > conversations.largest(best)))[order]]

    def describe(self, rank: int, number: int, members: np.ndarray, names: dict[str, str | None]) -> Conversation:
        store, conversations, contacts = self.store, self.conversations, self.conversations.contacts
        flows, rows = np.unique(conversations.flows[members]), conversations.members[members]
        client = next(iter(store.addresses(tally(store.column("src_ip", flows))[0])), None)
        servers = tally(store.column("dst_ip", flows))[0]
        addresses = store.addresses(servers[:_MOST_ADDRESSES])
        calling = rows[contacts.named[rows] | contacts.names.present[rows] & ~contacts.is_lookup[rows]]
        called = tally(contacts.texts.index[calling])[0]
        name = shortened(contacts.texts.values[int(called[0])].as_py(), LONGEST_TEXT) if len(called) else None
        protocol, port = (int(store.column(column, flows[:1])[0]) for column in ("protocol", "dst_port"))
        rhythm, finding, duration_ms = conversations.rhythm, self.finding[number], conversations.duration_ms[number]
        regular = rhythm.regularity[number] > 0
        return Conversation(
            rank=rank,
            src_ip=client,
            src_name=names.get(client or ""),
            dst_ip=next(iter(addresses), None),
            dst_port=None if port == MISSING else port,
            protocol=None if protocol == MISSING else protocol,
            service=services_of(store, flows, 1)[0][0],
            server_name=name,
            domain=name and registered_domain(name),
            name_count=len(called),
            dst_ips=addresses,
            dst_count=len(servers),
            relayed=bool(conversations.relayed[number]),
            first_seen=moment(contacts.time_ms[rows].min()),
            last_seen=moment(store.column(LAST_SEEN, flows).max()),
            flows=len(flows),
            contacts=len(rows),
            bytes_sent=round(self.sent[number]),
            bytes_received=round(self.received[number]),
            score=round(float(self.score[number]), 4) if self.survey.scored else None,
            finding=self.survey.findings[finding].id if finding >= 0 else None,
            beacon=round(self.beacon[number], 4),
            period_ms=int(rhythm.period_ms[number]) if regular else None,
            jitter=round(rhythm.jitter[number], 2) if regular else None,
            duration_ms=None if duration_ms == MISSING else int(duration_ms),
            upload=round(conversations.uploaded[number]),
            rarity=round(self.rarity[number], 4),
            clients=int(conversations.clients[number]),
        )
