"""Logins from Zeek's rdp.log and EVE's rdp events. The cookie is the start of the user's name."""

import pyarrow as pa

from nidscli.arrow import map_texts, take
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, look_up


def _logins(rows: Rows, cookies: pa.Array, host_names: pa.Array) -> tuple[str, pa.Table]:
    return rows.events(
        "login",
        service="rdp",
        user=map_texts(cookies, lambda cookie: cookie.rpartition("\\")[2] or None),
        domain=map_texts(cookies, lambda cookie: cookie.rpartition("\\")[0] or None),
        host_name=host_names,
        inferred=False,
        cleartext=False,
    )


def _zeek(rows: Rows, other: OtherLog) -> Made:
    yield _logins(rows, rows["cookie"], rows["client_name"])


def _eve(rows: Rows, other: OtherLog) -> Made:
    requests = rows.where(rows.among("rdp/event_type", ["initial_request"]))
    named = rows.where(rows.has("rdp/client/client_name"))
    yield _logins(
        requests, requests["rdp/cookie"], take(named["rdp/client/client_name"], look_up(requests["uid"], named["uid"]))
    )


ZEEK = {"rdp": Log(fields(text="cookie client_name"), _zeek)}
EVE = {"rdp": Log(fields("rdp/", text="event_type cookie client/client_name"), _eve)}
