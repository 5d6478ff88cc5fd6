"""One scored segment as a task sees it, and the keys by which flows are chosen from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidscli.features.context import service_keys
from nidscli.features.protocols.text import Texts
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.events import flow_rows
from nidscli.flows.host_keys import end_keys
from nidscli.flows.segments import first_ids
from nidscli.flows.table import MISSING, SYN
from nidscli.scoring.scores import Scores
from nidscli.scoring.segments import ScoredSegment
from nidscli.store.memory import Store
from nidscli.tasks.keyed import Columns, mix

ENDS = ("src_ip", "dst_ip")


@dataclass(frozen=True)
class Placed:
    scored: ScoredSegment
    first_id: int

    def rows_of(self, ids: np.ndarray) -> slice:
        """The part of some ascending flow ids that is in this segment."""
        return slice(*np.searchsorted(ids, [self.first_id, self.first_id + len(self.scored)]))


def placed(segments: Sequence[ScoredSegment]) -> Iterator[Placed]:
    return map(Placed, segments, first_ids(one.measured.segment for one in segments))


class View:
    def __init__(self, segment: Placed, with_events: bool = True) -> None:
        self.scored, self.first_id = segment.scored, segment.first_id
        self.store = segment.scored.measured.store(with_events)

    def __len__(self) -> int:
        return len(self.store)

    @cached_property
    def scores(self) -> Scores:
        return self.scored.scores()

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return end_keys(self.store.flows(columns=ENDS), self.first_id)

    @cached_property
    def suspicion(self) -> Columns:
        """What crowds.py tells a flow's crowd by."""
        (client, server), column, scores = self.ends, self.store.column, self.scores
        outcome = (column("dst2src_packets") > 0) + 2 * (column("dst2src_tcp_flags") & SYN != 0)
        manner = column("protocol").astype(np.int16) << 2 | outcome.astype(np.int16)
        return {
            "client": client,
            "server": server,
            "score": scores.score,
            "kind": scores.attack_class,
            "manner": manner,
        }

    @property
    def channels(self) -> np.ndarray:
        return mix(*self.ends, service_keys(self.store.flows(columns=("protocol", "dst_port"))))

    @property
    def weights(self) -> np.ndarray:
        """Each flow and its events, as rows."""
        flows = [flow_rows(events) + 1 for events in self.store.event_tables().values()]
        return 1 + np.bincount(np.concatenate([np.zeros(0, np.int64), *flows]), minlength=len(self) + 1)[1:]

    def lots(self, draw: int) -> np.ndarray:
        """A number from 0 to 1 for each flow, which only its id and the `draw` decide."""
        return as_lots(mix(np.arange(self.first_id, self.first_id + len(self)), np.array([draw])))


def as_lots(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(11)) / float(1 << 53)


def company_keys(store: Store, ends: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Of shape [4, flows]: the client, the server, both, and the client with the name that it called or asked for."""
    names = Texts.of(store.flows().text("server_name")).key
    if (dns := store.event_tables().get("dns")) is not None:
        asking = flow_rows(dns)
        names[asking[asking != MISSING]] = Texts.of(dns["query"]).key[asking != MISSING]
    return np.stack([*ends, mix(*ends), mix(ends[0], names)])


def places_among(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Of each key among the distinct keys `known`, or MISSING."""
    numbering = Numbering()
    numbering.add(np.column_stack([known, known]))
    return numbering.find(np.column_stack([keys, keys]))
