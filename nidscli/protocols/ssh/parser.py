"""SSH connections to events: their banners, and the logins that their packets' sizes show."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from nidscli.arrow import from_numpy
from nidscli.protocols.columns import decoded, named, optional_texts
from nidscli.protocols.parser import Messages, Transactions
from nidscli.protocols.services import SSH, UNKNOWN
from nidscli.protocols.ssh.framer import BANNER, OFFER, SEGMENT
from nidscli.protocols.ssh.logins import Segment, infer_logins, negotiate, offered_lists

_LONGEST_BANNER = 255


@dataclass
class _Session:
    """Dictionaries are by whether the client said it."""

    time_ns: int
    banners: dict[bool, str] = field(default_factory=dict)
    offers: dict[bool, tuple[bytes, bytes]] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)


class SshParser:
    def __init__(self) -> None:
        self.unparsed = 0
        self._sessions: dict[int, _Session] = {}
        self._banners: list[tuple[int, int, str | None, str | None]] = []
        self._logins: list[tuple[int, int, bool]] = []
        self._negotiate = lru_cache(64)(negotiate)

    def add(self, messages: Messages) -> None:
        rows = messages.rows[["connection", "kind", "from_client", "time_ns", "length", "start", "size"]].tolist()
        for connection, kind, from_client, time_ns, length, start, size in rows:
            if kind == BANNER:
                banner = messages.data[start : start + min(size, _LONGEST_BANNER)].tobytes().rstrip(b"\r\n\0")
                self._sessions.setdefault(connection, _Session(time_ns)).banners[from_client] = decoded(banner)
            elif not (session := self._sessions.get(connection)):
                continue
            elif kind == OFFER:
                session.offers[from_client] = offered_lists(messages.data[start : start + size].tobytes())
            elif kind == SEGMENT:
                session.segments.append(Segment(from_client, length, time_ns))
            else:
                self._end(connection, self._sessions.pop(connection))

    def _end(self, connection: int, session: _Session) -> None:
        client, server = session.banners.get(True), session.banners.get(False)
        if client or server:
            self._banners.append((connection, session.time_ns, client, server))
        packing = self._negotiate(session.offers[True], session.offers[False]) if len(session.offers) == 2 else None
        self._logins += ((connection, *login) for login in infer_logins(session.segments, packing, client or ""))

    def finish(self, connections: np.ndarray) -> Iterator[Transactions]:
        connection, time_ns, success = np.array(self._logins, np.int64).reshape(-1, 3).T
        unproven = connections["service"] == SSH  # a guess by the port holds only if a login bears it out
        unproven[connection] = False
        if self._banners:
            numbers, times, clients, servers = zip(*self._banners, strict=True)
            columns = {"client": optional_texts(clients), "server": optional_texts(servers)}
            yield Transactions("ssh", np.array(numbers), np.array(times), columns)
            unproven[list(numbers)] = False
        connections["service"][unproven] = UNKNOWN
        always = np.ones(len(success), bool)
        columns = {
            "service": named(~always, ["ssh"]),
            "success": from_numpy(success > 0),
            "inferred": from_numpy(always),
            "cleartext": from_numpy(~always),
        }
        yield Transactions("login", connection, time_ns, columns)
