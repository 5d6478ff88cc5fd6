"""The rows of protocol logs on their way to the partition of their flows."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_among, is_present, is_true, to_numpy, whole
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.host_keys import text_keys
from nidscli.flows.lots import LogLot, Lots, TableLot, event_hashes, flow_hashes, keep_table, tables_of
from nidscli.flows.readers import LogRows
from nidscli.flows.shuffle import ALL, Partition, Shuffled, discard, read_all
from nidscli.flows.table import FlowTable
from nidscli.protocols.events import COMMON_COLUMNS
from nidscli.protocols.logs.registry import Dialect
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Kept, Spill

_ROW_WEIGHT = 1.5  # a row and its event are held at once
_HASH, _INPUT = "conversation hash", "input number"  # columns that the rows get when they are placed
# Zeek's logs whose rows are looked up from other connections: by which fields, and from which fields of which log.
_LOOKED_UP = {
    "x509": (("fingerprint", "id"), "ssl", ("cert_chain_fps", "cert_chain_fuids")),
    "ftp": (("fuid",), "files", ("fuid",)),
    "files": (("fuid",), "ftp", ("fuid",)),
}


def add_log_rows(lots: Lots, number: int, part: LogRows, spill: Spill) -> None:
    dialect, kind, rows = part
    if dialect == "zeek" and kind in _LOOKED_UP:
        if kind == "x509":  # they belong to no connection
            lots.looked_up.append(spill.keep([part]))
            return
        of_ftp = is_present(rows["fuid"]) if kind == "ftp" else is_among(rows["source"], ("FTP_DATA",))
        if of_ftp.any():
            lots.looked_up.append(spill.keep([part._replace(rows=rows.filter(from_numpy(of_ftp)))]))
    by_uid = is_present(rows["uid"])
    for chosen, hashes_of, kept in ((~by_uid, event_hashes, lots.log_rows), (by_uid, _uid_hashes, lots.uid_rows)):
        if chosen.any():
            some = rows if chosen.all() else rows.filter(from_numpy(chosen))
            kept.append(LogLot(number, dialect, kind, keep_table(some, hashes_of, spill, weight=_ROW_WEIGHT)))


def log_rows_of(lots: Lots, partition: Partition) -> list[tuple[int, LogRows]]:
    """Each with its input."""
    parts = []
    for lot in (*lots.log_rows, *lots.uid_rows):
        for rows in tables_of(lot.rows, partition):
            inputs = (
                to_numpy(rows[_INPUT], np.int32, 0) if _INPUT in rows.column_names else np.full(len(rows), lot.input)
            )
            rows = rows.select([name for name in rows.column_names if name not in (_HASH, _INPUT)])
            for start, end in pairwise([0, *(np.flatnonzero(np.diff(inputs)) + 1).tolist(), len(rows)]):
                parts.append(
                    (int(inputs[start]) if end else lot.input, LogRows(lot.dialect, lot.kind, rows[start:end]))
                )
    return parts


def looked_up_rows(looked_up: Sequence[Kept[LogRows]], parts: Sequence[LogRows]) -> Iterator[LogRows]:
    """Those that `parts` refer to."""
    wanted: dict[str, pa.Array] = {}
    for dialect, kind, rows in (kept[0] for kept in looked_up):
        keys, referring, fields = _LOOKED_UP[kind]
        if kind not in wanted:
            columns = [whole(part.rows[name]) for part in parts if part[:2] == (dialect, referring) for name in fields]
            ids = [column.flatten() if pa.types.is_list(column.type) else column for column in columns]
            wanted[kind] = pa.concat_arrays([pa.nulls(0, pa.string()), *ids]).drop_null().unique()
        if (chosen := np.logical_or.reduce([is_true(pc.is_in(rows[key], wanted[kind])) for key in keys])).any():
            yield LogRows(dialect, kind, rows.filter(from_numpy(chosen)))


def place_uid_rows(lots: Lots, partitions: Sequence[Partition], tasks: Tasks) -> None:
    """Move them to the partitions of the flows with their uids. A row may lack its ends, or have those in a tunnel."""
    listing = partial(_list_uids, len(partitions), tasks.spill)
    directory = [one for found in tasks.map(listing, [lot.rows for lot in lots.records]) for one in found]
    for placed in tasks.map(partial(_place, lots.uid_rows, directory, tasks.spill), partitions):
        lots.log_rows += placed
    discard([*directory, *(lot.rows for lot in lots.uid_rows)])
    lots.uid_rows = []


def _list_uids(pieces: int, spill: Spill, lot: Shuffled[TableLot[FlowTable]]) -> list[Shuffled[TableLot[pa.Table]]]:
    entries = []
    for flows in tables_of(lot, ALL):
        columns = text_keys(uids := flows.text("uid")), flow_hashes(flows)
        entries.append(pa.Table.from_arrays([from_numpy(one[is_present(uids)]) for one in columns], ["uid", _HASH]))
    listed = pa.concat_tables(entries)
    return [keep_table(listed, _listed_uids, spill, pieces)] if len(listed) else []


def _place(
    lots: Sequence[LogLot], directory: Sequence[Shuffled[TableLot[pa.Table]]], spill: Spill, partition: Partition
) -> list[LogLot]:
    """A row without such a flow goes by its own ends, or else by those of another row with its uid."""
    by_log: dict[tuple[Dialect, str], list[tuple[int, pa.Table]]] = {}
    for lot in lots:
        by_log.setdefault((lot.dialect, lot.kind), []).extend(
            (lot.input, one) for one in tables_of(lot.rows, partition)
        )
    logs = {key: pa.concat_tables([rows for _, rows in parts]) for key, parts in by_log.items()}
    common = pa.concat_tables([rows.select(list(COMMON_COLUMNS)) for rows in logs.values()])
    uids, hashes, has_ends = _uid_hashes(common), event_hashes(common), _has_ends(common)
    hashes = np.where(has_ends, hashes, _hashes_by_uid(uids, uids[has_ends], hashes[has_ends], otherwise=uids))
    if entries := [piece.table for piece in read_all(directory, partition)]:
        listed = pa.concat_tables(entries)
        hashes = _hashes_by_uid(uids, _listed_uids(listed), _placed_hashes(listed), otherwise=hashes)
    placed = []
    for key, rows in logs.items():
        own, hashes = np.split(hashes, [len(rows)])
        inputs = np.repeat([number for number, _ in by_log[key]], [len(part) for _, part in by_log[key]])
        columns = [*rows.columns, from_numpy(own), from_numpy(inputs.astype(np.int32))]
        rows = pa.Table.from_arrays(columns, [*rows.column_names, _HASH, _INPUT])
        placed.append(LogLot(0, *key, keep_table(rows, _placed_hashes, spill, partition.of, _ROW_WEIGHT)))
    return placed


def _hashes_by_uid(wanted: np.ndarray, uids: np.ndarray, hashes: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The lowest of each uid's."""
    known = Numbering(1)
    numbers, lowest = known.add(uids[:, None].copy()), np.full(len(known) + 1, ~np.uint64(0))
    np.minimum.at(lowest, numbers, hashes)
    found = known.find(wanted[:, None].copy())
    return np.where(found >= 0, lowest[found], otherwise)


def _has_ends(rows: pa.Table) -> np.ndarray:
    return np.logical_and.reduce([is_present(rows[name]) for name in ("src_ip", "src_port", "dst_ip", "dst_port")])


def _placed_hashes(rows: pa.Table) -> np.ndarray:
    return to_numpy(rows[_HASH], np.uint64, 0)


def _uid_hashes(rows: pa.Table) -> np.ndarray:
    return text_keys(rows["uid"])


def _listed_uids(entries: pa.Table) -> np.ndarray:
    return to_numpy(entries["uid"], np.uint64, 0)
