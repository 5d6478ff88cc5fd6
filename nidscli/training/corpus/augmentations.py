"""Augmentations: copies of a labelled table as another tool, attacker, site or sensor would have left it."""

import re
from dataclasses import replace

import numpy as np

from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.features.context import channel_keys, service_keys
from nidscli.features.orientation import turn
from nidscli.features.sliding import join_keys
from nidscli.flows.addresses import PRIVATE_NETWORKS, in_networks, is_ipv4
from nidscli.flows.labelled import is_attack
from nidscli.flows.table import (
    ACK,
    DIRECTIONS,
    FIRST_SEEN,
    LAST_SEEN,
    PACKET_STATISTICS,
    PSH,
    TCP,
    FlowTable,
    concatenate,
)
from nidscli.robustness.pinned import PINNED

# What each kind of source lacks.
_STATISTICS = tuple(f"{direction}_{name}" for direction in DIRECTIONS for name in PACKET_STATISTICS)
LACKING = {
    "capture": (),
    "netflow": _STATISTICS,  # a Zeek log has the same: its history gives the flags, and its ports the ICMP type
    "counts": (*_STATISTICS, "src2dst_tcp_flags", "dst2src_tcp_flags", "icmp_type", "icmp_code"),
}
_UNLOGGED = re.compile(
    r"says_unknown|http_(browser_headers|false_browser|few_\w+|no_accept|no_cache|custom_header|cookie|authorization"
    r"|encoded_post|login_post|uploads_script|multipart_post|mislabelled|cacheable)|tls_(no_alpn|hello_servers)"
)
_IS_LOGGED = np.array(
    [f.topic not in ("dialogue", "opening") and not _UNLOGGED.fullmatch(f.name) for f in PROTOCOL_FEATURES], np.uint8
)


def reduce_fields(table: FlowTable, view: str) -> FlowTable:
    return replace(table, columns={name: column for name, column in table.columns.items() if name not in LACKING[view]})


def as_logged(table: FlowTable) -> FlowTable:
    """With only those pinned protocol features that Zeek's usual logs give."""
    if PINNED not in table.own:
        return table
    rows = table.own[PINNED].tolist()
    logged = {row: (np.frombuffer(row, np.uint8) * _IS_LOGGED).tobytes() for row in set(rows) if row}
    return replace(table, own=table.own | {PINNED: np.array([logged.get(row) for row in rows], object)})


