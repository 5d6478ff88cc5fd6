"""Features of a flow's server: what it speaks, its name, and the look-up that led to it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import to_numpy
from nidscli.features.protocols.names import Names
from nidscli.features.protocols.text import Texts
from nidscli.features.protocols.transactions import Codes, less_one
from nidscli.features.sliding import distinct_near, follows_mark, log_code
from nidscli.flows.naming import leading_lookups
from nidscli.flows.table import FIRST_SEEN, TCP, FlowTable

_SPOKEN = {"http": "http", "tls": "tls|ssl|quic", "dns": "^dns$", "ssh": "ssh", "windows": "smb|rpc|ldap"}
_REMEMBERED_MS = 3_600_000  # a client whose questions were seen this lately would have shown the one for this server


def service_codes(table: FlowTable) -> Codes:
    service = Texts.of(table.text("service"))
    codes = {f"says_{name}": service.matches(pattern) for name, pattern in _SPOKEN.items()}
    return codes | {"says_other": service.present & ~np.any(list(codes.values()), axis=0)}


def name_codes(table: FlowTable, clients: np.ndarray, is_question: np.ndarray) -> Codes:
    """The name in a DNS question is not that of the server which is asked."""
    if (column := table.text("server_name")).null_count == len(column):
        return {}
    texts = Texts.of(column).without(is_question)
    names = Names(texts)
    label, unlisted = names.label, names.unlisted
    users = distinct_near(names.domain, table[FIRST_SEEN], clients, "12h")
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
        "name_clients": less_one(users) * names.present,
    }


def lookup_codes(table: FlowTable, dns: pa.Table, clients: np.ndarray, is_question: np.ndarray) -> Codes:
    lookup = leading_lookups(table, dns)
    led = (lookup >= 0) & ~is_question
    answers = dns["answers"].combine_chunks()
    counts = to_numpy(pc.list_value_length(answers), np.int32, 0)
    aliased = np.zeros(len(dns), bool)
    is_alias = Texts.of(pc.list_flatten(answers)).matches(r"\.[a-zA-Z]+\.?$")
    aliased[to_numpy(pc.list_parent_indices(answers), np.int64, 0)[is_alias]] = True
    asked_in = to_numpy(dns["flow"].combine_chunks(), np.int64, -1)[lookup[led]]
    used = np.zeros(len(table), bool)
    used[asked_in[asked_in >= 0]] = True
    was_heard = follows_mark(clients, table[FIRST_SEEN], is_question.view(np.uint8), _REMEMBERED_MS).view(bool)
    return {
        "looked_up": led,
        "not_looked_up": ~led & was_heard & (table["protocol"] == TCP),
        "name_aliased": led & aliased[lookup],
        "name_addresses": log_code(counts[lookup]) * led,
        "dns_used": used,
    }
