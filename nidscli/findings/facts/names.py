"""The names that a compromised host asked for and called."""

from collections import defaultdict
from functools import lru_cache
from itertools import takewhile
from typing import Literal

import numpy as np

from nidscli.features.domains import LOCAL_SUFFIXES, hashes, is_listed, is_local, registered_domain
from nidscli.findings.facts.told import Told, first_of_each_value, some
from nidscli.findings.tallies import tally
from nidscli.findings.traffic import Traffic
from nidscli.text import amount, percent, size

_LEAST_NAMES, _LEAST_SHARE = 3, 0.2  # of a tunnel's domain, among the distinct names that were asked for
_SAMPLED_NAMES = 2000
_NO_SUCH_NAME, _MX = 3, 15
_RECORD_TYPES = {1: "A", 5: "CNAME", 10: "NULL", 15: "MX", 16: "TXT", 25: "KEY", 28: "AAAA", 33: "SRV"}


@lru_cache(4096)
def standing(name: str) -> Literal["local", "invented", "trusted", "hosted", "unlisted"]:
    """A trusted name is of a site that many use. A hosted one is somebody's own, on a shared server. An invented
    one is under no public ending, as a site's own may be, or a controller's under .bit.

    This errs towards trust, unlike the model's features of a name, since what is not trusted may be blocked.
    """
    domain = registered_domain(name)
    if is_local(domain):
        return "local" if "." not in domain or domain.endswith(LOCAL_SUFFIXES) else "invented"
    whole, registered, above = (hashes([text]) for text in (name, domain, domain.partition(".")[2]))
    if is_listed("address_check", whole)[0]:
        return "trusted"
    if is_listed("dynamic", registered)[0] or is_listed("dynamic", above)[0]:
        return "trusted" if name == domain and not is_listed("dynamic", above)[0] else "unlisted"
    if is_listed("popular", registered)[0] or is_listed("address_check", registered)[0]:
        return "trusted"
    if is_listed("hosting", registered)[0]:
        return "trusted" if name in (domain, f"www.{domain}") else "hosted"
    shared_parent = domain.count(".") > 1 and (is_listed("hosting", above)[0] or is_listed("popular", above)[0])
    return "hosted" if shared_parent else "unlisted"


def called_names(traffic: Traffic, rows: np.ndarray | None = None) -> list[str]:
    """The server names of its flows, or of some of them, commonest first. A resolver's own name is left out."""
    rows = traffic.rows if rows is None else rows
    names, codes = traffic.store.coded("server_name", rows[traffic.store.column("dst_port", rows) != 53])
    return [names[code] for code in tally(codes)[0].tolist() if names[code]]


def asked_names(traffic: Traffic) -> list[str]:
    names = traffic.events("dns").tally("query")
    return list(dict.fromkeys(name.lower().rstrip(".") for name in names))


def seeks_mail_servers(traffic: Traffic) -> bool:
    """A spam bot asks for the mail servers of its victims, and then for their addresses."""
    dns = traffic.events("dns")
    return bool(dns) and (dns.numbers("qtype") == _MX).mean() >= _LEAST_SHARE and not tunnel_domains(traffic)


def tunnel_domains(traffic: Traffic) -> list[str]:
    """The endings under which many different names were asked for, busiest first."""
    names, under = asked_names(traffic), defaultdict(list)
    names = names[:: len(names) // _SAMPLED_NAMES + 1]
    for name in names:
        under[registered_domain(name)].append(name.split(".")[::-1])
    busy = [labels for labels in under.values() if len(labels) >= max(_LEAST_NAMES, _LEAST_SHARE * len(names))]
    return [_common_ending(labels) for labels in sorted(busy, key=len, reverse=True)]


def _common_ending(reversed_names: list[list[str]]) -> str:
    shared = takewhile(lambda labels: len(set(labels)) == 1, zip(*reversed_names, strict=False))
    return ".".join([labels[0] for labels in shared][::-1])


def tell_questions(traffic: Traffic) -> Told:
    if not (dns := traffic.events("dns")) or not (names := asked_names(traffic)):
        return Told()
    if domains := tunnel_domains(traffic):
        endings = tuple(f".{domain}" for domain in domains)
        names = [name for name in names if name.endswith(endings)]
        carried = sum(len(name) - len(next(filter(name.endswith, endings))) for name in names)
        kinds, counts = tally(dns.numbers("qtype"))
        kind = _RECORD_TYPES.get(int(kinds[0])) if len(kinds) and 2 * counts[0] > len(dns) else None
        reason = (
            f"It asked for {amount(len(names), 'different name')} under {some(domains)}"
            f"{f', mostly as {kind} records' if kind else ''}. Those names carried {size(carried)} of text."
        )
        return Told([reason], [dns.where("query", set(names)) or dns])
    if len(names) <= _LEAST_NAMES and any(one.basis == "ioc" for one in traffic.incident.statements):
        return Told()  # the list's own reasons name them
    failed = (dns.numbers("rcode") == _NO_SUCH_NAME).mean()
    outcome = f" For {percent(failed)} of the questions there was no such name." if failed > 0.5 else ""
    if seeks_mail_servers(traffic):
        outcome = " It asked for their mail servers, as a spam bot does. Those names are not to be blocked."
    asked = f"{amount(len(names), 'different name')}, such as {some(names[:2])}" if names[3:] else some(names)
    return Told([f"It looked up {asked}.{outcome}"], [first_of_each_value(dns, "query")])
