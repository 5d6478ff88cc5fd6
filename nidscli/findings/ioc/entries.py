"""What each entry of a list is, and the form in which it is matched. A million of them stay out of Python."""

import re
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from ipaddress import ip_address, ip_network
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, map_texts, matches, scalar, to_numpy
from nidscli.flows.addresses import IPV4_MAPPED, LOW_HALF, pack_addresses
from nidscli.tasks.runner import side_by_side

Result = TypeVar("Result")
_SLICE = 1 << 17


class Kind(IntEnum):
    NONE, IPV4, DOMAIN, SHA256, URL, JA4, IPV6, RANGE = range(8)


_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"
_DOMAIN = r"([a-z0-9_-]+\.)+[a-z][a-z0-9-]*[a-z0-9]"
_HOST = rf"({_IPV4}|{_DOMAIN}|\[[0-9a-f:.]+\])"
_PATTERNS = {
    Kind.IPV4: rf"{_IPV4}(/(3[0-2]|[12]?\d))?",
    Kind.DOMAIN: _DOMAIN,
    Kind.SHA256: r"[0-9a-f]{64}",
    Kind.URL: rf"[a-z]+://{_HOST}(:\d{{1,5}})?/[^\s#]+",
    Kind.JA4: r"[tqd][0-9ds][0-9][di]\d{4}[0-9a-z]{2}_[0-9a-f]{12}_[0-9a-f]{12}",
    Kind.IPV6: r"[0-9a-f]*:[0-9a-f:.]+(/(12[0-8]|1[01]\d|\d\d?))?",
    Kind.RANGE: r".+\x00.+",
}
ANY_SCHEME = "any"  # of a URL that was written without one
# Spellings that whole feeds use: a URL without a path, a port, a wildcard or an ad blocker's rule; no scheme.
_WHOLE_HOST = rf"^([a-z]+://|\|\||\*?\.)?({_IPV4}|{_DOMAIN})\.?(:\d{{1,5}})?[/^]?$"
_SCHEMELESS = rf"^{_DOMAIN}(:\d{{1,5}})?/[^\s#]+$"
_MAY_BE_ENTRY = r"^(\S*[.:]\S*|\S+ ?- ?\S+|[\"'<].*)$"
_DEFANGED = r"[\[({\\]|^(hx|h\*|fx)"
_REFANGED = {
    **dict.fromkeys((" [.] ", "[ . ]", "[.]", "(.)", "{.}", "[dot]", "(dot)", "{dot}", "\\."), "."),
    **{"[://]": "://", "[:]": ":", "[/]": "/", "hxxp": "http", "hxtp": "http", "h**p": "http", "fxp:": "ftp:"},
}
_PARTS = re.compile(r"(?:([a-z]+)://(?:[^/@]*@)?)?(\[[^/\]]*\]|[^/:?#]*)(:\d{1,5})?([/?][^#]*)?(?:#.*)?")


