"""The web, DNS, mail, file sharing and calls."""

import numpy as np

from nidscli.flows.table import ACK, FIN, RST, TCP, UDP
from nidscli.training.simulator.conversation import (
    ACKNOWLEDGED,
    ANSWERED,
    CLOSED,
    IGNORED,
    LEFT_OPEN,
    MIDSTREAM,
    REFUSED,
    RESET,
)
from nidscli.training.simulator.payloads import dns, services, web
from nidscli.training.simulator.stage import HOUR, MINUTE, SECOND, Act, Speaker, Stage, Values


def lookups(
    s: Stage,
    start: np.ndarray,
    client: Values,
    server: Values,
    lost: float = 0.01,
    signed: bool = False,
    says: Speaker | None = None,
) -> None:
    n = len(start)
    question = s.around(s.between(30, 52), 0.22, n)
    answer = question + s.around(s.between(25, 160), 0.8, n)
    answer += signed * s.some(0.7, n) * s.rng.uniform(200, 1100, n)  # DNSSEC
    opening = np.where(s.some(lost, n), IGNORED, ANSWERED)
    s.talk(start, client, server, 53, Act(s.pick(1, 1, 2), question, answer), protocol=UDP, opening=opening, says=says)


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
    s.talk(
        start,
        client,
        server,
        port,
        *acts,
        opening=fate,
        closing=closing,
        linger=linger,
        says=web.through_proxy if port == 3128 else web.browser,
    )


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
    lookups(
        s,
        start,
        (s.popular if s.chance(0.5) else s.rng.choice)(askers, n),
        server,
        signed=not resolver and s.chance(0.6),
    )
    if resolver:
        upstream = s.popular(s.outside(s.pick(2, n // 2)), n)
        lookups(s, start + 1, s.host, upstream, lost=s.between(0.01, 0.1), signed=s.chance(0.4))


def forwarder(s: Stage) -> None:
    """Many questions between two hosts, from new ports or from one."""
    server = s.peer(0.5)
    if s.chance(0.85):
        lookups(s, s.at_random(s.between(5, 5000), s.whole(20, 2000), s.between(0.5, 2.5)), s.host, server)
    else:
        beat = Act(1, s.between(30, 46), s.between(60, 160), s.between(0.15, 0.3), s.between(300, 20 * SECOND), 1.5)
        s.hold(s.between(4, 200) * float(beat.pause), s.host, server, 53, beat, protocol=UDP)


def peer_to_peer(s: Stage) -> None:
    n = s.whole(30, 2000)
    start, peers = s.at_random(s.between(10, 1000), n, 1.5), s.outside(n)
    peers = s.rng.choice(peers[: n // s.pick(1, 1, 3, 8)], n)
    usual = s.pick(6881, 6881, 51413, 4662, 8333, s.whole(1024, 32_000))
    ports = np.where(peers % 100 < s.pick(10, 30, 95), usual, 1025 + peers % 64_000)
    fate = np.where(s.some(s.rng.uniform(0.2, 1), n), s.rng.choice([IGNORED, IGNORED, REFUSED], n), ANSWERED)
    dht, incoming, own_port = s.some(s.rng.uniform(-0.2, 1.1), n), s.some(s.pick(0, 0.3), n), s.whole(6881, 60_000)
    query = Act(np.ceil(s.around(1, 0.7, dht.sum())), s.between(20, 110), s.between(60, 320), 0.15, 5 * SECOND)
    silent = np.where(fate[dht] == ANSWERED, ANSWERED, IGNORED)
    s.talk(
        start[dht],
        s.host,
        peers[dht],
        ports[dht],
        query,
        protocol=UDP,
        opening=silent,
        client_port=own_port,
        says=services.peers,
    )
    for rows, client, server, port in (
        (~dht, s.host, peers[~dht], ports[~dht]),
        (incoming, peers[incoming] + 1, s.host, own_port),
    ):
        pieces = Act(s.around(1, 2.5, rows.sum()).clip(0, 3000), 17, 16_400, 0.1, 200, 1.5)
        s.talk(
            start[rows], client, server, port, Act(2, 100, 150, 0.8), pieces, opening=fate[rows], says=services.peers
        )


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
        says=services.sent_file,
    )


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


def idle_connections(s: Stage) -> None:
    """A packet or two of connections that are older than the capture: keep-alives, and goodbyes that nobody hears."""
    n = s.whole(8, 300)
    start = s.at_random(s.between(0.2, 2000), n)
    if s.chance(0.6):
        servers, ports = s.popular(s.outside(n), n), s.rng.choice([80, 443], n)
    else:
        servers, ports = np.full(n, s.peer(0.3)), s.whole(1024, 60_000) + np.arange(n)
    flags, fate = s.pick(
        (ACK, ACKNOWLEDGED), (FIN | ACK, IGNORED), (FIN | ACK, s.pick(ACKNOWLEDGED, REFUSED)), (RST | ACK, IGNORED)
    )
    s.talk(
        start, s.host, servers, ports, opening=fate, probe_flags=flags, options=s.pick(0, 1, 12), tries=s.whole(1, 6)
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
        closing=int(s.rng.integers(3)),
    )


def intranet_scripts(s: Stage) -> None:
    n = s.whole(1, 60)
    pages = Act(s.pick(1, s.whole(1, 8)), s.around(600, 0.4, n), s.around(3000, 1.2, n), 0.5, 3000, 1)
    start = s.at_random(s.between(300, 20 * SECOND), n, 1.5)
    s.talk(start, s.host, s.peer(0.1), s.pick(80, 80, 8080), pages, says=web.intranet_application)


def phone_app(s: Stage) -> None:
    for _ in range(s.whole(1, 5)):
        n = s.whole(1, 20)
        content = Act(
            np.ceil(s.around(3, 1.2, n)), s.between(150, 700), s.around(9000, 1.5, n), 1, s.between(50, 5000), 1.5
        )
        s.talk(s.at_random(2000, n, 2), s.host, s.peer(1), 80, content, says=web.app_content)
    if s.chance(0.6):
        beat = Act(1, s.between(10, 500), s.between(10, 500), 0.8, s.between(1, 60) * SECOND, 1)
        s.hold(s.between(10, 600) * SECOND, s.host, s.peer(1), s.whole(80, 15_000), beat, says=services.vendor_protocol)
    if s.chance(0.7):
        _fetches(s, s.at_random(3000, n := s.whole(2, 40), 2), s.host, s.popular(s.outside(n), n), 443)


def software_download(s: Stage) -> None:
    n = s.pick(1, 1, s.whole(2, 30))
    package = Act(1, s.between(150, 600), s.around(s.between(1e5, 1e7), 1, n))
    s.talk(s.at_random(5 * SECOND, n), s.host, s.peer(0.9), 80, package, says=web.installer)


def mail_client(s: Stage) -> None:
    server, n = s.peer(0.6), s.whole(1, 12)
    letters = Act(1, s.around(8000, 1.5, n), 50)
    start = s.at_random(3 * MINUTE, n)
    s.talk(start, s.host, server, s.pick(25, 587), Act(7, 30, 60, 0.5), letters, says=services.sent_file)
    if s.chance(0.7):
        s.talk(start + 900, s.host, server, s.pick(110, 143, 993), Act(s.whole(4, 40), 30, 800, 1))


def reverse_lookups(s: Stage) -> None:
    """A log server or a mail filter asks about address after address."""
    start = s.at_random(s.between(3, 2000), s.whole(30, 1500), s.between(0.3, 2))
    lookups(s, start, s.host, s.peer(0.2), says=dns.reverse)


def antivirus_lookups(s: Stage) -> None:
    n = s.whole(20, 1500)
    desks = s.rng.choice(s.inside(s.pick(1, s.whole(4, 60), s.whole(4, 60))), n)
    question = s.around(s.between(65, 130), 0.03, n)
    start, ask = s.at_random(s.between(30, 5000), n, 1.5), Act(1, question, question + s.between(16, 90))
    s.talk(start, desks, s.resolver, 53, ask, protocol=UDP, says=dns.reputation)


def connection_racing(s: Stage) -> None:
    """A downloader or a mesh VPN tries many addresses of one service, and keeps the best."""
    rounds, servers = s.whole(1, 30), s.outside(s.whole(4, 30))
    start = (
        s.every(s.between(20 * SECOND, 5 * MINUTE), rounds, 0.2)[:, None] + s.rng.uniform(0, 300, len(servers))
    ).ravel()
    fate = np.tile(np.where(s.some(s.between(0.05, 0.5), len(servers)), IGNORED, ANSWERED), rounds)
    if s.chance(0.5):
        s.talk(
            start,
            s.host,
            np.tile(servers, rounds),
            3478,
            Act(1, 40, 44),
            protocol=UDP,
            opening=fate,
            client_port=41_641,
        )
        return
    s.talk(start, s.host, np.tile(servers, rounds), 443, opening=fate, closing=s.pick(CLOSED, RESET), says=web.browser)
    s.talk(start[:: len(servers)], s.host, servers[0], 443, s.tls(), Act(3, 400, 2e6, 1), says=web.browser)


def outage(s: Stage) -> None:
    """A site that many desks use stops answering, and their programs keep trying."""
    desks, site, n = s.inside(s.whole(3, 40)), s.peer(0.7), s.whole(20, 300)
    _fetches(s, start := s.at_random(s.between(SECOND, 20 * SECOND), n), s.rng.choice(desks, n), site, 443)
    tries = s.whole(20, 1200)
    retrying = s.rng.choice(desks[: s.pick(1, 1, len(desks))], tries)
    again = start[-1] + s.every(s.between(300, 10 * SECOND), tries, s.pick(0.01, 0.5))
    s.talk(again, retrying, site, 443, opening=s.pick(REFUSED, IGNORED), tries=s.whole(1, 6))


def speed_test(s: Stage) -> None:
    size, server, start = s.between(1e5, 3e6), s.peer(0.8), s.rng.uniform(0, 100, s.whole(2, 32))
    port = s.pick(443, 8080, 5201)
    s.talk(start, s.host, server, port, Act(300, 60, size, 0.1, 1))
    s.talk(start + 15 * SECOND, s.host, server, port, Act(300, size, 60, 0.1, 1))


def private_browsing(s: Stage) -> None:
    """The names go to a resolver over HTTPS, or everything goes through one tunnel."""
    duration = s.between(20 * SECOND, HOUR)
    if s.chance(0.5):
        beat = Act(1, s.between(300, 1500), s.between(500, 9000), 1, s.between(200, 5000), 1.8)
        port = s.pick(443, 9001, 1194, s.whole(1024, 20_000))
        s.hold(duration, s.host, s.peer(1), port, beat, s.tls(), says=web.overlay)
        return
    questions = Act(1, s.between(130, 300), s.between(200, 700), 0.3, s.between(3 * SECOND, 30 * SECOND), 2)
    s.hold(duration, s.host, s.peer(1), 443, questions, s.tls(), says=web.secure_resolver)
    n = s.whole(5, 300)
    _fetches(s, s.rng.uniform(0, duration, n), s.host, s.popular(s.outside(n), n), 443)
