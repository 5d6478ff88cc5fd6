"""Sorts export messages into sets, and finds each set's template, whenever and wherever it was sent."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np

from nidscli.flows.netflow.announcements import Session
from nidscli.flows.netflow.messages import FIRST_DATA_SET, IPFIX_HEADER, SET_HEADER, V5, V5_HEADER, V9, V9_HEADER
from nidscli.flows.netflow.sequences import REMEMBERED_MESSAGES, Messages
from nidscli.flows.netflow.sets import DataSet, Headers, SetDecoder, Source, fits
from nidscli.flows.netflow.templates import ABSENT, MAX_FIELDS, V5_LAYOUT, Kind, Layout, TemplateSet, read_templates
from nidscli.protocols.conversations import remember

MAX_TEMPLATES = 200_000
MAX_LAYOUTS = 4096  # templates that differ in the fields that we use
MAX_WAITING_BYTES = 64 << 20
_WAITING_OVERHEAD = 256  # what a set costs beside its bytes
_MAX_CANDIDATES = 16  # layouts that are remembered under one id

NO_TEMPLATE = "data sets without a template"
_FIND_TEMPLATES = "Add the files from before or after this one, which may hold the templates."
BAD_TEMPLATE = f"templates that are damaged or have over {MAX_FIELDS:,} fields"
TOO_MANY_TEMPLATES = f"templates past the limit of {MAX_TEMPLATES:,}, or of {MAX_LAYOUTS:,} different ones"

_V5_HEADER, _V9_HEADER, _IPFIX_HEADER = struct.Struct("!4xIIIIHH"), struct.Struct("!4xIIII"), struct.Struct("!4xIII")
_SET_HEADER = struct.Struct("!HH")
_ARRIVAL_FIELDS = 8
_NO_PORT = -1
_SCOPE_BYTES = 8  # at the start of an options record, which tell one sampler or interface from another
_MOST_NOTED = 512


class Collector:
    def __init__(self) -> None:
        self.decoder = SetDecoder()
        self._templates: dict[tuple[Session, int], Layout] = {}
        # When each family of sessions sent each layout under an id, first and last, for sessions that lack their own.
        self._sent: defaultdict[tuple[Hashable, int], dict[Layout, tuple[int, int]]] = defaultdict(dict)
        self._layouts: dict[Layout, Layout] = {}
        self._waiting: defaultdict[tuple[Session, int], list[tuple[Source, DataSet]]] = defaultdict(list)
        self._waiting_bytes = 0
        self._arrivals = array("q")  # for each message, _ARRIVAL_FIELDS numbers
        self._earlier = 0  # messages of earlier lots
        self._times_seen: dict[int, int] = {}  # by the hash of a message and its session

    def add(self, source: Source, message: bytes, address: tuple[int, int] | None, port: int, seen_ms: int) -> None:
        """Take a message that `message_length` has passed. Of one that is cut short, the whole records are read."""
        version = message[1]
        at = V5_HEADER if version == V5 else V9_HEADER if version == V9 else IPFIX_HEADER
        if len(message) < at:
            return
        nanoseconds, rate = 0, ABSENT
        if version == V5:
            uptime, seconds, nanoseconds, sequence, domain, sampling = _V5_HEADER.unpack_from(message)
            rate = max(sampling & 0x3FFF, 1)
        elif version == V9:
            uptime, seconds, sequence, domain = _V9_HEADER.unpack_from(message)
        else:
            uptime, (seconds, sequence, domain) = ABSENT, _IPFIX_HEADER.unpack_from(message)
        export_ms = seconds * 1000 + nanoseconds // 1_000_000 % 1000 if seconds else seen_ms
        session, templates, data_sets = Session(address, version, domain, port), 0, 0
        repeats = self._times_seen.get(identity := hash((session, message)), 0)
        remember(self._times_seen, identity, repeats + 1, REMEMBERED_MESSAGES)
        header = export_ms, uptime, rate, self._earlier + len(self._arrivals) // _ARRIVAL_FIELDS, repeats
        if version == V5:
            self.decoder.add(source, DataSet(session, 0, *header, message[at:]), V5_LAYOUT)
            at, data_sets = len(message), 1
        head = message[:at]
        while at + SET_HEADER <= len(message):
            set_id, length = _SET_HEADER.unpack_from(message, at)
            if length < SET_HEADER:
                break
            body, at = message[at + SET_HEADER : at + length], at + length
            if set_id >= FIRST_DATA_SET:
                data_sets += self._add_data(source, DataSet(session, set_id, *header, body))
                if (layout := self._templates.get((session, set_id))) and layout.kind == Kind.OPTIONS:
                    _note(source, session, f"{set_id}:{body[:_SCOPE_BYTES].hex()}", head, set_id, body)
            elif set_id <= TemplateSet.IPFIX_OPTIONS:
                for template_id, layout in read_templates(set_id, body):
                    self._add_template(source, (session, template_id), layout, export_ms)
                    templates += 1
                _note(source, session, f"{set_id}:{body[:2].hex()}", head, set_id, body)
        number = self.decoder.sessions.setdefault(session, len(self.decoder.sessions))
        is_cut = at > len(message)
        self._arrivals.extend((source.number, number, sequence, export_ms, uptime, templates, data_sets, is_cut))

    def recall(self, source: Source, announced: Mapping[str, str]) -> None:
        """Before all else, take what inputs of another run announced. Later sessions may borrow it."""
        for subject, message in announced.items():
            halves = [int(half) for half in subject.partition(" ")[0].split(",") if half]
            self.add(source, bytes.fromhex(message), (halves[0], halves[1]) if halves else None, _NO_PORT, 0)
        self.end_lot()  # so that these take no part in the search for lost messages

    def end_lot(self) -> tuple[Headers, Messages]:
        """A message whose data still waits for its template counts as not decoded."""
        headers, set_counts = self.decoder.end_lot()
        arrivals = np.frombuffer(self._arrivals, np.int64).reshape(-1, _ARRIVAL_FIELDS).T
        source, session, sequence, export_ms, uptime, templates, data_sets, is_cut = arrivals
        places = np.maximum(headers.message - self._earlier + 1, 0)
        flows, records, fitted = (np.bincount(places, one, len(source) + 1)[1:].astype(np.int64) for one in set_counts)
        self._arrivals, self._earlier = array("q"), self._earlier + len(source)
        numbers: dict[Hashable, int] = {}
        senders = [
            (*(numbers.setdefault(key, len(numbers)) for key in (one[:2], one.family)), one.version)
            for one in self.decoder.sessions
        ]
        device, domain, version = np.array(senders, np.int64).reshape(-1, 3)[session].T
        counts = flows, records, templates, (fitted == data_sets) & (is_cut == 0)
        return headers, Messages(source, device, domain, version, sequence, export_ms, uptime, *counts)

    def end_file(self, port: int) -> None:
        """A message file's sessions are over, though later files may still borrow their templates."""
        self._templates = {
            key: layout for key, layout in self._templates.items() if key[0].address or key[0].port != port
        }

    def finish(self) -> None:
        self._stop_waiting(keep_bytes=0)

    def _add_data(self, source: Source, data: DataSet) -> bool:
        """Whether it is more than padding."""
        key = data.session, data.template_id
        if layout := self._templates.get(key):
            self.decoder.add(source, data, layout)
        elif not any(data.body):
            return False
        else:
            self._waiting[key].append((source, data))
            self._waiting_bytes += len(data.body) + _WAITING_OVERHEAD
            if self._waiting_bytes > MAX_WAITING_BYTES:
                self._stop_waiting(keep_bytes=MAX_WAITING_BYTES // 2)
        return True

    def _add_template(self, source: Source, key: tuple[Session, int], layout: Layout | None, now: int) -> None:
        self._templates.pop(key, None)
        family_key = key[0].family, key[1]
        if layout is None:
            source.skip(BAD_TEMPLATE)
            self._sent.pop(family_key, None)  # the id means something else now
        elif (
            len(self._templates) >= MAX_TEMPLATES
            or (len(self._sent) >= MAX_TEMPLATES and family_key not in self._sent)
            or (len(self._layouts) >= MAX_LAYOUTS and layout not in self._layouts)
        ):
            source.skip(TOO_MANY_TEMPLATES)
            self._sent.pop(family_key, None)
        else:
            self._templates[key] = layout = self._layouts.setdefault(layout, layout)
            sent = self._sent[family_key]
            first, last = sent.pop(layout, (now, now))
            sent[layout] = min(first, now), max(last, now)
            if len(sent) > _MAX_CANDIDATES:
                del sent[next(iter(sent))]
            if key in self._waiting:
                self._release(key, layout)

    def _release(self, key: tuple[Session, int], layout: Layout | None) -> None:
        for source, data in self._waiting.pop(key):
            self._waiting_bytes -= len(data.body) + _WAITING_OVERHEAD
            if layout:
                self.decoder.add(source, data, layout)
            else:
                source.lose(NO_TEMPLATE, 1, _FIND_TEMPLATES)

    def _stop_waiting(self, keep_bytes: int) -> None:
        """Borrow what templates can be borrowed, then give up on the data that has waited longest."""
        for key, waiting in list(self._waiting.items()):
            if layout := self._borrow(waiting[0][1]):
                if len(self._templates) < MAX_TEMPLATES:
                    self._templates[key] = layout
                self._release(key, layout)
        for key in list(self._waiting):
            if self._waiting_bytes > keep_bytes:
                self._release(key, None)

    def _borrow(self, data: DataSet) -> Layout | None:
        """The template of this id that the session's family sent nearest in time, of those that fit the data."""
        sent = self._sent.get((data.session.family, data.template_id), {})
        distances = {
            layout: max(first - data.export_ms, data.export_ms - last, 0) for layout, (first, last) in sent.items()
        }
        nearest = sorted(distances, key=distances.__getitem__)
        return next((layout for layout in nearest if fits(layout, data.body)), None)


def _note(source: Source, session: Session, subject: str, head: bytes, set_id: int, body: bytes) -> None:
    """Keep one set as a message of its own, under the exporter's address and what it is about."""
    key = f"{','.join(map(str, session.address or ()))} {session.version} {session.domain} {subject}"
    message = head + _SET_HEADER.pack(set_id, SET_HEADER + len(body)) + body
    remember(source.account.announced, key, message.hex(), _MOST_NOTED)
