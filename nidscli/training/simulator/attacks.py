"""The shapes that attacks leave in a flow table: counts, sizes and times, over the range of the usual tools."""

import numpy as np

from nidscli.features.services import SERVICE_PORTS
from nidscli.flows.table import ACK, FIN, ICMP, PSH, RST, SYN, TCP, UDP, UNKNOWN
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, HALF_OPEN, IGNORED, LEFT_OPEN, REFUSED, RESET
from nidscli.training.simulator.ordinary import lookups
from nidscli.training.simulator.stage import HOUR, MINUTE, SECOND, Act, Stage, Values

_KNOWN_PORTS = np.array([port for ports in SERVICE_PORTS.values() for port in ports])
_LOGIN_PORTS = (3306, 5432, 1433, 6379, 1521, 27017, 5900, 88, 389)
_SWEPT_PORTS = (22, 23, 80, 443, 445, 445, 3389, 8080, 1433, 21, 502, 5900, 5555, 2323)


def _probe(s: Stage, start: np.ndarray, source: Values, target: Values, port: Values, udp: bool) -> None:
    n = len(start)
    own_port = s.pick(None, None, s.whole(32_768, 65_000), s.pick(20, 53, 80, s.whole(1024, 65_000)))
    live = s.some(s.between(0.003, 0.25 if n > 60 else 0.5), n)
    if udp:
        datagram = Act(s.pick(1, 1, 2), s.pick(1, 1, s.between(8, 120)), s.between(40, 300), 0, SECOND)
        fate = np.where(live, ANSWERED, IGNORED)
        s.talk(start, source, target, port, datagram, label="scan", protocol=UDP, opening=fate, client_port=own_port)
        return
    flags, connects = s.pick(*[SYN] * 8, ACK, FIN, 0, FIN | PSH), s.chance(0.35)
    closed = np.where(s.some(s.pick(0, 0.1, 0.9, 1, 1), n), REFUSED, IGNORED)
    fate = np.where(live & (flags == SYN), ANSWERED if connects else HALF_OPEN, closed)
    options = 0 if flags != SYN else None if connects else s.pick(0, 4, 4)
    banner = Act(s.chance(0.3), s.between(4, 200), s.between(20, 400), 0.5)
    s.talk(
        start,
        source,
        target,
        port,
        banner,
        label="scan",
        opening=fate,
        closing=s.pick(RESET, CLOSED),
        probe_flags=flags,
        options=options,
        tries=s.whole(1, 6) if connects else s.pick(1, 1, 2),
        client_port=own_port,
    )


def port_scan(s: Stage) -> None:
    """Fast or slow, of one host or several, from one source or many."""
    count, targets = s.whole(12, 2000), np.append(s.inside(s.pick(0, 0, 0, s.whole(1, 12))), s.peer(0.25))
    pool = s.pick(
        np.arange(1, count + 1),
        s.rng.integers(1, 65_535, count),
        np.append(_KNOWN_PORTS, s.rng.integers(1, 10_000, count)),
    )
    ports = np.resize(np.repeat(s.rng.permutation(pool)[:count], len(targets)), min(count * len(targets), 3000))
    n = len(ports)
    start = s.at_random(s.between(0.05, 50) if s.chance(0.7) else s.between(50, MINUTE), n, s.between(0.05, 1.5))
    sources = (
        s.rng.choice(s.outside(s.whole(2, 12)), n)
        if s.chance(0.1) and count > 100
        else s.pick(s.host, s.host, s.peer(1))
    )
    _probe(s, start, sources, np.resize(targets, n), ports, udp=s.chance(0.15))


