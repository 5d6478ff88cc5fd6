"""What a file is, by its first bytes."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import u8
from nidscli.protocols.prefixes import look_up, prefix_table

MAGIC_BYTES = 32  # no more are looked at

_MAGICS = {
    "pe": [b"MZ"],
    "elf": [b"\x7fELF"],
    "macho": [b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"],
    "java": [b"\xca\xfe\xba\xbe", b"\xac\xed\0\5"],
    "dex": [b"dex\n0"],
    "lnk": [b"L\0\0\0\1\x14\2\0"],
    "ole": [b"\xd0\xcf\x11\xe0"],  # older Office documents, and MSI
    "rtf": [b"{\\rt"],
    "pdf": [b"%PDF"],
    "flash": [b"FWS", b"CWS", b"ZWS"],
    "zip": [b"PK\3\4"],
    "gzip": [b"\x1f\x8b\x08"],
    "cab": [b"MSCF"],
    "archive": [b"Rar!", b"7z\xbc\xaf", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd", b"!<arch>", b"\xed\xab\xee\xdb"],
    "image": [b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\0\0\1\0", b"RIFF????WEBP"],
    "media": [b"\0???ftyp", b"\0???styp", b"\0???moof", b"RIFF", b"OggS", b"ID3", b"FLV\1", b"\x1a\x45\xdf\xa3"],
    "font": [b"wOFF", b"wOF2", b"OTTO", b"\0\1\0\0\0"],
    "asn1": [b"\x30\x82??\x30", b"\x30\x82??\x0a\1", b"\x30?\x30?\x30?\x30"],  # certificates, CRLs and OCSP
}
# These may follow white space, in either case.
_TEXT_MAGICS = {
    "script": [b"#!", b"<?php", b"<%", b"@echo", b"powershell", b"<job", b"<hta:"],
    "html": [b"<!doctype h", b"<html", b"<head", b"<body", b"<script", b"<iframe", b"<meta", b"<div", b"<!--", b"<h1"],
    "xml": [b"<?xml", b"<soap", b"<s:", b"<svg"],
    "json": [b'{"', b"[{", b'["', b"{\n", b"{\r", b'{ "', b"{}", b"[]"],
}
FILE_KINDS = ("", *_MAGICS, *_TEXT_MAGICS, "text", "binary")
FIRST_TEXT_KIND, TEXT, BINARY = 1 + len(_MAGICS), len(FILE_KINDS) - 2, len(FILE_KINDS) - 1
_BINARY_STARTS, _TEXT_STARTS = (
    prefix_table((FILE_KINDS.index(kind), magic) for kind, magics in group.items() for magic in magics)
    for group in (_MAGICS, _TEXT_MAGICS)
)


@subroutine
def text_length(data: np.ndarray) -> int:
    """How many bytes come before the first control character that text does not have."""
    for at in range(data.size):
        if data[at] < 32 and not (data[at] == 9) | (data[at] == 10) | (data[at] == 13):
            return at
    return data.size


@lean_kernel
def kind_number(data: np.ndarray) -> int:
    """An index of FILE_KINDS; 0 for no bytes."""
    data = data[:MAGIC_BYTES]
    if not data.size:
        return 0
    text_start = int64(3 * (u8(data, 0) == 0xEF))  # a byte order mark
    while 9 <= u8(data, text_start) <= 32:
        text_start += 1
    kind = look_up(_BINARY_STARTS, data, False) or look_up(_TEXT_STARTS, data[text_start:], True)
    if kind:
        return kind
    high = 0
    for at in range(data.size):
        high += data[at] > 126
    return TEXT if text_length(data) == data.size and 4 * high <= data.size else BINARY


def file_kind(start: bytes) -> str | None:
    return FILE_KINDS[kind_number(np.frombuffer(bytearray(start[:MAGIC_BYTES]), np.uint8))] or None
