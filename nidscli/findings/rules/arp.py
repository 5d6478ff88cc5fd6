"""A host keeps telling others, unasked, that it has an address which is another's."""

from collections import defaultdict

import numpy as np

from nidscli.findings.facts.told import some
from nidscli.findings.grouping import rows_by_group
from nidscli.findings.incident import Statement
from nidscli.findings.rules.counting import MINUTE, SECOND, agree, different, hosts_text, most_within, near
from nidscli.flows.addresses import IPV4_MAPPED, as_hosts
from nidscli.store.events import EventSet
from nidscli.store.memory import KeyIndex, Store
from nidscli.text import amount

UNASKED_REPLIES, UNASKED_REPLIES_ALONE = 3, 5  # from a host that has an address of its own, and from one without
ANNOUNCEMENTS, ANNOUNCING_MS = 20, MINUTE  # a failover announces itself a few times, and stops
_ANSWER_MS, _ECHO_MS, _RIVAL_MS = 5 * SECOND, 50, 10 * MINUTE
_VIRTUAL_ROUTERS = "^(00:00:5e:00:01|00:00:0c:07:ac|00:00:0c:9f:f|00:07:b4)"  # VRRP and CARP, HSRP 1 and 2, GLBP
_EVERYONE, _LINK_LOCAL = 0xFFFFFFFF, 0xA9FE
_MAKER = slice(8)  # of a MAC as text


def forged_arp(store: Store) -> list[Statement]:
    return store.cached(_statements)


def forged_macs(store: Store) -> set[tuple[str, str]]:
    """Each stolen address, with the MAC that posed as it."""
    claims = (events for statement in forged_arp(store) for events in statement.events)
    return {(row["src_ip"], row["mac"]) for events in claims for row in events.records("src_ip", "mac")}


def _statements(store: Store) -> list[Statement]:
    if not (events := store.events("address").where("service", ["arp"])):
        return []
    arp = _Arp(events)
    forged = defaultdict(list)
    for _, rows in rows_by_group(np.where(arp.is_pushed & arp.is_doubtful, arp.address, -1)):
        macs, counts = np.unique_counts(arp.mac[rows])
        mac = int(macs[counts.argmax()])  # of those that push this address, the most insistent
        if arp.is_forged(rows := rows[arp.mac[rows] == mac]):
            forged[mac].append(rows)
    return [_statement(arp, mac, np.sort(np.concatenate(parts))) for mac, parts in forged.items()]


