"""Rows of Zeek's and Suricata's protocol logs to events."""

from typing import Literal

import pyarrow as pa

from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.readers import Chunk

Dialect = Literal["zeek", "eve"]

_CONNECTION = {
    "zeek": ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto"),
    "eve": ("timestamp", "flow_id", "src_ip", "src_port", "dest_ip", "dest_port", "proto"),
}


def wanted_fields(dialect: Dialect, kind: str) -> tuple[str, ...]:
    """What to cut from the rows of one log (Zeek's path, or EVE's event_type). Dots lead into JSON objects."""
    return _CONNECTION[dialect]


def protocol_chunk(
    dialect: Dialect, kind: str, cells: dict[str, pa.Array], account: InputAccount, options: ReadOptions
) -> Chunk:
    """A batch of such rows, counted in `account.protocol_rows`. `cells` has those wanted fields that the log has."""
    account.protocol_rows += len(next(iter(cells.values())))
    return Chunk(account=account)
