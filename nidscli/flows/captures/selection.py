"""The second pass: from some flows of the table back to their packets."""

from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.decode import Batch
from nidscli.flows.captures.keys import FlowFinder
from nidscli.flows.captures.merging import merge_captures
from nidscli.flows.captures.meter import MILLISECOND_NS
from nidscli.flows.captures.packets import read_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress


def packet_counts(table: FlowTable, rows: np.ndarray) -> np.ndarray:
    return table["src2dst_packets"][rows] + table["dst2src_packets"][rows]


def select_packets(
    captures: Sequence[Source], table: FlowTable, rows: np.ndarray, step: str, progress: Progress
) -> Generator[tuple[Batch, np.ndarray], None, None]:
    """Batches of the packets of `rows`, with the row of each. Raises InputError if a capture can no longer be read."""
    rows = rows[(table["src_ip"][rows] != MISSING) & (table["dst_ip"][rows] != MISSING)]
    if not len(rows) or not captures:
        return
    finder = FlowFinder(table, rows)
    first_ms, last_ms = table[FIRST_SEEN][rows].min(), table[LAST_SEEN][rows].max()
    accounts = [InputAccount(path=source.path) for source in captures]
    with closing(read_packets(merge_captures(captures, accounts, step, progress), accounts)) as batches:
        for batch in batches:
            time_ms = batch.frames["time_ns"].take(batch.packets["frame"]) // MILLISECOND_NS
            if len(time_ms) and time_ms.min() <= last_ms and time_ms.max() >= first_ms:
                found = finder.find(batch.addresses, batch.packets, time_ms)
                if (wanted := found >= 0).any():
                    yield batch.select(wanted), found[wanted]
    for account, source in zip(accounts, captures, strict=True):
        if account.failed or source.growth() < 0:
            raise InputError(account.path, "it changed or went away before its packets could be collected")
