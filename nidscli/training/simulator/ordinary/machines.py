"""Programs that poll, report and announce themselves."""

import numpy as np

from nidscli.flows.table import ICMP, TCP, UDP
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, IGNORED, MIDSTREAM, REFUSED, RESET
from nidscli.training.simulator.ordinary.internet import lookups
from nidscli.training.simulator.payloads import dns, services, web
from nidscli.training.simulator.stage import HOUR, MINUTE, SECOND, Act, Stage


def _rounds_of(s: Stage, targets: np.ndarray, gap: float, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Start times and targets of a poller that visits each target once a round."""
    offsets = s.rng.uniform(0, gap * s.pick(0.01, 1), len(targets))
    return (s.every(gap, rounds, 0.01)[:, None] + offsets).ravel(), np.tile(targets, rounds)


def health_checks(s: Stage) -> None:
    start, targets = _rounds_of(s, s.inside(s.whole(1, 12)), s.pick(1, 2, 5, 10, 15, 30, 60) * SECOND, s.whole(8, 200))
    port = s.pick(80, 8080, 443, 3306, 6379, 22, 25, s.whole(1024, 10_000))
    request = Act(
        port in (80, 8080) or port > 6379 or (port in (22, 25, 3306) and s.chance(0.5)),
        s.between(20, 140),
        s.between(80, 350),
    )
    down = np.where(
        (targets == targets[0]) & (targets[0] != targets[-1]) & s.chance(0.3), s.pick(IGNORED, REFUSED), ANSWERED
    )
    s.talk(
        start,
        s.host,
        targets,
        port,
        request,
        opening=down,
        closing=s.pick(CLOSED, RESET),
        says=web.monitor if port in (80, 8080) or port > 6379 else None,
    )


def monitoring(s: Stage) -> None:
    hosts = s.inside(s.whole(3, 150))
    start, targets = _rounds_of(s, hosts, s.pick(15, 30, 60, 60, 300) * SECOND, s.whole(2, 1500 // len(hosts)))
    fate = np.where(np.isin(targets, hosts[s.some(s.between(0.01, 0.15), len(hosts))]), IGNORED, ANSWERED)
    size = np.resize(s.around(1, 0.6, len(hosts)), len(start))
    if s.chance(0.7):
        walk = Act(np.ceil(size * s.between(1, 60)), s.between(42, 110), s.between(60, 900), 0.15, 2)
        s.talk(start, s.host, targets, 161, walk, protocol=UDP, opening=fate)
    if s.chance(0.5):
        ping = Act(s.whole(1, 30), 56, 56, 0, s.pick(SECOND, MINUTE), 0.01)
        s.talk(start[: len(hosts)], s.host, hosts, 0, ping, protocol=ICMP, opening=fate[: len(hosts)])
    scrape = Act(s.whole(1, 3), s.between(20, 400), size * s.between(30, 30_000), 0.05)
    s.talk(start + 5, s.host, targets, s.pick(9100, 10050, 5666, 443, 80, 9182), scrape, opening=fate)


def industrial_polling(s: Stage) -> None:
    controllers, port = s.inside(s.whole(1, 20)), s.pick(502, 502, 102, 2404, 20000, 44818, 4840, s.whole(1024, 20_000))
    poll = Act(1, s.between(10, 60), s.between(11, 250), s.pick(0, 0.3), s.between(20, 10 * SECOND), s.pick(0.01, 0.5))
    if s.chance(0.15):  # over UDP, where each end sends from a new port to the other's fixed one
        start = s.every(s.between(20, 2000), s.whole(30, 600), s.pick(0.02, 0.9))
        for sender, receiver, size in ((s.host, controllers[0], poll.up), (controllers[0], s.host, poll.down)):
            s.talk(start, sender, receiver, port, Act(1, size, 0, s.pick(0, 0.7)), protocol=UDP)
    elif s.chance(0.5):
        duration = s.between(20 * SECOND, 2 * HOUR)
        for controller in controllers[:6]:
            s.hold(duration, s.host, controller, port, poll)
    else:
        start, targets = _rounds_of(s, controllers, s.between(100, 30 * SECOND), s.whole(5, 100))
        s.talk(start, s.host, targets, port, Act(s.whole(1, 4), poll.up, poll.down))


def housekeeping(s: Stage) -> None:
    """Time, logs and flow exports, as their clients and their servers see them."""
    if s.chance(0.5):
        start, servers = _rounds_of(s, s.outside(s.whole(1, 8)), s.pick(128, 256, 1024) * SECOND, s.whole(2, 40))
        s.talk(start, s.host, servers, 123, Act(1, 48, 48), protocol=UDP, client_port=s.pick(123, None))
    else:
        start, senders = _rounds_of(s, s.inside(s.whole(1, 120)), s.between(130 * SECOND, HOUR), s.whole(1, 10))
        port, n = s.pick(514, 514, 162, 2055, 123, 8125, 6343), len(start)
        logs = Act(np.ceil(s.around(10, 1.5, n)), s.around(200, 0.5, n), 0, 0.3, 3 * SECOND, 1.5)
        s.talk(
            start,
            senders,
            s.host,
            port,
            Act(1, 48, 48) if port == 123 else logs,
            protocol=UDP,
            client_port=s.pick(port, None),
        )


def update_polling(s: Stage) -> None:
    n, port = s.whole(3, 100), s.pick(443, 443, 443, 80, 993, 995)
    start = s.every(s.pick(1, 2, 5, 5, 10, 15, 30, 60) * MINUTE, n, s.pick(0.001, 0.01, 0.2))
    check = Act(
        s.whole(1, 3), s.around(s.between(120, 3000), 0.1, n), s.around(s.between(150, 5000), s.pick(0.01, 0.4), n)
    )
    acts = (check,) if port == 80 else (Act(2, s.between(250, 900), s.between(1700, 3500)), check)
    s.talk(start, s.host, s.rng.choice(s.outside(s.whole(1, 5)), n), port, *acts, linger=s.pick(0, 5, 30, 60) * SECOND)
    if s.chance(0.85):
        lookups(s, start - 30, s.host, s.resolver, says=dns.own_cloud)


def fleet(s: Stage) -> None:
    """An agent on every desk that reports to one server. From a single host, the same calls would be a beacon."""
    clients, server, gap = s.inside(s.whole(12, 200)), s.peer(0.5), s.pick(5, 10, 15, 30, 60, 60, 120) * SECOND
    start, callers = _rounds_of(s, clients, gap, s.whole(3, 3000 // len(clients)))
    port, spread = s.pick(443, 443, 443, 80, 8080, 8443, s.whole(1024, 10_000)), s.pick(0, 0.03, 0.3)
    report = Act(s.whole(1, 3), s.between(150, 2000), s.between(90, 1500), spread)
    if s.chance(0.25):  # over one connection each
        beat = Act(s.whole(10, 100), report.up, report.down, spread, gap / 4, 0.05)
        s.talk(start[: len(clients)], clients, server, port, beat)
    else:
        s.talk(start, callers, server, port, *((s.tls(),) if port in (443, 8443) else ()), report)


def chatty_device(s: Stage) -> None:
    """A gadget that looks its cloud up before every call, and asks the time just as often."""
    start = s.every(s.between(0.5, 120) * SECOND, n := s.whole(10, 400), s.pick(0.02, 0.3, 0.9))
    for call in range(s.whole(1, 3)):
        when, name, port = start + 300 * call, s.between(28, 55), s.pick(80, 80, 443, 123, s.whole(1024, 10_000))
        s.talk(
            when,
            s.host,
            s.resolver,
            53,
            Act(s.pick(1, 1, 2), name, name + s.between(16, 150)),
            protocol=UDP,
            says=dns.own_cloud,
        )
        report = Act(1, s.around(s.between(60, 1200), s.pick(0, 0.05), n), s.between(60, 1500))
        acts = {123: (Act(1, 48, 48),), 443: (s.tls(), report)}.get(port, (report,))
        s.talk(
            when + 20,
            s.host,
            s.rng.choice(s.outside(s.whole(1, 4)), n),
            port,
            *acts,
            protocol=UDP if port == 123 else TCP,
        )


def control_app(s: Stage) -> None:
    """An app or dashboard that asks a neighbour the same few questions over and over."""
    kinds, n = s.whole(1, 8), s.whole(10, 500)
    kind = s.popular(np.arange(kinds + 1), n) % kinds
    question = Act(1, s.around(s.between(150, 900), 0.3, kinds)[kind], s.around(s.between(120, 2000), 0.9, kinds)[kind])
    port = s.pick(80, 80, 8080, 49_152, s.whole(1024, 10_000))
    s.talk(
        s.at_random(s.between(40, 5000 if kinds > 1 else 1000), n, s.between(0.2, 1.5)),
        s.host,
        s.peer(0),
        port,
        question,
        says=web.application,
    )


def discovery(s: Stage) -> None:
    """Broadcast and multicast, and the answers that come back from other ports."""
    n, port = s.whole(3, 1000), s.pick(137, 1900, 5353, 5355, 3702, s.whole(1024, 60_000))
    start, own_ports = s.at_random(s.between(5, 20 * SECOND), n), s.whole(40_000, 60_000) + np.arange(n)
    group = s.pick((239 << 24) + 250, (1 << 32) - 1, s.host | 255)
    s.talk(
        start,
        s.host,
        group,
        port,
        Act(s.whole(1, 4), s.between(20, 300), 0, 0.1, 500),
        protocol=UDP,
        client_port=own_ports,
    )
    answer = Act(s.whole(1, 3), s.between(30, 450), 0, 0.1, 100)
    s.talk(
        start + 5,
        s.rng.choice(s.inside(s.whole(1, 12)), n),
        s.pick(s.host, s.host, group),
        own_ports,
        answer,
        protocol=UDP,
        client_port=port,
    )


def push_channel(s: Stage) -> None:
    beat = Act(1, s.between(2, 200), s.between(2, 200), s.pick(0, 0.8), s.between(15, 115) * SECOND, s.pick(0.01, 0.6))
    port = s.pick(443, 443, 443, 5223, 5228, 8883, 1883, 993)
    s.hold(s.between(2 * MINUTE, 5 * HOUR), s.host, s.peer(0.95), port, beat, Act(2, 400, s.between(1700, 3500)))


def scheduled_logins(s: Stage) -> None:
    """A job that logs in by key to each of its servers, and runs the same check."""
    servers = s.inside(s.whole(1, 40))
    start, targets = _rounds_of(s, servers, s.pick(10, 30, 60, 60, 300) * SECOND, s.whole(3, 1000 // len(servers)))
    login, check = s.ssh(), Act(s.whole(2, 6), 120, 200, 0.05, 30)
    s.talk(start, s.host, targets, 22, login, check)


def uptime_pings(s: Stage) -> None:
    size, duration = s.pick(32, 56, 56), s.between(MINUTE, 3 * HOUR)
    for target in (s.outside if s.chance(0.6) else s.inside)(s.whole(1, 8)):
        s.hold(duration, s.host, target, 0, Act(1, size, size, 0, s.pick(200, SECOND, SECOND), 0.01), protocol=ICMP)


def idle_updater(s: Stage) -> None:
    """It opens a connection to its CDN each time it wakes, and seldom has anything to ask."""
    n = s.whole(10, 300)
    start, asks = s.every(s.between(20, 300) * SECOND, n, s.pick(0.05, 0.4)), s.some(s.between(0.02, 0.4), n)
    check = Act(asks, s.between(150, 500), s.around(s.between(300, 30_000), 1, n))
    s.talk(start, s.host, s.peer(1), 80, check, linger=s.between(10, 30 * SECOND), says=web.installer)


def windows_monitoring(s: Stage) -> None:
    servers = s.inside(s.whole(1, 40))
    start, targets = _rounds_of(s, servers, s.pick(60, 120, 300) * SECOND, s.whole(6, 600 // len(servers)))
    s.talk(start, s.host, targets, 135, Act(3, 700, 500, 0.4), says=services.inventory)
    queries = Act(s.whole(8, 80), 300, s.between(500, 8000), 0.8, 5)
    s.talk(start + 20, s.host, targets, s.whole(49_152, 65_000), queries, says=services.inventory)


def gadget_setup(s: Stage) -> None:
    """A device joins the network, asks the time, registers with its cloud and looks for firmware."""
    for port in (67, 1900, 5353):
        group = (1 << 32) - 1 if port == 67 else (239 << 24) + 250
        s.talk(s.at_random(3000, s.whole(1, 4)), s.host, group, port, Act(3, 300, 0, 0.1, 500), protocol=UDP)
    s.talk(s.at_random(3000, s.whole(1, 6)), s.host, s.peer(1), 123, Act(1, 48, 48), protocol=UDP)
    for _ in range(s.whole(1, 4)):
        port, n = s.pick(80, 443, 443, 8443, s.whole(1024, 10_000)), s.whole(1, 6)
        report = Act(s.whole(1, 12), s.around(s.between(100, 3000), 0.5, n), s.around(400, 0.8, n), 0.5, 2000, 1.5)
        says = web.device if port in (80, 443, 8443) or s.chance(0.3) else services.vendor_protocol
        start, closing = 8000 + s.at_random(4000, n), s.pick(CLOSED, RESET)
        s.talk(start, s.host, s.peer(1), port, *((s.tls(),) if port != 80 else ()), report, closing=closing, says=says)
    if s.chance(0.3):
        start, image = 20_000 + s.at_random(500, s.whole(1, 8)), Act(s.whole(1, 20), 200, s.between(1e4, 1e6), 1)
        s.talk(start, s.host, s.peer(1), 80, image, says=s.pick(web.installer, web.firmware, web.firmware))


def introductions(s: Stage) -> None:
    """A gadget or a game asks its maker's relay where it stands, in a few short exchanges."""
    if s.chance(0.7):
        gadget_setup(s)
    n, port = s.whole(1, 4), s.whole(1024, 20_000)
    exchange = Act(s.whole(1, 4), s.between(20, 500), s.between(10, 300), 0.4, s.between(5, 800))
    s.talk(9000 + s.at_random(5000, n), s.host, s.peer(1), port, exchange, says=services.rendezvous)


def raw_transfer(s: Stage) -> None:
    """A file, a backup or a test of speed, one way over a bare connection."""
    size, upload = s.between(1e4, 1e8), s.chance(0.5)
    opening, data = s.pick(ANSWERED, ANSWERED, MIDSTREAM), Act(1, size * upload, size * (not upload))
    s.talk(0, s.host, s.peer(0.4), s.whole(1024, 65_000), data, opening=opening, says=services.raw_transfer)


def neighbourhood(s: Stage) -> None:
    """Windows asks, without an account, what its neighbours share."""
    n = s.whole(1, 12)
    listing = Act(s.whole(5, 14), s.between(90, 160), s.between(100, 300), 0.4)
    s.talk(s.at_random(MINUTE, n), s.host, s.rng.choice(s.inside(3), n), 445, listing, says=services.anonymous_pipe)


def mirror(s: Stage) -> None:
    """A script that logs in again for each thing that it fetches, or walks a whole tree in one session."""
    port, n = s.pick(21, 21, 21, 110, 143, 3306), s.pick(1, s.whole(5, 300), s.whole(5, 300))
    commands = Act(s.whole(200, 4000) if n == 1 else s.whole(5, 20), 16, s.between(30, 300), 0.5, s.between(1, 200))
    start = s.at_random(s.between(300, 30 * SECOND), n, s.between(0.1, 1.5))
    s.talk(start, s.host, s.peer(0.6), port, commands, closing=s.pick(CLOSED, RESET))


def metrics_scraping(s: Stage) -> None:
    """One connection to each target, kept open, with the same request at each interval."""
    scrape = Act(1, s.between(80, 300), s.between(300, 60_000), 0.02, s.pick(5, 10, 15, 30, 60) * SECOND, 0.01)
    port, duration = s.pick(80, 8080, 9090, 9100, s.whole(1024, 20_000)), s.between(5 * MINUTE, 2 * HOUR)
    for target in s.inside(s.whole(1, 15)):
        s.hold(duration, s.host, target, port, scrape, says=web.monitor)


def messenger(s: Stage) -> None:
    """Chat and remote support keep a connection to an odd port alive, which is all that a shell's headers show."""
    beat = Act(
        1, s.between(2, 150), s.between(2, 300), s.pick(0, 0.5, 1.2), s.between(3, 100) * SECOND, s.pick(0.05, 1)
    )
    port = s.pick(s.whole(1024, 13_000), s.whole(1024, 65_000))
    duration, says = s.between(2 * MINUTE, 3 * HOUR), services.vendor_protocol
    s.hold(duration, s.host, s.peer(0.9), port, beat, Act(3, 200, 600, 1), says=says)
