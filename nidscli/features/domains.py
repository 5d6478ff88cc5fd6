"""A name's registered domain, and what public lists say of it. `python -m tools.domain_lists` writes the lists."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zlib import crc32

import numpy as np

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

LISTS_FILE = Path(__file__).with_name("domain_lists.npz")
ListName = Literal[
    "popular",  # registered domains among the most used ten or twenty thousand
    "known",  # and among the first million
    "dynamic",  # dynamic DNS, where anybody gets a name for any address
    "hosting",  # where anybody can publish under a trusted name
    "address_check",  # names that tell a host its public address
]
LOCAL_SUFFIXES = (".local", ".lan", ".home", ".localdomain", ".internal", ".corp", ".intranet", ".arpa")


def _suffixes_for(name: str) -> "PublicSuffixList":
    """Reading all rules would take a twentieth of a small scan, and encoding them for Punycode twice that."""
    top = (name := name.lower()).removesuffix(".").rpartition(".")[2]
    return _suffixes(None if top.startswith("xn--") else top if top in _rules() else "com", "xn--" in name)


@cache
def _suffixes(top_level: str | None, in_punycode: bool) -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(_rules()[top_level], accept_encoded_idn=in_punycode) if top_level else PublicSuffixList()


@cache
def _rules() -> dict[str, list[str]]:
    """By their top-level domain."""
    from publicsuffixlist import PSLFILE

    rules = defaultdict(list)
    for line in Path(PSLFILE).read_text("utf-8").split("\n"):
        if line and line[0] != "/":
            rules[line.rpartition(".")[2]].append(line)
    return dict(rules)


def registered_domain(name: str) -> str:
    """The part of a name that has one owner: `example.co.uk`, or `someone.duckdns.org`. In lower case."""
    return ("." in name and _suffixes_for(name).privatesuffix(name)) or name.lower().rstrip(".")


def is_local(domain: str) -> bool:
    """Whether a registered domain is a site's own, and not one of the internet's."""
    return (
        "." not in domain
        or domain.endswith(LOCAL_SUFFIXES)
        or _suffixes_for(domain).publicsuffix(domain, accept_unknown=False) is None
    )


def hashes(names: Iterable[str]) -> np.ndarray:
    return np.array([crc32(name.encode(errors="replace")) for name in names], np.uint32)


def is_listed(list_name: ListName, name_hashes: np.ndarray) -> np.ndarray:
    listed = stored(list_name)
    return listed.take(np.searchsorted(listed, name_hashes), mode="clip") == name_hashes


@cache
def stored(member: str) -> np.ndarray:
    with np.load(LISTS_FILE) as lists:
        return lists[member]
