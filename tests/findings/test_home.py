from ipaddress import ip_network

import pytest

from nidscli.findings.home import inferred_networks
from nidscli.flows.addresses import PRIVATE_NETWORKS
from tests.findings.builders import PROBE, flow, scan_of, sessions, site_of, table_of

SERVER = "64.1.2.3"
STRANGERS = [f"{number}.7.7.7" for number in range(20, 32)]
VISITS = [flow(stranger, SERVER, 443, at) for at, stranger in enumerate(STRANGERS)]


def inferred(flows, stated=PRIVATE_NETWORKS, **events):
    return list(map(str, inferred_networks(site_of(table_of(flows), **events).store, stated)))


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        (VISITS, [f"{SERVER}/32"]),
        ([flow(f"64.1.2.{n}", far, 443) for n in (3, 4) for far in STRANGERS], ["64.1.2.0/24"]),
        ([flow("2a01:1:2:3::9", f"2a{n}:1::1", 443) for n in range(10, 22)], ["2a01:1:2:3::/64"]),
        (VISITS[:5], []),
        ([flow(far, SERVER, 443, **PROBE) for far in STRANGERS], []),  # forged
        ([flow(one, other, 443) for one in STRANGERS for other in STRANGERS if one != other], []),  # a backbone
        ([flow(f"10.{n}.0.1", SERVER, 443) for n in range(30)], []),  # a site that the whole office uses
        ([flow(SERVER, f"129.1.{n}.1", 3389) for n in range(30)], []),  # an outsider's sweep
    ],
    ids=range(8),
)
def test_the_sensors_own_side_is_inferred(flows, expected):
    assert inferred(flows) == expected


def test_a_host_on_the_link_is_at_home_unless_the_user_says_otherwise():
    claims = [{"service": "arp", "action": "request", "address": SERVER}]
    claims += [{"service": "arp", "action": "reply", "address": STRANGERS[0]}]
    assert inferred(VISITS[:1], address=claims) == [f"{SERVER}/32"]
    assert inferred(VISITS, [ip_network("10.0.0.0/8")], address=claims) == []


def test_a_public_server_is_the_affected_host_and_the_report_says_why(rule_model):
    scan = scan_of(rule_model, VISITS + sessions(STRANGERS[0], SERVER, 22, "bruteforce"))
    assert scan.findings[0].affected_hosts == [SERVER] and SERVER in scan.limits[-1]
