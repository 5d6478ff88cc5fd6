"""Which end is the client, when a capture starts in the middle of a conversation."""

from dataclasses import replace

import numpy as np

from nidscli.features.services import SERVER_PORT, server_likeness
from nidscli.flows.table import ACK, FIN, ICMP, ICMPV6, MISSING, PSH, RST, SYN, TCP, FlowTable

_OPPOSITE = {"src_": "dst_", "dst_": "src_", "src2dst_": "dst2src_", "dst2src_": "src2dst_"}


def began_at_server(table: FlowTable) -> np.ndarray:
    """Flows whose first packet came from the server. An unanswered or refused flow belongs to its sender."""
    sent, received = table["src2dst_tcp_flags"], table["dst2src_tcp_flags"]
    protocol, icmp_type = table["protocol"], table["icmp_type"]
    flagged = (protocol == TCP) & (sent != MISSING) & (received != MISSING)
    opened = flagged & (sent & SYN != 0) & ((received & SYN != 0) | (sent & ACK == 0))
    refused = flagged & (received & (SYN | PSH | FIN | RST) == RST) & (sent & PSH == 0)
    source, destination = server_likeness(table["src_port"]), server_likeness(table["dst_port"])
    by_port = np.where(protocol == TCP, source > destination, (source >= SERVER_PORT) & (destination < SERVER_PORT))
    echo_reply = ((protocol == ICMP) & (icmp_type == 0)) | ((protocol == ICMPV6) & (icmp_type == 129))
    return (table["dst2src_packets"] > 0) & ~opened & ~refused & (by_port | echo_reply)


def turn(table: FlowTable, rows: np.ndarray) -> FlowTable:
    """Swap the two ends of the flows in the mask `rows`."""
    if not rows.any():
        return table
    swapped = {
        opposite + name.removeprefix(prefix): name
        for name in table.columns
        for prefix, opposite in _OPPOSITE.items()
        if name.startswith(prefix)
    }
    swapped |= {other: name for name, other in swapped.items()}
    turned = {name: np.where(rows, table[other], table[name]) for name, other in swapped.items()}
    return replace(table, columns=table.columns | turned)
