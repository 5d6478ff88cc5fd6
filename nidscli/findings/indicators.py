"""What of a finding can go straight into a block list."""

import re
from collections import defaultdict
from collections.abc import Iterable
from ipaddress import ip_address, ip_network

import numpy as np

from nidscli.features.domains import hashes, is_listed, registered_domain
from nidscli.findings.facts.calling_out import bystanders, mail_servers, programs
from nidscli.findings.facts.names import asked_names, called_names, seeks_mail_servers, standing, tunnel_domains
from nidscli.findings.finding import MOST_LISTED, File, Indicators
from nidscli.findings.titles import FAINT
from nidscli.findings.traffic import Traffic
from nidscli.findings.triage import real_sources
from nidscli.flows.addresses import in_networks
from nidscli.protocols.redaction import MASK, redacted_uri
from nidscli.store.memory import Store

_NEVER = tuple(map(ip_network, ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8")))
# Public resolvers, which also answer over HTTPS, and the largest ranges of Cloudflare and Fastly.
_SHARED = tuple(
    map(
        ip_network,
        (
            *("1.1.1.0/24", "1.0.0.0/24", "8.8.8.8", "8.8.4.4", "9.9.9.0/24", "149.112.112.0/24", "208.67.216.0/21"),
            *("2606:4700::/32", "2001:4860:4860::/48", "2620:fe::/48", "2a04:4e40::/29"),
            *("104.16.0.0/13", "104.24.0.0/14", "172.64.0.0/13", "162.158.0.0/15", "188.114.96.0/20"),
            *("151.101.0.0/16", "199.232.0.0/16"),
        ),
    )
)
_CDN_HEADERS = re.compile(r"cf-ray|x-amz-cf-|x-cache|x-served-by|x-azure-ref|x-akamai|x-fastly")
_DOMAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.){1,126}[a-z][a-z0-9-]{1,62}")
_PATH = re.compile(r"/[!-~]{0,500}")
_MOST_URLS = 20
_BLOCKABLE = ("hosted", "unlisted", "invented")


def find_indicators(traffic: Traffic, files: list[File]) -> Indicators:
    if traffic.incident.confidence < FAINT:  # a lead that is most likely harmless must not be blocked
        return Indicators()
    stated = [one.indicators for one in traffic.incident.statements]
    if traffic.kind.calls_out:
        spared = _spared(traffic)
        addresses, domains, urls = _controllers(traffic, spared), _domains(traffic, spared), _urls(traffic, spared)
    else:
        sources = traffic.sources[:0] if traffic.incident.reflected or traffic.kind.on_link else real_sources(traffic)
        addresses, domains, urls = traffic.addresses(_outside(traffic, sources)[:MOST_LISTED]), [], []
    # What a compromised host fetched, or an attacker sent. The other way go the victim's own files.
    hostile = [file.sha256 for file in files if file.in_finding and file.upload != traffic.kind.calls_out]
    return Indicators(
        addresses=_listed(*(one.addresses for one in stated), addresses),
        domains=_listed(*(one.domains for one in stated), (name for name in domains if _DOMAIN.fullmatch(name))),
        urls=_listed((url for one in stated for url in one.urls if url not in map(str.lower, urls)), urls),
        sha256=_listed(*(one.sha256 for one in stated), hostile),
    )


def _listed(*sources: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(text for source in sources for text in source if text))[:MOST_LISTED]


def _outside(traffic: Traffic, hosts: np.ndarray) -> np.ndarray:
    if not len(hosts := hosts[~traffic.site.home[hosts]]):
        return hosts
    return hosts[~traffic.store.cached(_unblockable)[hosts]]


def _unblockable(store: Store) -> np.ndarray:
    return in_networks(store.hosts(), (*_NEVER, *_SHARED))


def _spared(traffic: Traffic) -> np.ndarray:
    """The targets that are no indicator, and whose names are none.

    A list that names a resolver or a proxy says nothing of what went through it.
    """
    providers = [host for host in mail_servers(traffic)[:MOST_LISTED].tolist() if _is_well_known(traffic, host)]
    by_address = [one for one in traffic.incident.statements if one.basis == "ioc" and not one.indicators.domains]
    listed = traffic.store.host_ids([address for one in by_address for address in one.targets])
    listed_relays = np.intersect1d(traffic.relays, listed) if traffic.incident.by_model else traffic.relays
    return np.concatenate([bystanders(traffic), np.array(providers, np.int64), listed_relays])


def _is_well_known(traffic: Traffic, host: int) -> bool:
    names = called_names(traffic, traffic.rows[traffic.incident.targets == host])
    return bool(is_listed("known", hashes(map(registered_domain, names))).any())


def _controllers(traffic: Traffic, spared: np.ndarray) -> list[str]:
    hosts = _outside(traffic, traffic.targets[~np.isin(traffic.targets, np.append(spared, traffic.relays))])
    hosts = hosts[:MOST_LISTED]
    return traffic.addresses(np.array([host for host in hosts.tolist() if not _is_shared(traffic, host)], np.int64))


def _is_shared(traffic: Traffic, host: int) -> bool:
    """Whether other sites are served from a named server's address, as far as the input shows."""
    store, (address,) = traffic.store, traffic.addresses(np.array([host]))
    if not (names := called_names(traffic, traffic.rows[traffic.incident.targets == host])):
        return False
    asked, standings = store.events("dns", src_ip=traffic.sources), set(map(standing, names))
    lookups = asked.where("query", names).values("answers")
    if "hosted" in standings or (
        "trusted" in standings and not _is_only_claimed(traffic, host, bool(asked and not lookups))
    ):
        return True
    answers: list[str] = next((answers for answers in lookups if answers and address in answers), [])
    domains = set(map(registered_domain, names))
    if any(_DOMAIN.fullmatch(answer.lower()) and registered_domain(answer) not in domains for answer in answers):
        return True  # an alias of somebody else's server
    http = store.events("http", dst_ip=np.array([host]))
    others = called_names(traffic, store.flows_to(np.array([host])))
    its_domains = set(map(registered_domain, called_names(traffic)[:MOST_LISTED]))
    return any(map(_CDN_HEADERS.search, http.tally("server_header_names"))) or any(
        registered_domain(name) not in its_domains for name in others
    )


def _is_only_claimed(traffic: Traffic, host: int, never_looked_up: bool) -> bool:
    """Malware may say that it calls a well-known site. A look-up may predate the input, so TLS must bear that out."""
    if not (tls := traffic.store.events("tls", dst_ip=np.array([host]))):
        return never_looked_up
    return bool((tls.numbers("self_signed") == 1).any() or (tls.numbers("sni_matches_cert") == 0).any())


def _domains(traffic: Traffic, spared: np.ndarray) -> list[str]:
    questions_count = not np.isin(traffic.relays, spared).any() and not seeks_mail_servers(traffic)
    spared = np.append(spared, _shared_at_home(traffic))
    names = called_names(traffic, traffic.rows[~np.isin(traffic.incident.targets, spared)])[:MOST_LISTED]
    names = [name for name in names if standing(name) in _BLOCKABLE]
    if not questions_count:
        return names
    if not (endings := tunnel_domains(traffic)):
        return names + [name for name in asked_names(traffic)[:MOST_LISTED] if standing(name) == "unlisted"]
    for ending in endings:
        domain = registered_domain(ending)
        whole = standing(domain) in ("unlisted", "invented") and not _has_other_uses(traffic.store, domain, ending)
        names += [domain] if whole else [ending] * (ending != domain)
    return names


def _shared_at_home(traffic: Traffic) -> np.ndarray:
    """The site's own servers among its targets: at home, and with callers besides. A relay's names are others'."""
    busy = traffic.store.load.received[traffic.targets] > traffic.target_flows
    return np.setdiff1d(traffic.targets[busy & traffic.site.home[traffic.targets]], traffic.relays)


def _has_other_uses(store: Store, domain: str, ending: str) -> bool:
    """Whether the input calls a name in the domain that is not under the tunnel's ending."""
    return any(not f".{name}".endswith(f".{ending}") for name in store.cached(_names_by_domain).get(domain, ()))


def _names_by_domain(store: Store) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in filter(None, store.coded("server_name")[0]):
        found[registered_domain(name)].append(name)
    return found


def _urls(traffic: Traffic, spared: np.ndarray) -> list[str]:
    """Without their queries, which change from call to call and may hold a secret."""
    http, urls = traffic.events("http"), dict[str, None]()
    http = http[~np.isin(http.numbers("flow"), traffic.rows[np.isin(traffic.incident.targets, spared)])]
    downloads = set(programs(traffic.events("file")).numbers("flow").tolist())
    for request in http[: 10 * MOST_LISTED].records("host", "uri", "flow", "dst_ip", "dst_port"):
        address = request["dst_ip"] or ""
        host = request["host"] or f"{f'[{address}]' if ':' in address else address}:{request['dst_port']}"
        path = re.sub(r"^https?://[^/]*|[?#].*", "", request["uri"] or "")
        host, name = host.lower().removesuffix(":80"), re.sub(r":\d+$", "", host.lower())
        if _PATH.fullmatch(path) and path != "/favicon.ico" and MASK not in redacted_uri(path):
            if _DOMAIN.fullmatch(name):
                blockable = standing(name) in _BLOCKABLE or (request["flow"] in downloads and path != "/")
            else:
                blockable = name.strip("[]") == address and not ip_address(address).is_private
            if blockable and len(urls) < _MOST_URLS:
                urls[f"http://{host}{path}"] = None
    return list(urls)
