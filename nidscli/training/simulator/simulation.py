"""Plays stories, and gives their flows with the events of what they carried."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.features.extraction import protocol_features
from nidscli.flows.addresses import as_addresses
from nidscli.flows.events import FlowFinder
from nidscli.flows.naming import with_names
from nidscli.flows.table import BENIGN, FIRST_SEEN, LAST_SEEN, UDP, UNKNOWN, FlowTable, concatenate
from nidscli.protocols.events import Events, schema
from nidscli.training.simulator.conversation import ANSWERED, IGNORED, MIDSTREAM, SETTINGS
from nidscli.training.simulator.payloads import dns
from nidscli.training.simulator.payloads.usual import usual_speaker
from nidscli.training.simulator.stage import EPOCH_MS, HOUR, SECOND, Act, FlowGroup, Payload, Said, Stage

Story = Callable[[Stage], None]
_MESSAGES = 8
TOGETHER = 50  # stories whose events are measured at once, which shares the cost of starting
_APART_MS = 25 * HOUR  # beyond the reach of any feature
_NAMED_COLUMN = {"http": "host", "tls": "server_name"}


@dataclass
class _Transcript:
    """The events of one type: each is a row of the pool, with some columns of its own."""

    pool: list[dict[str, object]] = field(default_factory=list)
    columns: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))

    def add(self, rows: Sequence[dict[str, object]], chosen: np.ndarray, **columns: np.ndarray) -> None:
        for name, values in (columns | {"row": len(self.pool) + chosen}).items():
            self.columns[name].append(values)
        self.pool += rows

    def table(self, event_type: str, flows: FlowTable, delays: np.ndarray) -> pa.Table:
        columns = {name: np.concatenate(parts) for name, parts in self.columns.items()}
        flow, fields = columns.pop("flow"), schema(event_type)
        table = pa.Table.from_pylist(self.pool, fields).take(columns.pop("row"))
        common = {"time_ms": flows[FIRST_SEEN][flow], "src_ip": as_addresses(flows.hosts).take(flows["src_ip"][flow])}
        for name, values in (common | columns).items():
            cells = pa.FixedSizeListArray.from_arrays(values.ravel(), _MESSAGES) if name == "message_sizes" else values
            table = table.set_column(fields.get_field_index(name), name, pa.array(cells).cast(fields.field(name).type))
        if event_type == "tls":
            for name in ("not_valid_before_ms", "not_valid_after_ms"):
                moved = pc.add(table[name], pa.array(delays[flow]))
                table = table.set_column(fields.get_field_index(name), name, moved)
        return table.append_column("flow", pa.array(flow)).take(np.argsort(flow, kind="stable"))


def simulate(stories: Sequence[Story], rng: np.random.Generator) -> Iterator[tuple[FlowTable, np.ndarray]]:
    """For each story, its flows and their protocol features."""
    for first in range(0, len(stories), TOGETHER):
        tables, table, events = play_stories(stories[first : first + TOGETHER], rng)
        ends = np.cumsum([len(part) for part in tables])
        yield from zip(tables, np.split(protocol_features(table, events), ends[:-1]), strict=True)


def play_stories(stories: Sequence[Story], rng: np.random.Generator) -> tuple[list[FlowTable], FlowTable, Events]:
    """Each story's flows; then all of them in one table, one story after another, and its events."""
    tables, moved, delays = [], [], []
    transcripts: dict[str, _Transcript] = defaultdict(_Transcript)
    flows, now = 0, EPOCH_MS
    for story in stories:
        stage, payloads, names, table, places = _played(story, rng)
        row_of_place = np.full(sum(map(len, stage.parts)), -1)
        row_of_place[places] = flows + np.arange(len(table))
        ends = np.cumsum([len(part) for part in stage.parts])[:-1]
        for part, payload, rows in zip(stage.parts, payloads, np.split(row_of_place, ends), strict=True):
            _transcribe(stage, part, payload, rows, names, transcripts)
        delay = now - int(table[FIRST_SEEN][0])
        tables.append(table)
        moved.append(table.with_columns(**{name: table[name] + delay for name in (FIRST_SEEN, LAST_SEEN)}))
        delays.append(np.full(len(table), delay))
        flows, now = flows + len(table), int(moved[-1][FIRST_SEEN][-1]) + _APART_MS
    whole, delay_of_flow = concatenate(moved), np.concatenate(delays)
    events = {name: transcript.table(name, whole, delay_of_flow) for name, transcript in transcripts.items()}
    return tables, with_names(FlowFinder(whole), events), events


def _played(
    story: Story, rng: np.random.Generator
) -> tuple[Stage, list[Payload], dict[int, str | None], FlowTable, np.ndarray]:
    while True:
        story(stage := Stage(rng))
        stage.parts = [part for part in stage.parts if len(part)]
        if not stage.parts:
            continue
        payloads = [(part.says or usual_speaker(stage, part))(stage, part) for part in stage.parts]
        names: dict[int, str | None] = {}
        is_heard = stage.chance(0.85)  # or else the look-ups are cached, encrypted or filtered out
        for part, payload in list(zip(stage.parts, payloads, strict=True)):
            servers, firsts = np.unique(part.columns["dst_ip"], return_index=True)
            new = [
                (server, first) for server, first in zip(servers.tolist(), firsts, strict=True) if server not in names
            ]
            names |= {server: payload.name(stage) for server, _ in new if payload.name}
            if is_heard and (named := [first for server, first in new if names.get(server)]):
                payloads.append(_look_up(stage, part, np.array(named), names))
        table, places = stage.played()
        if len(table):
            return stage, payloads, names, table, places


