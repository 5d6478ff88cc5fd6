"""TLS handshakes to events: one for each connection that showed a hello or a certificate."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, take
from nidscli.protocols.columns import binaries, dictionary_encoded, joined, named, numbers, optional_texts, texts
from nidscli.protocols.parser import Messages, Transactions
from nidscli.protocols.services import QUIC, SERVICE_NAMES
from nidscli.protocols.tls.framer import CERTIFICATE, CLIENT_HELLO, INITIAL, SERVER_HELLO, SSL2_HELLO
from nidscli.protocols.tls.handshakes import HANDSHAKE, MAX_EXTENSIONS, MAX_HANDSHAKES, read_handshakes
from nidscli.protocols.tls.ja4 import ja4

if TYPE_CHECKING:
    from nidscli.protocols.tls.certificates import Certificate
    from nidscli.protocols.tls.quic import Initials

_SSL_3, _TLS_1_3, _DRAFTS = 0x300, 0x304, 0x7F
_VERSION_NAMES = ("SSLv3", "TLSv10", "TLSv11", "TLSv12", "TLSv13")


class _Distinct:
    """Numbers for the values of a column that comes in parts."""

    def __init__(self) -> None:
        self.values: dict[bytes, int] = {}
        self._parts: list[np.ndarray] = []

    def add(self, cells: pa.Array) -> None:
        values, rows = dictionary_encoded(cells)
        known = [self.values.setdefault(value, len(self.values)) for value in values]
        self._parts.append(np.array([*known, -1], np.int32)[rows])

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """-1 for null, and for a row of -1."""
        return np.concatenate([*self._parts, [-1]])[rows]


class TlsParser:
    def __init__(self) -> None:
        self.unparsed = 0
        self._handshakes: list[np.ndarray] = []
        self._texts: list[pa.Array] = []
        self._offers, self._certificates = _Distinct(), _Distinct()
        self._initials: Initials | None = None

    def add(self, messages: Messages) -> None:
        self._read(Messages(messages.data, messages.rows.compress(messages.rows["kind"] <= SSL2_HELLO)))
        if len(initials := messages.rows.compress(messages.rows["kind"] == INITIAL)):
            from nidscli.protocols.tls.quic import Initials

            self._initials = self._initials or Initials()
            hellos, unreadable = self._initials.hellos(Messages(messages.data, initials))
            self._read(hellos)
            self.unparsed += unreadable

    def _read(self, messages: Messages) -> None:
        rows = messages.rows
        handshakes = np.zeros(MAX_HANDSHAKES * len(rows), HANDSHAKE)
        offers = np.empty(rows["size"].sum() + MAX_EXTENSIONS, np.uint16)
        handshakes = joined([handshakes[: read_handshakes(messages.data, rows, handshakes, offers)]])
        is_chain = (handshakes["type"] == CERTIFICATE)[:, None]
        self._handshakes.append(handshakes)
        self._texts.append(texts(messages.data, handshakes["text"] * ~is_chain))
        self._certificates.add(binaries(messages.data, handshakes["text"] * is_chain))
        self._offers.add(binaries(offers.view(np.uint8), handshakes["offer"]))

    def finish(self, connections: np.ndarray) -> Iterator[Transactions]:
        if self._initials:
            self._read(self._initials.unfinished())
        handshakes, words = joined(self._handshakes), pa.concat_arrays(self._texts)
        numbered, firsts, owners = np.unique(handshakes["connection"], return_index=True, return_inverse=True)
        first = handshakes.take(firsts)
        # Whoever sends the ClientHello is the client, even on a connection that its peer opened.
        from_server = np.where(
            first["type"] == CERTIFICATE, False, first["from_client"] != (first["type"] == CLIENT_HELLO)
        )
        of_client = handshakes["from_client"] != from_server[owners]

        def earliest(wanted: np.ndarray) -> np.ndarray:
            rows, found = np.full(len(numbered), -1), np.flatnonzero(wanted)[::-1]
            rows[owners[found]] = found
            return rows

        offered = earliest(handshakes["type"] == CLIENT_HELLO)
        chosen = earliest(handshakes["type"] == SERVER_HELLO)
        chains = earliest((handshakes["type"] == CERTIFICATE) & ~of_client)
        client, server, is_quic = handshakes.take(offered), handshakes.take(chosen), first["service"] == QUIC
        version = np.where(is_quic, _TLS_1_3, np.where(chosen >= 0, server["version"], -1))
        version[version >> 8 == _DRAFTS] = _TLS_1_3
        same_session = (client["session"] == server["session"]) & (server["session"] != 0)
        resumed = np.where(version == _TLS_1_3, server["has_shared_key"], same_session & (chains < 0))
        columns = {
            "service": named(first["service"], SERVICE_NAMES),
            "version": named(np.where(version <= _TLS_1_3, version - _SSL_3, -1), _VERSION_NAMES),
            "server_name": take(words, offered),
            "ja4": self._fingerprints(self._offers.numbers(offered), is_quic),
            "next_protocol": take(words, chosen),
            "resumed": from_numpy(resumed, (chosen >= 0) & (offered >= 0) & (version >= 0)),
            "chain_length": numbers(np.where(chains >= 0, handshakes["chain_length"][chains], -1), np.int32),
        }
        if self._certificates.values:
            columns |= self._certificate_columns(self._certificates.numbers(chains), columns["server_name"])
        yield Transactions("tls", numbered, first["time_ns"], columns, from_server)

    def _fingerprints(self, offers: np.ndarray, is_quic: np.ndarray) -> pa.Array:
        keys, rows = np.unique(2 * offers + is_quic, return_inverse=True)
        known = list(self._offers.values)
        return named(rows, [ja4(known[key >> 1], "tq"[key & 1]) if key >= 0 else "" for key in keys.tolist()])

    def _certificate_columns(self, rows: np.ndarray, server_names: pa.Array) -> dict[str, pa.Array]:
        from nidscli.protocols.tls.certificates import read_certificate

        parsed = [read_certificate(der) for der in self._certificates.values]
        self.unparsed += parsed.count(None)
        certificates: list[Certificate] = list(filter(None, parsed))
        readable = np.array([*map(bool, parsed), False])
        rows = np.where(readable, np.cumsum(readable) - 1, -1)[rows]
        columns = {
            "subject": optional_texts([each.subject for each in certificates]),
            "issuer": optional_texts([each.issuer for each in certificates]),
            "self_signed": from_numpy(np.array([each.subject == each.issuer for each in certificates], bool)),
            "not_valid_before_ms": from_numpy(np.array([each.not_valid_before_ms for each in certificates], np.int64)),
            "not_valid_after_ms": from_numpy(np.array([each.not_valid_after_ms for each in certificates], np.int64)),
        }
        names, name_rows = dictionary_encoded(server_names)
        both = np.where((rows >= 0) & (name_rows >= 0), rows.astype(np.int64) << 32 | name_rows, -1)
        pairs, pair_rows = np.unique(both, return_inverse=True)
        covered = [pair >= 0 and certificates[pair >> 32].covers(names[pair & 0xFFFFFFFF]) for pair in pairs.tolist()]
        matches = from_numpy(np.array(covered, bool)[pair_rows], both >= 0)
        return {name: take(cells, rows) for name, cells in columns.items()} | {"sni_matches_cert": matches}
