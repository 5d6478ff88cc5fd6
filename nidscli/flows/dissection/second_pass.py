"""The hashes of the files that some flows carried, for which their packets are read again."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures.conversations import Conversations
from nidscli.flows.captures.selection import select_packets
from nidscli.flows.dissection.dissector import Dissector
from nidscli.flows.dissection.parsing import parse
from nidscli.flows.events import FlowFinder
from nidscli.flows.lots import Lots
from nidscli.flows.shuffle import ALL
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress, no_progress


def hashed_files(
    captures: Sequence[Source], table: FlowTable, rows: np.ndarray, progress: Progress = no_progress
) -> pa.Table | None:
    """The file events of these flows, with `sha256` and `flow`. FTP needs its control connection among them."""
    lots, options = Lots(), ReadOptions(hash_files=True)
    dissector, conversations = Dissector(lots, options), Conversations()
    captures = [source for source in captures if source.repeatable]
    with closing(select_packets(captures, table, rows, "Hashing files", progress)) as selected:
        for batch, _ in selected:
            dissector.add(conversations.number(batch))
    dissector.finish()
    if (files := parse(lots, options, ALL)[0].get("file")) is None:
        return None
    finder = FlowFinder(table)
    return finder.with_flows(files, finder.find(files))
