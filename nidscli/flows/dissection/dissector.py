"""The dissection of a sequence of packets: track, reassemble and frame. It holds only the live connections."""

from dataclasses import replace

import numpy as np

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.dissection.digests import StreamDigests
from nidscli.flows.dissection.growing import grown, padded
from nidscli.flows.dissection.late_fragments import has_late_segments, interleaved
from nidscli.flows.dissection.lots import TAG, ConnectionLot, Dealer, MessageLot
from nidscli.flows.dissection.messages import Framing
from nidscli.flows.dissection.neighbours import Neighbours
from nidscli.flows.dissection.parsing import parsed_services
from nidscli.flows.dissection.reassembly import Reassembly
from nidscli.flows.dissection.tracking import (
    CLOSE,
    HANDSHAKE,
    IDLE_NS,
    RUN,
    SEGMENT,
    TRACK,
    read_headers,
    track_packets,
)
from nidscli.flows.lots import Lots
from nidscli.flows.shuffle import shuffled
from nidscli.protocols.parser import CONNECTION, Messages
from nidscli.protocols.registry import PARSERS
from nidscli.protocols.services import SERVICE_NAMES, UNKNOWN

# Past either cap, the connections that have been silent longest are closed. What they say later is read mid-stream.
MAX_LIVE_CONNECTIONS = 1 << 18
MAX_WAITING_BYTES = 1 << 27  # in segments that came early and in unfinished messages
LOT_CONNECTIONS = 1 << 18  # that have ended
_KEPT_HANDSHAKES = 1 << 16  # the latest that no data has followed yet, and as many that were not answered
_MESSAGES_A_ROW, _BYTES_A_ROW = 4, 2048  # what weighs as much in a parser as one event


