"""Port scans and sweeps."""

import numpy as np

from nidscli.features.services import SERVICE_PORTS
from nidscli.flows.table import ACK, FIN, ICMP, PSH, SYN, UDP
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, HALF_OPEN, IGNORED, REFUSED, RESET
from nidscli.training.simulator.stage import MINUTE, SECOND, Act, Stage, Values

_KNOWN_PORTS = np.array([port for ports in SERVICE_PORTS.values() for port in ports])


_SWEPT_PORTS = (22, 23, 80, 443, 445, 445, 3389, 8080, 1433, 21, 502, 5900, 5555, 2323)


def _probe(s: Stage, start: np.ndarray, source: Values, target: Values, port: Values, udp: bool) -> None:
    n = len(start)
    own_port = s.pick(None, None, s.whole(32_768, 65_000), s.pick(20, 53, 80, s.whole(1024, 65_000)))
    live = s.some(s.between(0.003, 0.25 if n > 60 else 0.5), n)
    if udp:
        datagram = Act(
            s.pick(1, 1, 2), s.pick(1, 1, s.between(8, 120)), s.between(40, 300), 0, s.between(100, 20 * SECOND)
        )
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
    _probe(s, start, sources, np.resize(targets, n), ports, udp=s.chance(0.3))


def worm(s: Stage) -> None:
    """Random addresses on the internet, on the one or two ports that it can break into, often slowly."""
    n, ports = s.whole(30, 2000), s.pick((23, 23, 23, 2323), (23,), (22,), (445,), (3389,), (5555,), (1433,), (8080,))
    start = s.at_random(s.between(1, 3000), n, s.between(0.2, 2))
    _probe(s, start, s.host, s.outside(n), s.rng.choice(ports, n), udp=False)


def sweep(s: Stage) -> None:
    count = s.whole(9, 1500)
    targets = s.outside(count) if s.chance(0.25) else np.sort(s.inside(count))
    source, gap, kind = s.pick(s.host, s.host, s.peer(1)), s.between(0.2, 5000), s.rng.random()
    if kind < 0.25:
        size, fate = s.pick(1, 32, 56), np.where(s.some(s.between(0.02, 0.5), count), ANSWERED, IGNORED)
        ping = Act(s.pick(1, 1, 2), size, size, 0, SECOND)
        s.talk(s.at_random(gap, count), source, targets, 0, ping, label="scan", protocol=ICMP, opening=fate)
        return
    udp = kind < 0.45
    ports = s.rng.choice(
        (53, 123, 137, 161, 1900, 5060, 7, *s.rng.integers(1024, 65_000, 3)) if udp else _SWEPT_PORTS,
        s.pick(1, 1, 2, s.whole(2, 8), 4),
    )
    targets = np.tile(np.repeat(targets, len(ports) if s.chance(0.7) else 1), s.pick(1, 1, 2))[:3000]
    _probe(s, s.at_random(gap, len(targets)), source, targets, np.resize(ports, len(targets)), udp)
