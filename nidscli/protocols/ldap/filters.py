"""A search's filter as text (RFC 4515). What was cut, or lies past a limit, becomes an ellipsis."""

import re

from nidscli.protocols.ber import content, elements, span
from nidscli.protocols.conversations import MALFORMED, MAX_TEXT, text

MAX_DEPTH = 16
_CONNECTIVES = {0xA0: b"&", 0xA1: b"|", 0xA2: b"!"}
_COMPARISONS = {0xA3: b"=", 0xA5: b">=", 0xA6: b"<=", 0xA8: b"~="}
_SUBSTRINGS, _PRESENT, _EXTENSIBLE = 0xA4, 0x87, 0xA9
_INITIAL, _FINAL = 0x80, 0x82
_RULE, _TYPE, _VALUE, _WITH_NAMES = 0x81, 0x82, 0x83, 0x84
_ESCAPED_IN_TEXT = re.compile(rb"[\0-\x1f\x7f()*\\]")
_ESCAPED_IN_BINARY = re.compile(rb"[\0-\x1f\x7f-\xff()*\\]")
# Not pwdLastSet, badPwdCount and the like, which are what enumeration asks for.
_SECRET = re.compile(rb"(?:passw(?:or)?d|pwd|secret|token|credentials?)(?:;.*)?\Z|^2\.5\.4\.35", re.I)


def filter_text(data: bytes, at: int) -> str:
    written = bytearray()
    try:
        _write(data, at, written, MAX_DEPTH)
    except MALFORMED:
        return text(bytes(written)) + "..."
    return text(bytes(written))


def _write(data: bytes, at: int, written: bytearray, depth: int) -> None:
    if data[at] in _CONNECTIVES and depth:
        written += b"(" + _CONNECTIVES[data[at]]
        at, end = span(data, at)
        while at < end:
            _write(data, at, written, depth - 1)
            at = span(data, at)[1]
        written += b")"
    else:
        written += b"(" + _item(data, at) + b")"
    if len(written) > MAX_TEXT:
        raise ValueError("too long")


def _item(data: bytes, at: int) -> bytes:
    tag, whole = data[at], content(data, at)
    if tag == _PRESENT:
        return whole + b"=*"
    parts = elements(data, at)
    if tag == _EXTENSIBLE:
        found = {data[part]: content(data, part) for part in parts}
        attribute, value = found.get(_TYPE, b""), _escaped(found[_VALUE])
        rule = b":" + found[_RULE] if _RULE in found else b""
        operator = b":dn" * any(found.get(_WITH_NAMES, b"")) + rule + b":="
    elif tag == _SUBSTRINGS:
        attribute, operator, pieces = content(data, parts[0]), b"=", elements(data, parts[1])
        value = b"*".join(_escaped(content(data, piece)) for piece in pieces)
        value = b"*" * (data[pieces[0]] != _INITIAL) + value + b"*" * (data[pieces[-1]] != _FINAL)
    else:
        attribute, operator, value = content(data, parts[0]), _COMPARISONS[tag], _escaped(content(data, parts[1]))
    return attribute + operator + (b"***" if _SECRET.search(attribute) else value)


def _escaped(value: bytes) -> bytes:
    is_text = value.decode(errors="ignore").encode() == value
    return (_ESCAPED_IN_TEXT if is_text else _ESCAPED_IN_BINARY).sub(lambda byte: b"\\%02x" % byte[0][0], value)
