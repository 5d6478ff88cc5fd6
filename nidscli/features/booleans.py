"""What is simply true or false of one flow: the BOOLEAN_FEATURES of the catalog."""

import numpy as np

from nidscli.features.catalog import BOOLEAN_FEATURES, FLAG_NAMES
from nidscli.features.services import SERVER_PORT, SERVICE, server_likeness, service_of
from nidscli.flows.addresses import GROUP_NETWORKS, PRIVATE_NETWORKS, in_networks, is_ipv4
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, MISSING, PSH, SYN, TCP, UDP, FlowTable

_LARGEST_BARE_TCP = 64  # an IPv4 SYN with every usual option
_BIT = {feature.name: bit for bit, feature in enumerate(BOOLEAN_FEATURES)}


def subnets(hosts: np.ndarray) -> np.ndarray:
    """A key for each host's /24 or /64."""
    return np.where(is_ipv4(hosts), hosts[:, 1] >> np.uint64(8), hosts[:, 0]).view(np.int64)


def is_set(booleans: np.ndarray, name: str) -> np.ndarray:
    byte, bit = divmod(_BIT[name], 8)
    return booleans[byte] >> bit & 1


def boolean_features(table: FlowTable) -> np.ndarray:
    """Bytes of shape [8, flows], with one bit for each feature."""
    packed = np.zeros((8, len(table)), np.uint8)
    for describe in (_service_booleans, _location_booleans, _outcome_booleans):
        for name, truth in describe(table).items():
            byte, bit = divmod(_BIT[name], 8)
            packed[byte] |= truth.view(np.uint8) << bit
    return packed


def _service_booleans(table: FlowTable) -> dict[str, np.ndarray]:
    protocol, kind = table["protocol"], table["icmp_type"]
    icmp4, icmp6 = protocol == ICMP, protocol == ICMPV6
    service = service_of(table["dst_port"])
    return {
        "tcp": protocol == TCP,
        "udp": protocol == UDP,
        "icmp": icmp4 | icmp6,
        "icmp_echo": (icmp4 & ((kind == 0) | (kind == 8))) | (icmp6 & ((kind == 128) | (kind == 129))),
        "icmp_error": (icmp4 & ((kind == 3) | (kind == 5) | (kind == 11))) | (icmp6 & (kind >= 1) & (kind <= 4)),
        **{f"to_{name}": service == number for name, number in SERVICE.items()},
        "from_service_port": server_likeness(table["src_port"]) >= SERVER_PORT,
        "from_high_port": service_of(table["src_port"]) == SERVICE["dynamic_port"],
        "same_ports": (table["src_port"] == table["dst_port"]) & (table["src_port"] > 0),
        "sampled": table["sampling_rate"] > 1,
        "split_unknown": table["estimated_split"] == 2,
        "no_times": table[FIRST_SEEN] == MISSING,
    }


def _location_booleans(table: FlowTable) -> dict[str, np.ndarray]:
    hosts, client, server = table.hosts, table["src_ip"], table["dst_ip"]
    if not len(hosts):
        return {}
    known = (client != MISSING) & (server != MISSING)
    private, subnet, ipv4 = in_networks(hosts, PRIVATE_NETWORKS), subnets(hosts), is_ipv4(hosts)
    group = in_networks(hosts, GROUP_NETWORKS)
    broadcast = ipv4 & (hosts[:, 1] & np.uint64(255) == 255)
    same_subnet = known & (subnet[client] == subnet[server])
    return {
        "client_private": known & private[client],
        "server_private": known & private[server],
        "same_subnet": same_subnet,
        "to_group": known & (group[server] | (broadcast[server] & same_subnet & (table["protocol"] == UDP))),
        "ipv6": known & ~ipv4[server],
    }


def _outcome_booleans(table: FlowTable) -> dict[str, np.ndarray]:
    tcp = table["protocol"] == TCP
    sent, received = table["src2dst_tcp_flags"], table["dst2src_tcp_flags"]
    flags = {"client": np.where(tcp & (sent > 0), sent, 0), "server": np.where(tcp & (received > 0), received, 0)}
    answers, packets = table["dst2src_packets"], table["src2dst_packets"]
    ipv6_extra = np.where(np.append(is_ipv4(table.hosts), True), 0, 20).astype(np.int8)[table["src_ip"]]
    bare = _LARGEST_BARE_TCP + ipv6_extra
    counted = (packets > 0) & (table["src2dst_bytes"] != MISSING)
    empty = tcp & counted & (table["src2dst_bytes"] <= packets * bare) & (flags["client"] & PSH == 0)
    empty &= (table["dst2src_bytes"] <= answers * bare) | (packets <= 5)
    refused = empty & (answers <= packets) & (packets <= 4) & (flags["server"] & (SYN | PSH) == 0)
    refused &= table["dst2src_bytes"] <= answers * (bare - 18)  # a reset carries no options
    return {
        **{f"{end}_{name}": seen >> bit & 1 != 0 for end, seen in flags.items() for bit, name in enumerate(FLAG_NAMES)},
        "no_flags": tcp & (sent == MISSING),
        "unanswered": answers == 0,
        "failed": (answers == 0) | refused,
        "empty": empty,
        "even_sizes": (packets > 2) & (table["src2dst_bytes"] % np.maximum(packets, 1) == 0),
        "outanswered": counted & (answers > packets),
        "mirrored": counted & (answers > 0) & (table["src2dst_bytes"] * answers == table["dst2src_bytes"] * packets),
    }
