"""Adds inputs to a case: its parts are written, and its manifest is changed in memory. The caller commits."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from nidscli.arrow import is_present
from nidscli.case.context import with_earlier_names
from nidscli.case.inputs import entry_of, sort_out, superseded
from nidscli.case.neighbours import Span, choose_neighbours, recorded_together
from nidscli.case.secrets import without_secrets
from nidscli.errors import InputError, NidsError
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.archives.entry import Contents
from nidscli.flows.case.caches import Caches
from nidscli.flows.case.manifest import Entry, Part, is_case
from nidscli.flows.case.merging import Arrival, merge, only_new_conversations
from nidscli.flows.case.parts import Stored, dates_of, in_parts, read_parts, span_of, write_part
from nidscli.flows.case.pieces import is_metered
from nidscli.flows.conversations import with_details
from nidscli.flows.events import FlowFinder, flow_rows, times_of
from nidscli.flows.inputs import find_inputs
from nidscli.flows.log_events import report_rows_without_flows
from nidscli.flows.naming import with_names
from nidscli.flows.read import open_found
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, IDLE_TIMEOUT_MS, MISSING, FlowTable
from nidscli.progress import Progress
from nidscli.protocols.events import INTERNAL_TYPES

_NOTHING = Stored(FlowTable(columns={}), {})
_TRUSTED_TIMES = 0.95  # of the new flows. The others may have a wrong clock, and must not make the rest look old


@dataclass(kw_only=True)
class Added:
    inputs: list[InputAccount]  # all that were given, new or not
    written: dict[Part, Stored | None] = field(default_factory=dict)  # the last few are still in memory
    replaced: list[FlowTable] = field(default_factory=list)  # the flows of the parts that they take the place of
    captures: dict[str | None, Source] = field(default_factory=dict)  # that were read just now, by their digests


def add_inputs(caches: Caches, paths: Sequence[str], options: ReadOptions, progress: Progress) -> Added:
    if other := next(filter(is_case, paths), None):
        raise InputError(other, "it is another case, and two cases cannot be joined")
    meter = "compiled" if options.meter == "auto" else options.meter
    options = replace(options, meter=meter, hash_inputs=True, keep_packets=True, flows_needed=False)
    found, known = sort_out(caches.case.manifest, find_inputs(paths, options))
    again = [replace(entry.account, notes=[*entry.account.notes, "The case has it already."]) for entry in known]
    added = Added(inputs=again)
    if found:
        entries = _add_new(caches, found, options, added, progress, may_fail=bool(known))
        added.inputs += [entry.account for entry in entries]
    return added


def _add_new(
    caches: Caches, found: Contents, options: ReadOptions, added: Added, progress: Progress, may_fail: bool
) -> list[Entry]:
    manifest = caches.case.manifest
    accounts, reading, failure = _read(found, options, progress)
    entries = [entry_of(account, source, options) for account, (_, source) in zip(accounts, found, strict=True)]
    alone = _prepared(reading)
    _note_spans(entries, found, alone)
    repeats_packets = any(
        old.account.packets and entry.account.packets and recorded_together(old.span, entry.span)
        for entry in entries
        for old in manifest.inputs
    )
    for old in superseded(manifest, [(entry, source) for entry, (_, source) in zip(entries, found, strict=True)]):
        manifest.inputs = [entry for entry in manifest.inputs if entry is not old]

    span = _hull(entry.span for entry in entries) or (manifest.newest_ms, manifest.newest_ms)
    neighbours = choose_neighbours(manifest, entries, span) if any(source for _, source in found) else []
    read_again = {id(entry) for entry, _ in neighbours}
    start, end = _hull([span, *(entry.span for entry, _ in neighbours)]) or span
    unread = [old for old in manifest.inputs if id(old) not in read_again and old.span]
    lacks_past = any(old.span and old.span[0] < start for old in unread)
    joint = alone
    if neighbours:
        earlier: Contents = [(InputAccount(path=entry.account.path), source) for entry, source in neighbours]
        accounts, together, _ = _read([*found, *earlier], replace(options, hash_inputs=False), progress)
        if together and not any(account.failed for account in accounts[len(found) :]):
            joint = _prepared(together)
            _settle_accounts(entries, [entry for entry, _ in neighbours], accounts, span, lacks_past)
            _note_spans([entry for entry in entries if not entry.span], [], joint)
    if failure and not may_fail and all(entry.account.failed or entry.account.aside for entry in entries):
        raise failure
    manifest.inputs += entries

    given = zip(entries, (source for _, source in found), strict=True)
    added.captures = {entry.account.sha256: source for entry, source in (*given, *neighbours) if source}
    progress("Adding to the case", 0, None)
    if lacks_past and all(_follows(entry, neighbours) for entry in entries):
        joint = only_new_conversations(joint, alone) if joint is not alone else joint
    for first, last in (old.span for old in unread if old.span and old.account.packets):
        start, end = (max(start, last + 1), end) if first + last < sum(span) else (start, min(end, first - 1))
    arrival = Arrival(
        alone=alone,
        joint=joint,
        repeats_packets=repeats_packets,
        lacks_past=lacks_past,
        is_all=joint is not alone and not unread and not manifest.trimmed_before_ms,
        exact_during=(start, end) if joint is not alone else (math.inf, -math.inf),
    )
    if _span(joint):
        _merge_in(caches, arrival, added)
    for entry in entries:
        entry.added_at_ms = manifest.newest_ms
    return entries


def _follows(new: Entry, neighbours: list[tuple[Entry, Source]]) -> bool:
    """Whether it is a capture that comes after them all, as when files are rotated."""
    spans = [old.span for old, _ in neighbours]
    return bool(new.account.packets) and all(span and new.span and span[0] < new.span[0] for span in spans)


def _read(
    found: Contents, options: ReadOptions, progress: Progress
) -> tuple[list[InputAccount], Reading | None, InputError | None]:
    """With accounts of its own, so that the same inputs can be read again."""
    accounts = [deepcopy(account) for account, _ in found]
    try:
        read = open_found([(account, source) for account, (_, source) in zip(accounts, found, strict=True)], options)
        reading = read(False, progress)
    except InputError as error:
        if not all(account.failed or account.aside for account in accounts):
            raise
        return accounts, None, error
    if (reading.table[FIRST_SEEN] == MISSING).any():
        path = next(account.path for account in accounts if account.records)
        raise NidsError(
            f"{path}: a case orders its flows by time, and some of these have none; scan them without --case"
        )
    return accounts, reading, None


def _prepared(reading: Reading | None) -> Stored:
    if not reading:
        return _NOTHING
    table = reading.table
    one_way = any(account.in_pieces and account.records for account in reading.inputs)
    in_pieces = is_metered(table) | (one_way & ~is_present(table.text("uid")))
    return Stored(with_details(table, in_pieces=in_pieces.astype(np.int8)), without_secrets(table, reading.events))


def _span(stored: Stored) -> Span | None:
    of_flows, of_events = dates_of(stored)
    times = np.concatenate([of_flows, *of_events.values()])
    return (int(times.min()), int(times.max())) if len(times) else None


def _hull(spans: Iterable[Span | None]) -> Span | None:
    known = [span for span in spans if span]
    return (min(span[0] for span in known), max(span[1] for span in known)) if known else None


def _note_spans(entries: list[Entry], found: Contents, stored: Stored) -> None:
    """A capture knows its own. Other inputs share that of all the rows."""
    sources, shared = {account.path: source for account, source in found}, _span(stored)
    for entry in entries:
        if not (entry.account.failed or entry.account.aside):
            stretches = source.stretches if (source := sources.get(entry.account.path)) else []
            own = _hull((one.earliest_ns // 1_000_000, one.latest_ns // 1_000_000) for one in stretches if one.frames)
            entry.span = (int(own[0]), int(own[1])) if own else shared


def _settle_accounts(
    new: list[Entry], neighbours: list[Entry], accounts: list[InputAccount], span: Span, lacks_past: bool
) -> None:
    """A neighbour that is read without its own past may seem to lack what it had, or to have what it lacked."""
    for entry, account in zip([*new, *neighbours], accounts, strict=True):
        account.sha256 = entry.account.sha256
        gained_past = bool(entry.span and span[0] < entry.span[0]) and account.complete and not entry.account.complete
        if any(entry is one for one in new) or not lacks_past or gained_past:
            account.problems += entry.unmatched
            entry.account = account


def _merge_in(caches: Caches, arrival: Arrival, added: Added) -> None:
    case, manifest, reach = caches.case, caches.case.manifest, span_of(arrival.joint)
    first, last = span_of(arrival.alone) if _span(arrival.alone) else reach
    reach = min(reach[0], first - IDLE_TIMEOUT_MS), max(reach[1], last + IDLE_TIMEOUT_MS)
    touched = [part for part in manifest.parts if arrival.is_all or part.meets(*reach)]
    table, events = arrival.joint
    if touched:
        added.replaced.append((held := read_parts(case, touched)).table)
        table, events = merge(held, arrival)
        table = with_names(FlowFinder(table), events) if events and len(table) else table
    merged = Stored(with_earlier_names(caches, table, touched), events)
    _check_protocol_logs(manifest.inputs, merged, reach)
    written: dict[Part, Stored | None] = {write_part(case, one): one for one in in_parts(merged)}
    added.written |= written
    manifest.parts = sorted({*manifest.parts, *written} - {*touched}, key=lambda part: (part.end_ms, part.number))
    if len(ends := dates_of(arrival.joint)[0]):
        manifest.newest_ms = max(manifest.newest_ms, int(np.quantile(ends, _TRUSTED_TIMES, method="higher")))


def _check_protocol_logs(entries: Sequence[Entry], merged: Stored, reach: Span) -> None:
    """Rows that tell of connections whose flows the case lacks make their input incomplete, until those come."""
    by_span: dict[Span, list[Entry]] = {}
    for entry in entries:
        if entry.account.protocol_rows and entry.span and (entry.unmatched or reach[0] <= entry.span[0] <= reach[1]):
            by_span.setdefault((entry.span[0], entry.span[1]), []).append(entry)
    logged = [part for name, part in merged.events.items() if name not in INTERNAL_TYPES]
    times = np.concatenate([np.zeros(0, np.int64), *(times_of(part)[is_present(part["uid"])] for part in logged)])
    flows = np.concatenate([np.zeros(0, np.int64), *(flow_rows(part)[is_present(part["uid"])] for part in logged)])
    for (first, last), together in by_span.items():
        if (during := (times >= first) & (times <= last)).any():
            verdict = InputAccount(path="")
            report_rows_without_flows(times[during & (flows == MISSING)], int(during.sum()), merged.table, verdict)
            for entry in together:
                others = [problem for problem in entry.account.problems if problem not in entry.unmatched]
                entry.unmatched = verdict.problems if entry is together[0] else []
                entry.account.problems = others + entry.unmatched
