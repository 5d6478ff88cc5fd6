"""SSH logins, inferred from the sizes and turns of encrypted packets.

The two offers settle the cipher and MAC, and with them the exact size of SERVICE_ACCEPT, which opens the login, and of
USERAUTH_SUCCESS, which ends it. A refusal lists the server's methods, so it has one size throughout a connection.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

_SERVICE_ACCEPT, _SUCCESS, _LONGEST_REFUSAL = 17, 1, 80  # bytes of payload
_NEW_KEYS, _KEY_EXCHANGE_REPLY = 16, 150  # on the wire; the latter at the least
# How much larger than SERVICE_ACCEPT a request is, at the least, with a password and with a public key.
_WITH_PASSWORD, _WITH_KEY = 32, 88
_SLOW_NS = 500_000_000  # a person typed, or the server delayed a refusal
_LONGEST_KEY_EXCHANGE, _MOST_PROMPTS, _TURNS_OF_A_SESSION = 5, 2, 5  # in exchanges
_FIRST_ASKS_FOR_METHODS = re.compile(r"OpenSSH|PuTTY|WinSCP|JSCH|-Go$|dropbear|FileZilla", re.I)
_FIRST_VERSION = ("SSH-1.3", "SSH-1.5")  # whose success and refusal have one size
_CIPHERS_TO_CLIENT, _MACS_TO_CLIENT = 3, 5  # among an offer's lists
_SMALL_BLOCKS = (b"3des", b"arcfour", b"blowfish", b"cast", b"none")
_MAC_BYTES = {b"-96": 12, b"umac-64": 8, b"umac-128": 16, b"md5": 16, b"256": 32, b"512": 64}  # or else 20


class Segment(NamedTuple):
    from_client: bool
    size: int
    time_ns: int


class _Exchange(NamedTuple):
    """A turn of the client's, and the server's answer."""

    requests: list[int]
    replies: list[int]
    time_ns: int
    is_slow: bool


@dataclass(frozen=True)
class Packing:
    block: int
    tag: int
    length_is_padded: bool

    def size(self, payload: int) -> int:
        padded = 4 * self.length_is_padded + 1 + payload + 4
        return -(-padded // self.block) * self.block + 4 * (not self.length_is_padded) + self.tag


def offered_lists(packet: bytes) -> tuple[bytes, bytes]:
    """The ciphers and MACs that a KEXINIT offers for the server's packets."""
    lists, at = [], 22
    for _ in range(_MACS_TO_CLIENT + 1):
        end = at + 4 + int.from_bytes(packet[at : at + 4])
        lists.append(packet[at + 4 : end] if end <= len(packet) else b"")
        at = end
    return lists[_CIPHERS_TO_CLIENT], lists[_MACS_TO_CLIENT]


def negotiate(client: tuple[bytes, bytes], server: tuple[bytes, bytes]) -> Packing | None:
    cipher, mac = (
        next(filter(set(accepted.split(b",")).__contains__, wanted.split(b",")), b"")
        for wanted, accepted in zip(client, server, strict=True)
    )
    if cipher.startswith(b"chacha20") or b"gcm" in cipher.lower():
        return Packing(8 if cipher.startswith(b"chacha20") else 16, 16, False)
    if not cipher or not mac:
        return None
    tag = next((size for name, size in _MAC_BYTES.items() if name in mac), 20)
    return Packing(8 if cipher.startswith(_SMALL_BLOCKS) else 16, tag, b"-etm" not in mac)


def _exchanges(segments: list[Segment]) -> Iterator[_Exchange]:
    """Those after the server's first reply in the key exchange."""
    request: list[Segment] = []
    before_ns, keyed = 0, False
    for from_client, run in groupby(segments, lambda segment: segment.from_client):
        turn = list(run)
        if from_client:
            request = turn
            continue
        if keyed:
            slow = max(request[0].time_ns - before_ns, turn[-1].time_ns - request[-1].time_ns) >= _SLOW_NS
            yield _Exchange([each.size for each in request], [each.size for each in turn], request[-1].time_ns, slow)
        keyed, before_ns = keyed or sum(each.size for each in turn) >= _KEY_EXCHANGE_REPLY, turn[-1].time_ns


def _opening(exchanges: list[_Exchange], packing: Packing | None) -> tuple[int, int] | None:
    """Which exchange has SERVICE_ACCEPT, and its size. Without the offers, that is known by equalling its request."""
    for number, exchange in enumerate(exchanges[:_LONGEST_KEY_EXCHANGE]):
        asked, reply = exchange.requests[-1], exchange.replies[-1]
        if packing and packing.size(_SERVICE_ACCEPT) in exchange.replies:
            return number, packing.size(_SERVICE_ACCEPT)
        if 32 <= reply <= 160 and asked in (reply, reply + _NEW_KEYS):
            return number, reply
    return None


def infer_logins(segments: list[Segment], packing: Packing | None, client: str) -> Iterator[tuple[int, bool]]:
    """The time and success of each attempt. Keys that are offered in vain count as one, and only if nothing follows."""
    exchanges = list(_exchanges(segments))
    if client.startswith(_FIRST_VERSION) or not (opening := _opening(exchanges, packing)):
        return
    first, accept = opening
    success = accept - 16  # so it is under every block size
    longest_refusal = accept + _LONGEST_REFUSAL - _SERVICE_ACCEPT
    refusal, refused_key, unknown_turns = 0, None, 0
    # A client may send its first request without waiting for SERVICE_ACCEPT.
    sent_ahead = exchanges[first].replies[-1] != accept
    for requests, replies, time_ns, is_slow in exchanges[first + (not sent_ahead) :]:
        request, reply = requests[-1], replies[-1]
        if success in replies or unknown_turns == _TURNS_OF_A_SESSION:
            yield time_ns, True
            return
        if request == reply == accept:  # paramiko asks for the service before each attempt
            continue
        if not refusal and accept - 8 <= reply <= longest_refusal:
            refusal = reply
            if request < accept + _WITH_PASSWORD or _FIRST_ASKS_FOR_METHODS.search(client):
                continue
        if reply != refusal or request < accept or unknown_turns > _MOST_PROMPTS:
            unknown_turns += 1  # such as a prompt, or the acceptance of a key
        elif (refused_key or request >= accept + _WITH_KEY) and not is_slow and not unknown_turns:
            refused_key = time_ns
        else:
            refused_key, unknown_turns = None, 0
            yield time_ns, False
    if refused_key:
        yield refused_key, False
