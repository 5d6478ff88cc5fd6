"""Each time that a client turned to a destination: a flow, or each request or look-up in it.

One connection to a proxy or a resolver may carry requests for many names, and a beacon may keep its connection open.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_texts, matches
from nidscli.features.domains import LOCAL_SUFFIXES
from nidscli.features.protocols.names import Names
from nidscli.features.protocols.text import Texts
from nidscli.flows.matching import HostFinder
from nidscli.flows.naming import answered_hosts, plain_names
from nidscli.flows.table import FIRST_SEEN, MISSING
from nidscli.hunting.groups import numbered
from nidscli.store.memory import Store

_HTTP_PORT, _SQUID_PORT = 80, 3128
_NO_OUTSIDE_NAME = "^[^.]*$|(" + "|".join(suffix.replace(".", r"\.") for suffix in LOCAL_SUFFIXES) + ")$"


@dataclass(frozen=True, kw_only=True)
class Contacts:
    flow: np.ndarray
    time_ms: np.ndarray
    share: np.ndarray  # of its flow, whose bytes its contacts divide evenly
    texts: Texts  # the name that it called or asked for
    names: Names
    named: np.ndarray  # the name, and not the address, says where it went
    relayed: np.ndarray  # the flow's server is a proxy or a resolver
    is_lookup: np.ndarray
    only_claimed: np.ndarray  # the client's look-ups are in the input, and none gave its server's address


def find_contacts(store: Store, home: np.ndarray) -> Contacts:
    http, dns = store.events("http"), store.events("dns").where("service", ["dns"])
    http, dns = (events[events.numbers("flow") != MISSING] for events in (http, dns))
    http_flows, dns_flows = http.numbers("flow"), dns.numbers("flow")
    plain = np.ones(len(store), bool)
    plain[http_flows] = plain[dns_flows] = False
    plain_flows = np.flatnonzero(plain)
    flow = np.concatenate([plain_flows, http_flows, dns_flows])
    time_ms = np.concatenate([store.column(FIRST_SEEN, plain_flows), http.numbers("time_ms"), dns.numbers("time_ms")])
    is_lookup = np.arange(len(flow)) >= len(flow) - len(dns)

    server_names, server_name = store.coded("server_name")
    hosts, queries = Texts.of(plain_names(http.column("host"))), Texts.of(plain_names(dns.column("query")))
    values = pa.concat_arrays([from_texts(server_names), hosts.values, queries.values])
    in_requests = np.where(hosts.present, len(server_names) + hosts.index, server_name[http_flows])
    index = np.concatenate([server_name[plain_flows], in_requests, len(values) - len(queries.values) + queries.index])
    merged = Texts.of(values)
    texts = Texts(merged.values, merged.index[index])
    names = Names(texts)

    proxied = store.column("dst_port") == _SQUID_PORT
    whole_url = matches(http.column("uri"), "^https?://") & (http.numbers("dst_port") != _HTTP_PORT)
    proxied[http_flows[whole_url]] = proxied[http.where("method", ["CONNECT"]).numbers("flow")] = True
    relayed = names.present & (proxied[flow] | is_lookup)
    named = names.present & (relayed | ~np.append(home, False)[store.column("dst_ip", flow)])
    # A look-up is a destination of its own only if it led to no connection, as in a tunnel.
    called = numbered(store.column("src_ip", flow), names.domain)
    connected = np.bincount(called, names.present & ~is_lookup) > 0
    named &= ~(is_lookup & (connected[called] | names.popular | texts.matches(_NO_OUTSIDE_NAME, is_lookup)))
    return Contacts(
        flow=flow,
        time_ms=time_ms,
        share=1 / np.bincount(flow)[flow],
        texts=texts,
        names=names,
        named=named,
        relayed=relayed & named,
        is_lookup=is_lookup,
        only_claimed=_never_looked_up(store, dns_flows)[flow] & ~relayed,
    )


def _never_looked_up(store: Store, dns_flows: np.ndarray) -> np.ndarray:
    """For each flow."""
    asks, answered = np.zeros((2, store.host_count + 1), bool)
    if len(dns_flows):
        asks[store.column("src_ip", dns_flows)] = True
        answered[answered_hosts(store.event_tables()["dns"], HostFinder(store.hosts()))[1]] = True
    return asks[store.column("src_ip")] & ~answered[store.column("dst_ip")]
