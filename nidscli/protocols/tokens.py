"""Tells a random token from words, and from the encoded text or file that an attack carries."""

import base64
import re
from urllib.parse import unquote

SHORTEST_TOKEN = 20
_SHORTEST_HEX = 32
_HEX = re.compile(r"(?:[0-9a-f]{2})+|(?:[0-9A-F]{2})+")
# Numbers, host and file names, identifiers in the form of a UUID, and SQL's hexadecimal.
_NO_TOKEN = re.compile(r"^[\d_.-]+$|\.(?:[a-z][a-z\d]{1,4}|[A-Z]{2,4})$|\.\.|^0x|[0-9a-fA-F]{8}(?:-\w{4}){3}-")
_PATH = re.compile(r"(?:[a-z\d.-]+\.[a-z]+|/[a-z\d_-]+)/")  # after a host, or from its first folder
_PARTS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])|\d{4,}|[^a-zA-Z\d]+")
_UNSPEAKABLE = re.compile(r"^[^aeiouy]+$|[^aeiouy]{5}|q[^ul]|[jvz][^aeiouy]", re.I)
_MOST_PLAIN = 0.55  # the share of a token that may be words, numbers and separators
# Serialised objects of Java, .NET and Python; programs; archives; and a certificate's status request (OCSP).
_CARRIED_FILE = re.compile(
    rb"(?s)\xac\xed\0\x05|\0\x01\0\0\0\xff\xff|\x80\x04\x95|MZ\x90|\x7fELF|PK\x03\x04|\x1f\x8b\x08|0.0.0"
)
_TEXT = re.compile(rb"[ -~\t\r\n]+")
_STANDARD_ALPHABET = str.maketrans("-_", "+/")


def decoded_text(value: str) -> str | None:
    """The text, in ASCII or UTF-16, that this is in hexadecimal or Base64."""
    content = _content(unquote(value)).replace(b"\0", b"")
    return content.decode() if _TEXT.fullmatch(content) else None


def is_path(value: str) -> bool:
    return bool(_PATH.match(unquote(value)))


def is_random(value: str) -> bool:
    value = unquote(value).rstrip("=")
    if len(value) < SHORTEST_TOKEN or len(set(value)) < 9 or _NO_TOKEN.search(value) or is_path(value):
        return False
    if _CARRIED_FILE.match(_content(value)):
        return False
    if _HEX.fullmatch(value):
        return len(value) >= _SHORTEST_HEX
    plain = (part for part in _PARTS.findall(value) if not (part.isalpha() and _UNSPEAKABLE.search(part)))
    return sum(len(part) * (1 if part.isalnum() else 2) for part in plain) <= _MOST_PLAIN * len(value)


def _content(value: str) -> bytes:
    if _HEX.fullmatch(value):
        return bytes.fromhex(value)
    try:
        return base64.b64decode(value.translate(_STANDARD_ALPHABET) + "==")
    except ValueError:
        return b""
