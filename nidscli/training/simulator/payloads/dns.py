"""DNS questions: everyday ones, those that look like a tunnel, and those that are one."""

from collections.abc import Callable

import numpy as np

from nidscli.training.simulator.payloads import names
from nidscli.training.simulator.payloads.names import BASE32, HEX, LETTERS, noise
from nidscli.training.simulator.stage import FlowGroup, Payload, Said, Stage

A, CNAME, NULL, PTR, MX, TXT, AAAA, SRV = 1, 5, 10, 12, 15, 16, 28, 33
_NO_SUCH_NAME = 3
_MOST_QUESTIONS = 300  # of one flow


def question(query: str | None, qtype: int = A, exists: bool = True) -> dict[str, object]:
    return {"service": "dns", "query": query, "qtype": qtype, "rcode": 0 if exists else _NO_SUCH_NAME}


def _asking(part: FlowGroup, ask: Callable[[], dict[str, object]], distinct: int) -> Payload:
    each = np.minimum(part.rounds, _MOST_QUESTIONS)
    return Payload("dns", [Said("dns", [ask() for _ in range(min(int(each.sum()), distinct) or 1)], each)])


def everyday(s: Stage, part: FlowGroup) -> Payload:
    inward, failing, mail = s.pick(0, 0.05, 0.5), s.pick(0, 0.03, 0.15), s.pick(0, 0, 0, 0.01, 0.5)

    def ask() -> dict[str, object]:
        if s.chance(inward):
            return question(s.pick(names.local(s), noise(s, 10)), s.pick(A, A, SRV), s.chance(0.6))
        kind = s.pick(MX, TXT) if s.chance(mail) else s.pick(A, A, AAAA)
        return question(names.site(s), kind, not s.chance(failing))

    return _asking(part, ask, s.pick(3, 40, 120))


def own_cloud(s: Stage, part: FlowGroup) -> Payload:
    name = s.pick(names.popular, names.known, names.unlisted)(s)
    return _asking(part, lambda: question(name, s.pick(A, AAAA)), 2)


def reverse(s: Stage, part: FlowGroup) -> Payload:
    zone = s.pick("in-addr.arpa", "in-addr.arpa", f"zen.{s.pick(*names.POPULAR, *names.KNOWN)}")  # or a block list
    kind, found = PTR if zone.endswith("arpa") else A, s.rng.uniform(0.05, 0.9)

    def ask() -> dict[str, object]:
        return question(".".join([*map(str, s.rng.integers(256, size=4)), zone]), kind, s.chance(found))

    return _asking(part, ask, 400)


def reputation(s: Stage, part: FlowGroup) -> Payload:
    """An antivirus asks its vendor about hashes."""
    shared = len(np.unique(part.columns["src_ip"])) > 3
    vendor = s.pick(names.popular, names.popular, *[names.known, names.unlisted] * shared)(s)
    length, alphabet, kind, found = s.pick(26, 32, 40, 63), s.pick(HEX, BASE32), s.pick(A, A, TXT), s.rng.random()
    return _asking(part, lambda: question(f"{noise(s, length, alphabet)}.{vendor}", kind, s.chance(found)), 400)


def tunnel(s: Stage, part: FlowGroup) -> Payload:
    domain = s.pick(names.throwaway, names.throwaway, names.unlisted, names.dynamic, names.known)(s)
    alphabet, kinds = s.pick(HEX, BASE32, names.BASE64), s.pick([A], [TXT], [TXT], [NULL], [CNAME, MX, TXT])
    sizes, exists = (part.script[:, 0, 1] + part.script[:, 1, 1] - 30).clip(8, 220), s.chance(0.9)

    def ask() -> dict[str, object]:
        data = noise(s, s.rng.choice(sizes), alphabet)
        labels = [data[at : at + 63] for at in range(0, len(data), 63)]
        return question(".".join([*labels, domain]), s.pick(*kinds), exists)

    return _asking(part, ask, 400)


def generated(s: Stage, part: FlowGroup) -> Payload:
    low, ending = s.whole(8, 20), s.pick("com", "net", "ru", "info", "top", None)
    high, alphabet = s.pick(low, low + 6), s.pick(LETTERS, LETTERS, BASE32)

    def ask() -> dict[str, object]:
        label = noise(s, s.whole(low, high), alphabet)
        return question(f"{label}.{ending or s.pick('com', 'org', 'biz', 'ru')}", A, s.chance(0.02))

    return _asking(part, ask, 400)
