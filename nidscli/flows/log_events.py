"""Rows of Zeek's and Suricata's protocol logs to events."""

from typing import Literal

import pyarrow as pa

from nidscli.flows.accounting import InputAccount
from nidscli.flows.readers import Chunk

Dialect = Literal["zeek", "eve"]


def wanted_fields(dialect: Dialect, kind: str) -> dict[str, pa.DataType]:
    """What to cut from the rows of one log (Zeek's path, or EVE's event_type). A slash leads into a JSON object."""
    return {}


def protocol_chunk(dialect: Dialect, kind: str, columns: dict[str, pa.Array], account: InputAccount) -> Chunk:
    """A batch of such rows, with the wanted fields and the events' common columns."""
    account.protocol_rows += len(columns["time_ms"])
    return Chunk(account=account)
