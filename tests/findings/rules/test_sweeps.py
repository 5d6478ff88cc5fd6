import pytest

from tests.findings.rules.stated import event, titles
from tests.findings.rules.test_poisoning import ATTACKER, ATTACKER_MAC, DESK, DESK_MAC, arp, in_order


def sweep(count=250, at=0, every=0.01, answers=()):
    asked = [arp("request", ATTACKER_MAC, ATTACKER, f"10.0.0.{1 + n}", at + n * every)[0] for n in range(count)]
    return asked + [arp("reply", DESK_MAC, address, ATTACKER, at + 3)[0] for address in answers]


def test_a_sweep_by_arp_alone_is_a_scan():
    assert titles(address=in_order(sweep(answers=[DESK]))) == [f"ARP sweep of 250 addresses from {ATTACKER}"]


@pytest.mark.parametrize(
    "events",
    [
        sweep(40),
        sweep(every=30),
        sweep(answers=[f"10.0.0.{1 + n}" for n in range(240)]),
        sweep() + sweep(at=3600) + sweep(at=7200),
    ],
    ids=["a few", "over hours", "hosts that exist", "an hourly inventory"],
)
def test_ordinary_asking_is_left_alone(events):
    assert titles(address=in_order(events)) == []


def test_a_router_asks_for_others():
    passed_on = [event(0, f"198.51.100.{n}", DESK, mac=ATTACKER_MAC, ttl=50) for n in range(1, 5)]
    assert titles(address=sweep(), sender=passed_on) == []
