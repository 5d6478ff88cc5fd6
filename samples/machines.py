"""The office's machines. Outside hosts are in the ranges kept for documentation."""

from ipaddress import ip_address

LAN = "192.168.10."
DOMAIN = "office.internal"
GATEWAY, CONTROLLER, FILE_SERVER, COPIER, WEB_SERVER = (LAN + str(number) for number in (1, 2, 5, 40, 80))
# Each desk's name, and the account that works at it.
DESKS = {
    LAN + "21": ("IT-1", "helpdesk"),
    LAN + "22": ("RECEPTION-1", "reception"),
    LAN + "23": ("FINANCE-2", "payables"),
    LAN + "27": ("FINANCE-1", "payroll"),
    LAN + "31": ("SALES-1", "orders"),
    LAN + "34": ("SALES-2", "quotes"),
}
SERVERS = {CONTROLLER: f"dc1.{DOMAIN}", FILE_SERVER: f"files.{DOMAIN}", WEB_SERVER: f"web.{DOMAIN}"}


def is_inside(host):
    return host.startswith(LAN) or host == "0.0.0.0"


def is_windows(host):
    return host in DESKS or host == CONTROLLER


def is_group(host):
    return host in (LAN + "255", "255.255.255.255") or ip_address(host).is_multicast


def next_hop(host):
    return host if is_inside(host) else GATEWAY


def mac(host):
    if ip_address(host).is_multicast:
        return "01:00:5e:" + (int(ip_address(host)) & 0x7FFFFF).to_bytes(3).hex(":")
    if is_group(host):
        return "ff:ff:ff:ff:ff:ff"
    return f"02:00:00:00:0a:{ip_address(next_hop(host)).packed[-1]:02x}"
