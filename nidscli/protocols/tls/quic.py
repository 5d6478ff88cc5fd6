"""The ClientHello in a QUIC client's Initial packets, whose keys follow from their header (RFC 9001 and 9369)."""

import hmac
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from nidscli.protocols.parser import MESSAGE, Messages
from nidscli.protocols.services import QUIC
from nidscli.protocols.tls.framer import HANDSHAKE_HEADER, QUIC_2, RECORDS

MAX_HELLO_BYTES = 1 << 14
MAX_UNFINISHED = 1 << 12  # hellos that wait for another packet
_REMEMBERED = 1 << 16  # connections whose hello is done
_SALTS = {
    1: "38762cf7f55934b34d179ae6a4c80cadccbb7f0a",
    QUIC_2: "0dede3def700a6db819381be6e269dcbf9bd2ed9",
    **dict.fromkeys([*range(0xFF00001D, 0xFF000021), 0xFACEB00E], "afbfec289993d24c9e9786f19c6111e04390a899"),
    **dict.fromkeys([*range(0xFF000017, 0xFF00001D), 0xFACEB002], "c3eef712c72ebb5a11a7d2432bb46365bef9f502"),
}
_PADDING_AND_PINGS = re.compile(rb"[\0\1]*")
_ACK, _ACK_WITH_COUNTS, _CRYPTO = 2, 3, 6
_SAMPLE = 16


def _expand(secret: bytes, label: bytes, size: int) -> bytes:
    """HKDF-Expand-Label, for one block."""
    return hmac.digest(secret, b"\0%c%ctls13 %b\0\1" % (size, 6 + len(label), label), "sha256")[:size]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and the offset behind it."""
    first = data[at]
    if first < 64:
        return first, at + 1
    size = 1 << (first >> 6)
    return int.from_bytes(data[at : at + size]) & (1 << 8 * size - 2) - 1, at + size


class _Keys:
    def __init__(self, version: int, connection_id: bytes) -> None:
        secret = _expand(hmac.digest(bytes.fromhex(_SALTS[version]), connection_id, "sha256"), b"client in", 32)
        prefix = b"quicv2 " if version == QUIC_2 else b"quic "
        self._payloads = AESGCM(_expand(secret, prefix + b"key", 16))
        self._iv = int.from_bytes(_expand(secret, prefix + b"iv", 12))
        self._headers = Cipher(algorithms.AES(_expand(secret, prefix + b"hp", 16)), modes.ECB()).encryptor()

    def open(self, packet: bytes, number_at: int) -> bytes | None:
        mask = self._headers.update(packet[number_at + 4 : number_at + 4 + _SAMPLE])
        first = packet[0] ^ mask[0] & 0x0F
        size = 1 + (first & 3)
        number = int.from_bytes(packet[number_at : number_at + size]) ^ int.from_bytes(mask[1 : 1 + size])
        header = bytes([first]) + packet[1:number_at] + number.to_bytes(size)
        try:
            return self._payloads.decrypt((self._iv ^ number).to_bytes(12), packet[number_at + size :], header)
        except InvalidTag:
            return None


def _crypto_frames(payload: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while (at := _PADDING_AND_PINGS.match(payload, at).end()) < len(payload):  # type: ignore[union-attr]
        kind, at = payload[at], at + 1
        if kind == _CRYPTO:
            offset, at = _varint(payload, at)
            size, at = _varint(payload, at)
            yield offset, payload[at : at + size]
            at += size
        elif kind in (_ACK, _ACK_WITH_COUNTS):
            ranges, at = _varint(payload, _varint(payload, _varint(payload, at)[1])[1])
            for _ in range(1 + 2 * ranges + 3 * (kind == _ACK_WITH_COUNTS)):
                at = _varint(payload, at)[1]
        else:
            return


@dataclass
class _Hello:
    time_ns: int
    keys: _Keys | None = None
    start: bytes = b""  # what has come without a hole
    pieces: list[tuple[int, bytes]] = field(default_factory=list)

    def add(self, datagram: bytes) -> bool:
        """Whether its first packet could be read."""
        version, id_end = int.from_bytes(datagram[1:5]), 6 + datagram[5]
        token_size, at = _varint(datagram, id_end + 1 + datagram[id_end])
        size, at = _varint(datagram, at + token_size)
        if not 4 + _SAMPLE <= size <= len(datagram) - at:
            return False
        # The first packet's keys hold after the server has chosen another id, but not after a Retry.
        payload = self.keys and self.keys.open(datagram[: at + size], at)
        if not payload:
            keys = _Keys(version, datagram[6:id_end])
            if not (payload := keys.open(datagram[: at + size], at)):
                return False
            self.keys = keys
        self.pieces += (piece for piece in _crypto_frames(payload) if piece[0] < MAX_HELLO_BYTES)
        pieces, self.pieces = sorted(self.pieces), []
        for offset, piece in pieces:
            if offset <= len(self.start):
                self.start += piece[len(self.start) - offset :]
            else:
                self.pieces.append((offset, piece))
        return True

    @property
    def is_whole(self) -> bool:
        return len(self.start) >= min(HANDSHAKE_HEADER + int.from_bytes(self.start[1:4]), MAX_HELLO_BYTES)


class Initials:
    def __init__(self) -> None:
        self._waiting: dict[int, _Hello] = {}  # by connection
        self._done: set[int] = set()

    def hellos(self, messages: Messages) -> tuple[Messages, int]:
        """The hellos that these datagrams complete, as TLS records, and how many datagrams could not be read."""
        done, unreadable = [], 0
        if len(self._done) > _REMEMBERED:
            self._done = set(sorted(self._done)[_REMEMBERED // 2 :])
        for connection, time_ns, start, size in messages.rows[["connection", "time_ns", "start", "size"]].tolist():
            if connection in self._done:
                continue
            datagram = messages.data[start : start + size].tobytes()
            if int.from_bytes(datagram[1:5]) not in _SALTS:
                continue
            hello = self._waiting.get(connection) or self._waiting.setdefault(connection, _Hello(time_ns))
            try:
                unreadable += not hello.add(datagram)
            except IndexError:
                unreadable += 1
            if hello.is_whole or len(self._waiting) > MAX_UNFINISHED:
                connection = connection if hello.is_whole else next(iter(self._waiting))
                self._done.add(connection)
                done.append((connection, self._waiting.pop(connection)))
        return _as_records(done), unreadable

    def unfinished(self) -> Messages:
        return _as_records(list(self._waiting.items()))


def _as_records(hellos: list[tuple[int, _Hello]]) -> Messages:
    starts = [hello.start[:MAX_HELLO_BYTES] for _, hello in hellos]
    records = [b"\x16\3\3" + len(start).to_bytes(2) + start for start in starts]
    rows = np.zeros(len(hellos), MESSAGE)
    rows["connection"] = [connection for connection, _ in hellos]
    rows["time_ns"] = [hello.time_ns for _, hello in hellos]
    rows["size"] = list(map(len, records))
    rows["start"] = np.cumsum(rows["size"]) - rows["size"]
    rows["service"], rows["kind"], rows["from_client"] = QUIC, RECORDS, True
    return Messages(np.frombuffer(bytearray().join(records), np.uint8), rows)
