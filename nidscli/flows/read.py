"""Reads whatever an analyst has into the one flow table and its events, and accounts for all of it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from nidscli.errors import InputError, NidsError
from nidscli.flows import readers
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.archives.entry import Contents
from nidscli.flows.assembly import assemble
from nidscli.flows.case.manifest import is_case
from nidscli.flows.gathering import gather
from nidscli.flows.inputs import find_copies, find_inputs, hash_files, in_order_of_names
from nidscli.flows.other_files import foreign_format
from nidscli.flows.readers import Input
from nidscli.flows.streams import HEAD_BYTES, Source
from nidscli.progress import Progress, no_progress

_NO_FLOWS = (
    "it tells what was said in connections, but their flows are in Zeek's conn log or EVE's flow events; "
    "add those, or read it by itself with nids events"
)

Reader = Callable[[bool, Progress], Reading]  # call it to read the inputs; the flag keeps a dataset's own columns


def input_formats() -> tuple[str, ...]:
    """The values of --input-format."""
    return tuple(name for reader in readers.readers() for name in reader.FORMATS)


def read_inputs(
    paths: Sequence[str],
    options: ReadOptions = ReadOptions(),  # noqa: B008 - it is frozen
    progress: Progress = no_progress,
) -> Reading:
    """Files, folders and "-" as one table in time order. Raises InputError only if none of them could be read."""
    return open_inputs(paths, options)(options.keep_own_columns, progress)


def open_inputs(paths: Sequence[str], options: ReadOptions) -> Reader:
    """`read_inputs` in two steps. Hashing, the longest part of a scan, begins with the first."""
    forced = options.input_format
    if forced and not any(forced in reader.FORMATS for reader in readers.readers()):
        raise NidsError(f"unknown input format {forced!r}; choose from {', '.join(input_formats())}")
    if not paths:
        raise NidsError("no input was given")
    if case := next(filter(is_case, paths), None):
        if len(set(map(os.path.realpath, paths))) > 1:
            raise InputError(case, "a case is read by itself; add the other inputs to it with nids scan --case")
        from nidscli.flows.case.entry import read_case

        return lambda own, progress: read_case(case, options, open_found, progress)
    return open_found(find_inputs(paths, options), options)


def open_found(found: Contents, options: ReadOptions) -> Reader:
    accounts = [account for account, _ in found]
    inputs = [(account, source) for account, source in found if source]
    if options.hash_inputs:
        hash_files([(account, source) for account, source in inputs if source.size is not None], options.tasks)
    return lambda own, progress: _read(accounts, inputs, replace(options, keep_own_columns=own), progress)


def _read(accounts: list[InputAccount], inputs: list[Input], options: ReadOptions, progress: Progress) -> Reading:
    inputs = in_order_of_names(inputs)
    copies = find_copies(inputs)
    for copy, original in copies:
        copy.set_aside(f"a copy of {original.path}")
    lots, captures = gather(inputs, _choose_readers(inputs, options), options, progress)
    _require_one_read(accounts)
    segments = assemble(lots, [account for account, _ in inputs], captures, options, progress)
    if options.flows_needed and not any(segments):
        _refuse_protocol_logs_alone(accounts)
    for copy, original in copies:
        copy.format, copy.units = original.format, original.packets + original.records + original.protocol_rows
        copy.skip_duplicates("a copy of another input", copy.units)
        copy.notes.append(f"It is a copy of {original.path}, so its traffic is counted once.")
    for account, source in inputs:
        if options.hash_inputs and source.size is None and not account.failed:
            account.sha256 = source.sha256()
        if (growth := source.growth()) > 0:
            account.problems.append(f"it grew while it was being read, and its last {growth:,} bytes were not read")
        account.close()
    return Reading(segments=segments, inputs=accounts, captures=captures, tasks=options.tasks)


def _choose_readers(inputs: list[Input], options: ReadOptions) -> dict[int, readers.Reader]:
    chosen = {}
    for number, (account, source) in enumerate(inputs):
        try:
            if not account.aside:
                chosen[number], account.format = _choose_reader(source, options)
        except InputError as error:
            account.fail(error.cause)
    return chosen


def _choose_reader(source: Source, options: ReadOptions) -> tuple[readers.Reader, str]:
    with source.open() as stream:
        head = stream.peek(HEAD_BYTES)
    if not head:
        raise InputError(source.path, "it is empty")
    forced = options.input_format
    if not forced and (foreign := foreign_format(head)):
        raise InputError(source.path, foreign)
    for reader in readers.readers():
        if forced and forced in reader.FORMATS:
            return reader, forced
        if (not forced or forced in reader.CARRIES) and (found := reader.detect(head)):
            return reader, found
    if options.column_map:
        return reader, "unknown"  # the last reader is that of tables
    raise InputError(source.path, "it is not a capture, a NetFlow export or a flow log of a known kind")


def _require_one_read(accounts: list[InputAccount]) -> None:
    if all(account.failed or account.aside for account in accounts):
        first = min(accounts, key=lambda account: (not account.failed, account.format == "unknown"))
        cause = "; ".join(first.problems) or f"it is {first.aside}, which holds no flows"
        rest = f" (and no other input could be read: {len(accounts) - 1:,} more)" if len(accounts) > 1 else ""
        raise InputError(first.path, cause + rest)


def _refuse_protocol_logs_alone(accounts: list[InputAccount]) -> None:
    if log := next((account for account in accounts if account.protocol_rows), None):
        failed = next((account for account in accounts if account.failed), None)  # it may be the conn log
        raise InputError(failed.path, "; ".join(failed.problems)) if failed else InputError(log.path, _NO_FLOWS)
