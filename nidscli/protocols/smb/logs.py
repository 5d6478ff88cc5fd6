"""Shares and files from Zeek's smb_mapping and smb_files logs; and all that EVE's smb events hold."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_texts, is_true, map_texts, take
from nidscli.protocols.dcerpc.logs import eve_calls, eve_fields
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, only, verdict, without

_TRANSFERS = ("FILE_READ", "FILE_WRITE")
_ZEEK_ACTIONS = ("FILE_OPEN", *_TRANSFERS, "FILE_DELETE", "FILE_RENAME", "PIPE_OPEN")
_EVE_ACTIONS = {
    "TREE_CONNECT": "TREE_CONNECT",
    "CREATE": "FILE_OPEN",
    "NT_CREATE": "FILE_OPEN",
    "OPEN": "FILE_OPEN",
    "READ": "FILE_READ",
    "WRITE": "FILE_WRITE",
    "DELETE": "FILE_DELETE",
}


def _path(names: pa.Array) -> pa.Array:
    return pc.ascii_ltrim(names, "\\")


def _zeek_users(rows: Rows, other: OtherLog) -> pa.Array:
    return take(other("ntlm")["username"], rows.latest(other("ntlm")))


def _zeek_mapping(rows: Rows, other: OtherLog) -> Made:
    share = without(rows["path"], "<unknown>")
    yield rows.events("smb", share=share, action="TREE_CONNECT", user=_zeek_users(rows, other))


def _zeek_files(rows: Rows, other: OtherLog) -> Made:
    actions = map_texts(rows["action"], lambda text: text.removeprefix("SMB::"))
    rows = rows.having(
        action=actions, name=_path(without(rows["name"], "<share_root>")), prev_name=_path(rows["prev_name"])
    )
    rows = rows.where(rows.among("action", _ZEEK_ACTIONS))
    yield rows.events(
        "smb",
        share=without(rows["path"], "<unknown>"),
        path=rows["name"],
        action=rows["action"],
        size=only(rows["size"], rows.numbers("size") > 0),  # 0 also stands for not known
        user=_zeek_users(rows, other),
        previous_path=rows["prev_name"],
    )
    # By default Zeek leaves reads and writes out of this log, but each shows in files.log.
    files, logged = other("files"), rows.where(rows.among("action", _TRANSFERS))
    files = files.where(files.among("source", ["SMB"]) & files.has("filename"))
    files = files.having(name=_path(files["filename"]))
    files = files.where(~is_true(pc.is_in(files.keys("name"), value_set=logged.keys("name"))))
    yield files.events(
        "smb",
        share=take(rows["path"], files.latest(rows, "name")),
        path=files["name"],
        action=take(from_texts(_TRANSFERS), is_true(files["is_orig"]).astype(np.int32)),
        size=pc.coalesce(files["total_bytes"], files["seen_bytes"]),
        user=_zeek_users(files, other),
    )


def _command(text: str) -> str:
    return text.partition("_COMMAND_")[2].removesuffix("_ANDX")


def _eve(rows: Rows, other: OtherLog) -> Made:
    rows = rows.having(
        command=map_texts(rows["smb/command"], _command),
        status=map_texts(rows["smb/status"], lambda text: text.removeprefix("STATUS_")),
        path=_path(without(pc.coalesce(rows["smb/rename/to"], rows["smb/filename"]), "<share_root>")),
    )
    logins = rows.where(rows.has("smb/ntlmssp/user"))
    yield _eve_logins(logins, service="ntlm", **{name: logins[f"smb/ntlmssp/{key}"] for name, key in _NTLM.items()})
    tickets = rows.where(rows.has("smb/kerberos/realm"))
    target = pc.binary_join(tickets["smb/kerberos/snames"], from_texts(["/"])[0])
    yield _eve_logins(
        tickets, service="kerberos", request_type="AP", domain=tickets["smb/kerberos/realm"], target=target
    )

    trees = rows.where(rows.among("command", ["TREE_CONNECT"]))
    shares = pc.coalesce(trees["smb/share"], trees["smb/named_pipe"])
    share = pc.coalesce(rows["smb/share"], rows["smb/named_pipe"], take(shares, rows.latest(trees, "smb/tree_id")))
    user = take(logins["smb/ntlmssp/user"], rows.latest(logins, "smb/session_id"))
    rows = rows.having(share=share, user=user, action=_eve_actions(rows, share))
    pipes = rows.where(rows.among("action", ["PIPE_OPEN"]))
    yield eve_calls(rows.having(pipe=take(pipes["path"], rows.latest(pipes))), "smb/dcerpc/")
    rows = rows.where(rows.has("action") & ~rows.has("smb/dcerpc/request"))
    yield rows.events(
        "smb",
        **{name: rows[name] for name in ("share", "path", "action", "status", "user")},
        size=only(rows["smb/size"], rows.numbers("smb/size") > 0),
        previous_path=_path(rows["smb/rename/from"]),
    )


_NTLM = {"user": "user", "domain": "domain", "host_name": "host"}


def _eve_logins(rows: Rows, **columns: pa.Array | str) -> tuple[str, pa.Table]:
    accepted = rows.among("status", ["SUCCESS"])
    refused = rows.has("status") & ~accepted & ~rows.among("status", ["MORE_PROCESSING_REQUIRED"])
    error = only(rows["status"], refused)
    return rows.events(
        "login", success=verdict(accepted, refused), error_msg=error, inferred=False, cleartext=False, **columns
    )


def _eve_actions(rows: Rows, shares: pa.Array) -> pa.Array:
    actions = map_texts(rows["command"], _EVE_ACTIONS.get)
    opens = rows.having(action=actions).among("action", ["FILE_OPEN"])
    special = {
        "FILE_RENAME": rows.has("smb/rename/to"),
        "PIPE_OPEN": opens & is_true(pc.ends_with(shares, "IPC$", ignore_case=True)),
        "FILE_DELETE": rows.among("smb/access", ["delete on close"]),
    }
    return pc.coalesce(take(from_texts(list(special)), np.select(list(special.values()), range(3), -1)), actions)


ZEEK = {
    "smb_mapping": Log(fields(text="path"), _zeek_mapping),
    "smb_files": Log(fields(text="action path name prev_name", number="size"), _zeek_files),
}
EVE = {
    "smb": Log(
        fields(
            "smb/",
            text="""command status filename share named_pipe access session_id rename/from rename/to ntlmssp/user
                ntlmssp/domain ntlmssp/host kerberos/realm""",
            texts="kerberos/snames",
            number="size tree_id",
        )
        | eve_fields("smb/dcerpc/"),
        _eve,
    )
}
