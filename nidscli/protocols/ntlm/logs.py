"""Logins from Zeek's ntlm.log. EVE has them in its smb events."""

from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields


def _zeek(rows: Rows, other: OtherLog) -> Made:
    rows = rows.where(rows.has("username") | rows.has("hostname") | rows.has("success"))  # or it is only a challenge
    yield rows.events(
        "login",
        service="ntlm",
        user=rows["username"],
        domain=rows["domainname"],
        host_name=rows["hostname"],
        success=rows["success"],
        inferred=False,
        cleartext=False,
    )


ZEEK = {"ntlm": Log(fields(text="username domainname hostname", flag="success"), _zeek)}
