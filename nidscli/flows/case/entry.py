"""A case as the input of any command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_numpy, is_among, is_present, take, to_numpy, whole
from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.archives.entry import Contents
from nidscli.flows.captures.senders import HOSTS_A_MAC
from nidscli.flows.case.folder import Case, reading_case
from nidscli.flows.case.parts import IN_PIECES, Stored, read_parts
from nidscli.flows.case.pieces import is_metered
from nidscli.flows.events import FlowFinder, flow_rows, in_time_order
from nidscli.flows.naming import with_names
from nidscli.flows.streams import Source
from nidscli.flows.table import MISSING, FlowTable
from nidscli.progress import Progress
from nidscli.protocols.events import Events
from nidscli.text import amount

WAITING = "Waiting for another run on the case"
Opener = Callable[[Contents, ReadOptions], Callable[[bool, Progress], Reading]]


def read_case(path: str, options: ReadOptions, open_found: Opener, progress: Progress) -> Reading:
    with reading_case(Path(path), lambda: progress(WAITING, 0, None)) as case:
        if not case.manifest.inputs:
            raise InputError(path, "the case holds nothing yet")
        progress("Reading the case", 0, None)
        table, events = as_read(read_parts(case, case.manifest.parts))
    accounts, captures = held_accounts(case), []
    if options.hash_inputs or options.hash_files:
        captures = find_captures(case, accounts, options, open_found, progress)
    if options.hash_files and "file" in events and captures:
        events = events | _with_digests(table, events["file"], captures, progress)
    return Reading(table=table, events=events, inputs=accounts, captures=captures, known=case.manifest.findings)


def held_accounts(case: Case) -> list[InputAccount]:
    return [replace(one.account, notes=list(one.account.notes)) for one in case.manifest.inputs if not one.trimmed]


def as_read(stored: Stored) -> Stored:
    """What one reading of all their inputs would give."""
    table, events = stored
    table = replace(table, columns={name: column for name, column in table.columns.items() if name != IN_PIECES})
    if senders := events.get("sender"):
        events = events | {"sender": _first_senders(senders)}
    if not events or not len(table):
        return Stored(table, events)
    # A name from a look-up gives way to a better one from traffic that was added later.
    stored_names, is_derived = table.text("server_name"), is_metered(table) | is_present(table.text("uid"))
    own_names = take(stored_names, np.where(is_derived, MISSING, np.arange(len(table))))
    table = with_names(FlowFinder(table.with_texts(server_name=own_names)), events)
    names = pc.coalesce(table.text("server_name").dictionary_decode(), stored_names.dictionary_decode())
    return Stored(table.with_texts(server_name=names), events)


def _first_senders(senders: pa.Table) -> pa.Table:
    """Each reading noted the first frame of a host, and of only so many hosts behind one Ethernet address."""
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
            times = {"earliest_ns": earliest_ns, "latest_ns": latest_ns}
            source.stretches = [Stretch(first_frame=0, frames=0, place=range(0), borrowed_time=False, **times)]
    sources = [source for _, _, source in found if source]
    if options.keep_packets and sources and any(account.duplicates for account in accounts):
        # Only a first pass can tell which packets are copies.
        first_pass = replace(options, meter="compiled", events=False, hash_inputs=False, input_format=None)
        return open_found([(InputAccount(path=one.path), one) for one in sources], first_pass)(False, progress).captures
    return sources


def _with_digests(table: FlowTable, files: pa.Table, captures: list[Source], progress: Progress) -> Events:
    """A flow's files are replaced by those of a second pass, if that finds as many."""
    from nidscli.flows.dissection.second_pass import hashed_files

    flows = flow_rows(files)
    wanted = np.append(is_among(table.text("service"), ["ftp", "ftp-data"]), False)
    wanted[flows[~is_present(files["sha256"])]] = True
    if (hashed := hashed_files(captures, table, np.flatnonzero(wanted[:-1] & is_metered(table)), progress)) is None:
        return {}
    before, after = (np.bincount(rows + 1, minlength=len(table) + 1) for rows in (flows, flow_rows(hashed)))
    same = (before == after) & (np.arange(len(before)) > 0)
    parts = [files.filter(from_numpy(~same[flows + 1])), hashed.filter(from_numpy(same[flow_rows(hashed) + 1]))]
    return in_time_order(table, {"file": pa.concat_tables(parts)})
