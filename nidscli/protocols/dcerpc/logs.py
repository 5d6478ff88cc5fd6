"""Remote calls from Zeek's dce_rpc.log, and from EVE's dcerpc and smb events."""

from contextlib import suppress
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import map_texts, scalar, take
from nidscli.protocols.dcerpc.interfaces import Interface, interface, usual_interface
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, first_item


def _pipe(text: str) -> str | None:
    """Over TCP, Zeek writes the port."""
    return None if text.isdecimal() else text.rpartition("\\")[2] or None


def _zeek(rows: Rows, other: OtherLog) -> Made:
    calls = pc.binary_join_element_wise(rows["endpoint"], rows["operation"], scalar("\t"))
    yield rows.events(
        "rpc",
        service="dce_rpc",
        interface=map_texts(rows["endpoint"], lambda endpoint: _zeek_interface(endpoint).name),
        operation=pc.coalesce(map_texts(calls, _zeek_operation), rows["operation"]),
        named_pipe=map_texts(rows["named_pipe"], _pipe),
    )


def _zeek_interface(endpoint: str) -> Interface:
    """For what it has no name, Zeek writes "unknown-" and the UUID, or the operation's number."""
    with suppress(ValueError):
        return interface(UUID(endpoint.removeprefix("unknown-")).bytes_le)
    return Interface(endpoint.removesuffix(" interface"), {})


def _zeek_operation(call: str) -> str | None:
    endpoint, _, number = call.partition("\tunknown-")
    return _zeek_interface(endpoint).operation(int(number)) if number.isdecimal() and len(number) <= 5 else None


def eve_fields(under: str) -> dict[str, pa.DataType]:
    return fields(under, text="request", texts="interfaces/uuid", number="opnum req/opnum")


def eve_calls(rows: Rows, under: str) -> tuple[str, pa.Table]:
    """A request gives only its operation's number. The interface is that of the connection's latest bind."""
    rows = rows.having(uuid=first_item(rows[f"{under}interfaces/uuid"]))
    binds, calls = rows.where(rows.has("uuid")), rows.where(rows.among(f"{under}request", ["REQUEST"]))
    uuids = pc.coalesce(calls["uuid"], take(binds["uuid"], calls.latest(binds)))
    numbers = pc.coalesce(calls[f"{under}opnum"], calls[f"{under}req/opnum"]).cast(pa.string())
    keys = pc.binary_join_element_wise(numbers, uuids, calls["pipe"], scalar(" "), null_handling="replace")
    return calls.events(
        "rpc",
        service="dce_rpc",
        interface=map_texts(keys, lambda key: _interface(key).name),
        operation=map_texts(keys, _operation),
        named_pipe=calls["pipe"],
    )


def _interface(key: str) -> Interface:
    _, uuid, pipe = key.split(" ", 2)
    with suppress(ValueError):
        return interface(UUID(uuid).bytes_le)
    return usual_interface(pipe)


def _operation(key: str) -> str | None:
    number = key.partition(" ")[0]
    return _interface(key).operation(int(number)) if number.isdecimal() else None


def _eve(rows: Rows, other: OtherLog) -> Made:
    yield eve_calls(rows.having(pipe=pa.nulls(len(rows), pa.string())), "dcerpc/")


ZEEK = {"dce_rpc": Log(fields(text="endpoint operation named_pipe"), _zeek)}
EVE = {"dcerpc": Log(eve_fields("dcerpc/"), _eve)}
