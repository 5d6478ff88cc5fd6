"""Windows domains, shares, databases and administration."""

import numpy as np

from nidscli.flows.table import ICMP, UDP
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, IGNORED, REFUSED, RESET
from nidscli.training.simulator.ordinary.internet import lookups
from nidscli.training.simulator.payloads import services
from nidscli.training.simulator.stage import HOUR, MINUTE, SECOND, Act, Stage, Values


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
        says=None if port == 389 else services.windows_routine,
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


def backup(s: Stage) -> None:
    up, down = s.pick((s.between(2e4, 1e6), 80), (80, s.between(2e4, 1e6)))
    port = s.pick(22, 22, 445, 873, 2049, 443, 3260, 5201, s.whole(1024, 60_000))
    bulk = Act(s.between(300, 20_000), up, down, 0.3, 5)
    s.talk(s.at_random(MINUTE, s.whole(1, 4)), s.host, s.peer(0.2), port, Act(6, 300, 400, 1), bulk)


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


def passive_ftp(s: Stage) -> None:
    n, server = s.whole(2, 1000), s.peer(0.5)
    gap = s.between(30, 5000)
    s.talk(0, s.host, server, 21, Act(5 + 3 * n, 18, 55, 0.5, gap / 3, 1.2))
    size, upload = s.around(s.between(2000, 200_000), 1.5, n), s.chance(0.4)
    s.talk(
        s.at_random(gap, n),
        s.host,
        server,
        s.rng.integers(1024, 65535, n),
        Act(1, size * upload, size * (not upload)),
        says=services.sent_file if upload else services.fetched_file,
    )


def troubleshooting(s: Stage) -> None:
    """Ping, traceroute, and a client that keeps trying a server that is down."""
    target, story = s.peer(0.6), s.rng.integers(3)
    if story == 0:
        size = s.pick(32, 56, 56, 72, s.between(8, 1400))
        ping = Act(s.whole(2, 1500), size, size, 0, s.pick(SECOND, SECOND, s.between(40, 200), 5 * SECOND), 0.01)
        apart = s.chance(0.45)  # some exporters give each echo a record of its own
        start, ping = (s.every(float(ping.pause), int(ping.rounds), 0.01), Act(1, size, size)) if apart else (0, ping)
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


def printing(s: Stage) -> None:
    pages = Act(s.whole(1, 200), s.between(1000, 100_000), s.pick(0, 60), 0.7, s.between(5, 2000), 1.5)
    s.talk(
        s.at_random(MINUTE, s.whole(1, 6)), s.host, s.peer(0), s.pick(9100, 9100, 515), pages, says=services.print_job
    )


def lone_remote_calls(s: Stage) -> None:
    """Outlook, a printer's driver or an old application talks RPC with one server."""
    server, n = s.peer(0), s.whole(1, 10)
    start = s.at_random(s.between(100, 30 * SECOND), n)
    s.talk(start, s.host, server, 135, Act(s.whole(2, 5), s.between(100, 1500), s.between(100, 1000), 0.4))
    if s.chance(0.7):
        calls = Act(np.ceil(s.around(15, 1.3, n)), s.between(100, 1000), s.between(100, 2000), 0.8, 50, 2)
        _windows_sessions(s, start + 10, s.host, server, s.pick(s.whole(1025, 5000), s.whole(49_152, 65_000)), calls)
