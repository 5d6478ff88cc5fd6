"""Ordinary traffic, above all the kinds that look like an attack to a detector that has never met them."""

import numpy as np

from nidscli.flows.table import ICMP, TCP, UDP
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, IGNORED, LEFT_OPEN, MIDSTREAM, REFUSED, RESET
from nidscli.training.simulator.stage import HOUR, MINUTE, SECOND, Act, Stage, Values


def lookups(s: Stage, start: np.ndarray, client: Values, server: Values, lost: float = 0.01) -> None:
    n = len(start)
    question = s.around(s.between(30, 52), 0.22, n)
    answer = question + s.around(s.between(25, 160), 0.8, n)
    opening = np.where(s.some(lost, n), IGNORED, ANSWERED)
    s.talk(start, client, server, 53, Act(s.pick(1, 1, 2), question, answer), protocol=UDP, opening=opening)


def _fetches(s: Stage, start: np.ndarray, client: Values, server: Values, port: int, keep_alive: bool = True) -> None:
    n = len(start)
    rounds = np.ceil(s.around(s.between(1, 5), 1, n)) if keep_alive else 1
    pages = Act(
        rounds,
        s.around(s.between(300, 900), 0.3, n),
        s.around(s.between(1500, 12_000), 1.6, n),
        0.6,
        s.around(150, 1.5, n),
        1.5,
    )
    fate = np.where(s.some(s.between(0.003, 0.06), n), s.pick(IGNORED, REFUSED), ANSWERED)
    linger = np.minimum(s.around(s.between(100, 20 * SECOND), 1.5, n), 110 * SECOND) * keep_alive
    closing = s.rng.choice([CLOSED, CLOSED, CLOSED, RESET, LEFT_OPEN], n)
    acts = (s.tls(n), pages) if port in (443, 8443) else (pages,)
    s.talk(start, client, server, port, *acts, opening=fate, closing=closing, linger=linger)


