"""The dissection of a sequence of packets: track, reassemble, frame, parse."""

from collections import Counter, defaultdict
from pkgutil import resolve_name

import numpy as np
import pyarrow as pa

from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.dissection.digests import StreamDigests
from nidscli.flows.dissection.growing import grown, padded
from nidscli.flows.dissection.late_fragments import has_late_segments, interleaved
from nidscli.flows.dissection.messages import Framing
from nidscli.flows.dissection.neighbours import Neighbours
from nidscli.flows.dissection.reassembly import Reassembly
from nidscli.flows.dissection.tables import Ends, dialogues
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
from nidscli.protocols.events import Events
from nidscli.protocols.parser import CONNECTION, Messages, Parser
from nidscli.protocols.registry import PARSERS
from nidscli.protocols.services import SERVICE_NAMES, UNKNOWN

# Past either cap, the connections that have been silent longest are closed. What they say later is read mid-stream.
MAX_LIVE_CONNECTIONS = 1 << 18
MAX_WAITING_BYTES = 1 << 27  # in segments that came early and in unfinished messages


class Dissector:
    def __init__(self, hash_files: bool = False) -> None:
        self.unparsed: Counter[str] = Counter()  # messages by service; filled in by `finish`
        self._reassembly, self._framing = Reassembly(), Framing(self._parse, hash_files)
        self._neighbours, self._digests = Neighbours(), StreamDigests() if hash_files else None
        self._latest: PacketBatch | None = None  # waits for its fragments
        self._parsers: dict[str, Parser] = {}
        self._handshakes, self._tracks = np.zeros(0, HANDSHAKE), np.zeros(0, TRACK)
        self._free_slots = np.zeros(0, np.int32)
        self._connections, self._connection_count = np.zeros(0, CONNECTION), 0
        self._runs, self._run_count = np.zeros(0, RUN), 0

    def add(self, batch: PacketBatch) -> None:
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
        self._runs = grown(self._runs, self._run_count + packets)
        segments, before = np.empty(packets, SEGMENT), self._connection_count
        count, self._connection_count, self._run_count = track_packets(
            headers, batch.frames, batch.packets, batch.addresses, batch.conversations, batch.senders,
            self._handshakes, self._tracks, self._free_slots, self._connections, before, self._runs, self._run_count,
            segments,
        )  # fmt: skip
        self._free_slots = self._free_slots[self._connection_count - before :]
        if count:
            self._frame(batch.data, segments[:count])

    def finish(self, unknown_dialogues: bool = True) -> Events:
        if self._latest:
            self._track(self._latest)
            self._latest = None
        self._end_streams(np.flatnonzero(self._tracks["live"]))
        self._framing.flush()
        lost = self._framing.lost
        del self._reassembly, self._framing, self._tracks, self._handshakes  # to make room for the tables
        connections, tables = self._connections[: self._connection_count], defaultdict(list)
        swapped = np.flatnonzero(connections["swapped"])
        for pair in (name for name in CONNECTION.names or () if CONNECTION[name].shape):
            connections[pair][swapped] = connections[pair][swapped, ::-1]
        self.unparsed.update({SERVICE_NAMES[service]: int(lost[service]) for service in PARSERS})
        ends = Ends(connections)
        for path, parser in self._parsers.items():
            for transactions in parser.finish(connections):
                if self._digests and transactions.event_type == "file":
                    self._digests.fill_in(transactions, connections)
                tables[transactions.event_type].append(ends.table(transactions))
            self.unparsed[next(SERVICE_NAMES[key] for key in PARSERS if PARSERS[key] == path)] += parser.unparsed
        tables["address"] += self._neighbours.tables()
        self.unparsed = +self.unparsed
        rows = np.arange(len(connections)) if unknown_dialogues else np.flatnonzero(connections["service"] != UNKNOWN)
        tables["dialogue"].append(ends.table(dialogues(connections, self._runs[: self._run_count], rows)))
        events = {event_type: pa.concat_tables(parts) for event_type, parts in tables.items() if parts}
        return {event_type: table for event_type, table in events.items() if len(table)}

    def _frame(self, data: np.ndarray, segments: np.ndarray) -> None:
        ordered = self._reassembly.order(data, segments)
        if self._digests:
            self._digests.add(data, self._reassembly.held_data, ordered, self._tracks, self._connections)
        self._framing.add(data, self._reassembly.held_data, ordered, self._tracks, self._connections)

    def _parse(self, messages: Messages) -> None:
        services = messages.rows["service"].copy()
        by_parser = defaultdict(list)
        for service in sorted(PARSERS.keys() & np.flatnonzero(np.bincount(services)).tolist()):
            by_parser[PARSERS[service]].append(service)
        for path, wanted in by_parser.items():
            if path not in self._parsers:
                self._parsers[path] = resolve_name(path)()
            rows = messages.rows.compress(np.isin(services, wanted, kind="table"))
            self._parsers[path].add(Messages(messages.data, rows))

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
