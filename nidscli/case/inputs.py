"""Which of the given inputs a case has already, and its record of the others."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.archives.entry import Contents
from nidscli.flows.case.manifest import Entry, Manifest
from nidscli.flows.streams import Source

_BLOCK = 1 << 21


def sort_out(manifest: Manifest, found: Contents) -> tuple[Contents, list[Entry]]:
    """The new inputs, and the entries of the others. An entry follows its file when that has moved."""
    by_size, by_location, by_digest = defaultdict[int | None, int](int), {}, {}
    for entry in manifest.inputs:
        if not entry.account.failed:
            by_size[entry.size] += 1
            by_location[entry.location], by_digest[entry.account.sha256] = entry, entry
    by_digest.pop(None, None)
    new, known = [], []
    for account, source in found:
        location = _location(account.path)
        if location and (unmoved := by_location.get(location)) and unmoved.is_at(location):
            known.append(unmoved)
            continue
        digest = account.sha256  # an archive has one already
        if source and (source.size is None or by_size[source.size] or by_size[None]):
            with suppress(InputError):  # its reader will say why
                digest = source.sha256()
        if digest in by_digest:
            known.append(entry := by_digest[digest])
            if location and not (entry.location and Path(entry.location).exists()):
                _locate(entry, location)
        else:
            new.append((account, source))
    return new, list({id(entry): entry for entry in known}.values())


def entry_of(account: InputAccount, source: Source | None, options: ReadOptions) -> Entry:
    read_as = " ".join(str(option or "-") for option in (options.input_format, options.column_map, options.timezone))
    entry = Entry(account=account, read_as=read_as, size=source.size if source else None)
    if location := _location(account.path):
        with suppress(OSError):
            _locate(entry, location)
        entry.size = source.size if source else entry.size  # it may have grown since
    return entry


def _location(path: str) -> str | None:
    is_file = path != "-" and os.path.isfile(path) and not path.startswith(("/dev/", "/proc/"))  # noqa: PTH113
    return os.path.realpath(path) if is_file else None


def _locate(entry: Entry, location: str) -> None:
    status = Path(location).stat()
    entry.location, entry.size, entry.modified_ns = location, status.st_size, status.st_mtime_ns


def superseded(manifest: Manifest, new: Sequence[tuple[Entry, Source | None]]) -> list[Entry]:
    """Inputs that could not be read and now come again, and those that are the beginning of a new one."""
    found = []
    for old in manifest.inputs:
        for entry, source in new:
            same_place = old.location == entry.location if old.location else old.account.path == entry.account.path
            if old.account.failed:
                is_replaced = same_place
            else:
                same_start = old.span and entry.span and entry.span[0] <= old.span[0] <= entry.span[1]
                may_be = same_place or (same_start and not old.account.complete)
                is_replaced = bool(may_be and source and not entry.account.failed and _begins_with(source, old))
            if is_replaced:
                found.append(old)
                break
    return found


def _begins_with(source: Source, old: Entry) -> bool:
    if not old.size or not source.size or source.size <= old.size:
        return False
    digest = hashlib.sha256()
    with source.stored() as stored:
        while block := stored.read(min(_BLOCK, old.size - stored.position)):
            digest.update(block)
    return digest.hexdigest() == old.account.sha256
