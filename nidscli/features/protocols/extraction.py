"""From the events of a table's flows to their protocol features."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.features.context import known_hosts, run_jobs
from nidscli.features.protocols import enterprise, servers
from nidscli.features.protocols.dialogue import dialogue_codes
from nidscli.features.protocols.dns import dns_codes
from nidscli.features.protocols.http import http_codes
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.features.protocols.tls import tls_codes
from nidscli.features.protocols.transactions import Codes, Transactions
from nidscli.flows.events import flow_rows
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
    # Laid out by feature, so that those of a protocol that is absent take no memory.
    matrix = np.zeros((len(table), len(PROTOCOL_FEATURES)), np.uint8, order="F")
    clients, served_by = known_hosts(table, "src_ip"), known_hosts(table, "dst_ip")

    def write(codes: Codes, rows: np.ndarray | None = None) -> None:
        for name, values in codes.items():
            found = np.flatnonzero(values)
            matrix[:, COLUMN_OF[name]][found if rows is None else rows[found]] = values[found]

    def measure_events(event_type: str) -> None:
        if len(transactions := Transactions(events[event_type], clients, served_by)):
            write(_BY_EVENT_TYPE[event_type](transactions), transactions.rows)

    def measure_servers() -> None:
        is_question = np.zeros(len(table), bool)
        if "dns" in events:
            asking = flow_rows(events["dns"])
            is_question[asking[asking >= 0]] = True
            write(servers.lookup_codes(table, events["dns"], clients, is_question))
        write(servers.service_codes(table))
        write(servers.name_codes(table, clients, is_question))

    jobs = [partial(measure_events, event_type) for event_type in _BY_EVENT_TYPE if event_type in events]
    run_jobs([measure_servers, *jobs], len(table))
    return matrix
