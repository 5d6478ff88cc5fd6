"""The DNS look-up that led to each flow.

That is the client's latest look-up that gave the server's address, or else anybody's, since the sensor may see only a
resolver's forwarded question. A flow that may have been caught in its middle is tried in both directions.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_present, is_true, list_items, take, to_numpy, whole
from nidscli.flows.addresses import parse_addresses
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.host_keys import address_keys
from nidscli.flows.matching import latest_before, pairs
from nidscli.flows.table import ACK, FIRST_SEEN, MISSING, SYN, TCP, FlowTable, sorted_rows
from nidscli.protocols.events import FLOW
from nidscli.tasks.keyed import Columns, Question, mix

LOOKUP_REACH_MS = 12 * 3_600_000  # programs keep an answer far longer than its TTL
ADDRESS_LIKE = r"^([0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F:.]*)$"
OWN, ANYBODYS = "own look-up", "anybody's look-up"
FLOW_COLUMNS = (
    "src_ip",
    "src_port",
    "dst_ip",
    "dst_port",
    "protocol",
    FIRST_SEEN,
    "src2dst_tcp_flags",
    "dst2src_tcp_flags",
)
_WELL_KNOWN_PORTS = 1024


@dataclass(frozen=True)
class Lookups:
    """What it takes to read the answers to `lookup_questions`."""

    flows: int
    maybe_turned: np.ndarray

    def found(self, answers: Mapping[str, np.ndarray]) -> np.ndarray:
        """For each flow that was asked about, the tag of its look-up, or MISSING."""
        if not self.flows:
            return np.zeros(0, np.int64)
        own, anybodys = answers[OWN][0], answers[ANYBODYS][0, : self.flows].copy()
        backwards = own[self.flows :][: len(self.maybe_turned)]
        anybodys[self.maybe_turned[backwards != MISSING]] = backwards[backwards != MISSING]
        return np.where(own[: self.flows] != MISSING, own[: self.flows], anybodys)

    def ranks(self, answers: Mapping[str, np.ndarray]) -> np.ndarray:
        """For each, 0 if that is its source's own look-up, 1 if its destination's, and else 2."""
        own, ranks = answers[OWN][0], np.full(self.flows, 2, np.int8)
        ranks[self.maybe_turned[own[self.flows :][: len(self.maybe_turned)] != MISSING]] = 1
        return ranks * (own[: self.flows] == MISSING)


def lookup_questions(
    table: FlowTable, ends: tuple[np.ndarray, np.ndarray], flows: np.ndarray, dns: pa.Table | None, tags: np.ndarray
) -> tuple[dict[str, Question], Lookups]:
    """About these rows of `table`, whose `end_keys` are `ends`.

    `tags` has a number from 0 up for each row of `dns`. Of look-ups at one time, that with the highest counts.
    """
    lookups = times = owners = np.zeros(0, np.int64)
    askers = answered = np.zeros(0, np.uint64)
    if dns is not None:
        lookups, addresses = answered_addresses(dns)
        times, owners = times_of(dns)[lookups], flow_rows(dns)[lookups]
        owners = np.where(owners == MISSING, np.searchsorted(table[FIRST_SEEN], times, "right") - 1, owners)
        askers, answered = address_keys(dns["src_ip"])[lookups], address_keys(addresses)

    def question(asking: np.ndarray, keys: np.ndarray, lookup_keys: np.ndarray) -> Question:
        columns = {
            "time": np.append(table[FIRST_SEEN][asking], times),
            "tag": np.append(np.full(len(asking), MISSING), tags[lookups]),
        }
        keys, order = np.append(keys, lookup_keys), np.append(asking, owners)
        return Question(_latest_tags, keys, columns, order, LOOKUP_REACH_MS, telling=columns["tag"] != MISSING)

    source, target, turned = ends[0][flows], ends[1][flows], may_begin_at_server(table)[flows]
    server = np.where(turned & (table["src_port"][flows] < _WELL_KNOWN_PORTS), source, target)
    both_ways = mix(np.append(source, target[turned]), np.append(target, source[turned]))
    questions = {
        OWN: question(np.append(flows, flows[turned]), both_ways, mix(askers, answered)),
        ANYBODYS: question(flows, server, answered),
    }
    return questions, Lookups(len(flows), np.flatnonzero(turned))


def answered_addresses(dns: pa.Table) -> tuple[np.ndarray, pa.Array]:
    """For each answer that is an address: its row of `dns`, and the address."""
    if "address" in dns.column_names:
        return np.arange(len(dns)), whole(dns["address"])
    lookups, answers = list_items(whole(dns["answers"]))
    texts = answers.dictionary_encode()
    is_address = is_true(pc.match_substring_regex(texts.dictionary, ADDRESS_LIKE))
    places = np.append(np.where(is_address, np.cumsum(is_address) - 1, MISSING), MISSING)
    parsed = parse_addresses(texts.dictionary.filter(from_numpy(is_address)))
    addresses = take(parsed, places[to_numpy(texts.indices, np.int32, MISSING)])
    useful = is_present(addresses) & is_present(dns["query"])[lookups]
    return lookups[useful], addresses.filter(from_numpy(useful))


def by_answered_address(dns: pa.Table) -> pa.Table:
    """What `lookup_questions` needs of `dns`, with a row for each address, so that they can be taken apart."""
    (lookups, addresses), names = answered_addresses(dns), ["time_ms", "src_ip", "query", FLOW]
    return pa.Table.from_arrays([*(take(dns[name], lookups) for name in names), addresses], [*names, "address"])


def _latest_tags(keys: np.ndarray, columns: Columns) -> np.ndarray:
    times, tags, found = columns["time"], columns["tag"], np.full((1, len(keys)), MISSING, np.int64)
    lookups, flows = np.flatnonzero(tags != MISSING), np.flatnonzero(tags == MISSING)
    if len(lookups):
        lookups = lookups[sorted_rows([times[lookups], tags[lookups]], len(lookups))]
        numbering = Numbering()
        known = numbering.add(pairs(keys[lookups].view(np.int64), np.zeros(1, np.int64)))
        asked = numbering.find(pairs(keys[flows].view(np.int64), np.zeros(1, np.int64)))
        latest = latest_before(known, times[lookups], asked, times[flows])
        in_reach = (latest != MISSING) & (times[flows] - times[lookups[latest]] <= LOOKUP_REACH_MS)
        found[0, flows[in_reach]] = tags[lookups[latest[in_reach]]]
    return found


def may_begin_at_server(table: FlowTable) -> np.ndarray:
    sent, received = table["src2dst_tcp_flags"], table["dst2src_tcp_flags"]
    flagged = (table["protocol"] == TCP) & (sent != MISSING)
    opened = flagged & (sent & SYN != 0) & ((received & SYN != 0) | (sent & ACK == 0))
    return ~opened & (table["dst_port"] >= _WELL_KNOWN_PORTS) & (table["src_port"] < table["dst_port"])
