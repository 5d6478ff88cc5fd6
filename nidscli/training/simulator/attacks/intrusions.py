"""Ways in: guessed passwords, web scanners and remote execution."""

import numpy as np

from nidscli.flows.table import TCP, UNKNOWN
from nidscli.training.simulator.attacks.implants import open_shell
from nidscli.training.simulator.conversation import ANSWERED, CLOSED, IGNORED, LEFT_OPEN, MIDSTREAM, REFUSED, RESET
from nidscli.training.simulator.payloads import services, web_attacks
from nidscli.training.simulator.stage import HOUR, SECOND, Act, Stage, Values

_LOGIN_PORTS = (3306, 5432, 1433, 6379, 1521, 27017, 5900, 88, 389)


def _attacker_and_target(s: Stage) -> tuple[Values, Values]:
    return s.pick((s.host, s.peer(0.1)), (s.host, s.peer(0)), (s.peer(1), s.host))


def _failed_login(s: Stage) -> tuple[int, tuple[Act, ...]]:
    """A port, and the few tries that its service allows a connection."""
    tries, wait = s.pick(1, 1, 3, s.whole(1, 6)), s.pick(5, s.between(5, 3500), 2500)
    return s.pick(
        *[(s.pick(22, 22, 22, 2222), (s.ssh(), Act(tries, 84, 52, 0.02, 2200, 0.1)))] * 4,
        (21, (Act(2 * tries, 14, s.between(25, 45), 0.15, wait, 0.1),)),
        (23, (Act(4, 12, 15), Act(tries * s.pick(2, 14), 5, 14, 0.3, wait / 3))),
        *[(3389, (Act(3, s.between(150, 350), s.between(300, 500)), Act(2, s.between(100, 500), 150)))] * 2,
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
    n, gap = s.whole(40 if web else 6, 1000), s.between(3, 900 if web else 300_000 if port == 3389 else 40_000)
    start = np.repeat(s.every(gap, n, s.pick(0.03, 0.3, 0.9)), tasks)[:n] + s.rng.uniform(0, s.pick(5, gap), n)
    source, target = _attacker_and_target(s)
    if s.chance(0.15):  # others are at it too
        source, target = s.rng.choice(s.outside(s.whole(2, max(n // 10, 2))), n), s.host
    elif not web and n > 20 and s.chance(0.2):  # spraying
        target = np.resize(s.inside(s.whole(5, n // 2)), n)
    s.talk(start, source, target, port, *acts, label="bruteforce", closing=s.pick(CLOSED, CLOSED, RESET))
    if np.size(target) == 1 and s.chance(0.2):
        _background_radiation(s, int(target), port, start.max(), acts)


def _background_radiation(s: Stage, server: int, port: int, until: float, login: tuple[Act, ...]) -> None:
    """What any server on the internet gets: stray probes of all its ports, and a login now and then."""
    n = s.whole(100, 2500)
    start, strangers = s.rng.uniform(-HOUR, until + HOUR, n), s.popular(s.outside(n), n)
    logins = s.some(s.between(0.02, 0.6), n)
    s.talk(start[logins], strangers[logins], server, port, *login, label=UNKNOWN, says=services.refused)
    ports = s.rng.integers(1, 65_535, n - logins.sum())
    s.talk(start[~logins], strangers[~logins], server, ports, label=UNKNOWN, opening=s.pick(IGNORED, REFUSED), tries=1)


def guessing_in_one_connection(s: Stage) -> None:
    port, up, down = s.pick(
        (21, 14, 30), (21, 14, 30), (110, 16, 25), (445, s.between(200, 400), s.between(150, 280)), (6379, 25, 35)
    )
    guesses = Act(s.whole(60, 3000), up, down, 0.2, s.between(1, 1500), 0.6)
    s.talk(s.at_random(20, s.pick(1, 1, 4, 16)), s.host, s.peer(0.2), port, guesses, label="bruteforce")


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
    source, target = _attacker_and_target(s)
    start = s.at_random(s.between(3, 300) if rounds == 1 else rounds * pause / s.whole(1, 10), n, 0.7)
    s.talk(start, source, target, port, *((s.tls(),) if port == 443 else ()), requests, label="webattack")


def web_exploit(s: Stage) -> None:
    """A few injections by hand, one exploit, or the use of a web shell."""
    says, (source, target) = (
        s.pick(web_attacks.exploit, web_attacks.exploit, web_attacks.web_shell),
        _attacker_and_target(s),
    )
    n, port = s.whole(1 if says is web_attacks.exploit else 2, 20), s.pick(80, 80, 8080, s.whole(1024, 10_000))
    asked = Act(
        s.pick(1, 1, s.whole(2, 12)), s.around(s.between(300, 4000), 0.4, n), s.around(1500, 1.2, n), 0.4, 4000, 1
    )
    start = s.at_random(s.between(300, 20 * SECOND), n)
    s.talk(start, source, target, port, asked, label="webattack", says=says)
    if s.chance(0.25):
        open_shell(s, start[-1] + s.between(50, 5000), int(target), int(source))


def smb_exploit(s: Stage) -> None:
    """Without an account, much is sent to a pipe; more connections may shape the victim's memory meanwhile."""
    victim, tries = s.peer(0), s.whole(1, 3)
    stuffing = Act(s.whole(1, 20), s.between(700, 5000), s.between(20, 100), 0.3, s.between(1, 50))
    start, login = s.at_random(10 * SECOND, tries), Act(s.whole(4, 20), 120, 130, 0.4)
    s.talk(start, s.host, victim, 445, login, stuffing, label="lateral", says=services.anonymous_pipe)
    if s.chance(0.6):
        start = np.repeat(start, s.whole(8, 20)) + 20
        filler = Act(1, s.between(130, 5000), 0)
        s.talk(
            start, s.host, victim, 445, filler, label="lateral", says=services.bare_smb, closing=s.pick(CLOSED, RESET)
        )
    if s.chance(0.6):
        open_shell(s, start[-1] + s.between(100, 5000), victim, s.host, is_bound=s.chance(0.25))


def remote_execution(s: Stage) -> None:
    """A service, task, WMI call or remote shell started on a neighbour, which may then call back."""
    victim, way, closing = (
        s.peer(0),
        s.pick("service", "service", "service", "wmi", "wmi", "wmi", "winrm", "listing"),
        s.pick(CLOSED, RESET, LEFT_OPEN),
    )
    opening = s.pick(*[ANSWERED] * 5, MIDSTREAM)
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
            opening=opening,
            says=services.remote_start(way),
            closing=closing,
            linger=s.pick(0, s.between(100, 30 * SECOND)),
        )

    if way == "listing" and s.chance(0.4):
        connect(s.whole(1, 3), 389, login, Act(s.whole(1, 30), 150, s.between(3000, 100_000), 0.7))
    elif way == "service" and s.chance(0.2):  # the program is only copied, to be started some other way
        connect(1, 445, login, Act(1, s.between(5000, 900_000), 100))
    elif way == "listing" and s.chance(0.5):
        connect(1, s.whole(49_152, 65_000), login, Act(s.whole(4, 100), 250, s.between(500, 20_000), 0.8))
    elif way in ("service", "listing") or (way == "wmi" and s.chance(0.5)):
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
    if way != "listing" and s.chance(0.3):
        open_shell(s, 3 * SECOND, victim, s.host, is_bound=s.chance(0.2))
    if s.chance(0.3):
        s.talk(
            s.at_random(5, s.whole(1, 3)), s.host, s.resolver, 88, Act(1, 1600, 1600, 0.1), protocol=TCP, closing=RESET
        )
