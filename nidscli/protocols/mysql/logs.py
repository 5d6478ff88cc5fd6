"""Logins from Zeek's mysql.log."""

from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields


def _zeek(rows: Rows, other: OtherLog) -> Made:
    rows = rows.where(rows.among("cmd", ["login"]))
    yield rows.events("login", service="mysql", user=rows["arg"], success=rows["success"], inferred=False)


ZEEK = {"mysql": Log(fields(text="cmd arg", flag="success"), _zeek)}
