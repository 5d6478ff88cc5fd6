"""Seeded tables in which few hosts meet often, at every time scale, so that each feature has something to count."""

from dataclasses import replace
from ipaddress import ip_address

import numpy as np

from nidscli.features.catalog import CONTEXT_INPUT
from nidscli.flows.addresses import pack_address
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, LAST_SEEN, PSH, RST, SYN, TCP, UDP, FlowTable
from tests.findings.builders import START_MS

ADDRESSES = ("10.0.0.1", "10.0.0.2", "10.0.1.3", "198.51.100.4", "2001:db8::5")


def random_table(seed, flows=150):
    rng = np.random.default_rng(seed)

    def among(*values):
        return rng.choice(values, flows)

    # Whole seconds, so that some flows tie and some lie on the very edge of a window.
    start = START_MS + 1000 * np.cumsum(among(*[0, 0, 1, 1, 2] * 4, 30, 60, 60, 1800, 3600, 20_000))
    client, port = among(0, 0, 0, 0, 1, 2, 3), among(53, 53, 135, 445, 443, 443, 443, 88, 9000)
    sent, received = among(1, 1, 1, 1, 3, 40), among(0, 0, 0, 1, 30)
    hosts = np.array([pack_address(ip_address(address)) for address in ADDRESSES], np.uint64)
    table = FlowTable(columns={}, hosts=hosts).with_columns(
        src_ip=client,
        dst_ip=(client + among(1, 1, 1, 2, 3, 4)) % len(hosts),
        src_port=among(123, 40_000, 40_001, 40_002, 50_000),
        dst_port=port,
        protocol=np.where(port == 53, UDP, TCP),
        src2dst_packets=sent,
        src2dst_bytes=sent * among(40, 40, 40, 60, 700),
        dst2src_packets=received,
        dst2src_bytes=received * among(40, 900),
        src2dst_tcp_flags=(port != 53) * among(SYN, SYN | ACK | PSH | FIN, ACK),
        dst2src_tcp_flags=(port != 53) * (received > 0) * among(RST | ACK, SYN | ACK | PSH, ACK),
        **{FIRST_SEEN: start, LAST_SEEN: start + among(0, 30, 2500, 400_000)},
    )
    return table.in_time_order()


def without(table, *names):
    return replace(table, columns={name: column for name, column in table.columns.items() if name not in names})


def by_name(features):
    return dict(zip((feature.name for feature in CONTEXT_INPUT), features.context().astype(int).T, strict=True))
