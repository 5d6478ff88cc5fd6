"""Adds inputs to a case: its parts are written, and its manifest is changed in memory. The caller commits."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from nidscli.arrow import is_present
from nidscli.case.context import with_earlier_names
from nidscli.case.inputs import entry_of, sort_out, superseded
from nidscli.case.neighbours import Span, choose_neighbours, recorded_together
from nidscli.case.secrets import without_secrets
from nidscli.case.unmatched import UnmatchedRows
from nidscli.errors import InputError, NidsError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.archives.entry import Contents
from nidscli.flows.captures.formats import detect
from nidscli.flows.case.caches import Caches
from nidscli.flows.case.manifest import Entry, Manifest, Part, is_case
from nidscli.flows.case.merging import Arrival, merge, still_open
from nidscli.flows.case.parts import Stored, dates_of, every_date, flow_keys, in_parts, read_parts, span_of, write_part
from nidscli.flows.case.pieces import is_metered
from nidscli.flows.conversations import with_details
from nidscli.flows.events import FlowFinder
from nidscli.flows.inputs import find_inputs
from nidscli.flows.naming import with_names
from nidscli.flows.read import open_found
from nidscli.flows.segments import Segment, merged
from nidscli.flows.streams import Source
from nidscli.flows.table import IDLE_TIMEOUT_MS
from nidscli.progress import Progress
from nidscli.protocols.conversations import remember

_MOST_ANNOUNCED = 2000
_TRUSTED_TIMES = 0.95  # of the new flows. The others may have a wrong clock, and must not make the rest look old


@dataclass(kw_only=True)
class Added:
    inputs: list[InputAccount]  # all that were given, new or not
    written: dict[Part, Stored | None] = field(default_factory=dict)  # with their rows, unless there were too many
    replaced: list[np.ndarray] = field(default_factory=list)  # the `flow_keys` of the parts whose place they take
    captures: dict[str | None, Source] = field(default_factory=dict)  # that were read just now, by their digests


@dataclass(frozen=True)
class _Read:
    accounts: list[InputAccount]
    segments: Sequence[Segment] = ()
    failure: InputError | None = None  # no input could be read

    def stored(self, segments: Sequence[Segment], since_ms: int | None = None) -> Stored:
        """Some of them, in the form that a case keeps."""
        table, events = merged(segments) if since_ms is None else still_open(Stored(*merged(segments)), since_ms)
        one_way = any(account.in_pieces and account.records for account in self.accounts)
        in_pieces = is_metered(table) | (one_way & ~is_present(table.text("uid")))
        return Stored(with_details(table, in_pieces=in_pieces.astype(np.int8)), without_secrets(table, events))

    def span(self) -> Span | None:
        times = (every_date(Stored(one.flows(), one.events())) for one in self.segments)
        return _hull((int(some.min()), int(some.max())) for some in times)


def add_inputs(caches: Caches, paths: Sequence[str], options: ReadOptions, progress: Progress) -> Added:
    if other := next(filter(is_case, paths), None):
        raise InputError(other, "it is another case, and two cases cannot be joined")
    meter, manifest = "compiled" if options.meter == "auto" else options.meter, caches.case.manifest
    options = replace(options, meter=meter, hash_inputs=True, keep_packets=True, flows_needed=False)
    options = replace(options, announced=dict(manifest.announced))
    itself = os.path.realpath(caches.case.path)  # it may lie in a folder of inputs
    found = [one for one in find_inputs(paths, options) if one[1] or os.path.realpath(one[0].path) != itself]
    found, known = sort_out(manifest, found)
    again = [replace(entry.account, notes=[*entry.account.notes, "The case has it already."]) for entry in known]
    added = Added(inputs=again)
    if not found:
        return added

    headers_only = _is_rotation(manifest, found)
    alone = _read(found, replace(options, events=not headers_only), progress)
    entries = _entries(alone, found, options)
    sources = list(zip(entries, (source for _, source in found), strict=True))
    repeats_packets = any(
        old.account.packets and new.account.packets and recorded_together(old.span, new.span)
        for new in entries
        for old in manifest.inputs
    )
    outdated = {id(old) for old in superseded(manifest, sources)}
    manifest.inputs = [entry for entry in manifest.inputs if id(entry) not in outdated]
    neighbours = choose_neighbours(manifest, entries, _span(manifest, entries)) if len(alone.segments) < 2 else []
    arrivals = _with_neighbours(manifest, found, entries, alone, neighbours, repeats_packets, options, progress)
    if arrivals is None:
        alone = _read(found, options, progress) if headers_only else alone
        entries = _entries(alone, found, options) if headers_only else entries
        arrivals = (
            Arrival(alone=(one := alone.stored([segment])), joint=one, repeats_packets=repeats_packets)
            for segment in alone.segments
        )
    if alone.failure and not known and all(entry.account.failed or entry.account.aside for entry in entries):
        raise alone.failure

    unmatched, earlier = UnmatchedRows(entries, manifest.inputs), set(manifest.parts)
    for done, arrival in enumerate(arrivals):
        progress("Adding to the case", done, len(alone.segments) if len(alone.segments) > 1 else None)
        unmatched.count(_merge_in(caches, arrival, earlier, added))
        if len(alone.segments) > 1:
            added.written = dict.fromkeys(added.written)
    unmatched.settle()
    for entry in entries:
        entry.added_at_ms = manifest.newest_ms
        for subject, message in entry.account.announced.items():
            remember(manifest.announced, subject, message, _MOST_ANNOUNCED)
    for entry in (*entries, *(entry for entry, _ in neighbours)):
        entry.account.announced = {}
    manifest.inputs += entries
    added.inputs += [entry.account for entry in entries]
    added.captures = {entry.account.sha256: source for entry, source in (*sources, *neighbours) if source}
    return added


def _read(found: Contents, options: ReadOptions, progress: Progress) -> _Read:
    """With accounts of its own, so that the same inputs can be read again."""
    accounts = [deepcopy(account) for account, _ in found]
    try:
        read = open_found([(account, source) for account, (_, source) in zip(accounts, found, strict=True)], options)
        reading = read(False, progress)
    except InputError as error:
        if not all(account.failed or account.aside for account in accounts):
            raise
        return _Read(accounts, failure=error)
    if any(segment.untimed for segment in reading.segments):
        path = next(account.path for account in accounts if account.records)
        raise NidsError(f"{path}: a case orders its flows by time, and some of these have none; leave out --case")
    return _Read(accounts, [segment for segment in reading.segments if segment.rows])


def _entries(read: _Read, found: Contents, options: ReadOptions) -> list[Entry]:
    """A capture knows its own span. Other inputs share that of all the rows."""
    entries, shared = [], read.span()
    for account, (_, source) in zip(read.accounts, found, strict=True):
        entries.append(entry := entry_of(account, source, options))
        if source and not (account.failed or account.aside):
            own = _hull((int(one.earliest_ns), int(one.latest_ns)) for one in source.stretches if one.frames)
            entry.span = (own[0] // 1_000_000, own[1] // 1_000_000) if own else shared
    return entries


def _hull(spans: Iterable[Span | None]) -> Span | None:
    known = [span for span in spans if span]
    return (min(span[0] for span in known), max(span[1] for span in known)) if known else None


def _span(manifest: Manifest, entries: Iterable[Entry]) -> Span:
    """Inputs that show no time, such as NetFlow without its templates, are taken to be the latest."""
    return _hull(entry.span for entry in entries) or (manifest.newest_ms, manifest.newest_ms)


def _with_neighbours(
    manifest: Manifest,
    found: Contents,
    entries: list[Entry],
    read_alone: _Read,
    neighbours: Sequence[tuple[Entry, Source]],
    repeats_packets: bool,
    options: ReadOptions,
    progress: Progress,
) -> Iterable[Arrival] | None:
    """None if they cannot be read together. Otherwise the entries get the accounts of the joint reading."""
    if not neighbours or not any(source for _, source in found):
        return None
    others = [entry for entry, _ in neighbours]
    span, (start, end) = _span(manifest, entries), _span(manifest, [*entries, *others])
    read_again = set(map(id, others))
    unread = [(old.span, old.account) for old in manifest.inputs if old.span and id(old) not in read_again]
    lacks_past = any(first < start for (first, _), _ in unread)
    earlier: Contents = [(InputAccount(path=entry.account.path), source) for entry, source in neighbours]
    together = _read([*found, *earlier], replace(options, hash_inputs=False), progress)
    if together.failure or any(account.failed for account in together.accounts[len(found) :]):
        return None
    for entry, account in zip([*entries, *others], together.accounts, strict=True):
        # A neighbour that is read without its own past may seem to lack what it had, or to have what it lacked.
        gained_past = bool(entry.span and span[0] < entry.span[0]) and account.complete and not entry.account.complete
        if id(entry) not in read_again or not lacks_past or gained_past:
            account.sha256, account.problems = entry.account.sha256, account.problems + entry.unmatched
            entry.account, entry.span = account, entry.span or (together.span() if account.records else None)
    if not together.segments:
        return []
    follows = lacks_past and all(_follows(entry, others) for entry in entries)
    joint = together.stored(together.segments, span[0] if follows else None)
    for first, last in (its_span for its_span, account in unread if account.packets):
        start, end = (max(start, last + 1), end) if first + last < sum(span) else (start, min(end, first - 1))
    arrival = Arrival(
        alone=read_alone.stored(read_alone.segments),
        joint=joint,
        repeats_packets=repeats_packets,
        lacks_past=lacks_past,
        is_all=not unread and not manifest.trimmed_before_ms,
        follows=follows,
        exact_during=(start, end),
    )
    return [arrival] if len(joint.table) or joint.events else []


def _is_rotation(manifest: Manifest, found: Contents) -> bool:
    """Whether captures come after one that is still there, so that their events will be read together with it."""
    last, size = manifest.inputs[-1] if manifest.inputs else None, sum(one.size or 0 for _, one in found if one)
    if not (last and last.account.packets and last.is_at(last.location or "") and size <= 4 * (last.size or 0)):
        return False
    with suppress(InputError):
        return all(source and _is_capture(source) for _, source in found)
    return False


def _is_capture(source: Source) -> bool:
    with source.open() as stream:
        return detect(stream.peek(4)) is not None


def _follows(new: Entry, others: Sequence[Entry]) -> bool:
    """Whether it is a capture that comes after them all, as when files are rotated."""
    return bool(new.account.packets) and all(old.span and new.span and old.span[0] < new.span[0] for old in others)


def _merge_in(caches: Caches, arrival: Arrival, earlier: set[Part], added: Added) -> Stored:
    """`earlier` has the parts with rows from before this add, which are the only ones that it can meet."""
    case, manifest, reach = caches.case, caches.case.manifest, span_of(arrival.joint)
    first, last = span_of(arrival.alone) if len(arrival.alone.table) else reach
    if arrival.follows:  # a flow that began long ago is in the part in which it ended
        reach = int(every_date(arrival.joint).min()), reach[1]
    reach = min(reach[0], first - IDLE_TIMEOUT_MS), max(reach[1], last + IDLE_TIMEOUT_MS)
    touched = [part for part in manifest.parts if part in earlier and (arrival.is_all or part.meets(*reach))]
    table, events = arrival.joint
    if touched and not arrival.is_all:
        held = read_parts(case, touched)
        added.replaced.append(flow_keys(held.table))
        table, events = merge(held, arrival)
        table = with_names(FlowFinder(table), events) if events and len(table) else table
    open_from_ms = last - IDLE_TIMEOUT_MS if last >= manifest.newest_ms and arrival.follows else math.inf
    whole = Stored(with_earlier_names(caches, table, earlier - {*touched}), events)
    written: dict[Part, Stored | None] = {write_part(case, one): one for one in in_parts(whole, open_from_ms)}
    added.written = {part: rows for part, rows in added.written.items() if part not in touched} | written
    manifest.parts = sorted({*manifest.parts, *written} - {*touched}, key=lambda part: (part.end_ms, part.number))
    earlier.update(written if touched else ())
    if len(ends := dates_of(arrival.joint)[0]):
        manifest.newest_ms = max(manifest.newest_ms, int(np.quantile(ends, _TRUSTED_TIMES, method="higher")))
    return whole
