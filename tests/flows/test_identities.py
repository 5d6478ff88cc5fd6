import numpy as np

from nidscli.flows.identities import Identity, host_identities, hosts_named
from tests.flows.event_builders import CLIENT, OTHER, SERVER, event, event_tables, lookup, packed

ROUTER, FAR = "10.0.0.1", "10.9.0.9"
HOSTS = [CLIENT, OTHER, SERVER, ROUTER, FAR]
HOST_ROWS = np.frombuffer(b"".join(map(packed, HOSTS)), ">u8").astype(np.uint64).reshape(-1, 2)
MAC, OTHER_MAC, ROUTER_MAC = "02:00:00:00:00:05", "02:00:00:00:00:06", "02:00:00:00:00:01"


def known(kind, *rows):
    found = host_identities(event_tables(rows), HOST_ROWS)
    listed = {HOSTS[row]: [one.value for one in identities if one.kind == kind] for row, identities in found.items()}
    return {host: values for host, values in listed.items() if values}


def arp(action, mac, address):
    return event("address", 0, service="arp", action=action, mac=mac, address=address)


def login(user, success, client=CLIENT, **columns):
    return event("login", 0, service="kerberos", user=user, success=success, src_ip=client, **columns)


def test_a_routers_address_is_not_that_of_the_hosts_behind_it():
    by_proxy = [arp("request", ROUTER_MAC, ROUTER), arp("reply", ROUTER_MAC, FAR), arp("reply", MAC, CLIENT)]
    assert known("mac", *by_proxy) == {ROUTER: [ROUTER_MAC], CLIENT: [MAC]}
    own = event("sender", 0, src_ip=CLIENT, mac=MAC, ttl=128)
    routers = [event("sender", 0, src_ip=host, mac=ROUTER_MAC, ttl=ttl) for host, ttl in ((FAR, 63), (ROUTER, 64))]
    assert known("mac", own, *routers) == {CLIENT: [MAC], ROUTER: [ROUTER_MAC]}
    assert known("mac", event("sender", 0, src_ip=SERVER, mac=ROUTER_MAC, ttl=128)) == {}
    assert known("mac", *(event("sender", 0, src_ip=host, mac=ROUTER_MAC, ttl=64) for host in (SERVER, FAR))) == {}


def test_a_name_follows_its_client_to_the_address_that_it_is_given():
    def dhcp(time_ms, action, mac, address, name=None):
        return event("address", time_ms, service="dhcp", action=action, mac=mac, address=address, host_name=name)

    rows = [dhcp(1, "request", MAC, FAR, "PC1"), dhcp(2, "nak", MAC, None), dhcp(3, "ack", MAC, CLIENT)]
    rows += [dhcp(4, "request", OTHER_MAC, OTHER, "pc2"), dhcp(9, "ack", MAC, CLIENT)]
    assert known("name", *rows) == {CLIENT: ["pc1"], OTHER: ["pc2"]}
    assert host_identities(event_tables(rows), HOST_ROWS)[0][0] == Identity("mac", MAC, "dhcp", 3, 9, 2)


def test_a_user_is_a_person_who_got_in():
    rows = [login("PC1$", True), login("ann", True), login("ANN", True), login("guessed", False), login("", True)]
    rows += [login("unsure", None), login("bob", None, OTHER, host_name="PC2")]
    rows += [event("login", 0, service="ftp", user="drop", success=True)]
    assert known("user", *rows) == {CLIENT: ["ann"], OTHER: ["bob"]}
    assert known("name", *rows) == {CLIENT: ["pc1"], OTHER: ["pc2"]}


def test_a_workgroup_is_no_hosts_name():
    claims = [("corp", CLIENT), ("corp", OTHER), ("workgroup", CLIENT), ("pc1", CLIENT)]
    rows = [event("dns", 0, service="nbns", query=name, answers=[host]) for name, host in claims]
    assert known("name", *rows) == {CLIENT: ["pc1"]}


def test_names_from_look_ups_find_their_hosts():
    rows = [lookup(0, "a.example", "b.example", SERVER), lookup(1, "6.0.0.10.in-addr.arpa", "pc2.corp.example")]
    assert known("name", *rows) == {SERVER: ["a.example"], OTHER: ["pc2.corp.example"]}
    found = [hosts_named(event_tables(rows), HOST_ROWS, name).tolist() for name in ("PC2", "a.example.", "pc")]
    assert found == [[1], [2], []]