def classify(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each cell in its plain form, and its Kind."""
    texts, kinds = zip(*in_slices(_classify, cells), strict=True)
    return pa.concat_arrays(texts), np.concatenate(kinds)


def in_slices(work: Callable[[pa.Array], Result], cells: pa.Array) -> list[Result]:
    """On all cores, since Arrow releases the GIL."""
    return list(side_by_side(work, [cells[at : at + _SLICE] for at in range(0, max(len(cells), 1), _SLICE)]))


def _classify(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    texts, kinds = pc.ascii_lower(cells), np.zeros(len(cells), np.int8)
    respellings = (
        (_DEFANGED, _refanged),
        (_WHOLE_HOST, _host_alone),
        (_SCHEMELESS, lambda some: pc.binary_join_element_wise(scalar(ANY_SCHEME), some, scalar("://"))),
        (_MAY_BE_ENTRY, lambda some: map_texts(some, _plain)),
    )
    for pattern, respell in respellings:
        if not (rows := np.flatnonzero(kinds == Kind.NONE)).size:
            break
        some = texts.take(from_numpy(rows))
        fits = matches(some, pattern)
        if fits.any():
            is_changed = np.zeros(len(texts), bool)
            is_changed[rows[fits]] = True
            texts = pc.replace_with_mask(texts, from_numpy(is_changed), respell(some.filter(from_numpy(fits))))
        rows = rows if pattern is _DEFANGED else rows[fits]
        kinds[rows] = _kinds(texts.take(from_numpy(rows)))
    return texts, kinds


def part(texts: pa.Array, mark: str, side: int) -> pa.Array:
    """What stands before (0) or after (1) the first `mark`; all of a text that has none."""
    split = pc.split_pattern(texts, mark, max_splits=1)
    offsets = to_numpy(split.offsets, np.int64, 0)
    return split.flatten().take(from_numpy(offsets[1:] - 1 if side else offsets[:-1]))


def _refanged(texts: pa.Array) -> pa.Array:
    content = texts.buffers()[2].to_pybytes()
    for mark, plain in _REFANGED.items():
        texts = pc.replace_substring(texts, mark, plain) if mark.encode() in content else texts
    return texts


def _host_alone(texts: pa.Array) -> pa.Array:
    return pc.ascii_trim(part(part(texts, "://", 1), ":", 0), "*.|^/")


def _kinds(texts: pa.Array) -> np.ndarray:
    kinds, rows = np.zeros(len(texts), np.int8), np.arange(len(texts))
    for kind, pattern in _PATTERNS.items():
        if (fits := matches(texts, f"^(?:{pattern})$")).any():
            kinds[rows[fits]] = kind
            if kind == Kind.IPV6:
                kinds[rows[fits][_ipv6(texts.filter(from_numpy(fits)))[2]]] = Kind.NONE
            texts, rows = texts.filter(from_numpy(~fits)), rows[~fits]
    return kinds


def _plain(text: str) -> str:
    """The rarer spellings. A range becomes its two ends around a NUL, which no list can hold."""
    text = text.strip("'\"<>\xa0\u200b ")
    with suppress(ValueError):
        first, last = (ip_address(end.strip()) for end in text.split("-"))
        if first.version == last.version and int(first) <= int(last):
            return f"{first}\0{last}"
    if re.fullmatch(r"[\d.]+/[\d.]+|[0-9a-f]*:[0-9a-f:.]+(/\d+)?", text):
        with suppress(ValueError):
            return str(ip_network(text, strict=False) if "/" in text else ip_address(text))
    if not (parts := _PARTS.fullmatch(text)):
        return ""
    scheme, host, port, path = parts.groups()
    host = host.removeprefix("*").strip(".")
    with suppress(UnicodeError):
        host = host if host.isascii() else host.encode("idna").decode()
    if path in (None, "/"):  # all of a host, on any port
        return host.strip("[]")
    if not scheme and re.fullmatch(r"[\d.]+/[\d.]*", host + path):  # a network, misspelt
        return ""
    return f"{scheme or ANY_SCHEME}://{host}{port or ''}/{path.removeprefix('/')}"


def address_ranges(texts: pa.Array, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
    """The first and last address of each entry, as hosts."""
    if kind == Kind.RANGE:
        ends = _as_hosts(pack_addresses(pc.split_pattern(texts, "\0").flatten().to_pylist())[0])
        return ends[::2], ends[1::2]
    addresses, free_bits = _ipv4(texts) if kind == Kind.IPV4 else _ipv6(texts)[:2]
    masks = np.array([divmod((1 << bits) - 1, LOW_HALF + 1) for bits in range(129)], np.uint64)[free_bits]
    return addresses & ~masks, addresses | masks


def _ipv4(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    parts = pc.split_pattern(pc.replace_substring(texts, "/", "."), ".")
    numbers, counts = to_numpy(parts.flatten(), np.uint8, 0), to_numpy(pc.list_value_length(parts), np.int64, 0)
    starts, addresses = np.cumsum(counts) - counts, np.zeros((len(texts), 2), np.uint64)
    addresses[:, 1] = numbers[starts[:, None] + np.arange(4)].view(">u4")[:, 0] | np.uint64(IPV4_MAPPED)
    return addresses, np.where(counts == 5, 32 - numbers[starts + counts - 1], 0)


def _ipv6(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Addresses, the bits that their prefixes leave free, and the places of those that are none."""
    parts = pc.split_pattern(texts, "/")
    flat, counts = parts.flatten(), to_numpy(pc.list_value_length(parts), np.int64, 0)
    starts, free_bits = np.cumsum(counts) - counts, np.zeros(len(texts), np.int64)
    free_bits[counts == 2] = 128 - to_numpy(flat.take(from_numpy(starts[counts == 2] + 1)), np.int64, 0)
    packed, faulty = pack_addresses(flat.take(from_numpy(starts)).to_pylist())
    return _as_hosts(packed), free_bits, faulty


def _as_hosts(packed: bytes) -> np.ndarray:
    return np.frombuffer(packed, ">u8").astype(np.uint64).reshape(-1, 2)
