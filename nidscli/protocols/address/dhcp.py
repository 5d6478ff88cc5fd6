"""DHCP messages to events, one for each."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from socket import inet_ntoa
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_texts, take
from nidscli.protocols.address.framer import MAGIC_COOKIE, MAGIC_COOKIE_AT
from nidscli.protocols.address.neighbours import IPV4_MAPPED, mac_texts
from nidscli.protocols.columns import addresses, decoded, lists, named, optional_texts
from nidscli.protocols.parser import Messages, Transactions

_ACTIONS = ("", "discover", "offer", "request", "decline", "ack", "nak", "release", "inform")
_PAD, _ROUTERS, _NAME_SERVERS, _HOST_NAME, _MESSAGE_TYPE, _CLIENT_NAME, _LAST = 0, 3, 6, 12, 53, 81, 255
_HEADER = struct.Struct("!BxBxI4xII8x6s")
_REPLY, _CANONICAL_NAME = 2, 4


class _Message(NamedTuple):
    connection: int
    time_ns: int
    from_server: bool
    action: int
    mac: int
    address: int
    host_name: str
    routers: bytes
    name_servers: bytes


class DhcpParser:
    def __init__(self) -> None:
        self.unparsed = 0
        self._messages: list[_Message] = []
        self._names: dict[tuple[int, bytes], str] = {}  # what the client of each exchange called itself

    def add(self, messages: Messages) -> None:
        rows = messages.rows[["connection", "time_ns", "from_client", "start", "size"]].tolist()
        for connection, time_ns, from_client, start, size in rows:
            message = messages.data[start : start + size].tobytes()
            if not message.startswith(MAGIC_COOKIE.to_bytes(4), MAGIC_COOKIE_AT):
                self.unparsed += 1
                continue
            operation, mac_size, exchange, own_address, given_address, mac = _HEADER.unpack_from(message)
            action, name, routers, name_servers = _read_options(message[MAGIC_COOKIE_AT + 4 :])
            name = self._names[exchange, mac] = name or self._names.get((exchange, mac), "")
            self._messages.append(
                _Message(
                    connection,
                    time_ns,
                    from_client == (operation == _REPLY),
                    action,
                    int.from_bytes(mac) if mac_size == 6 else 0,
                    given_address or own_address,
                    name,
                    routers,
                    name_servers,
                )
            )

    def finish(self, connections: np.ndarray) -> Iterator[Transactions]:
        if not self._messages:
            return
        *scalars, names, routers, name_servers = zip(*self._messages, strict=True)
        connection, time_ns, from_server, action, mac, address = np.array(scalars, np.int64)
        columns = {
            "service": named(np.zeros(len(mac)), ["dhcp"]),
            "action": named(action, _ACTIONS),
            "mac": mac_texts(mac),
            "address": addresses(np.stack([0 * address, IPV4_MAPPED | address], axis=1), address > 0),
            "host_name": optional_texts(names),
            "routers": _address_lists(routers),
            "name_servers": _address_lists(name_servers),
        }
        yield Transactions("address", connection, time_ns, columns, from_server)


@lru_cache(256)
def _read_options(raw: bytes) -> tuple[int, str, bytes, bytes]:
    """The action, the host's name, the routers and the name servers."""
    options, at, size = {}, 0, len(raw.rstrip(b"\0"))
    while at + 1 < size and raw[at] != _LAST:
        end = at + 1 if raw[at] == _PAD else at + 2 + raw[at + 1]
        if end <= len(raw):
            options[raw[at]] = raw[at + 2 : end]
        at = end
    action = int.from_bytes(options.get(_MESSAGE_TYPE, b"")[:1])
    addressed = options.get(_ROUTERS, b""), options.get(_NAME_SERVERS, b"")
    return action if action < len(_ACTIONS) else 0, _host_name(options), *addressed


def _host_name(options: dict[int, bytes]) -> str:
    name, qualified = options.get(_HOST_NAME, b""), options.get(_CLIENT_NAME, b"")
    if not name and len(qualified) > 3:  # flags and two codes, and then text or DNS labels
        name = qualified[4 : 4 + qualified[3]] if qualified[0] & _CANONICAL_NAME else qualified[3:].partition(b".")[0]
    return decoded(name.rstrip(b"\0"))


def _address_lists(options: tuple[bytes, ...]) -> pa.Array:
    distinct = {option: number for number, option in enumerate(dict.fromkeys(options))}
    counts = np.array([len(option) // 4 for option in distinct])
    items = [inet_ntoa(option[at : at + 4]) for option in distinct for at in range(0, len(option) - 3, 4)]
    return take(lists(from_texts(items), counts, counts > 0), np.array([distinct[option] for option in options]))
