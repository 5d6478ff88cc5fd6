"""Masks passwords, tokens and session ids for every output. Only detection sees events as they were sent."""

import re
from functools import lru_cache
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, map_matching, matches, whole
from nidscli.protocols.events import INTERNAL_COLUMNS
from nidscli.protocols.tokens import SHORTEST_TOKEN, decoded_text, is_path, is_random

MASK = "***"
_MASKED_COLUMNS = {"http": ("uri", "referrer"), "file": ("name",), "rpc": ("detail",)}
_MASKED_REPEATING_COLUMNS = {"http": ("host", "user_agent")}

# A name is a secret's if it holds one of the first, or has one of the second as a word.
_STEMS = (
    "passw|passphrase|passcode|pwd|pswd|kennwort|secret|token|sess|cookie|ticket|credential|signature|assertion|"
    "apikey|accesskey|privatekey|authkey|authorization|bearer|jwt|csrf|xsrf|saml|verifier|appid|community|"
    "contrase|wachtwoord|salasana|losenord"
)
_WORDS = (
    "pass|pas|pw|psw|psk|pin|otp|totp|key|auth|oauth|sid|sig|hmac|hash|nonce|code|cred|creds|cfid|ssid|tok|"
    "senha|passe|mdp|clave|parola|haslo|heslo"
)
_JOINED_TO_WORDS = "new|old|user|admin|db|app|login|auth|pass|access|licen[cs]e|client|shared|wpa|wep|wifi"
_SECRET_NAME = re.compile(rf"{_STEMS}|(?:\b|{_JOINED_TO_WORDS})(?:{_WORDS})\b|(?:(?<!com|sur|low)(?<!by)pass|pw)\b")
_HARMLESS_NAME = re.compile(
    r"(?:country|lang|language|zip|post|postal|status|error|currency|region|info|sort) (code|key|hash)"
)
_WORD_START = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])")