def sweep(s: Stage) -> None:
    count = s.whole(9, 1500)
    targets = s.outside(count) if s.chance(0.25) else np.sort(s.inside(count))
    source, gap, kind = s.pick(s.host, s.host, s.peer(1)), s.between(0.2, 5000), s.rng.random()
    if kind < 0.25:
        size, fate = s.pick(1, 32, 56), np.where(s.some(s.between(0.02, 0.5), count), ANSWERED, IGNORED)
        ping = Act(s.pick(1, 1, 2), size, size, 0, SECOND)
        s.talk(s.at_random(gap, count), source, targets, 0, ping, label="scan", protocol=ICMP, opening=fate)
        return
    udp = kind < 0.4
    ports = s.rng.choice(
        (53, 123, 137, 161, 1900, 5060, 7, *s.rng.integers(1024, 65_000, 3)) if udp else _SWEPT_PORTS,
        s.pick(1, 1, 2, s.whole(2, 8), 4),
    )
    targets = np.repeat(targets, len(ports) if s.chance(0.7) else 1)[:3000]
    _probe(s, s.at_random(gap, len(targets)), source, targets, np.resize(ports, len(targets)), udp)


def _packet_flood(s: Stage, sources: Values, label: str) -> None:
    n, kind = np.size(sources) if label == "ddos" else s.whole(150, 3000), s.rng.random()
    start, victim = s.at_random(s.between(0.02, 15), n), s.peer(0.3)
    if kind < 0.6:
        flags = s.pick(SYN, SYN, SYN, SYN, ACK, RST, FIN, SYN | ACK)
        fate = s.pick(IGNORED, IGNORED, REFUSED, HALF_OPEN if flags == SYN else IGNORED)
        port = s.pick(80, 80, 443, 22, 8080, 0, s.whole(1, 65_000))
        s.talk(
            start,
            sources,
            victim,
            port,
            label=label,
            opening=fate,
            probe_flags=flags,
            options=s.pick(0, 0, 20, 120),
            tries=s.pick(1, 1, 2),
        )
        return
    protocol = ICMP if kind > 0.9 and label == "ddos" else UDP
    port = 0 if protocol == ICMP else s.pick(53, 80, 123, s.whole(1, 65_000), s.rng.integers(1, 65_535, n))
    size = s.between(400, 1400) if np.size(port) > 1 else s.between(1, 1400)
    junk = Act(s.pick(1, 1, s.whole(1, 50)), size, 0, s.pick(0, 0, 0.3), 50)
    s.talk(start, sources, victim, port, junk, label=label, protocol=protocol)


def flood(s: Stage) -> None:
    _packet_flood(s, s.pick(s.host, s.host, s.peer(1)), "dos")


def one_flow_flood(s: Stage) -> None:
    protocol, size = s.pick(ICMP, ICMP, UDP), s.pick(1, 56, s.between(8, 1400), s.between(8, 60_000))
    packets = Act(s.between(200, 300_000), size, size * (protocol == ICMP) * s.chance(0.6), 0, s.between(0.01, 6), 0.7)
    port = 0 if protocol == ICMP else s.pick(53, 80, 80, 123, 7, 19)
    s.talk(0, s.host, s.peer(0.3), port, packets, label="dos", protocol=protocol, icmp_type=s.pick(8, 8, 8, 3, 0, 13))


def _request_flood(s: Stage, sources: Values, n: int, label: str) -> None:
    request = Act(s.pick(1, 1, s.whole(1, 20)), s.around(s.between(40, 500), s.pick(0, 0.2), n), s.between(200, 15_000))
    fate = np.where(s.some(s.pick(0, 0.1, 0.4), n), IGNORED, ANSWERED)
    s.talk(
        s.at_random(s.between(0.1, 5), n),
        sources,
        s.peer(0.3),
        s.pick(80, 80, 8080, 443),
        request,
        label=label,
        opening=fate,
        closing=s.pick(CLOSED, RESET, LEFT_OPEN),
        linger=s.pick(0, s.between(100, 20 * SECOND)),
    )


def http_flood(s: Stage) -> None:
    _request_flood(s, s.host, s.whole(500, 3000), "dos")