class _Arp:
    """Each message says that `address` is at `mac`. Addresses are numbers, and a MAC is an index of `macs`."""

    def __init__(self, events: EventSet) -> None:
        self.events, self.times, self.is_reply = events, events.numbers("time_ms"), events.matches("action", "reply")
        self.macs, self.mac = events.coded("mac")
        self.address, self.receiver = (
            (as_hosts(events.column(end))[:, 1] - np.uint64(IPV4_MAPPED)).astype(np.int64)
            for end in ("src_ip", "dst_ip")
        )
        # The asker and the address asked for, which a request shares with its reply.
        question = np.where(self.is_reply, self.receiver << 32 | self.address, self.address << 32 | self.receiver)
        to_all = (self.address == self.receiver) | self.is_reply & np.isin(self.receiver, (0, _EVERYONE))
        self.is_unasked = self.is_reply & ~to_all & ~self._follows_request(question)
        self.is_answer = self.is_reply & ~to_all & ~self.is_unasked
        # Where the frame's sender is another, it is a cluster, or a poisoner that puts things right as it leaves.
        claims = (self.address > 0) & (self.address >> 16 != _LINK_LOCAL) & agree(events, "mac", "sender_mac")
        self.claims = claims & ~self._echoes(question) & ~events.matches("mac", f"^$|{_VIRTUAL_ROUTERS}")
        self.is_pushed = self.claims & (self.is_unasked | to_all)
        self._by_address, self._by_mac = (
            KeyIndex(np.where(self.claims, keys, -1)) for keys in (self.address, self.mac)
        )
        self._held = np.unique((self.mac.astype(np.int64) << 32 | self.address)[self.claims])
        self.is_doubtful = _repeats(self._held >> 32, self.mac) | _repeats(self._held & _EVERYONE, self.address)

    def _follows_request(self, question: np.ndarray) -> np.ndarray:
        order = np.lexsort((self.is_reply, self.times, question))
        latest = np.empty_like(order)
        latest[order] = order[np.maximum.accumulate(np.where(self.is_reply[order], 0, np.arange(len(order))))]
        return ~self.is_reply[latest] & (question[latest] == question) & (self.times - self.times[latest] <= _ANSWER_MS)

    def _echoes(self, question: np.ndarray) -> np.ndarray:
        """A wireless bridge sends each message of the hosts behind it again, under its own MAC."""
        order = np.lexsort((self.times, question, self.is_reply))
        echoes, repeats = np.zeros(len(order), bool), np.diff(question[order]) == 0
        echoes[order[1:]] = repeats & (np.diff(self.times[order]) <= _ECHO_MS) & (np.diff(self.mac[order]) != 0)
        return echoes

    def addresses_of(self, mac: int) -> set[int]:
        first, last = self._held.searchsorted([mac << 32, mac + 1 << 32])
        return set((self._held[first:last] & _EVERYONE).tolist())

    def sent_by(self, mac: int) -> np.ndarray:
        return self._by_mac.find(np.array([mac]))

    def about(self, rows: np.ndarray) -> np.ndarray:
        """All claims to the addresses of these."""
        return self._by_address.find(np.unique(self.address[rows]))

    def is_forged(self, rows: np.ndarray) -> bool:
        """These claims are of one MAC and one address."""
        mac, address, replies = int(self.mac[rows[0]]), int(self.address[rows[0]]), rows[self.is_unasked[rows]]
        about, claims = self.about(rows), self.events[rows]
        if self.is_answer[about[self.mac[about] == mac]].sum() >= len(rows):  # it holds the address, or is its proxy
            return False
        rivals = about[(self.mac[about] != mac) & near(self.events[about], claims, _RIVAL_MS)]
        # The ports of a team all have the same addresses, and the same maker.
        shared = {address}.union(*map(self.addresses_of, np.unique(self.mac[rivals]).tolist()))
        has_its_own = bool(self.addresses_of(mac) - shared)
        if len(rivals) and has_its_own:
            return len(replies) >= UNASKED_REPLIES or most_within(claims, ANNOUNCING_MS) >= ANNOUNCEMENTS
        if len(rivals):
            outliving = np.unique(self.mac[rivals[self.times[rivals] > self.times[rows].min()]])
            makers = {self.macs[rival][_MAKER] for rival in outliving.tolist()} - {self.macs[mac][_MAKER]}
            return len(replies) >= UNASKED_REPLIES_ALONE and bool(makers)
        # The owner was not heard. But no host asks for its own address, or tells two hosts that each is the other.
        if not (has_its_own and len(replies)):
            return False
        sent = self.sent_by(mac)
        sent = sent[(self.receiver[sent] == address) & (self.address[sent] != address)]
        sent = sent[near(self.events[sent], self.events[replies], MINUTE)]
        asks = ~self.is_reply[sent] & (self.times[sent] >= self.times[replies].min())
        mirrors = self.is_unasked[sent] & np.isin(self.address[sent], self.receiver[replies])
        return bool(asks.any() or mirrors.sum() >= UNASKED_REPLIES)


def _repeats(keys: np.ndarray, asked: np.ndarray) -> np.ndarray:
    values, counts = np.unique_counts(keys)
    return np.isin(asked, values[counts > 1])


def _statement(arp: _Arp, mac: int, rows: np.ndarray) -> Statement:
    claims, name = arp.events[rows], arp.macs[mac]
    stolen, told = different(claims, "src_ip"), different(arp.events[rows[arp.is_unasked[rows]]], "dst_ip")
    real_addresses = [
        address for address in different(arp.events[arp.sent_by(mac)], "src_ip") if address not in (*stolen, *told)
    ]
    rivals = arp.about(rows)
    rivals = rivals[arp.mac[rivals] != mac]
    rivals = rivals[np.unique(arp.address[rivals], return_index=True)[1]]
    owners = [f"{row['src_ip']} is at {row['mac']}" for row in arp.events[np.sort(rivals)].records("src_ip", "mac")]
    times = "once" if len(rows) == 1 else amount(len(rows), "time")
    return Statement(
        attack_class="poisoning",
        basis="protocol",
        title=f"ARP poisoning: {real_addresses[0] if real_addresses else name} posed as {hosts_text(stolen)}",
        reasons=(
            f"Without being asked, {name} said {times} that it has {some(stolen)}.",
            f"Other messages say that {some(owners)}."
            if owners
            else "The real holder was not heard. The sender also wrote to that address, so it is not its own.",
        ),
        sources=tuple(real_addresses[:1]),
        targets=tuple(dict.fromkeys((*told, *stolen))),
        events=(claims,),
        techniques=("T1557.002",),
        filter=f"arp.src.hw_mac == {name}" if set(name) <= set("0123456789abcdef:") else "arp",
    )