class Dissector:
    """It adds messages and connections to `lots`, for parsing.py."""

    def __init__(self, lots: Lots, options: ReadOptions) -> None:
        self._lots, self._spill, self._parsed = lots, options.tasks.spill, parsed_services(options)
        self._reassembly, self._framing = Reassembly(), Framing(self._keep_messages, options.hash_files)
        self._neighbours = None if options.names_only else Neighbours(lots, self._spill)
        self._digests, self._dealer = StreamDigests() if options.hash_files else None, Dealer()
        self._latest: PacketBatch | None = None  # waits for its fragments
        self._tags, self._begun = np.zeros(0, TAG), 0  # by row of the connections; and how many there have been
        self._handshakes, self._tracks = np.zeros(0, HANDSHAKE), np.zeros(0, TRACK)
        self._free_slots = np.zeros(0, np.int32)
        self._connections, self._connection_count = np.zeros(0, CONNECTION), 0
        self._runs, self._run_count = np.zeros(0, RUN), 0

    def add(self, batch: PacketBatch) -> None:
        if self._neighbours:
            self._neighbours.add(batch)
        if not len(batch.packets):
            return
        if self._latest and has_late_segments(batch):
            batch = interleaved(self._latest, batch)
        elif self._latest:
            self._track(self._latest)
        self._latest = batch

    def _track(self, batch: PacketBatch) -> None:
        headers = read_headers(batch.data, batch.packets)
        if not (packets := len(headers)):
            return
        if len(self._free_slots) < packets:
            self._make_room(packets, int(batch.frames["time_ns"].min()))
        if self._waiting_bytes() > 2 * MAX_WAITING_BYTES:
            self._limit_waiting()
        self._handshakes = grown(self._handshakes, int(batch.conversations.max()) + 1)
        self._connections = grown(self._connections, self._connection_count + packets)
        self._tags = grown(self._tags, self._connection_count + packets)
        self._runs = grown(self._runs, self._run_count + packets)
        segments, before = np.empty(packets, SEGMENT), self._connection_count
        count, self._connection_count, self._run_count = track_packets(
            headers, batch.frames, batch.packets, batch.addresses, batch.conversations, batch.senders,
            self._handshakes, self._tracks, self._free_slots, self._connections, before, self._runs, self._run_count,
            segments,
        )  # fmt: skip
        tags = self._tags[before : self._connection_count]
        tags["id"], tags["bucket"] = np.arange(self._begun, self._begun + len(tags)), -1
        self._free_slots, self._begun = self._free_slots[len(tags) :], self._begun + len(tags)
        if count:
            self._frame(batch.data, segments[:count])

    def renumber(self) -> np.ndarray:
        """The conversations that are still of use, in order. From now on, each is known by its place among them."""
        live, handshakes = self._tracks["live"], self._handshakes
        seen = (handshakes["seen"][:, 0] + handshakes["seen"][:, 1]) * (handshakes["slot"] == 0)
        opening = [np.flatnonzero(seen == sides)[-_KEPT_HANDSHAKES:] for sides in (1, 2)]
        waiting = [self._latest.conversations] if self._latest else []
        kept = np.flatnonzero(np.bincount(np.concatenate([self._tracks["conversation"][live], *opening, *waiting])))
        self._handshakes = grown(handshakes, int(kept.max(initial=0)) + 1).take(kept)
        self._tracks["conversation"][live] = np.searchsorted(kept, self._tracks["conversation"][live])
        if self._latest:
            numbers = np.searchsorted(kept, self._latest.conversations).astype(np.int32)
            self._latest = replace(self._latest, conversations=numbers)
        return kept

    def finish(self) -> None:
        if self._latest:
            self._track(self._latest)
            self._latest = None
        self._end_streams(np.flatnonzero(self._tracks["live"]))
        self._tracks["live"] = False
        self._keep_ended()
        if self._neighbours:
            self._neighbours.flush()
        self._lots.unparsed += {SERVICE_NAMES[service]: int(self._framing.lost[service]) for service in PARSERS}

    def _frame(self, data: np.ndarray, segments: np.ndarray) -> None:
        ordered = self._reassembly.order(data, segments)
        if self._digests:
            self._digests.add(data, self._reassembly.held_data, ordered, self._tracks, self._connections, self._tags)
        self._framing.add(data, self._reassembly.held_data, ordered, self._tracks, self._connections)

    def _deal(self, due: np.ndarray | bool) -> None:
        tags, connections = self._tags[: self._connection_count], self._connections[: self._connection_count]
        rows = np.flatnonzero((tags["bucket"] < 0) & (due | (connections["service"] != UNKNOWN)))
        tags["bucket"][rows] = self._dealer.buckets(connections.take(rows))

    def _keep_messages(self, messages: Messages) -> None:
        self._deal(due=False)
        if len(rows := messages.rows.compress(np.isin(messages.rows["service"], self._parsed, kind="table"))):
            lot = MessageLot(messages.data, rows, self._tags.take(rows["connection"]))
            weight = len(rows) / _MESSAGES_A_ROW + int(rows["size"].sum()) / _BYTES_A_ROW
            self._lots.messages.append(shuffled(lot, weight, self._spill, private=True))

    def _keep_ended(self) -> None:
        """The connections that go on move to the front."""
        self._framing.flush()
        count, tracks = self._connection_count, self._tracks
        slots, goes_on = np.flatnonzero(tracks["live"]), np.zeros(count, bool)
        goes_on[tracks["connection"][slots]] = True
        self._deal(due=~goes_on)
        runs = self._runs[: self._run_count]
        digests = self._digests.ended(self._tags[:count], ~goes_on) if self._digests else np.zeros((count, 0), "S1")
        everything = ConnectionLot(self._connections[:count], self._tags[:count], runs, digests)
        ended, live = everything.divided(goes_on.view(np.uint8), 2)
        run_rows = np.append(np.cumsum(goes_on[runs["connection"]]) - 1, -1)
        tracks["run"][slots] = run_rows[tracks["run"][slots]]
        tracks["connection"][slots] = (np.cumsum(goes_on) - 1)[tracks["connection"][slots]]
        self._connections, self._tags, self._runs = live.connections, live.tags, live.runs
        self._connection_count, self._run_count = len(live.connections), len(live.runs)
        if len(connections := ended.connections):
            swapped = np.flatnonzero(connections["swapped"])
            for pair in (name for name in CONNECTION.names or () if CONNECTION[name].shape):
                connections[pair][swapped] = connections[pair][swapped, ::-1]
            self._lots.connections.append(shuffled(ended, len(connections), self._spill))

    def _make_room(self, slots: int, now_ns: int) -> None:
        tracks = self._tracks
        over = (now_ns - tracks["last_ns"] >= IDLE_NS) & (~tracks["is_tcp"] | (tracks["closed"] == 3))
        self._close(np.flatnonzero(tracks["live"] & (tracks["replaced"] | over)))
        if len(live := np.flatnonzero(tracks["live"])) > MAX_LIVE_CONNECTIONS:
            self._close_oldest(live)
        # Room for half as many again, so that the tracks are seldom searched.
        if (needed := int(np.count_nonzero(tracks["live"])) * 3 // 2 + 2 * slots) > len(tracks):
            self._tracks = padded(tracks, needed * 5 // 4)
            self._reassembly.queues = padded(self._reassembly.queues, 2 * len(self._tracks))
            self._framing.streams = padded(self._framing.streams, 2 * len(self._tracks))
        if self._connection_count - np.count_nonzero(self._tracks["live"]) >= LOT_CONNECTIONS:
            self._keep_ended()
        self._free_slots = np.flatnonzero(~self._tracks["live"]).astype(np.int32)

    def _waiting_bytes(self) -> int:
        return self._reassembly.held_bytes + self._framing.buffered_bytes

    def _limit_waiting(self) -> None:
        while True:
            self._reassembly.compact()
            self._framing.compact()
            if self._waiting_bytes() <= MAX_WAITING_BYTES:
                return
            waiting = (self._reassembly.queues["held"] > 0) | (self._framing.streams["buffer_size"] > 0)
            self._close_oldest(np.unique(np.flatnonzero(waiting) // 2))

    def _close_oldest(self, slots: np.ndarray) -> None:
        self._close(slots[np.argsort(self._tracks["last_ns"][slots], kind="stable")[: len(slots) // 2 + 1]])

    def _end_streams(self, slots: np.ndarray) -> None:
        """Pass on what still waits in these connections."""
        if len(slots):
            slots = slots[self._tracks["is_tcp"][slots]]
            ends = np.zeros(len(slots), SEGMENT)
            ends["kind"], ends["stream"], ends["time_ns"] = CLOSE, 2 * slots, self._tracks["last_ns"][slots]
            self._frame(np.zeros(0, np.uint8), ends)

    def _close(self, slots: np.ndarray) -> None:
        if not len(slots):
            return
        self._end_streams(slots)
        conversations = self._tracks["conversation"][slots]
        self._handshakes[conversations[self._handshakes["slot"][conversations] == slots + 1]] = 0
        for state in (self._tracks, self._reassembly.queues, self._framing.streams):
            state.view(np.uint8).reshape(len(self._tracks), -1)[slots] = 0
