"""Banners from Zeek's ssh.log and EVE's ssh events, and the logins that Zeek inferred."""

import numpy as np
import pyarrow.compute as pc

from nidscli.arrow import is_true, scalar
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields

_MOST_ATTEMPTS = 100  # in one connection; OpenSSH allows 6


def _zeek(rows: Rows, other: OtherLog) -> Made:
    yield rows.events("ssh", client=rows["client"], server=rows["server"])
    judged = rows.where(rows.has("auth_success"))
    attempts = np.nan_to_num(judged.numbers("auth_attempts")).clip(1, _MOST_ATTEMPTS).astype(np.int64)
    success = np.zeros(attempts.sum(), bool)
    success[np.cumsum(attempts) - 1] = is_true(judged["auth_success"])
    logins = judged.take(np.repeat(np.arange(len(judged)), attempts))
    yield logins.events("login", service="ssh", success=success, inferred=True, cleartext=False)


def _eve(rows: Rows, other: OtherLog) -> Made:
    banners = {
        end: pc.binary_join_element_wise(
            scalar("SSH"), rows[f"ssh/{end}/proto_version"], rows[f"ssh/{end}/software_version"], scalar("-")
        )
        for end in ("client", "server")
    }
    yield rows.events("ssh", **banners)


ZEEK = {"ssh": Log(fields(text="client server", number="auth_attempts", flag="auth_success"), _zeek)}
EVE = {
    "ssh": Log(
        fields(
            "ssh/", text="client/proto_version client/software_version server/proto_version server/software_version"
        ),
        _eve,
    )
}
