"""Sorts export messages into sets, and finds each set's template, whenever and wherever it was sent."""

import struct
from collections import defaultdict
from collections.abc import Hashable

from nidscli.flows.accounting import InputAccount
from nidscli.flows.netflow.announcements import Session
from nidscli.flows.netflow.messages import FIRST_DATA_SET, IPFIX_HEADER, SET_HEADER, V5, V5_HEADER, V9, V9_HEADER
from nidscli.flows.netflow.sets import DataSet, SetDecoder, Source, fits
from nidscli.flows.netflow.templates import ABSENT, MAX_FIELDS, V5_LAYOUT, Layout, TemplateSet, read_templates

MAX_TEMPLATES = 200_000
MAX_LAYOUTS = 4096  # templates that differ in the fields that we use
MAX_WAITING_BYTES = 64 << 20
_WAITING_OVERHEAD = 256  # what a set costs beside its bytes
_MAX_CANDIDATES = 16  # layouts that are remembered under one id

NO_TEMPLATE = "data sets without a template"
BAD_TEMPLATE = f"templates that are damaged or have over {MAX_FIELDS:,} fields"
TOO_MANY_TEMPLATES = f"templates past the limit of {MAX_TEMPLATES:,}, or of {MAX_LAYOUTS:,} different ones"

_V5_HEADER, _V9_HEADER, _IPFIX_HEADER = struct.Struct("!4xIII4xHH"), struct.Struct("!4xII4xI"), struct.Struct("!4xI4xI")
_SET_HEADER = struct.Struct("!HH")


class Collector:
    def __init__(self) -> None:
        self.decoder = SetDecoder()
        self._templates: dict[tuple[Session, int], Layout] = {}
        # When each family of sessions sent each layout under an id, first and last, for sessions that lack their own.
        self._sent: defaultdict[tuple[Hashable, int], dict[Layout, tuple[int, int]]] = defaultdict(dict)
        self._layouts: dict[Layout, Layout] = {}
        self._waiting: defaultdict[tuple[Session, int], list[tuple[Source, DataSet]]] = defaultdict(list)
        self._waiting_bytes = 0

    def add(self, source: Source, message: bytes, address: tuple[int, int] | None, port: int, seen_ms: int) -> None:
        """Take a message that `message_length` has passed. Of one that is cut short, the whole records are read."""
        version = message[1]
        at = V5_HEADER if version == V5 else V9_HEADER if version == V9 else IPFIX_HEADER
        if len(message) < at:
            return
        if version == V5:
            uptime, seconds, nanoseconds, engine, sampling = _V5_HEADER.unpack_from(message)
            export_ms = seconds * 1000 + nanoseconds // 1_000_000 % 1000 if seconds else seen_ms
            session = Session(address, version, engine, port)
            rate = max(sampling & 0x3FFF, 1)
            self.decoder.add(source, DataSet(session, 0, export_ms, uptime, rate, message[at:]), V5_LAYOUT)
            return
        if version == V9:
            uptime, seconds, domain = _V9_HEADER.unpack_from(message)
        else:
            uptime, (seconds, domain) = ABSENT, _IPFIX_HEADER.unpack_from(message)
        session, export_ms = Session(address, version, domain, port), seconds * 1000 or seen_ms
        while at + SET_HEADER <= len(message):
            set_id, length = _SET_HEADER.unpack_from(message, at)
            if length < SET_HEADER:
                break
            body, at = message[at + SET_HEADER : at + length], at + length
            if set_id >= FIRST_DATA_SET:
                self._add_data(source, DataSet(session, set_id, export_ms, uptime, ABSENT, body))
            elif set_id <= TemplateSet.IPFIX_OPTIONS:
                for template_id, layout in read_templates(set_id, body):
                    self._add_template(source.account, (session, template_id), layout, export_ms)

    def end_file(self, port: int) -> None:
        """A message file's sessions are over, though later files may still borrow their templates."""
        self._templates = {
            key: layout for key, layout in self._templates.items() if key[0].address or key[0].port != port
        }

    def finish(self) -> None:
        self._stop_waiting(keep_bytes=0)

    def _add_data(self, source: Source, data: DataSet) -> None:
        key = data.session, data.template_id
        if layout := self._templates.get(key):
            self.decoder.add(source, data, layout)
        elif any(data.body):
            self._waiting[key].append((source, data))
            self._waiting_bytes += len(data.body) + _WAITING_OVERHEAD
            if self._waiting_bytes > MAX_WAITING_BYTES:
                self._stop_waiting(keep_bytes=MAX_WAITING_BYTES // 2)

    def _add_template(self, account: InputAccount, key: tuple[Session, int], layout: Layout | None, now: int) -> None:
        self._templates.pop(key, None)
        family_key = key[0].family, key[1]
        if layout is None:
            account.skipped[BAD_TEMPLATE] += 1
            self._sent.pop(family_key, None)  # the id means something else now
        elif (
            len(self._templates) >= MAX_TEMPLATES
            or (len(self._sent) >= MAX_TEMPLATES and family_key not in self._sent)
            or (len(self._layouts) >= MAX_LAYOUTS and layout not in self._layouts)
        ):
            account.skipped[TOO_MANY_TEMPLATES] += 1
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
                source.account.skipped[NO_TEMPLATE] += 1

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