def browsing(s: Stage) -> None:
    """One user, or a whole office behind one address."""
    n = s.whole(10, 1500)
    start = s.at_random(s.between(3, 600), n, 2)
    client = s.host if s.chance(0.85) else s.peer(1)
    servers, plain = s.popular(s.outside(n // s.whole(1, 6) + 2), n), s.some(s.pick(0.05, 0.2, 0.9), n)
    _fetches(s, start[~plain], client, servers[~plain], 443)
    _fetches(s, start[plain], client, servers[plain], 80)
    if s.chance(0.8):
        lookups(s, start[s.some(0.6, n)] - 30, client, s.resolver if s.chance(0.7) else s.peer(1))


def web_server(s: Stage) -> None:
    n = s.whole(100, 3000)
    visitors = (s.outside if s.chance(0.7) else s.inside)(n // s.whole(1, 10) + 2)
    start = s.at_random(s.between(0.5, 300), n)
    _fetches(s, start, s.rng.choice(visitors, n), s.host, s.pick(80, 443, 443, 8080), s.chance(0.7))


def intranet_site(s: Stage) -> None:
    """A person at one site, or a proxy in front of one."""
    start = s.at_random(s.between(30, 2000), s.whole(2, 400), 2)
    _fetches(s, start, s.host, s.peer(0.3), s.pick(80, 80, 443, 8080, 3128, s.whole(1024, 10_000)), s.chance(0.6))


def name_server(s: Stage) -> None:
    """An authoritative server, or a resolver with its own questions."""
    n = s.whole(100, 3000)
    start, resolver = s.at_random(s.between(0.1, 200), n), s.chance(0.5)
    askers = (s.inside if resolver else s.outside)(s.whole(2, n))
    server = s.host if resolver or s.chance(0.4) else s.peer(1)
    lookups(s, start, (s.popular if s.chance(0.5) else s.rng.choice)(askers, n), server)
    if resolver:
        upstream = s.popular(s.outside(s.pick(2, n // 2)), n)
        lookups(s, start + 1, s.host, upstream, lost=s.between(0.01, 0.1))


def forwarder(s: Stage) -> None:
    """Many questions between two hosts, from new ports or from one."""
    server = s.peer(0.5)
    if s.chance(0.85):
        lookups(s, s.at_random(s.between(5, 5000), s.whole(20, 2000), s.between(0.5, 2.5)), s.host, server)
    else:
        beat = Act(1, s.between(30, 46), s.between(60, 160), s.between(0.15, 0.3), s.between(300, 20 * SECOND), 1.5)
        s.hold(s.between(4, 200) * beat.pause, s.host, server, 53, beat, protocol=UDP)


def _rounds_of(s: Stage, targets: np.ndarray, gap: float, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Start times and targets of a poller that visits each target once a round."""
    offsets = s.rng.uniform(0, gap * s.pick(0.01, 1), len(targets))
    return (s.every(gap, rounds, 0.01)[:, None] + offsets).ravel(), np.tile(targets, rounds)


def health_checks(s: Stage) -> None:
    start, targets = _rounds_of(s, s.inside(s.whole(1, 12)), s.pick(1, 2, 5, 10, 15, 30, 60) * SECOND, s.whole(8, 200))
    port = s.pick(80, 8080, 443, 3306, 6379, 22, 25, s.whole(1024, 10_000))
    request = Act(port in (80, 8080) or port > 6379, s.between(20, 140), s.between(80, 350))
    down = np.where(
        (targets == targets[0]) & (targets[0] != targets[-1]) & s.chance(0.3), s.pick(IGNORED, REFUSED), ANSWERED
    )
    s.talk(start, s.host, targets, port, request, opening=down, closing=s.pick(CLOSED, RESET))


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
    if s.chance(0.5):
        duration = s.between(20 * SECOND, 2 * HOUR)
        for controller in controllers[:6]:
            s.hold(duration, s.host, controller, port, poll)
    else:
        start, targets = _rounds_of(s, controllers, s.between(100, 30 * SECOND), s.whole(5, 100))
        s.talk(start, s.host, targets, port, Act(s.whole(1, 4), poll.up, poll.down))


def backup(s: Stage) -> None:
    up, down = s.pick((s.between(2e4, 1e6), 80), (80, s.between(2e4, 1e6)))
    port = s.pick(22, 22, 445, 873, 2049, 443, 3260, 5201, s.whole(1024, 60_000))
    bulk = Act(s.between(300, 20_000), up, down, 0.3, 5)
    s.talk(s.at_random(MINUTE, s.whole(1, 4)), s.host, s.peer(0.2), port, Act(6, 300, 400, 1), bulk)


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
        lookups(s, start - 30, s.host, s.resolver)


def chatty_device(s: Stage) -> None:
    """A gadget that looks its cloud up before every call, and asks the time just as often."""
    start = s.every(s.between(0.5, 120) * SECOND, n := s.whole(10, 400), s.pick(0.02, 0.3, 0.9))
    for call in range(s.whole(1, 3)):
        when, name, port = start + 300 * call, s.between(28, 55), s.pick(80, 80, 443, 123, s.whole(1024, 10_000))
        s.talk(when, s.host, s.resolver, 53, Act(s.pick(1, 1, 2), name, name + s.between(16, 150)), protocol=UDP)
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
    kinds, n = s.whole(2, 8), s.whole(10, 500)
    kind = s.popular(np.arange(kinds + 1), n) % kinds
    question = Act(1, s.around(s.between(150, 600), 0.3, kinds)[kind], s.around(s.between(200, 2000), 0.9, kinds)[kind])
    port = s.pick(80, 80, 8080, 49_152, s.whole(1024, 10_000))
    s.talk(s.at_random(s.between(100, 5000), n, s.between(0.4, 1.5)), s.host, s.peer(0), port, question)


def discovery(s: Stage) -> None:
    """Broadcast and multicast, and the answers that come back from other ports."""
    n, port = s.whole(3, 400), s.pick(137, 1900, 5353, 5355, 3702, s.whole(1024, 60_000))
    start, own_ports = s.at_random(s.between(20, 20 * SECOND), n), s.whole(40_000, 60_000) + np.arange(n)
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
        start + 5, s.rng.choice(s.inside(s.whole(1, 12)), n), s.host, own_ports, answer, protocol=UDP, client_port=port
    )


def any_application(s: Stage) -> None:
    """Whatever nobody thought of. It keeps a network from calling an attack all that it has not met."""
    udp = s.chance(0.35)
    port = s.pick(s.whole(1024, 65_000), s.whole(1024, 65_000), s.whole(70, 1024), 443, 3478 if udp else 80)
    n, variety = s.pick(1, 1, s.whole(2, 12), s.whole(2, 200)), s.between(0.1, 1.5)
    servers = s.rng.choice((s.outside if s.chance(0.7) else s.inside)(s.pick(1, 1, s.whole(1, n))), n)
    rounds = np.ceil(s.around(s.between(0.7, 1000 / n), variety, n))
    up, down = (s.around(s.between(10, most), variety, n) for most in ((1200, 1200) if udp else (3000, 30_000)))
    body = Act(rounds, up, down * s.chance(0.9), s.between(0.05, 1.5), s.between(1, 5000), s.between(0.1, 2))
    fate = np.where(s.some(s.pick(0, 0, 0.1, 0.4), n), IGNORED, s.pick(ANSWERED, ANSWERED, ANSWERED, MIDSTREAM))
    start, greeting = s.at_random(s.between(10, 2 * MINUTE), n, s.between(0.5, 2.5)), Act(s.whole(1, 4), 100, 200, 1)
    s.talk(
        start,
        s.host,
        servers,
        port,
        greeting,
        body,
        protocol=UDP if udp else TCP,
        opening=fate,
        closing=s.rng.integers(3),
    )


def push_channel(s: Stage) -> None:
    beat = Act(1, s.between(2, 200), s.between(2, 200), s.pick(0, 0.8), s.between(15, 115) * SECOND, s.pick(0.01, 0.6))
    port = s.pick(443, 443, 443, 5223, 5228, 8883, 1883, 993)
    s.hold(s.between(2 * MINUTE, 5 * HOUR), s.host, s.peer(0.95), port, beat, Act(2, 400, s.between(1700, 3500)))


def _windows_sessions(s: Stage, start: np.ndarray, client: Values, server: int, port: Values, *acts: Act) -> None:
    ticket = Act(3, s.between(500, 1400), 250, 0.9)
    s.talk(
        start,
        client,
        server,
        port,
        ticket,
        *acts,
        closing=s.pick(RESET, CLOSED),
        linger=s.around(12 * SECOND, 0.6, len(start)),
    )


def domain_logons(s: Stage) -> None:
    n = s.whole(1, 40)
    start, controller = s.at_random(s.between(SECOND, 5 * MINUTE), n), s.resolver
    clients = s.rng.choice(np.append(s.inside(s.whole(1, 30) - 1), s.host), n)

    def each(times: int) -> tuple[np.ndarray, np.ndarray]:
        return np.repeat(start, times) + s.around(800, 1.5, n * times), np.repeat(clients, times)

    lookups(s, *each(s.whole(1, 6)), controller)
    s.talk(*each(s.whole(1, 3)), controller, 389, Act(1, 180, 170, 0.15), protocol=UDP)
    when, who = each(s.whole(2, 12))
    s.talk(when, who, controller, 88, Act(1, s.rng.choice([230, 310, 1600, 1700], len(when)), 1500, 0.1), closing=RESET)
    s.talk(*each(s.whole(1, 3)), controller, 135, Act(s.whole(2, 4), 160, 190, 0.2), linger=s.between(5, 40) * SECOND)
    for port, up, down in ((389, 200, 1200), (445, 200, 350), (s.whole(49_152, 49_700), 250, 220)):
        when, who = each(s.whole(1, 4))
        _windows_sessions(s, when, who, controller, port, Act(np.ceil(s.around(7, 1, len(when))), up, down, 0.7, 5, 2))


def file_server(s: Stage) -> None:
    """Shares and printing: mostly reading, some saving."""
    n, server = s.whole(1, 60), s.peer(0)
    clients = s.rng.choice(np.append(s.inside(s.whole(1, 40) - 1), s.host), n)
    saving = s.some(0.25 * (n > 5), n)
    files = Act(
        np.ceil(s.around(60, 1.5, n)),
        np.where(saving, 5000, 160),
        s.around(np.where(saving, 150, 900), 1.2, n),
        0.9,
        s.around(40, 1.5, n),
        2,
    )
    start = s.at_random(20 * SECOND, n)
    _windows_sessions(s, start, clients, server, 445, files)
    if n > 5 and s.chance(0.4):
        s.talk(start + 50, clients, server, 135, Act(2, 160, 190, 0.2), linger=15 * SECOND)
        _windows_sessions(s, start + 60, clients, server, 49_670, Act(s.whole(3, 60), 500, 600, 1, 10))


def file_copy(s: Stage) -> None:
    size, saving = s.between(2e4, 1e6), s.chance(0.5)
    blocks = Act(s.whole(1, 300), size if saving else 117, 84 if saving else size, 0.3, s.between(1, 200))
    start, opening = s.at_random(SECOND, s.pick(1, 1, 1, 4)), Act(s.whole(4, 80), 170, 220, 0.6, s.between(1, 300), 2)
    _windows_sessions(s, start, s.host, s.peer(0), 445, opening, blocks)


def peer_to_peer(s: Stage) -> None:
    n = s.whole(30, 2000)
    start, peers = s.at_random(s.between(10, 1000), n, 1.5), s.outside(n)
    peers = s.rng.choice(peers[: n // s.pick(1, 1, 3)], n)
    usual = s.pick(6881, 6881, 51413, 4662, 8333, s.whole(1024, 32_000))
    ports = np.where(peers % 100 < s.pick(10, 30, 95), usual, 1025 + peers % 64_000)
    fate = np.where(s.some(s.rng.uniform(0.2, 0.92), n), s.rng.choice([IGNORED, IGNORED, REFUSED], n), ANSWERED)
    dht, incoming, own_port = s.some(s.rng.uniform(-0.2, 1.1), n), s.some(s.pick(0, 0.3), n), s.whole(6881, 60_000)
    query = Act(np.ceil(s.around(1, 0.7, dht.sum())), s.between(20, 110), s.between(60, 320), 0.15, 5 * SECOND)
    silent = np.where(fate[dht] == ANSWERED, ANSWERED, IGNORED)
    s.talk(start[dht], s.host, peers[dht], ports[dht], query, protocol=UDP, opening=silent, client_port=own_port)
    for rows, client, server, port in (
        (~dht, s.host, peers[~dht], ports[~dht]),
        (incoming, peers[incoming] + 1, s.host, own_port),
    ):
        pieces = Act(s.around(1, 2.5, rows.sum()).clip(0, 3000), 17, 16_400, 0.1, 200, 1.5)
        s.talk(start[rows], client, server, port, Act(2, 100, 150, 0.8), pieces, opening=fate[rows])


def remote_work(s: Stage) -> None:
    """People and scripts that log in, and get in."""
    server, login = s.peer(0.3), Act(s.whole(6, 10), s.between(250, 450), s.between(250, 450), 1.0, 100, 1.5)
    if s.chance(0.6):
        port = s.pick(22, 22, 23, 3389, 5900)
        typing = Act(
            1, s.pick(36, 52, 1, 90), s.between(60, 500 if port < 100 else 5000), 0.9, s.between(100, 1500), 1.3
        )
        s.hold(s.between(10 * SECOND, HOUR), s.host, server, port, typing, login)
    else:
        n = s.whole(2, 200)
        task = Act(np.ceil(s.around(12, 0.8, n)), s.around(900, 1.3, n), s.around(700, 1.3, n), 1, s.around(40, 1, n))
        s.talk(
            s.at_random(s.between(SECOND, 5 * MINUTE), n),
            s.host,
            s.rng.choice(s.inside(s.whole(1, 30)), n),
            22,
            login,
            task,
        )


def database_client(s: Stage) -> None:
    port, server, n = s.pick(3306, 5432, 1433, 6379, 27017, 1521, 389, 9200), s.peer(0), s.whole(5, 1000)
    if s.chance(0.4):
        for _ in range(s.whole(1, 6)):
            queries = Act(1, s.between(40, 600), s.between(60, 5000), 1, s.between(5, 10 * SECOND), 1.5)
            s.hold(s.between(MINUTE, HOUR), s.host, server, port, queries, Act(3, 120, 100, 0.5))
    else:
        queries = Act(np.ceil(s.around(6, 0.9, n)), s.around(150, 0.6, n), s.around(900, 1.3, n), 0.8, 1)
        s.talk(s.at_random(s.between(10, 5000), n, 1.3), s.host, server, port, Act(2, 100, 60, 0.3), queries)


def mail_server(s: Stage) -> None:
    n = s.whole(5, 300)
    start, others = s.at_random(s.between(3 * SECOND, 2 * MINUTE), n, 1.5), s.popular(s.outside(n), n)
    inbound, letter = s.some(0.6, n), Act(1, s.around(20_000, 1.5, n), 60)
    s.talk(
        start,
        np.where(inbound, others, s.host),
        np.where(inbound, s.host, others),
        25,
        s.tls(n),
        Act(6, 50, 70, 0.5),
        letter,
    )


def passive_ftp(s: Stage) -> None:
    n, server = s.whole(2, 1000), s.peer(0.5)
    gap = s.between(30, 5000)
    s.talk(0, s.host, server, 21, Act(5 + 3 * n, 18, 55, 0.5, gap / 3, 1.2))
    size, upload = s.around(s.between(2000, 200_000), 1.5, n), s.chance(0.4)
    s.talk(
        s.at_random(gap, n), s.host, server, s.rng.integers(1024, 65535, n), Act(1, size * upload, size * (not upload))
    )


def troubleshooting(s: Stage) -> None:
    """Ping, traceroute, and a client that keeps trying a server that is down."""
    target, story = s.peer(0.6), s.rng.integers(3)
    if story == 0:
        size = s.pick(32, 56, 56, 72, s.between(8, 1400))
        ping = Act(s.whole(2, 1500), size, size, 0, s.pick(SECOND, SECOND, 200, 5 * SECOND), 0.01)
        apart = s.chance(0.3)  # some exporters give each echo a record of its own
        start, ping = (s.every(ping.pause, int(ping.rounds), 0.01), Act(1, size, size)) if apart else (0, ping)
        s.talk(start, s.host, target, 0, ping, protocol=ICMP, opening=s.pick(ANSWERED, ANSWERED, IGNORED))
    elif story == 1:
        hops = s.whole(4, 30)
        start = s.at_random(s.between(1, 300), 3 * hops)
        probe = Act(1, s.pick(32, 24, 12), 0)
        s.talk(
            start, s.host, target, 33_434 + np.arange(3 * hops), probe, protocol=UDP, client_port=s.pick(None, 45_000)
        )
        s.talk(start[::3] + 9, s.outside(hops), s.host, 0, Act(3, s.pick(28, 60), 0, 0, 5), protocol=ICMP, icmp_type=11)
    else:
        port = s.pick(80, 443, 443, 445, 389, 631, 9100, 1883, 8080, 3306, s.whole(1024, 50_000))
        start = s.at_random(s.between(SECOND, MINUTE), s.whole(2, 100), s.between(0.05, 1.5))
        if cloud := port in (80, 443) and s.chance(0.6):
            lookups(s, start - 30, s.host, s.resolver)
        servers = s.rng.choice(s.outside(s.whole(1, 16)), len(start)) if cloud else s.peer(0)
        s.talk(start, s.host, servers, port, opening=s.pick(IGNORED, REFUSED), tries=s.whole(2, 6))


def streams(s: Stage) -> None:
    """Calls, games, VPNs and video."""
    port = s.pick(443, 443, 1194, 4500, 51820, 3478, s.whole(10_000, 60_000), s.whole(1024, 60_000))
    size = s.between(40, 1200)
    answer = s.pick(size, size, s.between(40, 12_000), 0)
    beat = Act(1, size, answer, s.pick(0, 0.2, 0.7), s.pick(20, 20, 30, s.between(8, 500)), s.pick(0.05, 1))
    s.hold(s.between(5 * SECOND, HOUR), s.host, s.peer(0.7), port, beat, protocol=UDP)


def late_start(s: Stage) -> None:
    """The tail of connections that were open before the capture began."""
    n = s.whole(3, 200)
    start, rounds = s.rng.uniform(0, s.between(SECOND, MINUTE), n), np.ceil(s.around(1.5, 1, n))
    tail = Act(
        rounds, s.around(30, 1.5, n) * s.some(0.8, n) + 1, s.around(40, 1.5, n) * s.some(0.5, n), 0.3, 10 * SECOND
    )
    s.talk(start, s.host, s.popular(s.outside(n), n), 443, tail, opening=MIDSTREAM, closing=s.rng.integers(3, size=n))


STORIES = (
    browsing, browsing, web_server, intranet_site, name_server, forwarder, health_checks, monitoring, industrial_polling,
    backup, housekeeping, update_polling, push_channel, domain_logons, file_server, peer_to_peer, remote_work,
    database_client, mail_server, passive_ftp, troubleshooting, troubleshooting, streams, late_start, peer_to_peer,
    chatty_device, chatty_device, control_app, file_copy, discovery, any_application, any_application, any_application, domain_logons,
)  # fmt: skip
