"""Logins and transfers from Zeek's ftp.log, and logins from EVE's ftp events."""

import pyarrow as pa

from nidscli.arrow import take
from nidscli.protocols.columns import last_segments
from nidscli.protocols.logs.files import file_kinds, not_in_files_log
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, first_item, look_up, verdict, without

_NOT_LOGGED_IN = 530
_TRANSFERS = ("RETR", "STOR", "STOU", "APPE")


def _logins(rows: Rows, users: pa.Array, success: pa.Array) -> tuple[str, pa.Table]:
    return rows.events("login", service="ftp", user=users, success=success, inferred=False, cleartext=True)


def _zeek(rows: Rows, other: OtherLog) -> Made:
    """By default Zeek logs only commands about files, which show that their user got in."""
    rows = rows.having(user=without(rows["user"], "<unknown>"))
    passwords = rows.where(rows.among("command", ["PASS"]))
    sessions = rows.where(rows.has("user") & (look_up(rows["uid"], passwords["uid"]) < 0))
    for part in (passwords, sessions.where(~sessions.among("command", ["USER"])).firsts("user")):
        code = part.numbers("reply_code")
        yield _logins(part, part["user"], verdict(code < 300, code == _NOT_LOGGED_IN))
    done = rows.among("command", _TRANSFERS) & ~(rows.numbers("reply_code") >= 400)
    files = rows.where(done & not_in_files_log(rows["fuid"], other))
    yield files.events(
        "file",
        service="ftp",
        name=last_segments(files["arg"]),
        kind=file_kinds(files["mime_type"]),
        size=files["file_size"],
        upload=~files.among("command", ["RETR"]),
    )


def _eve(rows: Rows, other: OtherLog) -> Made:
    """The argument of PASS is the password, and goes no further than these rows."""
    rows = rows.having(code=first_item(rows["ftp/completion_code"]))
    names, passwords = (rows.where(rows.among("ftp/command", [command])) for command in ("USER", "PASS"))
    success = verdict(passwords.among("code", ["230", "202"]), passwords.among("code", [str(_NOT_LOGGED_IN)]))
    yield _logins(passwords, take(names["ftp/command_data"], passwords.latest(names)), success)


ZEEK = {"ftp": Log(fields(text="user command arg mime_type fuid", number="reply_code file_size"), _zeek)}
EVE = {"ftp": Log(fields("ftp/", text="command command_data", texts="completion_code"), _eve)}
