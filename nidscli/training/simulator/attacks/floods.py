"""Floods, from one source and from many."""

from typing import cast

import numpy as np

from nidscli.flows.table import ACK, FIN, ICMP, RST, SYN, UDP
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, HALF_OPEN, IGNORED, LEFT_OPEN, REFUSED, RESET
from nidscli.training.simulator.stage import SECOND, Act, Stage, Values


def _packet_flood(s: Stage, sources: Values, label: str) -> None:
    n, kind = np.size(sources) if label == "ddos" else s.whole(150, 3000), s.rng.random()
    start, victim = s.at_random(s.between(0.02, 15), n), s.peer(0.3)
    if kind < 0.6:
        flags = s.pick(SYN, SYN, SYN, SYN, ACK, RST, FIN, SYN | ACK)
        fate = s.pick(IGNORED, IGNORED, REFUSED, HALF_OPEN if flags == SYN else IGNORED)
        port: Values = s.pick(80, 80, 443, 22, 8080, 0, s.whole(1, 65_000))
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
    port = (
        0 if protocol == ICMP else cast(Values, s.pick(53, 80, 123, s.whole(1, 65_000), s.rng.integers(1, 65_535, n)))
    )
    size = s.between(400, 1400) if np.size(port) > 1 else s.between(1, 1400)
    junk = Act(s.pick(1, 1, s.whole(1, 50)), size, 0, s.pick(0, 0, 0.3), 50)
    own_port = s.pick(None, None, s.rng.integers(500, s.pick(1024, 65_535), n))
    s.talk(start, sources, victim, port, junk, label=label, protocol=protocol, client_port=own_port)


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
        cast(Values, s.pick(s.whole(80, 65_000), s.rng.integers(1024, 65_535, n))),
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
