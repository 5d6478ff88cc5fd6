"""Logins over HTTP: by an Authorization header, or by a form or query with a password. Only the user is kept."""

import base64
import re
from typing import NamedTuple
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, matches, take
from nidscli.protocols.columns import decoded, dictionary_encoded, named, numbers, optional_texts
from nidscli.protocols.conversations import password_digest

_REFUSALS = (401, 403, 407)
_LONGEST_USER = 256
_SHORTEST_KEY, _NO_PASSWORD = 16, (b"", b"x", b"x-oauth-basic", b"api_token")  # some APIs take their key as the user
# A field's name in a form, a query, JSON or a multipart form, and then its value.
_FIELD = r"""(?i)(?:^|[?&"'])(?:[\w.-]{{0,30}}(?:[_.\[-]|%5b))?(?:{})(?:\]|%5d)?(?:=|"\s*:\s*"|"\r\n\r\n)"""
_PASSWORD = _FIELD.format(r"(?:user|login|txt)?(?:password|passwd|passwort|pass|pwd|psw)|pw") + r'([^&"\s]+)'
_USER = re.compile(
    _FIELD.format(r"(?:txt)?user(?:_?(?:name|id|login))?|login(?:_?(?:name|id))?|log|e?mail|account|uname|usr|uid")
    + r'([^&"=\r\n]+)'
)
_ANY_NAME = re.compile(_FIELD.format("name") + r'([^&"=\r\n]+)')
_DIGEST_USER = re.compile(r'(?i)\busername="([^"]*)')


class _Attempt(NamedTuple):
    user: str | None
    password: str | None  # if it could be read; only its number is kept
    domain: str | None = None
    host_name: str | None = None


def logins(
    authorizations: pa.Array, http: dict[str, pa.Array], status: np.ndarray, connections: np.ndarray
) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """Which of these exchanges are attempts to log in, and their columns."""
    headers, chosen = dictionary_encoded(authorizations)
    attempts = [_from_header(header) for header in headers]
    chosen[~np.array([*map(bool, attempts), False])[chosen]] = -1
    by_header = chosen >= 0
    for column in ("uri", "request_body"):
        rows = np.flatnonzero(matches(http[column], _PASSWORD) & ~by_header)
        forms, indices = dictionary_encoded(take(http[column], rows))
        chosen[rows] = len(attempts) + indices
        attempts += map(_from_form, forms)
    # A form's answer is a page, whose status seldom tells.
    success = np.where(np.isin(status, _REFUSALS), 0, np.where(by_header & (status >= 200) & (status < 400), 1, -1))
    # A client repeats its header with every request, which is no new login until it is refused.
    rows = np.flatnonzero(chosen >= 0)
    repeated = by_header[rows] & (success[rows] != 0)
    repeated[1:] &= (np.diff(connections[rows]) == 0) & (np.diff(chosen[rows]) == 0) & (success[rows[:-1]] != 0)
    repeated[:1] = False
    rows = rows[~repeated]
    known = [attempt or _Attempt(None, None) for attempt in attempts]
    digests = [
        -1 if each.password is None else password_digest(each.password.encode(errors="replace")) for each in known
    ]
    passwords = np.array(digests, np.int64)[chosen[rows]]
    columns = {
        "service": named(np.zeros(len(rows)), ["http"]),
        "success": numbers(success[rows], np.bool_),
        "inferred": from_numpy(np.zeros(len(rows), bool)),
        "cleartext": from_numpy(passwords >= 0),
        "password_number": numbers(passwords, np.int64),
    }
    for name in ("user", "domain", "host_name"):
        values = [(getattr(attempt, name) or "")[:_LONGEST_USER] for attempt in known]
        columns[name] = take(optional_texts(values), chosen[rows])
    return rows, columns


def _from_header(header: str) -> _Attempt | None:
    scheme, _, rest = header.partition(" ")
    scheme = scheme.lower()
    if scheme == "digest":
        return _Attempt(found[1] if (found := _DIGEST_USER.search(rest)) else None, None)
    if scheme not in ("basic", "ntlm", "negotiate", "kerberos"):
        return None
    try:
        token = base64.b64decode(rest + "==")
    except ValueError:
        return None
    if scheme == "basic":
        user, colon, password = token.partition(b":")
        is_key = not colon or (len(user) >= _SHORTEST_KEY and password.lower() in _NO_PASSWORD)
        return _Attempt(None, decoded(token)) if is_key else _Attempt(decoded(user), decoded(password))
    if b"NTLMSSP\0" not in token:
        return _Attempt(None, None) if scheme != "ntlm" else None  # a Kerberos ticket names its user in cipher
    if b"NTLMSSP\0\3" not in token:
        return None
    from nidscli.protocols.ntlm import authenticate

    identity = authenticate(token)
    return _Attempt(identity.user, None, identity.domain, identity.host_name) if identity else _Attempt(None, None)


def _from_form(form: str) -> _Attempt:
    user, password = _USER.search(form) or _ANY_NAME.search(form), re.search(_PASSWORD, form, re.ASCII)
    name = unquote_plus(user[1], errors="backslashreplace") if user else None
    return _Attempt(name, password[1] if password else "")
