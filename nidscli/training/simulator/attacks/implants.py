"""What a compromised host sends: calls to its controller, spam and tunnels."""

import numpy as np

from nidscli.flows.table import ICMP, UDP, UNKNOWN
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, IGNORED, LEFT_OPEN, REFUSED, RESET
from nidscli.training.simulator.ordinary.internet import lookups
from nidscli.training.simulator.payloads import services, web
from nidscli.training.simulator.stage import HOUR, MINUTE, SECOND, Act, Stage


def _controller(s: Stage) -> tuple[int, int]:
    return s.peer(0.6), s.pick(80, 80, 443, 443, 8080, 8443, s.whole(1024, 10_000))


def beacon(s: Stage) -> None:
    """A new connection for each check-in, and now and then a task."""
    (server, port), n = _controller(s), s.whole(8, 1000)
    gap = s.pick(2, 3, 5, 5, 10, 15, 30, 30, 60, 60, s.between(1, 180), s.between(60, 2000), s.between(600, 3600))
    if s.chance(0.1):  # an operator is typing; towards a neighbour, such a rate is a dashboard's
        server, gap = s.peer(1), s.between(0.03, 1)
    start = s.every(gap * SECOND, n, s.pick(0.005, 0.05, 0.2, 0.5))
    if s.chance(0.25):  # each call is a short burst
        start = np.repeat(start, s.whole(2, 3))[:n] + s.rng.uniform(0, 900, n)
    task, spread = s.some(s.between(0.01, 0.15), n), s.pick(0, 0, 0.03, 0.1)
    up = s.around(s.between(170, 900), spread, n) + np.roll(task, 1) * s.around(1200, 1.5, n)
    down = s.around(s.between(90, 1500), spread, n) + task * s.around(1500, 2, n)
    secure = (Act(2, s.between(130, 400), s.between(90, 1200)),) if port in (443, 8443) else ()
    says, closing = None, s.pick(CLOSED, CLOSED, RESET)
    if s.chance(0.12):  # through the proxy that carries the office's browsing
        server, port, secure, says, visits = s.resolver, 3128, (), web.through_proxy, s.whole(10, 1500)
        desks, pages = (
            s.rng.choice([s.host, *s.inside(s.whole(1, 20))], visits),
            Act(3, 600, s.around(9000, 1.5, visits), 1),
        )
        s.talk(s.rng.uniform(0, start[-1], visits), desks, server, port, s.tls(visits), pages, says=says)
    s.talk(start, s.host, server, port, *secure, Act(1, up, down), label="botnet", closing=closing, says=says)
    if s.chance(0.3):  # the system keeps the answer, so there are few
        lookups(s, start[:: s.whole(10, 300)] - 30, s.host, s.resolver)
    if not says and s.chance(0.3):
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
    s.hold(max(s.between(10, 400) * float(poll.pause), 30 * SECOND), s.host, server, port, poll, task, label="botnet")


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
    s.hold(
        s.between(12, 200) * float(beat.pause),
        s.host,
        s.peer(0.6),
        port,
        beat,
        stage,
        label="botnet",
        says=s.pick(services.unknown, services.unknown, web.implant),
    )


def reverse_shell(s: Stage) -> None:
    open_shell(s, 0, s.host, s.peer(0.6))


def open_shell(s: Stage, start: float, victim: int, operator: int, is_bound: bool = False) -> None:
    """Somebody types commands and the victim sends what they print, in plain text or through a staged implant."""
    port = s.pick(4444, 4444, 443, 80, s.whole(1024, 10_000), s.whole(1024, 60_000))
    if is_staged := s.chance(0.35):
        sizes, says = (s.between(150, 2000), s.between(110, 300)), services.staged(is_bound)
    else:
        sizes, says = (s.between(60, 1500), s.between(6, 30)), services.typed_shell(is_bound)
    order = -1 if is_bound else 1
    (stage_up, stage_down), (up, down) = (1, s.between(1.5e5, 1e6))[::order], sizes[::order]
    stage = Act(is_staged, stage_up, stage_down)
    command = Act(s.whole(2, 150), up, down, 1, s.between(SECOND, 30 * SECOND), 0.8)
    ends, closing = (victim, operator)[::order], s.pick(CLOSED, RESET, LEFT_OPEN, LEFT_OPEN)
    s.talk(start, ends[0], ends[1], port, stage, command, label="botnet", says=says, closing=closing)


def bound_shell(s: Stage) -> None:
    open_shell(s, 0, s.host, s.peer(0.2), is_bound=True)


def infection(s: Stage) -> None:
    """A program is fetched, asks where it is, and reports a few times to each of its servers."""
    if fetches := s.chance(0.6):
        n = s.pick(1, 1, 2, 3)
        program = Act(1, s.between(70, 400), s.around(250_000, 0.9, n))
        s.talk(s.at_random(5000, n), s.host, s.peer(0.9), 80, program, label="botnet", says=web.malware_download)
    now = s.between(5 * SECOND, 5 * MINUTE)
    if s.chance(0.3):
        s.talk(now, s.host, s.peer(1), 80, Act(1, 150, 250), label=UNKNOWN, says=web.address_check)
    for _ in range(s.pick(1 - fetches, 1, 1, 2, 3)):
        port, n = s.pick(80, 80, 80, 443, 443, 8080, s.whole(440, 10_000)), s.whole(2 - fetches, 12)
        report = Act(s.pick(1, 1, s.whole(1, 6)), s.around(s.between(200, 3000), 0.4, n), s.around(400, 1, n))
        start = now + s.every(s.between(SECOND, 10 * MINUTE), n, s.pick(0.05, 0.9))
        s.talk(start, s.host, s.peer(1), port, *((s.tls(),) if port == 443 else ()), report, label="botnet")


