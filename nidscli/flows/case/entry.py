"""A case as the input of any command."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_numpy, is_among, is_present, take, to_numpy, whole
from nidscli.errors import InputError
from nidscli.flows import segments as segmenting
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.archives.entry import Contents
from nidscli.flows.assembly import assemble_chunks
from nidscli.flows.captures.senders import HOSTS_A_MAC
from nidscli.flows.case.folder import Case, reading_case
from nidscli.flows.case.manifest import Part
from nidscli.flows.case.parts import IN_PIECES, Stored, read_events, read_flows, read_parts
from nidscli.flows.case.pieces import is_metered
from nidscli.flows.events import FlowFinder, flow_rows, in_time_order, times_of
from nidscli.flows.lookups import LOOKUP_REACH_MS
from nidscli.flows.naming import with_names
from nidscli.flows.readers import Chunk
from nidscli.flows.segments import Segment
from nidscli.flows.streams import Source
from nidscli.flows.table import MISSING, FlowTable
from nidscli.progress import Progress
from nidscli.tasks.spill import Spill
from nidscli.text import amount

WAITING = "Waiting for another run on the case"
_STEP = "Reading the case"
Opener = Callable[[Contents, ReadOptions], Callable[[bool, Progress], Reading]]


def read_case(path: str, options: ReadOptions, open_found: Opener, progress: Progress) -> Reading:
    with reading_case(Path(path), lambda: progress(WAITING, 0, None)) as case:
        if not case.manifest.inputs:
            raise InputError(path, "the case holds nothing yet")
        segments = segments_of(case, case.manifest.parts, options, progress)
    accounts, captures = held_accounts(case), []
    if options.hash_inputs or options.hash_files:
        captures = find_captures(case, accounts, options, open_found, progress)
    if options.hash_files and captures:
        segments = [_with_digests(segment, captures, options.tasks.spill, progress) for segment in segments]
    known = case.manifest.findings
    return Reading(segments=segments, inputs=accounts, tasks=options.tasks, captures=captures, known=known)


def segments_of(case: Case, parts: Sequence[Part], options: ReadOptions, progress: Progress) -> list[Segment]:
    """What one reading of all their inputs would give."""
    progress(_STEP, 0, None)
    if sum(part.rows for part in parts) <= segmenting.WHOLE_ROWS:
        return [Segment.of(*as_read(read_parts(case, parts)))]
    return assemble_chunks(_chunks(case, parts, progress), options, progress)


def _chunks(case: Case, parts: Sequence[Part], progress: Progress) -> Iterator[Chunk]:
    senders: list[pa.Table] = []
    for done, part in enumerate(parts):
        progress(_STEP, done, len(parts))
        table, events = _without_flag(read_flows(case, [part])), read_events(case, [part])
        senders += [events.pop("sender")] if "sender" in events else []
        if sum(map(len, senders[1:])) > segmenting.SEGMENT_ROWS:
            senders = [_first_senders(pa.concat_tables(senders))]
        has_lookups = "dns" in events and part.start_ms - LOOKUP_REACH_MS >= case.manifest.trimmed_before_ms
        yield Chunk(flows=(_with_own_names(table) if has_lookups else table) if len(table) else None, events=events)
    if senders:
        yield Chunk(events={"sender": _first_senders(pa.concat_tables(senders))})


def _without_flag(table: FlowTable) -> FlowTable:
    return replace(table, columns={name: column for name, column in table.columns.items() if name != IN_PIECES})


def _with_own_names(table: FlowTable) -> FlowTable:
    """Without those that events gave, since a look-up that was added later may give a better one."""
    rows = np.where(is_metered(table) | is_present(table.text("uid")), MISSING, np.arange(len(table)))
    return table.with_texts(server_name=take(table.text("server_name"), rows))


def held_accounts(case: Case) -> list[InputAccount]:
    return [replace(one.account, notes=list(one.account.notes)) for one in case.manifest.inputs if not one.trimmed]


def as_read(stored: Stored) -> Stored:
    table, events = _without_flag(stored.table), stored.events
    if senders := events.get("sender"):
        events = events | {"sender": _first_senders(senders)}
    if not events or not len(table):
        return Stored(table, events)
    named = with_names(FlowFinder(_with_own_names(table)), events)
    names = pc.coalesce(*(one.text("server_name").dictionary_decode() for one in (named, table)))
    return Stored(named.with_texts(server_name=names), events)


def _first_senders(senders: pa.Table) -> pa.Table:
    """Each reading noted the first frame of a host, and of only so many hosts behind one Ethernet address."""
    senders = senders.take(from_numpy(np.argsort(times_of(senders), kind="stable")))
    hosts = to_numpy(whole(senders["src_ip"]).dictionary_encode().indices, np.int32, MISSING)
    firsts = np.sort(np.unique(hosts, return_index=True)[1])
    macs = distinct(senders["mac"])[1][firsts]
    order = np.argsort(macs, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(macs[order], macs[order])
    return senders.take(from_numpy(np.sort(firsts[order[rank < HOSTS_A_MAC]])))


def find_captures(
    case: Case,
    accounts: Sequence[InputAccount],
    options: ReadOptions,
    open_found: Opener,
    progress: Progress,
    at_hand: Mapping[str | None, Source] = MappingProxyType({}),
) -> list[Source]:
    """Those that are still there, ready for a second pass. The account of the first that is not says so.

    `at_hand` has those that were read just now, by their digests.
    """
    from nidscli.flows.captures.stretches import Stretch

    held = zip([entry for entry in case.manifest.inputs if not entry.trimmed], accounts, strict=True)
    found = [(one, account, at_hand.get(account.sha256) or one.source()) for one, account in held if account.packets]
    if gone := [account for _, account, source in found if not source]:
        which = "It is" if len(gone) == 1 else f"It and {amount(len(gone) - 1, 'other capture')} are"
        gone[0].notes.append(f"{which} no longer at hand, so evidence and the digests of files lack those packets.")
    for entry, _, source in found:
        if source and entry.span and not source.stretches:
            earliest_ns, latest_ns = entry.span[0] * 1_000_000, (entry.span[1] + 1) * 1_000_000
            whole = Stretch(
                first_frame=0,
                frames=0,
                place=range(0),
                borrowed_time=False,
                earliest_ns=earliest_ns,
                latest_ns=latest_ns,
            )
            source.stretches = [whole]
    sources = [source for _, _, source in found if source]
    if options.keep_packets and sources and any(account.duplicates for account in accounts):
        # Only a first pass can tell which packets are copies.
        first_pass = replace(options, meter="compiled", events=False, hash_inputs=False, input_format=None)
        return open_found([(InputAccount(path=one.path), one) for one in sources], first_pass)(False, progress).captures
    return sources


def _with_digests(segment: Segment, captures: list[Source], spill: Spill, progress: Progress) -> Segment:
    """A flow's files are replaced by those of a second pass, if that finds as many."""
    from nidscli.flows.dissection.second_pass import hashed_files

    if "file" not in segment.event_counts:
        return segment
    table, events = segment.flows(), segment.events()
    flows = flow_rows(files := events["file"])
    wanted = np.append(is_among(table.text("service"), ["ftp", "ftp-data"]), False)
    wanted[flows[~is_present(files["sha256"])]] = True
    if (hashed := hashed_files(captures, table, np.flatnonzero(wanted[:-1] & is_metered(table)), progress)) is None:
        return segment
    before, after = (np.bincount(rows + 1, minlength=len(table) + 1) for rows in (flows, flow_rows(hashed)))
    same = (before == after) & (np.arange(len(before)) > 0)
    parts = [files.filter(from_numpy(~same[flows + 1])), hashed.filter(from_numpy(same[flow_rows(hashed) + 1]))]
    return Segment.of(table, events | in_time_order(table, {"file": pa.concat_tables(parts)}), spill)
