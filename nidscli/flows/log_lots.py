"""The rows of protocol logs on their way to the partition of their flows."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_among, is_present, is_true, to_numpy, whole
from nidscli.flows.host_keys import text_keys
from nidscli.flows.lots import LogLot, Lots, TableLot, event_hashes, flow_hashes, keep_table, tables_of
from nidscli.flows.readers import LogRows
from nidscli.flows.shuffle import ALL, Partition, Shuffled, read_all
from nidscli.flows.table import FlowTable
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Kept, Spill

_ROW_WEIGHT = 1.5  # a row and its event are held at once
_HASH = "conversation_hash"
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
    by_uid = is_present(rows["uid"]) & ~_has_ends(rows)
    for chosen, hashes_of, kept in ((~by_uid, _row_hashes, lots.log_rows), (by_uid, _uid_hashes, lots.uid_rows)):
        if chosen.any():
            some = rows if chosen.all() else rows.filter(from_numpy(chosen))
            kept.append(LogLot(number, dialect, kind, keep_table(some, hashes_of, spill, weight=_ROW_WEIGHT)))


def log_rows_of(lots: Lots, partition: Partition) -> list[tuple[int, LogRows]]:
    """Each with its input."""
    return [
        (lot.input, LogRows(lot.dialect, lot.kind, rows.select([name for name in rows.column_names if name != _HASH])))
        for lot in (*lots.log_rows, *lots.uid_rows)
        for rows in tables_of(lot.rows, partition)
    ]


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
    """Move them to the partitions of their connections, which other rows with their uid tell."""
    named = [lot.rows for lot in (*lots.records, *lots.log_rows)]
    directory = [one for found in tasks.map(partial(_list_uids, len(partitions), tasks.spill), named) for one in found]
    for placed in tasks.map(partial(_place, lots.uid_rows, directory, tasks.spill), partitions):
        lots.log_rows += placed
    for lot in (*directory, *(lot.rows for lot in lots.uid_rows)):
        lot.pieces.discard()
    lots.uid_rows = []


def _list_uids(pieces: int, spill: Spill, lot: Shuffled) -> list[Shuffled[TableLot[pa.Table]]]:
    entries = []
    for piece in lot.read(ALL):
        uids = piece.table.text("uid") if isinstance(piece.table, FlowTable) else piece.table["uid"]
        hashes = flow_hashes(piece.table) if isinstance(piece.table, FlowTable) else _row_hashes(piece.table)
        columns = [from_numpy(column[is_present(uids)]) for column in (text_keys(uids), hashes)]
        entries.append(pa.Table.from_arrays(columns, ["uid_key", _HASH]))
    listed = pa.concat_tables(entries)
    return [keep_table(listed, _listed_uids, spill, pieces)] if len(listed) else []


def _place(
    lots: Sequence[LogLot], directory: Sequence[Shuffled[TableLot[pa.Table]]], spill: Spill, partition: Partition
) -> list[LogLot]:
    entries = [piece.table for piece in read_all(directory, partition)]
    keys, hashes = (
        np.concatenate([np.zeros(1, np.uint64), *(to_numpy(part[name], np.uint64, 0) for part in entries)])
        for name in ("uid_key", _HASH)
    )
    keys, firsts = np.unique(keys, return_index=True)
    by_log: dict[tuple, list[pa.Table]] = {}
    for lot in lots:
        by_log.setdefault(lot[:3], []).extend(tables_of(lot.rows, partition))
    placed = []
    for key, parts in by_log.items():
        uids = _uid_hashes(rows := pa.concat_tables(parts))
        places = np.searchsorted(keys, uids).clip(max=len(keys) - 1)
        found = np.where(keys[places] == uids, hashes[firsts[places]], uids)
        rows = pa.Table.from_arrays([*rows.columns, from_numpy(found)], [*rows.column_names, _HASH])
        placed.append(LogLot(key[0], key[1], key[2], keep_table(rows, _row_hashes, spill, partition.of, _ROW_WEIGHT)))
    return placed


def _has_ends(rows: pa.Table) -> np.ndarray:
    return np.logical_and.reduce([is_present(rows[name]) for name in ("src_ip", "src_port", "dst_ip", "dst_port")])


def _row_hashes(rows: pa.Table) -> np.ndarray:
    return to_numpy(rows[_HASH], np.uint64, 0) if _HASH in rows.column_names else event_hashes(rows)


def _uid_hashes(rows: pa.Table) -> np.ndarray:
    return text_keys(rows["uid"])


def _listed_uids(entries: pa.Table) -> np.ndarray:
    return to_numpy(entries["uid_key"], np.uint64, 0)