def slow_http(s: Stage) -> None:
    n = s.whole(50, 1500)
    drip = Act(s.whole(1, 30), s.between(6, 60), 0, 0.15, s.between(2, 20) * SECOND, 0.02)
    fate = np.where(np.arange(n) > n * s.pick(1, 1, 0.5), IGNORED, ANSWERED)
    s.talk(
        s.at_random(s.between(0.2, 40), n),
        s.host,
        s.peer(0.3),
        s.pick(80, 80, 443, 8080, s.whole(1024, 10_000)),
        Act(s.whole(1, 3), s.between(20, 350), 0, 0.1),
        drip,
        label="dos",
        opening=fate,
        closing=s.pick(LEFT_OPEN, CLOSED),
    )


def spoofed_flood(s: Stage) -> None:
    n = s.whole(60, 3000)
    _packet_flood(s, s.pick(s.outside(n), s.outside(n), s.inside(n), s.rng.choice(s.outside(n // 10), n)), "ddos")


def botnet_flood(s: Stage) -> None:
    n = s.whole(1000, 3000)
    _request_flood(s, s.rng.choice(s.outside(s.whole(8, 200)), n), n, "ddos")


def reflection(s: Stage) -> None:
    n = s.whole(35, 3000)
    start, victim = s.at_random(s.between(0.02, 60), n), s.pick(s.host, s.peer(1))
    reflectors, port = (
        s.rng.choice(s.outside(n // s.pick(1, 1, 4)), n),
        s.pick(s.whole(80, 65_000), s.rng.integers(1024, 65_535, n)),
    )
    if s.chance(0.2):
        s.talk(
            start,
            reflectors,
            victim,
            port,
            label="ddos",
            opening=s.pick(IGNORED, REFUSED),
            probe_flags=SYN | ACK,
            options=4,
            tries=s.rng.integers(1, 4, n),
            client_port=s.pick(80, 443),
        )
    else:
        answers = Act(
            np.ceil(s.around(s.between(0.4, 30), 0.8, n)), s.around(s.between(100, 4000), s.pick(0, 0.5), n), 0, 0, 40
        )
        service = s.pick(53, 53, 123, 1900, 11211, 389, 161, 19, 111, 3702, 5683)
        s.talk(start, reflectors, victim, port, answers, label="ddos", protocol=UDP, client_port=service)


def _failed_login(s: Stage) -> tuple[int, tuple[Act, ...]]:
    """A port, and the few tries that its service allows a connection."""
    tries, wait = s.pick(1, 1, 3, s.whole(1, 6)), s.pick(5, s.between(5, 3500), 2500)
    return s.pick(
        *[
            (
                s.pick(22, 22, 22, 2222),
                (Act(5, s.between(150, 380), s.between(280, 500), 0.02), Act(tries, 84, 52, 0.02, 2200, 0.1)),
            )
        ]
        * 3,
        (21, (Act(2 * tries, 14, s.between(25, 45), 0.15, wait, 0.1),)),
        (23, (Act(4, 12, 15), Act(tries * s.pick(2, 14), 5, 14, 0.3, wait / 3))),
        (3389, (Act(3, s.between(150, 350), s.between(300, 500)), Act(2, s.between(100, 500), 150))),
        (445, (Act(s.whole(2, 5), s.between(130, 280), s.between(130, 260), 0.02),)),
        *[
            (
                s.pick(*_LOGIN_PORTS),
                (Act(s.whole(1, 8), s.between(10, 400), s.between(15, 300), 0.03, s.pick(1, wait / 4)),),
            )
        ]
        * 3,
        (s.pick(25, 110, 143, 587), (Act(2 + tries, s.between(15, 40), s.between(30, 90), 0.1, wait, 0.1),)),
        (s.pick(80, 80, 8080), (Act(1, s.between(180, 700), s.between(400, 6000), 0.006),)),
    )


def password_guessing(s: Stage) -> None:
    port, acts = _failed_login(s)
    tasks, web = s.pick(1, 1, 4, 16), port in (80, 8080)
    n, gap = s.whole(40 if web else 6, 1000), s.between(3, 900 if web else 8000)
    start = np.repeat(s.every(gap, n, s.pick(0.03, 0.3, 0.9)), tasks)[:n] + s.rng.uniform(0, s.pick(5, gap), n)
    source, target = s.pick((s.host, s.peer(0.2)), (s.host, s.peer(0)), (s.peer(1), s.host))
    if not web and n > 20 and s.chance(0.2):  # spraying
        target = np.resize(s.inside(s.whole(5, n // 2)), n)
    s.talk(start, source, target, port, *acts, label="bruteforce", closing=s.pick(CLOSED, CLOSED, RESET))


def guessing_in_one_connection(s: Stage) -> None:
    port, up, down = s.pick(
        (21, 14, 30), (21, 14, 30), (110, 16, 25), (445, s.between(200, 400), s.between(150, 280)), (6379, 25, 35)
    )
    guesses = Act(s.whole(60, 3000), up, down, 0.2, s.between(1, 1500), 0.6)
    s.talk(s.at_random(20, s.pick(1, 1, 4, 16)), s.host, s.peer(0.2), port, guesses, label="bruteforce")


def _controller(s: Stage) -> tuple[int, int]:
    return s.peer(0.6), s.pick(80, 80, 443, 443, 8080, 8443, s.whole(1024, 10_000))


def beacon(s: Stage) -> None:
    """A new connection for each check-in, and now and then a task."""
    (server, port), n = _controller(s), s.whole(8, 1000)
    start = s.every(s.pick(1, 2, 3, 5, 5, 10, 30, 60, s.between(0.05, 180)) * SECOND, n, s.pick(0.005, 0.05, 0.2, 0.5))
    task, spread = s.some(s.between(0.01, 0.15), n), s.pick(0, 0, 0.03, 0.1)
    up = s.around(s.between(170, 900), spread, n) + np.roll(task, 1) * s.around(1200, 1.5, n)
    down = s.around(s.between(90, 1500), spread, n) + task * s.around(1500, 2, n)
    secure = (Act(2, s.between(130, 400), s.between(90, 1200)),) if port in (443, 8443) else ()
    s.talk(
        start, s.host, server, port, *secure, Act(1, up, down), label="botnet", closing=s.pick(CLOSED, CLOSED, RESET)
    )
    if s.chance(0.3):  # the system keeps the answer, so there are few
        lookups(s, start[:: s.whole(10, 300)] - 30, s.host, s.resolver)
    if s.chance(0.3):
        s.talk(0, s.host, server, port, *secure, Act(1, 200, s.between(3e4, 1e6)), label="botnet")


def polling_implant(s: Stage) -> None:
    """Check-ins inside one connection that is kept alive."""
    server, port = s.peer(0.3), s.pick(80, 80, 80, 8080, 443, 8443, s.whole(1024, 10_000))
    poll = Act(
        1,
        s.between(150, 900),
        s.between(100, 1500),
        s.between(0.01, 0.5),
        s.between(100, 10 * SECOND),
        s.between(0.02, 1),
    )
    task = Act(s.whole(1, 4), s.between(300, 8000), s.between(500, 200_000), 1, SECOND)
    s.hold(max(s.between(10, 400) * poll.pause, 30 * SECOND), s.host, server, port, poll, task, label="botnet")


def remote_shell(s: Stage) -> None:
    """A raw connection to an odd port: a stage comes down, then commands and heartbeats."""
    port = s.pick(4444, 1337, 6667, s.whole(1024, 10_000), s.whole(1024, 30_000))
    stage = Act(1, s.between(30, 600), s.pick(s.between(100, 2000), s.between(1e5, 3e5)))
    beat = Act(
        1,
        s.between(20, 1200),
        s.between(8, 200),
        s.pick(0.05, 0.8, 1.2),
        s.between(SECOND, 30 * SECOND),
        s.pick(0.3, 1.3),
    )
    s.hold(s.between(12, 200) * beat.pause, s.host, s.peer(0.6), port, beat, stage, label="botnet")


def generated_domains(s: Stage) -> None:
    n = s.whole(80, 2000)
    question = s.around(s.between(30, 50), s.pick(0.005, 0.03, 0.08), n)
    nothing_there = Act(1, question, question + s.pick(0, s.between(55, 80), s.rng.choice([60, 73, 75], n)) + 0.1)
    s.talk(
        s.at_random(s.between(20, 1500), n, s.between(0.2, 1.5)),
        s.host,
        s.peer(0.5),
        53,
        nothing_there,
        label="botnet",
        protocol=UDP,
    )


def spam(s: Stage) -> None:
    n = s.whole(30, 1500)
    start, fate = s.at_random(s.between(20, 1500), n), np.where(s.some(s.rng.uniform(0.2, 0.9), n), IGNORED, ANSWERED)
    letter = Act(s.some(0.4, n), s.between(800, 30_000), 50, 0.05)
    s.talk(
        start,
        s.host,
        s.rng.choice(s.outside(n // 2), n),
        s.pick(25, 25, 587),
        Act(s.rng.integers(1, 6, n), 30, 70, 0.4, 200),
        letter,
        label="botnet",
        opening=fate,
    )


def dns_tunnel(s: Stage) -> None:
    server, question = s.peer(0.4), s.between(52, 260)
    answer, gap, spread = (
        question + s.pick(16 + 200 * (question < 75), s.between(40, 1100)),
        s.between(2, 3000),
        s.pick(0.01, 0.1, 0.5),
    )
    if s.chance(0.5):
        beat = Act(1, question, answer, spread, gap, s.pick(0.05, 1.5))
        s.hold(min(s.between(12, 10_000) * gap, 2 * HOUR), s.host, server, 53, beat, label="tunnel", protocol=UDP)
        return
    n = s.whole(10, 2000)
    size, start = np.minimum(s.around(question, spread, n), 290), s.at_random(gap, n, s.pick(0.1, 1))
    fate = s.pick(*[ANSWERED] * 7, IGNORED)
    s.talk(
        start, s.host, server, 53, Act(1, size, size + answer - question), label="tunnel", protocol=UDP, opening=fate
    )
    if s.chance(0.3):
        lookups(s, s.rng.uniform(0, start[-1], n // s.whole(3, 30) + 1), s.host, server)


def icmp_tunnel(s: Stage) -> None:
    beat = Act(1, s.between(1, 900), s.between(1, 2500), s.between(0.3, 1.5), s.between(10, 2000), s.between(0.05, 2))
    s.hold(s.between(30, 3000) * beat.pause % (2 * HOUR), s.host, s.peer(0.4), 0, beat, label="tunnel", protocol=ICMP)


def https_dns_tunnel(s: Stage) -> None:
    beat, server = Act(1, s.between(130, 450), s.between(200, 900), 0.2, s.between(20, 600), 0.6), s.peer(1)
    n = s.whole(1, 40)
    rounds = s.around(s.between(300, 2000), 0.3, n)
    start = np.cumsum(rounds * beat.pause)
    s.talk(start, s.host, server, 443, s.tls(), Act(rounds, beat.up, beat.down, 0.2, beat.pause), label="tunnel")


def web_scanner(s: Stage) -> None:
    """Paths and injections, a connection each or a hundred to a connection; most answers are the same error page."""
    rounds = s.pick(1, 1, s.whole(20, 101), 100)
    n, port = (
        s.whole(25, 2000) if rounds == 1 else s.whole(3, 200),
        s.pick(80, 80, 80, 8080, 443, s.whole(1024, 10_000)),
    )
    hit, pause = s.some(s.between(0.02, 0.4), n), s.between(0.5, 60)
    up = s.around(s.between(120, 700), s.between(0.03, 0.3), n)
    down = np.where(hit, s.around(2500, 1, n), s.around(s.between(300, 3000), 0.03, n))
    requests = Act(np.ceil(rounds * s.rng.uniform(s.pick(0.1, 1), 1, n)), up, down, 0.1 * (rounds > 1), pause)
    source, target = s.pick((s.host, s.peer(0.2)), (s.host, s.peer(0)), (s.peer(1), s.host))
    start = s.at_random(s.between(3, 300) if rounds == 1 else rounds * pause / s.whole(1, 10), n, 0.7)
    s.talk(start, source, target, port, *((s.tls(),) if port == 443 else ()), requests, label="webattack")


def remote_execution(s: Stage) -> None:
    """A service, task, WMI call or remote shell started on a neighbour, which may then call back."""
    victim, way, closing = (
        s.peer(0),
        s.pick("service", "service", "wmi", "wmi", "winrm"),
        s.pick(CLOSED, RESET, LEFT_OPEN),
    )
    login = Act(3, s.between(180, 1200), s.between(200, 350), 0.6)

    def connect(count: int, port: int, *acts: Act) -> None:
        start = s.at_random(s.between(10, 1500), count)
        s.talk(
            start,
            s.host,
            victim,
            port,
            *acts,
            label="lateral",
            closing=closing,
            linger=s.pick(0, s.between(100, 30 * SECOND)),
        )

    if way == "service" or (way == "wmi" and s.chance(0.5)):
        upload = Act(way == "service" and s.chance(0.7), s.between(5000, 900_000), 100)
        pipes = Act(s.whole(12, 400), s.between(130, 320), s.between(110, 220), 0.5, s.between(1, 150), 2)
        connect(1, 445, login, upload, pipes)
        connect(s.pick(0, 0, 1, 3), 445, login, Act(s.whole(3, 30), 140, 130, 0.4, s.between(5, 1000), 2))
    if way == "wmi" or (way == "service" and s.chance(0.6)):
        # DCOM logs in and activates an object on port 135; plain RPC only asks there for a port.
        activation = Act(s.whole(2, 4), s.between(350, 1400), s.between(350, 800), 0.4)
        connect(s.pick(0, 1) if way == "wmi" else 1, 135, Act(2, s.between(80, 160), s.between(110, 150), 0.1))
        connect(s.pick(1, 1, 2) * (way == "wmi"), 135, activation)
        calls = Act(s.whole(4, 300), s.between(120, 1200), s.between(120, 2500), 1, s.between(2, 200), 2)
        connect(s.pick(1, 1, 2), s.whole(49_152, 65_000), login, calls)
    if way == "winrm":
        connect(
            s.whole(1, 8),
            5985,
            Act(s.whole(3, 40), s.between(1500, 6000), s.between(700, 3000), 0.7, s.between(10, 1000), 1.5),
        )
    if s.chance(0.3):
        s.talk(
            3 * SECOND, victim, s.host, s.pick(4444, 80, 443), Act(s.whole(3, 80), 300, 4000, 1.3, 500), label=UNKNOWN
        )
    if s.chance(0.3):
        s.talk(
            s.at_random(5, s.whole(1, 3)), s.host, s.resolver, 88, Act(1, 1600, 1600, 0.1), protocol=TCP, closing=RESET
        )


STORIES = (
    port_scan,
    port_scan,
    sweep,
    sweep,
    sweep,
    flood,
    one_flow_flood,
    one_flow_flood,
    http_flood,
    slow_http,
    spoofed_flood,
    spoofed_flood,
    botnet_flood,
    reflection,
    password_guessing,
    password_guessing,
    password_guessing,
    guessing_in_one_connection,
    beacon,
    beacon,
    polling_implant,
    remote_shell,
    polling_implant,
    generated_domains,
    spam,
    dns_tunnel,
    dns_tunnel,
    dns_tunnel,
    icmp_tunnel,
    icmp_tunnel,
    https_dns_tunnel,
    web_scanner,
    web_scanner,
    remote_execution,
    remote_execution,
    remote_execution,
)
