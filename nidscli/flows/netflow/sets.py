"""Decodes data sets in batches, and keeps their records until all is known about them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import unique_hosts
from nidscli.flows.conversations import with_details
from nidscli.flows.netflow import fields
from nidscli.flows.netflow.announcements import Announcements, Session
from nidscli.flows.netflow.templates import ABSENT, UNUSED, Kind, Layout, unpack_sets
from nidscli.flows.records import DETAILS
from nidscli.flows.table import COLUMNS, FlowTable

BATCH_RECORDS = 8192
_BATCH_BYTES = 1 << 22
_MAX_PADDING = 3  # which should be zeros, but need not be

MISFIT = "data sets that do not fit their template"
ADDRESSLESS_TRAFFIC = "traffic records without both IP addresses"
HARMLESS = {Kind.OPTIONS: "options records", Kind.OTHER: "records that are not IP flows"}
BOOT, EVERYTHING = "boot", "everything"
_EXTRAS = DETAILS | {"is_uptime": np.int8, "sampler": np.int32}


class DataSet(NamedTuple):
    session: Session
    template_id: int
    export_ms: int
    uptime: int  # from a v5 or v9 header
    rate: int  # from a v5 header
    message: int  # its number in the run
    repeats: int  # how often the very same message came before
    body: bytes


@dataclass(eq=False)
class Source:
    """One input, and its flow records in this lot. Among their columns are details and what finishing needs."""

    number: int
    account: InputAccount  # of its messages alone, since a capture may yet turn out to be ordinary traffic
    tables: list[FlowTable] = field(default_factory=list)

    def lose(self, reason: str, count: int = 1, advice: str = "") -> None:
        """Count what could not be cut into records."""
        self.account.units += int(count)
        self.account.lose(reason, count, advice)

    def skip(self, reason: str, count: int = 1) -> None:
        """Count what is no record, and holds no traffic."""
        self.account.units += int(count)
        self.account.skip(reason, count)

    def add_to(self, account: InputAccount) -> None:
        account.units += self.account.units
        account.skipped += self.account.skipped
        account.repaired += self.account.repaired
        account.harmless |= self.account.harmless
        account.advice |= self.account.advice
        account.announced |= self.account.announced
        account.notes += self.account.notes
        account.problems += self.account.problems


class Headers(NamedTuple):
    """A row for each data set of a lot."""

    session: np.ndarray
    template_id: np.ndarray
    export_ms: np.ndarray
    uptime: np.ndarray
    rate: np.ndarray
    message: np.ndarray
    repeats: np.ndarray


class SetDecoder:
    def __init__(self) -> None:
        self.sessions: dict[Session, int] = {}
        self.rates, self.boots = Announcements(), Announcements()
        self._counts: list[np.ndarray] = []
        self._headers = array("q")
        self._source: Source | None = None
        self._batch: list[tuple[DataSet, Layout]] = []
        self._most_records = self._bytes = 0
        self.records = 0  # in this lot

    def end_lot(self) -> tuple[Headers, np.ndarray]:
        """Its data sets, and for each its flow records, all its records, and 1 if it fitted."""
        self.flush()
        headers = Headers(*np.frombuffer(self._headers, np.int64).reshape(-1, len(Headers._fields)).T.copy())
        counts = np.concatenate([np.zeros((3, 0), np.int64), *self._counts], axis=1)
        self._headers, self._counts, self.records = array("q"), [], 0
        return headers, counts

    def add(self, source: Source, data: DataSet, layout: Layout) -> None:
        if source is not self._source or self._most_records >= BATCH_RECORDS or self._bytes >= _BATCH_BYTES:
            self.flush()
            self._source = source
        self._headers.append(self.sessions.setdefault(data.session, len(self.sessions)))
        self._headers.extend(data[1:-1])
        self._batch.append((data, layout))
        self._most_records += len(data.body) // layout.shortest + 1
        self._bytes += len(data.body)

    def flush(self) -> None:
        if self._source is None or not self._batch:
            return
        sets, layouts = zip(*self._batch, strict=True)
        self._batch, self._most_records, self._bytes = [], 0, 0
        values, found = _unpack([data.body for data in sets], layouts)
        account, kinds = self._source.account, np.array([layout.kind for layout in layouts])
        account.units += int(found[:, 0].sum())
        for kind, reason in HARMLESS.items():
            account.skip(reason, found[kinds == kind, 0].sum())
        account.lose(ADDRESSLESS_TRAFFIC, found[kinds == Kind.ADDRESSLESS_TRAFFIC, 0].sum())
        self._source.lose(MISFIT, (found[:, 1] > _MAX_PADDING).sum())
        flows = found[:, 0] * (kinds != Kind.OPTIONS)
        self._counts.append(np.stack([flows, found[:, 0], found[:, 1] <= _MAX_PADDING]))
        self.records += int(flows.sum())

        in_set = np.repeat(np.arange(len(sets)), found[:, 0])
        if (is_option := kinds[in_set] == Kind.OPTIONS).any():
            self._announce(values.of(is_option), [sets[index] for index in in_set[is_option].tolist()])
        if (is_flow := kinds[in_set] == Kind.FLOWS).any():
            values, in_set = values.of(is_flow), in_set[is_flow]
            export_ms = np.array([data.export_ms for data in sets])[in_set]
            table = _flow_records(values, export_ms, np.array([one.out_is_reverse for one in layouts])[in_set])
            first_set = len(self._headers) // len(Headers._fields) - len(sets)
            self._source.tables.append(with_details(table, header=(first_set + in_set).astype(np.int32)))
            self._announce_boots(values, sets, in_set)

    def _announce(self, options: fields.Values, sets: Sequence[DataSet]) -> None:
        self._announce_boots(options, sets, np.arange(len(sets)))
        rates = fields.sampling_rate(options)
        for row in np.flatnonzero(rates != ABSENT).tolist():
            named = (name for name in ("sampler", "template", "interface") if options[name][row] != ABSENT)
            subject = next(((name, int(options[name][row].astype(np.int32))) for name in named), EVERYTHING)
            self.rates.add(sets[row].session, subject, sets[row].export_ms, int(rates[row]))
            if subject[0] == "sampler":  # for records that do not name theirs
                self.rates.add(sets[row].session, ("sampler", ABSENT), sets[row].export_ms, int(rates[row]))

    def _announce_boots(self, values: fields.Values, sets: Sequence[DataSet], in_set: np.ndarray) -> None:
        boot = values.below("boot_ms", fields.LATEST_MS)
        for index, boot_ms in dict(zip(in_set[boot > 0].tolist(), boot[boot > 0].tolist(), strict=True)).items():
            self.boots.add(sets[index].session, BOOT, boot_ms, boot_ms)


def _flow_records(values: fields.Values, export_ms: np.ndarray, out_is_reverse: np.ndarray) -> FlowTable:
    hosts, numbers = unique_hosts(fields.endpoints(values))
    columns = dict(zip(("src_ip", "dst_ip", "nat_dst_ip"), numbers.reshape(-1, len(export_ms)), strict=False))
    columns |= fields.transport(values) | fields.counters(values, out_is_reverse) | fields.details(values)
    columns |= fields.times(values, export_ms)
    columns |= {"sampling_rate": fields.sampling_rate(values), "sampler": values["sampler"]}
    extras = {name: columns.pop(name).astype(_EXTRAS[name]) for name in list(columns) if name not in COLUMNS}
    return FlowTable(columns=extras, hosts=hosts).with_columns(**columns)


def _unpack(bodies: Sequence[bytes], layouts: Sequence[Layout]) -> tuple[fields.Values, np.ndarray]:
    steps: list[tuple[int, int]] = []
    spans: dict[int, tuple[int, int]] = {}
    for layout in layouts:
        if id(layout) not in spans:
            spans[id(layout)] = len(steps), len(steps) + len(layout.steps)
            steps += layout.steps
    sets = np.array([(len(body), *spans[id(layout)]) for body, layout in zip(bodies, layouts, strict=True)])
    most = sum(len(body) // layout.shortest for body, layout in zip(bodies, layouts, strict=True))
    slots, plan = sorted({slot for _, slot in steps} - {UNUSED}), np.array(steps)
    plan[:, 1] = np.where(plan[:, 1] == UNUSED, UNUSED, np.searchsorted(slots, plan[:, 1]))
    matrix, found = np.full((len(slots), most + 1), ABSENT), np.zeros((len(sets), 2), np.int64)
    unpack_sets(np.frombuffer(b"".join(bodies), np.uint8), sets, plan, matrix, found)
    return fields.Values(matrix[:, : found[:, 0].sum()], slots), found


def fits(layout: Layout, body: bytes) -> bool:
    records, left_over = _unpack([body], [layout])[1][0]
    return records > 0 and left_over <= _MAX_PADDING
