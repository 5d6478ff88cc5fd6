"""Requests from Zeek's http.log and EVE's http events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import map_texts, scalar
from nidscli.protocols.columns import last_segments
from nidscli.protocols.logs.files import file_kinds, not_in_files_log
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, first_item, only, verdict, without

_REFUSALS = (401, 407)


def _joined_names(names: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.binary_join(names, scalar(",")))


def _zeek(rows: Rows, other: OtherLog) -> Made:
    rows = rows.having(**{f"{end}_kind": file_kinds(first_item(rows[f"{end}_mime_types"])) for end in ("orig", "resp")})
    yield rows.events(
        "http",
        **{name: rows[name] for name in ("method", "host", "uri", "version", "user_agent", "referrer", "status_code")},
        request_body_len=rows["request_body_len"],
        response_body_len=only(rows["response_body_len"], rows.has("status_code")),  # Zeek writes 0 for no reply
        client_header_names=_joined_names(rows["client_header_names"]),
        server_header_names=_joined_names(rows["server_header_names"]),
        request_kind=rows["orig_kind"],
        response_kind=rows["resp_kind"],
    )
    logins = rows.where(rows.has("username"))
    status = logins.numbers("status_code")
    success = verdict(status < 400, np.isin(status, _REFUSALS))
    yield logins.events(
        "login", service="http", user=logins["username"], success=success, inferred=False, cleartext=True
    )
    for end, length in (("orig", "request_body_len"), ("resp", "response_body_len")):
        bodies = rows.having(fuid=first_item(rows[f"{end}_fuids"]))
        bodies = bodies.where(bodies.has("fuid") & not_in_files_log(bodies["fuid"], other))
        name = first_item(bodies[f"{end}_filenames"])
        yield bodies.events(
            "file",
            service="http",
            name=name if end == "orig" else pc.coalesce(name, last_segments(bodies["uri"])),
            kind=bodies[f"{end}_kind"],
            size=bodies[length],
            upload=end == "orig",
        )


def _eve(rows: Rows, other: OtherLog) -> Made:
    yield rows.events(
        "http",
        method=rows["http/http_method"],
        host=rows["http/hostname"],
        uri=rows["http/url"],
        version=map_texts(pc.coalesce(rows["http/protocol"], rows["http/version"]), lambda text: text.split("/")[-1]),
        user_agent=without(rows["http/http_user_agent"], "<unknown>"),
        referrer=rows["http/http_refer"],
        status_code=rows["http/status"],
        response_body_len=only(rows["http/length"], rows.has("http/status")),
        client_header_names=_joined_names(rows["http/request_headers/name"]),
        server_header_names=_joined_names(rows["http/response_headers/name"]),
        response_content_type=rows["http/http_content_type"],
    )


ZEEK = {
    "http": Log(
        fields(
            text="method host uri version user_agent referrer username",
            number="status_code request_body_len response_body_len",
            texts="""client_header_names server_header_names orig_fuids orig_filenames orig_mime_types resp_fuids
                resp_filenames resp_mime_types""",
        ),
        _zeek,
    )
}
EVE = {
    "http": Log(
        fields(
            "http/",
            text="http_method hostname url protocol version http_user_agent http_refer http_content_type",
            number="status length",
            texts="request_headers/name response_headers/name",
        ),
        _eve,
    )
}