def shorten(table: FlowTable, flows: int, rng: np.random.Generator, attacks: np.ndarray | None = None) -> FlowTable:
    """A run of consecutive flows that holds some of the attack, if there is one, with only its own hosts.

    `attacks`, the attack's rows, saves finding them in a large table.
    """
    if len(table) <= flows:
        return table
    attacks = np.flatnonzero(is_attack(table)) if attacks is None else attacks
    middle = rng.choice(attacks) if len(attacks) else rng.integers(len(table))
    start = np.clip(middle - flows // 2, 0, len(table) - flows)
    part = table.take(slice(start, start + flows))
    used, numbers = np.unique([part["src_ip"], part["dst_ip"]], return_inverse=True)
    return replace(part, hosts=table.hosts[used]).with_columns(src_ip=numbers[0], dst_ip=numbers[1])


def isolate(table: FlowTable, rng: np.random.Generator) -> FlowTable:
    """What a capture filter would leave: two hosts, one service, or one service of two hosts."""
    channel = channel_keys(table)
    keys = (channel, join_keys(table["src_ip"], table["dst_ip"]), service_keys(table))[rng.integers(3)]
    interest = np.log1p(np.maximum(table["src2dst_packets"], 1)) ** 2 / np.sqrt(np.bincount(channel)[channel])
    return table.take(keys == keys[rng.choice(len(table), p=interest / interest.sum())])


def move_port(table: FlowTable, rows: np.ndarray, port: int) -> FlowTable:
    """The commonest server port of these rows becomes another."""
    ports = table["dst_port"]
    commonest = np.bincount(np.maximum(ports[rows], 0)).argmax()
    return table.with_columns(dst_port=np.where(rows & (ports == commonest) & (ports > 0), port, ports))


def make_public(table: FlowTable, hosts: np.ndarray, rng: np.random.Generator) -> FlowTable:
    """Move the private IPv4 addresses among these host numbers into one public /8."""
    chosen = np.zeros(len(table.hosts), bool)
    chosen[hosts] = True
    chosen &= is_ipv4(table.hosts) & in_networks(table.hosts, PRIVATE_NETWORKS)
    addresses = table.hosts.copy()
    addresses[chosen, 1] = addresses[chosen, 1] & ~np.uint64(255 << 24) | np.uint64(rng.integers(11, 100) << 24)
    return replace(table, hosts=addresses)


def merge(table: FlowTable, background: FlowTable, rng: np.random.Generator, share_host: bool) -> FlowTable:
    """Both at the same time and, if asked, with a busy private host of `table` being one of the background's."""
    attack = is_attack(table)
    anchor = table[FIRST_SEEN][rng.choice(np.flatnonzero(attack | ~attack.any()))]
    shift = anchor - rng.choice(background[FIRST_SEEN]) + rng.integers(-2000, 2000)
    background = background.with_columns(**{name: background[name] + shift for name in (FIRST_SEEN, LAST_SEEN)})
    ours, theirs = _busy_private_host(table, rng), _busy_private_host(background, rng)
    if share_host and ours is not None and theirs is not None:
        addresses = background.hosts.copy()
        addresses[addresses[:, 1] >> np.uint64(8) == theirs >> np.uint64(8), 1] ^= ours ^ theirs
        background = replace(background, hosts=addresses)
    return concatenate([table, background]).in_time_order()


def precede(table: FlowTable, scan: FlowTable, pause_ms: int, rng: np.random.Generator, from_server: bool) -> FlowTable:
    """`scan`, between the two hosts of one of the attack's flows, and over before the attack begins."""
    attack = table.take(is_attack(table))
    row, shift = rng.integers(len(attack)), attack[FIRST_SEEN].min() - scan[FIRST_SEEN].max() - pause_ms
    scanner, target = (attack[end][row] for end in (("dst_ip", "src_ip") if from_server else ("src_ip", "dst_ip")))
    scan = replace(scan, hosts=table.hosts).with_columns(
        src_ip=np.full(len(scan), scanner),
        dst_ip=np.full(len(scan), target),
        **{name: scan[name] + shift for name in (FIRST_SEEN, LAST_SEEN)},
    )
    return concatenate([scan, table]).in_time_order()


def _busy_private_host(table: FlowTable, rng: np.random.Generator) -> np.uint64 | None:
    ends = np.concatenate([table["src_ip"], table["dst_ip"]])
    ends = ends[(is_ipv4(table.hosts) & in_networks(table.hosts, PRIVATE_NETWORKS))[ends]]
    return table.hosts[rng.choice(ends), 1] if len(ends) else None


def one_way(table: FlowTable, answers: np.ndarray) -> FlowTable:
    """A sensor that sees one direction: the server's for the rows in the mask `answers`, else the client's."""
    table = turn(table, answers)
    unseen = {name: np.zeros(len(table)) for name in table.columns if name.startswith("dst2src_")}
    return table.with_columns(**unseen).take(table["src2dst_packets"] > 0)


def totals_only(table: FlowTable) -> FlowTable:
    """As a log with one count of packets and bytes for both directions is read."""
    packets, size = (table[f"src2dst_{count}"] + table[f"dst2src_{count}"] for count in ("packets", "bytes"))
    answers = np.where(table["dst2src_packets"] > 0, packets // 2, 0)
    answered = size * answers // np.maximum(packets, 1)
    return reduce_fields(table, "netflow").with_columns(
        src2dst_packets=packets - answers,
        dst2src_packets=answers,
        src2dst_bytes=size - answered,
        dst2src_bytes=answered,
        estimated_split=np.full(len(table), 2),
    )


def sample_packets(table: FlowTable, rate: int, rng: np.random.Generator) -> FlowTable:
    """As sampled NetFlow would show a site with so much more of the same traffic that each flow here is still seen."""
    sent, received = np.maximum(table["src2dst_packets"], 0), np.maximum(table["dst2src_packets"], 0)
    table = one_way(
        reduce_fields(table, "netflow"), ~is_attack(table) & (rng.random(len(table)) * (sent + received) > sent)
    )
    packets, flags = table["src2dst_packets"], table["src2dst_tcp_flags"]
    seen = 1 + rng.binomial(packets - 1, 1 / rate)
    established = (table["protocol"] == TCP) & (rng.random(len(table)) * packets > 1) & (flags & PSH != 0)
    size = table["src2dst_bytes"] / packets
    size = np.where(established, np.where(rng.random(len(table)) < 0.4, 52, np.minimum(size * 1.6, 1500)), size)
    return table.with_columns(
        src2dst_packets=seen,
        src2dst_bytes=seen * size,
        src2dst_tcp_flags=np.where(established, ACK | PSH * (size > 52) * rng.integers(2, size=len(table)), flags),
        sampling_rate=np.full(len(table), rate),
        **{LAST_SEEN: table[FIRST_SEEN] + table.duration_ms * (seen - 1) / (seen + 1)},
    )
