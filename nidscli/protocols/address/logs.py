"""Addresses from Zeek's dhcp.log and EVE's dhcp and arp events."""

import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_true, list_items
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, only

_GRANTS = ("offer", "ack")


def _given(addresses: pa.Array) -> pa.Array:
    """DHCP writes 0.0.0.0 for none."""
    unspecified = pa.Array.from_buffers(addresses.type, 1, [None, pa.py_buffer((0xFFFF << 32).to_bytes(16))])[0]
    return only(addresses, is_true(pc.not_equal(addresses, unspecified)))


def _zeek(rows: Rows, other: OtherLog) -> Made:
    """A row is a whole exchange. Before Zeek 2.6, it was only written for a lease."""
    ends = {"src_ip": ("src_ip", "client_addr"), "dst_ip": ("server_addr", "dst_ip")}
    rows = rows.having(**{end: pc.coalesce(*(rows[name] for name in names)) for end, names in ends.items()})
    leases = rows.where(rows.has("assigned_ip"))
    yield leases.events("address", service="dhcp", action="ack", mac=leases["mac"], address=leases["assigned_ip"])
    exchanges, kinds = list_items(rows["msg_types"])
    rows = rows.take(exchanges).having(action=pc.ascii_lower(kinds))
    claimed = pc.coalesce(rows["requested_addr"], _given(rows["client_addr"]))
    yield rows.events(
        "address",
        service="dhcp",
        action=rows["action"],
        mac=rows["mac"],
        address=pc.if_else(from_numpy(rows.among("action", _GRANTS)), rows["assigned_addr"], claimed),
        host_name=pc.coalesce(rows["host_name"], rows["client_fqdn"]),
    )


def _eve(rows: Rows, other: OtherLog) -> Made:
    rows = rows.turned(rows.among("dhcp/type", ["reply"]) & (rows.numbers("src_port") == 67))
    yield rows.events(
        "address",
        service="dhcp",
        action=rows["dhcp/dhcp_type"],
        mac=rows["dhcp/client_mac"],
        address=pc.coalesce(*(_given(rows[f"dhcp/{name}_ip"]) for name in ("assigned", "requested", "client"))),
        host_name=rows["dhcp/hostname"],
        routers=rows["dhcp/routers"],
        name_servers=rows["dhcp/dns_servers"],
    )


def _eve_arp(rows: Rows, other: OtherLog) -> Made:
    rows = rows.having(src_ip=rows["arp/src_ip"], dst_ip=rows["arp/dest_ip"])
    yield rows.events(
        "address", service="arp", action=rows["arp/opcode"], mac=rows["arp/src_mac"], address=rows["src_ip"]
    )


ZEEK = {
    "dhcp": Log(
        fields(
            text="mac host_name client_fqdn",
            texts="uids msg_types",
            address="client_addr server_addr requested_addr assigned_addr assigned_ip",
        ),
        _zeek,
        uids="uids",
    )
}
EVE = {
    "dhcp": Log(
        fields(
            "dhcp/",
            text="type dhcp_type client_mac hostname",
            texts="routers dns_servers",
            address="assigned_ip requested_ip client_ip",
        ),
        _eve,
    ),
    "arp": Log(fields("arp/", text="opcode src_mac", address="src_ip dest_ip"), _eve_arp),
}