def stealer(s: Stage) -> None:
    """What was found on a desk is mailed away or stored by FTP."""
    server, n = s.peer(1), s.whole(1, 8)
    start, loot = 3000 + s.every(s.between(SECOND, 20 * MINUTE), n, 0.3), Act(1, s.around(s.between(600, 1e5), 1, n), 0)
    if s.chance(0.35):
        s.talk(-9000, s.host, s.peer(1), 80, Act(1, 300, 500_000), label=UNKNOWN, says=web.malware_download)
    if s.chance(0.7):
        s.talk(0, s.host, s.peer(1), 80, Act(1, 150, 250), label=UNKNOWN, says=web.address_check)
    if s.chance(0.6):
        s.talk(start, s.host, server, 587, Act(7, 30, 60, 0.5), loot, label="exfiltration", says=services.sent_file)
        return
    s.talk(
        start[0] - 900, s.host, server, 21, Act(5 + 2 * n, 20, 50, 0.5), label="exfiltration", says=services.sent_file
    )
    s.talk(start, s.host, server, s.rng.integers(1024, 65_535, n), loot, label="exfiltration", says=services.sent_file)


def dead_controller(s: Stage) -> None:
    """Call after call to a bare address that has stopped answering."""
    start, fate = s.every(s.between(2, 30) * SECOND, s.whole(40, 1000), s.pick(0.02, 0.2)), s.pick(IGNORED, REFUSED)
    s.talk(start, s.host, s.peer(1), s.whole(1024, 30_000), label="botnet", opening=fate, tries=s.whole(1, 5))


def controller_list(s: Stage) -> None:
    """A built-in list of bare addresses, tried in turn with the same report; some of them are dead."""
    count, n = s.whole(3, 25), s.whole(12, 300)
    turn = np.arange(n) // s.whole(1, 8) % count
    ports = s.rng.choice([80, 80, 443, 443, 8080, 8080, s.whole(440, 10_000)], count)[turn]
    fate = np.where(s.some(s.rng.uniform(0.1, 0.7), count), s.rng.choice([IGNORED, REFUSED], count), ANSWERED)[turn]
    report = Act(1, s.around(s.between(300, 5000), 0.04, n), s.around(s.between(120, 1500), s.pick(0.02, 0.5), n))
    start = s.every(s.between(2, 300) * SECOND, n, s.pick(0.1, 0.6))
    s.talk(
        start, s.host, s.outside(count)[turn], ports, report, label="botnet", opening=fate, linger=s.between(1, 60_000)
    )


def generated_domains(s: Stage) -> None:
    n = s.whole(80, 2000)
    question = s.around(s.between(30, 50), s.pick(0.005, 0.03, 0.08), n)
    nothing_there = Act(1, question, question + s.pick(0, s.between(55, 80), s.rng.choice([60, 73, 75], n)) + 0.1)
    s.talk(
        s.at_random(s.between(20, 1500), n, s.between(0.2, 1.5)),
        s.host,
        np.resize([s.peer(0.5) for _ in range(s.pick(1, 1, 2))], n),
        53,
        nothing_there,
        label="botnet",
        protocol=UDP,
        opening=np.where(s.some(s.pick(0, 0, 0.5, 0.9), n), IGNORED, ANSWERED),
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
        says=services.sent_file,
    )


def dns_tunnel(s: Stage) -> None:
    server, question = s.peer(0.4), s.between(52, 260)
    answer, gap, spread = (
        question + s.pick(s.between(4, 30) + 200 * (question < 75), s.between(40, 1100)),
        s.between(2, 3000),
        s.pick(0.01, 0.1, 0.5),
    )
    if s.chance(0.5):
        beat = Act(1, question, answer, spread, gap, s.pick(0.05, 1.5))
        s.hold(min(s.between(12, 10_000) * gap, 2 * HOUR), s.host, server, 53, beat, label="tunnel", protocol=UDP)
        return
    n = s.whole(10, 3000)
    size, start = np.minimum(s.around(question, spread, n), 290), s.at_random(gap, n, s.pick(0.1, 1))
    size = np.where(s.some(s.pick(0, 0, 0.3, 0.6), n), s.between(40, 70), size)  # polls with nothing to send
    fate = s.pick(*[ANSWERED] * 7, IGNORED)
    s.talk(
        start, s.host, server, 53, Act(1, size, size + answer - question), label="tunnel", protocol=UDP, opening=fate
    )
    if s.chance(0.5):  # the resolver serves the whole office
        n = n // s.whole(1, 30) + 1
        lookups(s, s.rng.uniform(0, start[-1], n), s.rng.choice([s.host, *s.inside(s.whole(1, 30) - 1)], n), server)


def icmp_tunnel(s: Stage) -> None:
    down = s.pick(s.between(1, 2500), s.between(1500, 4000))  # more than one reply to a request
    beat = Act(1, s.between(1, 900), down, s.between(0.1, 1.5), s.between(6, 2000), s.between(0.05, 2))
    s.hold(
        s.between(15, 40_000) * float(beat.pause) % (2 * HOUR),
        s.host,
        s.peer(0.4),
        0,
        beat,
        label="tunnel",
        protocol=ICMP,
    )


def https_dns_tunnel(s: Stage) -> None:
    beat, server = Act(1, s.between(130, 450), s.between(200, 900), 0.2, s.between(20, 600), 0.6), s.peer(1)
    n = s.whole(1, 40)
    rounds = s.around(s.between(300, 2000), 0.3, n)
    start = np.cumsum(rounds * beat.pause)
    s.talk(
        start,
        s.host,
        server,
        443,
        s.tls(),
        Act(rounds, beat.up, beat.down, 0.2, beat.pause),
        label="tunnel",
        says=web.secure_resolver,
    )
