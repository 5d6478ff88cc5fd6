"""The SHA-256 of the files in findings. Hashing every file would double a scan's reading, so these are read again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from nidscli.errors import NidsError
from nidscli.findings.facts.calling_out import files_to_hash
from nidscli.findings.traffic import Traffic
from nidscli.flows.streams import Source
from nidscli.progress import Progress
from nidscli.store.events import EventSet
from nidscli.store.memory import Store

_MOST_FINDINGS = 100
_MOST_BYTES = 1 << 28  # of flows to read again; the worst findings' come first
_FOUND_BY_HASHING = ("sha256", "kind")  # the kind of a compressed body too


def add_digests(traffics: Sequence[Traffic], captures: Sequence[Source], progress: Progress) -> None:
    """Fill them into the store's `file` events. They are a help and not a verdict, so a failure gives none."""
    captures = [source for source in captures if source.repeatable]
    if not traffics or not captures or "file" not in (store := traffics[0].store).event_types:
        return
    flows = np.concatenate([_carriers(store, files_to_hash(traffic)) for traffic in traffics[:_MOST_FINDINGS]])
    flows = flows[np.sort(np.unique(flows, return_index=True)[1])]
    sizes = store.column("src2dst_bytes", flows) + store.column("dst2src_bytes", flows)
    flows, sizes = flows[sizes <= _MOST_BYTES], sizes[sizes <= _MOST_BYTES]
    if not len(flows := np.sort(flows[sizes.cumsum() <= _MOST_BYTES])):
        return
    with suppress(NidsError):
        hashed, files = _read_again(store, flows, captures, progress), store.events("file", flow=flows)
        found = dict(zip(_keys(hashed), hashed.records(*_FOUND_BY_HASHING), strict=True))
        matches = [found.get(key, {}) for key in _keys(files)]
        for name in _FOUND_BY_HASHING:
            store.fill_in(files, name, [match.get(name) for match in matches])


def _carriers(store: Store, files: EventSet) -> np.ndarray:
    """The flows that it takes to see these files. FTP has one for its commands and one for each file."""
    flows = files.numbers("flow")
    by_ftp = flows[files.matches("service", "ftp") & (flows >= 0)]
    if not len(by_ftp):
        return flows[flows >= 0]
    ends = np.union1d(store.column("src_ip", by_ftp), store.column("dst_ip", by_ftp))  # either may open a connection
    beside = store.flows_to(ends)
    return np.append(flows[flows >= 0], beside[np.isin(store.column("src_ip", beside), ends)])


def _read_again(store: Store, flows: np.ndarray, captures: Sequence[Source], progress: Progress) -> EventSet:
    from nidscli.flows.dissection.second_pass import hashed_files

    table, again = store.flows_as_read(flows), Store()
    if files := hashed_files(captures, table, np.arange(len(flows)), progress):
        again.add(table, {"file": files})
    return again.events("file")


def _keys(files: EventSet) -> Iterator[tuple[object, ...]]:
    """The attachments of one message differ only in their order."""
    seen = Counter[tuple[object, ...]]()
    for file in files.records("time_ms", "src_ip", "src_port", "dst_ip", "dst_port", "upload"):
        seen[key := tuple(file.values())] += 1
        yield *key, seen[key]