_ESCAPE = "%(?:25){0,2}"  # a URI inside a URI is escaped once more
_QUOTE = f"""(?:["']|{_ESCAPE}2[27])"""
_NAME = rf"(?:[\w.\-\[\]$]|{_ESCAPE}(?:5[BDF]|2[4DE]|[46][1-9A-F]|[57][0-9A]|3\d))++"
_MEMBER = rf"{_QUOTE}(?::|{_ESCAPE}3A)(?: |\+|%20)?{_QUOTE}"  # between a name and its text in JSON
_FIELD = re.compile(rf"(?P<name>{_NAME})(?:(?P<equals>=|{_ESCAPE}3D)|(?P<member>{_MEMBER}))?|{_ESCAPE}..", re.I)
_USER_FIELD = re.compile(r"[?&](?:u|usr|user|username|login)=", re.I)
_ENDS = {
    "query": re.compile("&"),
    "path": re.compile("[?&]"),
    "filter": re.compile(r"\)"),  # LDAP's
    "nested": re.compile(f"&|{_ESCAPE}26"),
    "member": re.compile(_QUOTE),
}
_FOLDERS = "(?:token|session|key|secret|password|passwd|pwd|reset|auth|ticket)(?:s|id)?"
_ELEMENTS = "(?:password|passwd|pass|pwd|token|secret)"
# Of GitHub, GitLab, Slack, Stripe, Google, OpenAI, Anthropic, SendGrid, npm, PyPI, Hugging Face, Shopify and Vault.
_TOKEN_PREFIXES = (
    r"gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|[sr]k_(?:live|test)_|AIza|ya29\.|sk-(?:proj|ant)-|SG\.|npm_|"
    r"pypi-AgE|hf_|shp(?:at|ss|ca|pa)_|hvs\."
)
_AWS_KEY = "A[KS]IA[A-Z0-9]{16}"
_SPACE = r"(?: |\+|%20)"
_ARGUMENT = rf"(?:(?!{_SPACE})[^&]){{1,256}}+"
# Secrets that are known by their place or form, by a quick sign of them in lower case. The first group stays.
_FORMS = {
    "@": (
        r"(://[^/?#:\s]{0,256}:)[^/?#\s]{1,1024}(?=@)",
        r"(://[^/?#:\s\[]{0,256}:)(?!\d{0,5}[/?#])[^\s@]{1,1024}(?=@[\w.-]+(?:[:/?#]|$))",  # with a bare slash in it
        r"(\A(?!mailto:|sips?:)[\w.%-]{1,256}:)[^/?#\s]{1,1024}(?=@)",  # a Host header, or what CONNECT names
        r"(://)[\w.~-]{20,1024}(?=@)",
    ),
    "%40": (r"(%3A%2F%2F[^/?#&%]{0,256}%3A)(?:[^/?#&%]|%(?!2F)){1,1024}(?=%40)",),
    "eyj": (r"((?<![\w-])|(?<=%3D)|(?<=%20)|(?<=%22))(?-i:eyJ)[\w-]{8,4096}+\.[\w-]{0,8192}+(?:\.[\w-]*)+",),  # JWT
    "bearer": (r"(bearer(?: |\+|%20))[\w.~-]{16,}",),
    f"{_ELEMENTS}(?:>|%3e)": (rf"((?:<|%3C)(?:\w{{1,20}}:)?{_ELEMENTS}(?:>|%3E))(?:(?!<|%3C).)+",),  # XML
    f"{_TOKEN_PREFIXES}|{_AWS_KEY}".lower(): (
        rf"(\b|(?<=%3D))(?-i:(?:{_TOKEN_PREFIXES})(?=[\w.-]{{0,256}}[A-Z\d])[\w-][\w.-]{{19,}}|{_AWS_KEY}\b)",
    ),
    r"/(?:bot\d|webhooks/|services/t)": (
        r"(/bot\d+(?::|%3A))[\w-]{30,}",  # Telegram
        r"(/webhooks/\d+/|/services/T\w{1,20}/B\w{1,20}/)[\w-]{20,}",  # Discord and Slack
    ),
    f"net1?{_SPACE}+user|mysql": (  # in a command line
        rf"(\bnet1?{_SPACE}+user{_SPACE}+{_ARGUMENT}{_SPACE}+)(?!/|%2F|\*){_ARGUMENT}",
        rf"(\bmysql\w{{0,8}}(?:{_SPACE}+{_ARGUMENT}){{0,8}}?{_SPACE}+(?-i:-p)){_ARGUMENT}",
    ),
    r"\([sfa]\(": (r"(\([SFA]\()[\w-]{20,}",),  # ASP.NET's sessions without cookies
    f"{_FOLDERS}/": (
        r"(/(?:password|passwd|pwd)/)(?!(?:reset|change|forgot|recover|new|edit|update)\b)[^/?#.]+(?=[/?#]|$)",
        rf"(/[\w-]{{0,20}}{_FOLDERS}/)(?=[^/?#]{{0,256}}\d)[\w.~%=+-]{{16,}}",
    ),
}
_MAY_HAVE_FIELD = rf"({_STEMS}|{_WORDS}|%(25)*[4-7])[^=&/?]*(=|%(25)*3[DA]|:)|[?&]p="
# A whole value of a query, or a whole segment of a path, that has only a token's characters.
_LONG = f"{{{SHORTEST_TOKEN},}}"
_VALUE = rf"(?:[\w.~+/-]|%2[BF]){_LONG}+(?:=|%3D){{0,2}}+(?=[&#;]|%26|$)"
_SEGMENT = rf"(?<![:/]/)(?:[\w.~+-]|%2[BF]){_LONG}+(?:=|%3D){{0,2}}+(?=[/?#;]|$)"
_MAYBE_TOKEN = re.compile(rf"(?:(?<=[=?])|(?<=%3D)|(?<=%3A%2F%2F)){_VALUE}|(?<=/){_SEGMENT}", re.I | re.A)
_MAY_HAVE_TOKEN = rf"(?:[=?]|%3D|%2F)[\w.~+/%-]{_LONG}|/[\w.~+%-]{_LONG}"
# Hexadecimal in a path is mostly a digest, by which an analyst looks a file up.
_DIGEST = re.compile(
    r"(?:(?:md5|sha\d*|digest|checksum|etag|hash)=|(?<!/api)(?<!/v\d)(?<!hook)(?<!hooks)/)[\da-f]{20,}$", re.I
)
_USER_AND_PASSWORD = re.compile(r"[\w.@\\-]{2,64}:[^\s/\\]\S*")


