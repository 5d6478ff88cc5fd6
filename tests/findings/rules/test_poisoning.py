import numpy as np
import pytest

from nidscli.findings.identity import identities
from tests.findings.builders import flow, store_of
from tests.findings.rules.stated import event, statements, titles

ROUTER, DESK, ATTACKER, SPARE = "10.0.0.1", "10.0.0.20", "10.0.0.66", "10.0.0.3"
ROUTER_MAC, DESK_MAC, ATTACKER_MAC = "00:1b:17:00:00:01", "00:21:70:00:00:20", "08:00:27:00:00:66"


def arp(action, mac, address, to, at, count=1, every=2.0, sender=None):
    columns = {"service": "arp", "action": action, "mac": mac, "sender_mac": sender or mac, "address": address}
    return [event(at + number * every, address, to, **columns) for number in range(count)]


def exchange(mac, address, at):
    return arp("request", DESK_MAC, DESK, address, at) + arp("reply", mac, address, DESK, at + 0.001)


def in_order(events):
    return sorted(events, key=lambda one: one["time_ms"])


ORDINARY = exchange(ROUTER_MAC, ROUTER, 0)
ATTACKER_SPEAKS = arp("request", ATTACKER_MAC, ATTACKER, DESK, 10)
LIES = arp("reply", ATTACKER_MAC, ROUTER, DESK, 20, 5)
FORGED = {
    "replies to one victim": ORDINARY + ATTACKER_SPEAKS + LIES,
    "and the table put right at the end": ORDINARY
    + ATTACKER_SPEAKS
    + LIES
    + arp("reply", ROUTER_MAC, ROUTER, DESK, 40, 9, sender=ATTACKER_MAC),
    "announcements without end": ORDINARY + ATTACKER_SPEAKS + arp("reply", ATTACKER_MAC, ROUTER, "0.0.0.0", 20, 25),
    "each told that it is the other": ATTACKER_SPEAKS + LIES + arp("reply", ATTACKER_MAC, DESK, ROUTER, 20, 5),
    "a host that asks for what it claims": LIES[:1] + arp("request", ATTACKER_MAC, ATTACKER, ROUTER, 30),
}
SECOND_PORT, VIRTUAL = "00:1b:17:00:00:02", "00:00:5e:00:01:07"
HONEST = {
    "a failover and back": [
        *ORDINARY,
        *arp("request", SECOND_PORT, SPARE, DESK, 5),
        *arp("request", SECOND_PORT, ROUTER, ROUTER, 20, 10, 0.5),
        *exchange(SECOND_PORT, ROUTER, 60),
        *arp("reply", ROUTER_MAC, ROUTER, ROUTER, 90, 10, 0.5),
    ],
    "an address leased anew": ORDINARY + ATTACKER_SPEAKS + exchange(ATTACKER_MAC, ROUTER, 300),
    "proxy ARP": ATTACKER_SPEAKS
    + ORDINARY
    + [one for at in range(20, 200, 20) for one in exchange(ATTACKER_MAC, ROUTER, at)],
    "a team that balances its ports": arp("reply", ROUTER_MAC, ROUTER, SPARE, 0, 30)
    + arp("reply", SECOND_PORT, ROUTER, DESK, 1, 30),
    "a virtual router, seen one way": ORDINARY
    + arp("reply", VIRTUAL, ROUTER, DESK, 20, 9)
    + arp("reply", VIRTUAL, SPARE, DESK, 20, 9),
    "a wireless bridge": arp("reply", ROUTER_MAC, ROUTER, DESK, 20, 9)
    + arp("reply", ATTACKER_MAC, ROUTER, DESK, 20.001, 9)
    + ATTACKER_SPEAKS,
    "a router with two addresses, seen one way": arp("reply", ROUTER_MAC, ROUTER, DESK, 0, 9)
    + arp("reply", ROUTER_MAC, SPARE, DESK, 0, 9),
}


@pytest.mark.parametrize("name", FORGED)
def test_forged_arp(name):
    [statement] = statements(address=in_order(FORGED[name]))
    assert (statement.attack_class, statement.sources) == ("poisoning", (ATTACKER,))
    assert ROUTER in statement.targets and statement.filter == f"arp.src.hw_mac == {ATTACKER_MAC}"


def test_a_stolen_address_is_not_given_the_poisoners_mac():
    asks = arp("request", ATTACKER_MAC, ROUTER, DESK, 15)
    store = store_of([flow(ATTACKER, ROUTER, 443)], address=in_order(ORDINARY + ATTACKER_SPEAKS + asks + LIES))
    who = identities(store, np.ones(store.host_count, bool), [ROUTER, ATTACKER])
    assert (who[ROUTER].macs, who[ATTACKER].macs) == ([ROUTER_MAC], [ATTACKER_MAC])


def test_a_poisoner_without_an_address_is_named_by_its_mac():
    assert titles(address=ORDINARY + LIES + exchange(ROUTER_MAC, ROUTER, 50)) == [
        f"ARP poisoning: {ATTACKER_MAC} posed as {ROUTER}"
    ]


@pytest.mark.parametrize("name", HONEST)
def test_honest_arp(name):
    assert titles(address=in_order(HONEST[name])) == []


def answers(service, *names, every=10, address=ATTACKER):
    return [
        event(number * every, DESK, ATTACKER, service=service, query=name, rcode=0, answers=[address])
        for number, name in enumerate(names)
    ]


@pytest.mark.parametrize(
    ("given", "forged"),
    [
        (answers("llmnr", "fileshaare", "prinetr"), True),
        (answers("nbns", "A", "B", "C", "D"), True),
        (answers("mdns", "wpad.local"), True),
        (answers("llmnr", "nas", "NAS") + answers("nbns", "NAS", "WORKGROUP", "\1\2__MSBROWSE__\2"), False),
        (answers("llmnr", "monday-laptop", "tuesday-laptop", every=86_400), False),
        (answers("nbns", "A", "B", "C", "D", address=SPARE), False),
        (answers("dns", "wpad.corp.test"), False),
    ],
    ids=["two typos", "four names", "the proxy", "its own names", "a lease", "a WINS server", "DNS"],
)
def test_names(given, forged):
    assert titles(dns=given) == [f"Name poisoning: {ATTACKER} answered the look-ups of {DESK}"] * forged


def offer(at, server, router, resolvers):
    settings = {"routers": [router], "name_servers": resolvers, "address": DESK}
    return event(at, DESK, server, service="dhcp", action="offer", mac=DESK_MAC, **settings)


def test_a_second_dhcp_server_is_suspect_only_if_it_says_otherwise():
    usual = [offer(0, SPARE, ROUTER, [SPARE, ROUTER]), offer(600, SPARE, ROUTER, [SPARE, ROUTER])]
    [statement] = statements(address=[*usual, offer(600.5, ATTACKER, ROUTER, [ATTACKER])])
    assert (statement.sources, statement.targets) == ((ATTACKER,), (DESK,))
    assert titles(address=[*usual, offer(600.5, ATTACKER, ROUTER, [ROUTER, SPARE])]) == []
    assert titles(address=[*usual, offer(900, ATTACKER, ATTACKER, [ATTACKER])]) == []
