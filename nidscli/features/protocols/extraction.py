"""From the events of a table's flows to their protocol features."""

from collections.abc import Callable, Iterator

import numpy as np

from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.features.context import known_hosts
from nidscli.features.protocols import enterprise, servers
from nidscli.features.protocols.dialogue import dialogue_codes
from nidscli.features.protocols.dns import dns_codes
from nidscli.features.protocols.http import http_codes
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.features.protocols.tls import tls_codes
from nidscli.features.protocols.transactions import Codes, Transactions
from nidscli.flows.table import FlowTable
from nidscli.protocols.events import Events

_BY_EVENT_TYPE: dict[str, Callable[[Transactions], Codes]] = {
    "dns": dns_codes,
    "http": http_codes,
    "tls": tls_codes,
    "smb": enterprise.smb_codes,
    "rpc": enterprise.rpc_codes,
    "login": enterprise.login_codes,
    "file": enterprise.file_codes,
    "dialogue": dialogue_codes,
}


def protocol_codes(table: FlowTable, events: Events) -> np.ndarray:
    """For a table in time order whose sources are the clients."""
    matrix = np.zeros((len(table), len(PROTOCOL_FEATURES)), np.uint8)
    for rows, codes in _codes(table, events):
        for name, values in codes.items():
            found = np.flatnonzero(values)
            matrix[found if rows is None else rows[found], COLUMN_OF[name]] = values[found]
    return matrix


def _codes(table: FlowTable, events: Events) -> Iterator[tuple[np.ndarray | None, Codes]]:
    """Codes, each for some rows of the table or for all."""
    clients, served_by = known_hosts(table, "src_ip"), known_hosts(table, "dst_ip")
    is_question = np.zeros(len(table), bool)
    for event_type, measure in _BY_EVENT_TYPE.items():
        if event_type in events and len(transactions := Transactions(events[event_type], clients, served_by)):
            yield transactions.rows, measure(transactions)
            is_question[transactions.rows] |= event_type == "dns"
    yield None, servers.service_codes(table)
    yield None, servers.name_codes(table, clients, is_question)
    if "dns" in events:
        yield None, servers.lookup_codes(table, events["dns"], clients, is_question)
