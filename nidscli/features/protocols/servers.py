"""Features of a flow's server: what it speaks, and its name."""

import numpy as np

from nidscli.features.protocols.names import Names
from nidscli.features.protocols.text import Texts
from nidscli.features.protocols.transactions import Codes, Deferred, Mean
from nidscli.features.sliding import distinct_near, log_code
from nidscli.flows.table import FIRST_SEEN, FlowTable

_SPOKEN = {"http": "http", "tls": "tls|ssl|quic", "dns": "^dns$", "ssh": "ssh", "windows": "smb|rpc|ldap"}


def service_codes(table: FlowTable) -> Codes:
    service = Texts.of(table.text("service"))
    codes = {f"says_{name}": service.matches(pattern) for name, pattern in _SPOKEN.items()}
    return {**codes, "says_other": service.present & ~np.any(list(codes.values()), axis=0)}


def name_codes(table: FlowTable, clients: np.ndarray, is_question: np.ndarray) -> Codes:
    """The name in a DNS question is not that of the server which is asked."""
    if (column := table.text("server_name")).null_count == len(column):
        return {}
    texts = Texts.of(column).without(is_question)
    names = Names(texts)
    label, unlisted = names.label, names.unlisted
    named = np.flatnonzero(names.present)
    users = distinct_near(names.domain_key[named], table[FIRST_SEEN][named], clients[named], "12h")
    return {
        "has_name": names.present,
        "name_local": names.local,
        "name_popular": names.popular,
        "name_known": names.known,
        "name_unlisted": unlisted,
        "name_dynamic": names.dynamic,
        "name_hosted": names.hosted,
        "name_address_check": names.address_check,
        "name_resolver": texts.matches(r"(^|[.-])(dns|doh)\d*[.-]") & names.known,
        "name_novel_ending": names.novel_ending,
        "name_random": names.random,
        "name_surprise": np.minimum(label["cost"], 255) * unlisted,
        "name_length": log_code(label["length"]) * unlisted,
        "name_digits": log_code(label["digits"]) * unlisted,
        "name_is_domain": names.present & ~names.local & ~names.hosted & ~names.subdomain.present,
        "name_clients": Deferred(users, Mean(named, np.arange(len(named)), less_one=True)),
    }
