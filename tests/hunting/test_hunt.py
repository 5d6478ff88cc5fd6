import numpy as np
import pytest

from nidscli.errors import NidsError
from nidscli.findings.pipeline import ScanSettings
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import open_inputs
from nidscli.flows.table import ACK, PSH, UDP
from nidscli.hunting.hunt import hunt
from nidscli.hunting.survey import survey_inputs
from nidscli.progress import no_progress
from tests.findings.builders import START_MS, port_scan
from tests.hunting.builders import DESK, PROXY, RESOLVER, call, survey_of

HOURS = 4 * 3600
CONTROLLER, IMPLANT = "203.0.113.9", "qzvkrtw.net"
TICKS = np.arange(5, HOURS, 300.0)


def jittered(period=60, jitter=0.3, seed=0):
    times = np.cumsum(np.random.default_rng(seed).uniform(1 - jitter, 1 + jitter, HOURS // period) * period)
    return times[times < HOURS]


def office():
    """All that keeps better time than a beacon, and some browsing."""
    flows, random = [], np.random.default_rng(1)
    for number in range(1, 9):
        desk = f"10.0.0.{number}"
        flows += [call(desk, f"192.0.2.{number}", 123, at, protocol=UDP) for at in TICKS]
        flows += [call(desk, "198.51.100.1", 443, at, "updates.smallvendor-zq.com") for at in TICKS]
        flows += [call(desk, "198.51.100.2", 443, at, f"sync{number}.microsoft.com") for at in TICKS]
        flows += [call("10.0.0.200", desk, 9100, at + number) for at in TICKS]
        flows += [call(desk, "198.51.100.3", 443, at, f"blog{number}-zq.org") for at in random.uniform(0, HOURS, 40)]
    return flows


def top(flows, by, hosts=(), **events):
    return hunt(survey_of(office() + flows, **events), by, hosts, 20)[0]


@pytest.mark.parametrize(("period", "jitter"), [(60, 0), (60, 0.3), (60, 0.5), (5, 0.2), (1200, 0.05)])
def test_a_beacon_comes_before_time_servers_updates_and_monitors(period, jitter):
    first, second, *_ = top([call(DESK, CONTROLLER, 443, at) for at in jittered(period, jitter)], "beacon")
    assert (first.src_ip, first.dst_ip) == (DESK, CONTROLLER)
    assert first.beacon > 1.5 * second.beacon
    assert first.period_ms == pytest.approx(period * 1000, rel=0.1)
    assert first.jitter == pytest.approx(jitter, abs=0.06)


def test_bursts_missed_beats_and_a_long_sleep_leave_the_period():
    beats = [at for number, at in enumerate(jittered(jitter=0.1)) if number % 11 and not 5000 < at < 9000]
    (first, *_) = top([call(DESK, CONTROLLER, 80, at + delay) for at in beats for delay in (0, 2, 3)], "beacon")
    assert (first.dst_ip, first.period_ms) == (CONTROLLER, pytest.approx(60_000, rel=0.1))


def test_one_name_on_rotating_addresses():
    (first, *_) = top(
        [call(DESK, f"203.0.113.{n % 100}", 443, at, IMPLANT) for n, at in enumerate(jittered())], "beacon"
    )
    assert (first.server_name, first.dst_count, len(first.dst_ips)) == (IMPLANT, 100, 10)


def test_rotating_names_on_one_address():
    (first, *_) = top([call(DESK, CONTROLLER, 443, at, f"zq{n}x.net") for n, at in enumerate(jittered())], "beacon")
    assert (first.dst_ip, first.name_count) == (CONTROLLER, len(jittered()))


def test_requests_amid_others_in_one_connection_to_a_proxy():
    def requests(table):
        (row,) = np.flatnonzero(table["dst_port"] == 8080).tolist()
        times = [(at, IMPLANT) for at in jittered()]
        times += [(at, "news-zq.org") for at in np.random.default_rng(2).uniform(0, HOURS, 900)]
        made = [
            {"time_ms": START_MS + int(at * 1000), "host": host, "uri": f"http://{host}/"} for at, host in sorted(times)
        ]
        return {"http": [{"flow": row, "method": "GET"} | request for request in made]}

    (first, *_) = top([call(DESK, PROXY, 8080, 0, lasts=HOURS)], "beacon", events=requests)
    assert (first.server_name, first.dst_ip, first.relayed, first.flows) == (IMPLANT, PROXY, True, 1)


def test_look_ups_that_lead_to_no_connection():
    def lookups(table):
        rows = np.flatnonzero(table["dst_port"] == 53).tolist()
        return {"dns": [{"flow": row, "service": "dns", "query": f"x{row}.{IMPLANT}"} for row in rows]}

    (first, *_) = top([call(DESK, RESOLVER, 53, at, protocol=UDP) for at in jittered()], "beacon", events=lookups)
    assert (first.domain, first.dst_ip, first.relayed) == (IMPLANT, RESOLVER, True)


def test_a_popular_name_that_was_never_looked_up_excuses_little():
    def lookup(answer):
        def events(table):
            (row,) = np.flatnonzero(table["dst_port"] == 53).tolist()
            return {"dns": [{"flow": row, "service": "dns", "query": "www.amazon.com", "answers": [answer]}]}

        return events

    flows = [call(DESK, RESOLVER, 53, 0), *(call(DESK, CONTROLLER, 80, at, "www.amazon.com") for at in jittered())]
    assert top(flows, "beacon", events=lookup("198.51.100.99"))[0].dst_ip == CONTROLLER
    assert top(flows, "beacon", events=lookup(CONTROLLER))[0].dst_ip != CONTROLLER


def test_a_connection_cut_by_timeouts_is_long_and_no_beacon():
    later = {"src2dst_tcp_flags": ACK | PSH, "dst2src_tcp_flags": ACK | PSH}
    pieces = [call(DESK, CONTROLLER, 4444, n * 1800, lasts=1790, src_port=5000, **later if n else {}) for n in range(8)]
    reopened = [call(DESK, "203.0.113.10", 80, n * 1800, lasts=1790, src_port=5000) for n in range(8)]
    first, second, *_ = top(pieces + reopened, "duration")
    assert (first.dst_ip, first.duration_ms, second.duration_ms) == (CONTROLLER, HOURS * 1000 - 10_000, 1_790_000)
    assert first.beacon == 0


def test_an_upload_is_not_a_downloads_acks_or_a_backup_at_home():
    upload = call(DESK, CONTROLLER, 443, 9, src2dst_bytes=5_000_000, src2dst_packets=4000)
    download = call(DESK, "203.0.113.10", 443, 9, src2dst_bytes=52_000_500, src2dst_packets=1_000_000)
    backup = call(DESK, "10.0.0.99", 445, 9, src2dst_bytes=900_000_000)
    (first, *_) = top([upload, download, backup], "upload")
    assert (first.dst_ip, first.upload) == (CONTROLLER, 5_000_000 - 52 * 4000)


def test_rare_destinations_come_before_shared_popular_and_unanswered_ones():
    found = top([call(DESK, CONTROLLER, 443, 9), *port_scan(target="203.0.113.10", label="")], "rarity")
    assert {one.server_name or one.dst_ip for one in found[:9]} == {
        CONTROLLER,
        *(f"blog{n}-zq.org" for n in range(1, 9)),
    }


def test_choosing_a_host_keeps_the_others_as_context():
    assert {(one.src_ip, one.clients) for one in top([], "rarity", ["smallvendor-zq.com"])} == {
        (f"10.0.0.{number}", 8) for number in range(1, 9)
    }
    assert all(DESK in (one.src_ip, one.dst_ip) for one in top([], "rarity", [DESK]))
    with pytest.raises(NidsError, match="no host"):
        top([], "rarity", ["10.9.9.9"])


@pytest.mark.parametrize("kind", ["steady", "jitter", "slow", "proxy"])
def test_the_beacons_of_bug_reports(shared, kind):
    read = open_inputs([str(shared / f"cases/traffic/beacon-{kind}.pcap.gz")], ReadOptions(meter="compiled"))
    (first, *_), _ = hunt(survey_inputs(read, ScanSettings(), False, no_progress), "beacon", [], 3)
    assert (first.beacon > 0.9, first.contacts > 40, first.relayed) == (True, True, kind == "proxy")
