"""Logins from Zeek's kerberos.log and EVE's krb5 events."""

import numpy as np
import pyarrow.compute as pc

from nidscli.arrow import map_texts, take
from nidscli.protocols.kerberos.names import NO_VERDICT
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, only, verdict, without

_REQUEST_TYPES = {f"KRB_{kind}_{way}": kind for kind in ("AS", "TGS") for way in ("REQ", "REP")}


def _zeek(rows: Rows, other: OtherLog) -> Made:
    """The client is written as name/REALM."""
    yield rows.events(
        "login",
        service="kerberos",
        user=map_texts(rows["client"], lambda text: text.rsplit("/", 1)[0] or None),
        domain=map_texts(rows["client"], lambda text: text.rpartition("/")[2] or None if "/" in text else None),
        success=only(rows["success"], ~rows.among("error_msg", NO_VERDICT)),
        inferred=False,
        cleartext=False,
        target=rows["service"],
        **{name: rows[name] for name in ("request_type", "cipher", "error_msg")},
    )


def _eve(rows: Rows, other: OtherLog) -> Made:
    """A request and its reply are two events, and an error seldom repeats the user."""
    kinds = map_texts(pc.coalesce(rows["krb5/failed_request"], rows["krb5/msg_type"]), _REQUEST_TYPES.get)
    names = {name: without(rows[f"krb5/{name}"], "<empty>") for name in ("cname", "realm", "sname")}
    rows = rows.turned(rows.from_server()).having(request_type=kinds, **names)
    asks = rows.among("krb5/msg_type", ["KRB_AS_REQ", "KRB_TGS_REQ"]) & ~rows.has("krb5/error_code")
    requests = rows.where(asks)
    replies = rows.where(~asks & (rows.has("request_type") | rows.has("krb5/error_code")))
    asked = replies.latest(requests)
    replies = replies.having(**{name: pc.coalesce(replies[name], take(requests[name], asked)) for name in names})
    replies = replies.having(time_ms=pc.coalesce(take(requests["time_ms"], asked), replies["time_ms"]))
    for part, answered in ((replies, True), (requests.where(~np.isin(np.arange(len(requests)), asked)), False)):
        failed = part.has("krb5/error_code")
        yield part.events(
            "login",
            service="kerberos",
            user=part["cname"],
            domain=part["realm"],
            success=verdict(~failed & answered, failed & ~part.among("krb5/error_code", NO_VERDICT)),
            inferred=False,
            cleartext=False,
            request_type=part["request_type"],
            target=part["sname"],
            cipher=part["krb5/ticket_encryption"],
            error_msg=part["krb5/error_code"],
        )


ZEEK = {"kerberos": Log(fields(text="request_type client service error_msg cipher", flag="success"), _zeek)}
EVE = {
    "krb5": Log(fields("krb5/", text="msg_type failed_request error_code cname realm sname ticket_encryption"), _eve)
}
