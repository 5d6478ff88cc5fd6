"""Binds and other requests from Zeek's ldap and ldap_search logs, and EVE's ldap events."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import is_true, map_texts, scalar
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, first_item, only, verdict

_ZEEK_OPERATIONS = ("add", "modify", "delete", "compare", "extended")
# Ours, and the field that names the object.
_EVE_OPERATIONS = {
    "search_request": ("search", "base_object"),
    "add_request": ("add", "entry"),
    "modify_request": ("modify", "object"),
    "del_request": ("delete", "dn"),
    "mod_dn_request": ("modify_dn", "entry"),
    "compare_request": ("compare", "entry"),
    "extended_request": ("extended", "name"),
}
_OBJECTS = [f"ldap/request/{request}/{field}" for request, (_, field) in _EVE_OPERATIONS.items()]


def _result(text: str) -> str:
    """RFC 4511's invalidCredentials, from `invalid credentials` or `invalid_credentials`."""
    return re.sub("[ _](.)", lambda gap: gap[1].upper(), text.lower())


def _domain_and_user(name: str) -> tuple[str | None, str]:
    domain, _, user = name.partition("\\")
    return (domain, user) if user and "=" not in domain else (None, name)


def _binds(rows: Rows, names: pa.Array, results: pa.Array, simple: np.ndarray) -> tuple[str, pa.Table]:
    rows = rows.having(name=only(names, simple), result=map_texts(results, _result))
    rows = rows.where(~rows.among("result", ["saslBindInProgress"]))
    accepted = rows.among("result", ["success"])
    return rows.events(
        "login",
        service="ldap",
        user=map_texts(rows["name"], lambda name: _domain_and_user(name)[1]),
        domain=map_texts(rows["name"], lambda name: _domain_and_user(name)[0]),
        success=verdict(accepted, rows.has("result")),
        inferred=False,
        cleartext=rows.has("name") & ~rows.among("name", [""]),
        error_msg=only(rows["result"], ~accepted),
    )


def _zeek(rows: Rows, other: OtherLog) -> Made:
    binds = rows.where(is_true(pc.starts_with(rows["opcode"], "bind")))
    yield _binds(binds, binds["object"], binds["result"], binds.among("opcode", ["bind simple"]))
    calls = rows.where(rows.among("opcode", _ZEEK_OPERATIONS))
    yield calls.events("rpc", service="ldap", interface="ldap", operation=calls["opcode"], detail=calls["object"])


def _zeek_search(rows: Rows, other: OtherLog) -> Made:
    yield rows.events("rpc", service="ldap", interface="ldap", operation="search", detail=rows["filter"])


def _eve(rows: Rows, other: OtherLog) -> Made:
    binds = rows.where(rows.among("ldap/request/operation", ["bind_request"]))
    results = first_item(binds["ldap/responses/bind_response/result_code"])
    yield _binds(
        binds, binds["ldap/request/bind_request/name"], results, ~binds.has("ldap/request/bind_request/sasl/mechanism")
    )
    calls = rows.where(rows.among("ldap/request/operation", _EVE_OPERATIONS))
    # Suricata logs a filter only if it asks whether an attribute is present.
    present = pc.binary_join_element_wise(
        scalar("("), calls["ldap/request/search_request/filter/value"], scalar("=*)"), scalar("")
    )
    yield calls.events(
        "rpc",
        service="ldap",
        interface="ldap",
        operation=map_texts(calls["ldap/request/operation"], lambda request: _EVE_OPERATIONS[request][0]),
        detail=pc.coalesce(present, *(calls[name] for name in _OBJECTS)),
    )


ZEEK = {
    "ldap": Log(fields(text="opcode object result"), _zeek),
    "ldap_search": Log(fields(text="filter"), _zeek_search),
}
EVE = {
    "ldap": Log(
        fields(
            "ldap/request/", text="operation bind_request/name bind_request/sasl/mechanism search_request/filter/value"
        )
        | fields(text=" ".join(_OBJECTS), texts="ldap/responses/bind_response/result_code"),
        _eve,
    )
}