def _look_up(stage: Stage, part: FlowGroup, rows: np.ndarray, names: dict[int, str | None]) -> Payload:
    """Add the questions that lead to these flows of `part`."""
    start, client, server = (part.columns[name][rows] for name in (FIRST_SEEN, "src_ip", "dst_ip"))
    resolver, label = stage.resolver + (client == stage.resolver), BENIGN if part.label == BENIGN else UNKNOWN
    sizes = Act(1, stage.around(35, 0.2, len(rows)), stage.around(90, 0.5, len(rows)))
    stage.talk(start - EPOCH_MS - stage.between(5, 200), client, resolver, 53, sizes, protocol=UDP, label=label)
    questions = []
    for address in server.tolist():
        aliased = stage.chance(0.55 if label == BENIGN else 0.12)
        answers = ["edge.example.net"] * aliased + [str(IPv4Address(address))] * stage.pick(1, 1, 1, 2, 1 + 3 * aliased)
        questions.append(dns.question(names[address]) | {"answers": answers})
    return Payload("dns", [Said("dns", questions, 1)])


def _transcribe(
    stage: Stage,
    part: FlowGroup,
    payload: Payload,
    rows: np.ndarray,
    names: dict[int, str | None],
    transcripts: dict[str, _Transcript],
) -> None:
    opening, is_tcp = part.settings[:, SETTINGS.index("opening")], part.settings[:, SETTINGS.index("tcp")] == 1
    carries = (rows >= 0) & (part.script[:, :, 0] * part.script[:, :, 1:3].sum(axis=2)).any(axis=1)
    carries &= ~is_tcp | (opening == ANSWERED) | (opening == MIDSTREAM)
    if not carries.any():
        return
    row: dict[str, object] = {"service": payload.service, **payload.first_bytes}
    dialogues = {name: values[carries] for name, values in _dialogues(stage, part, payload, opening).items()}
    transcripts["dialogue"].add([row], np.zeros(carries.sum(), int), flow=rows[carries], **dialogues)
    for said in payload.said:
        counts = np.full(len(part), len(said.rows) if said.each is None else said.each).astype(int) * carries
        counts *= (opening != MIDSTREAM) | (said.event_type not in ("tls", "login"))
        if not len(flows := np.repeat(np.arange(len(part)), counts)):
            continue
        columns = {"flow": rows[flows]}
        if said.event_type in _NAMED_COLUMN:
            columns[_NAMED_COLUMN[said.event_type]] = _called(part, payload, names, said.event_type == "http")[flows]
        if said.event_type == "http":
            columns |= _body_sizes(part, said, flows)
        transcripts[said.event_type].add(said.rows, np.arange(len(flows)) % len(said.rows), **columns)


def _called(part: FlowGroup, payload: Payload, names: dict[int, str | None], by_address: bool) -> np.ndarray:
    if payload.claimed:
        return np.resize(np.array(payload.claimed, object), len(part))
    servers, index = np.unique_inverse(part.columns["dst_ip"])
    called = [names.get(server) or (str(IPv4Address(server)) if by_address else None) for server in servers.tolist()]
    return np.array(called, object)[index]


def _body_sizes(part: FlowGroup, said: Said, flows: np.ndarray) -> dict[str, np.ndarray]:
    last = np.flatnonzero(part.script[:, :, 0].any(axis=0))[-1]
    sent, received = part.script[flows, last, 1], part.script[flows, last, 2]
    has_body = {
        end: np.resize([row.get(f"{end}_kind") is not None for row in said.rows], len(flows))
        for end in ("request", "response")
    }
    return {
        "request_body_len": (np.maximum(sent - 250, sent / 4) * has_body["request"]).astype(np.int64),
        "response_body_len": (np.maximum(received - 220, received / 6) * has_body["response"]).astype(np.int64),
    }


def _dialogues(stage: Stage, part: FlowGroup, payload: Payload, opening: np.ndarray) -> dict[str, np.ndarray]:
    """The first messages, and who speaks after a pause, as the script has them."""
    rounds, up, down, spread, pause = np.moveaxis(part.script[:, :, :5], 2, 0)
    act = (np.arange(_MESSAGES // 2)[:, None] >= rounds.astype(int).cumsum(axis=1)[:, None, :]).sum(axis=2)
    is_played, act = act < rounds.shape[1], np.minimum(act, rounds.shape[1] - 1)
    ups, downs, spreads = (np.take_along_axis(values, act, axis=1) for values in (up, down, spread))
    ends = [ups, -downs * (opening != IGNORED)[:, None]]
    sizes = np.stack(ends[::-1] if payload.server_first else ends, axis=2) * is_played[:, :, None]
    sizes = (sizes * np.exp(spreads[:, :, None] * stage.rng.standard_normal(sizes.shape))).reshape(len(part), -1)
    if payload.handshake:
        sizes[opening != MIDSTREAM, : len(payload.handshake)] = payload.handshake
    slow = (rounds * (pause >= SECOND)).sum(axis=1).astype(np.int32)
    return {
        "message_sizes": (np.sign(sizes) * np.ceil(np.abs(sizes)).clip(max=1 << 30)).astype(np.int32),
        "client_messages": (rounds * (up > 0)).sum(axis=1).astype(np.int32),
        "client_turns_after_pause": slow * (not payload.server_first),
        "server_turns_after_pause": slow * payload.server_first,
    }