def redacted(event_type: str, events: pa.Table) -> pa.Table:
    """The events as they may be shown or stored."""
    events = events.select([name for name in events.column_names if name not in INTERNAL_COLUMNS])
    for columns, mask in ((_MASKED_COLUMNS, redacted_uris), (_MASKED_REPEATING_COLUMNS, _redacted_once_each)):
        for name in columns.get(event_type, ()):
            if name in events.column_names:
                events = events.set_column(events.column_names.index(name), name, mask(events[name]))
    return events


def _redacted_once_each(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    encoded = whole(column).dictionary_encode()
    return redacted_uris(encoded.dictionary).take(encoded.indices)


def redacted_uris(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Few hold a secret, and only those that may are looked at one by one."""
    steps = {"|".join(_FORMS): _without_forms, _MAY_HAVE_FIELD: _without_fields, _MAY_HAVE_TOKEN: _without_tokens}
    if not (chosen := matches(column := whole(column), "|".join(steps), ignore_case=True)).any():
        return column
    distinct = column.filter(from_numpy(chosen)).dictionary_encode()
    masked = distinct.dictionary
    for sign, mask in steps.items():
        masked = map_matching(masked, f"(?i){sign}", mask)
    return pc.replace_with_mask(column, from_numpy(chosen), masked.take(distinct.indices))


def redacted_uri(uri: str) -> str:
    return _without_tokens(_without_fields(_without_forms(uri)))


def _without_forms(uri: str) -> str:
    lowered = uri.lower()
    for sign, forms in _FORMS.items():
        for form in forms if re.search(sign, lowered) else ():
            uri = re.sub(form, rf"\1{MASK}", uri, flags=re.I)
    return uri


def _without_tokens(uri: str) -> str:
    return _MAYBE_TOKEN.sub(_masked_token, uri)


def _without_fields(uri: str) -> str:
    pieces, kept_from, at = [], 0, 0
    query_start, has_user = uri.find("?"), bool(_USER_FIELD.search(uri))
    while field := _FIELD.search(uri, at):
        at = field.end()
        if field.lastgroup in ("equals", "member") and (
            _is_secret(field["name"]) or (has_user and field["name"] == "p")
        ):
            end = _ENDS[_setting(field, query_start)].search(uri, at)
            start, at = at, end.start() if end else len(uri)
            if uri[start:at] not in ("", "*"):
                pieces += [uri[kept_from:start], MASK]
                kept_from = at
    return "".join([*pieces, uri[kept_from:]])


def _masked_token(found: re.Match[str]) -> str:
    """Encoded text stays, since attacks hide commands so, unless it holds a secret itself."""
    value = found[0]
    if _DIGEST.search(found.string, max(found.start() - 10, 0), found.end()):
        return value
    if (text := decoded_text(value)) is None:
        return MASK if is_random(value) else _without_random_segments(value)
    shown = _without_fields(_without_forms(text)) if " " in text else redacted_uri(f"?{text}")[1:]
    return MASK if shown != text or _USER_AND_PASSWORD.fullmatch(text) else value


def _without_random_segments(value: str) -> str:
    """Of a path that is a parameter's value."""
    if not is_path(value):
        return value
    return "".join(_without_tokens(f"/{part}")[1:] for part in re.split("(?i)(/|%2F)", value))


@lru_cache(4096)
def _is_secret(name: str) -> bool:
    words = _WORD_START.sub(" ", unquote(unquote(unquote(name)))).lower().strip()
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.fullmatch(words)


def _setting(field: re.Match[str], query_start: int) -> str:
    """What the field stands in, which decides where its value ends."""
    if field["member"]:
        return "member"
    if field["equals"] != "=":
        return "nested"
    if field.string.startswith("(") and field.string[field.start() - 1] == "(":
        return "filter"
    return "path" if field.start() < query_start else "query"
