"""FTP, mail and Telnet are known by how they open, or else by text on their ports. Each segment is a message."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import u8, u32
from nidscli.protocols.file_kinds import text_length
from nidscli.protocols.framing import CLIENT, EITHER, MAX_KEPT, NEED_MORE, SERVER, TCP
from nidscli.protocols.services import FTP, IMAP, POP3, SMTP, TELNET, UNKNOWN

HASHED = 1  # the kind of all messages when files are to be hashed
_LOWER_CASE = 0x20202020
_GREETING, _LONG_GREETING, _POP3_GREETING, _IMAP_GREETING, _PREAUTHENTICATED = (
    int.from_bytes(word) for word in (b"220 ", b"220-", b"+OK ", b"* OK", b"* PR")
)
_EHLO, _HELO, _LHLO, _SMTP = (int.from_bytes(word) for word in (b"ehlo", b"helo", b"lhlo", b"smtp"))
_IAC, _WILL, _LAST_OPTION = 0xFF, 0xFB, 49
_SEARCHED = 128


@subroutine
def _usual_service(port: int) -> int:
    if (port == 25) | (port == 587) | (port == 2525):
        return SMTP
    if (port == 23) | (port == 2323):
        return TELNET
    return FTP if port == 21 else POP3 if port == 110 else IMAP if port == 143 else UNKNOWN


@subroutine
def _says_hello(data: np.ndarray) -> bool:
    word = u32(data, 0) | _LOWER_CASE
    return ((word == _EHLO) | (word == _HELO) | (word == _LHLO)) & (u8(data, 4) == 32)


@subroutine
def _mentions(data: np.ndarray, word: int) -> bool:
    recent = int64(0)
    for at in range(min(data.size, _SEARCHED)):
        recent = (recent << 8 | data[at] | 32) & 0xFFFFFFFF
        if recent == word:
            return True
    return False


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    if stream.transport != TCP:
        return UNKNOWN, EITHER
    word, usual = u32(data, 0), _usual_service(stream.server_port)
    if stream.position == 0:
        if (word == _GREETING) | (word == _LONG_GREETING):
            return SMTP if usual == SMTP or _mentions(data, _SMTP) else FTP, SERVER
        if word == _POP3_GREETING:
            return POP3, SERVER
        if (word == _IMAP_GREETING) | (word == _PREAUTHENTICATED):
            return IMAP, SERVER
        if _says_hello(data):
            return SMTP, CLIENT
        negotiates = (u8(data, 0) == _IAC) & (_WILL <= u8(data, 1) < _IAC) & (u8(data, 2) <= _LAST_OPTION)
        # Without the handshake, this may be the middle of anything.
        if negotiates and (usual == TELNET) | stream.opened | (u8(data, 3) == _IAC):
            return TELNET, EITHER
    if usual != UNKNOWN and text_length(data[:_SEARCHED]) == min(data.size, _SEARCHED) > 0:
        return usual, EITHER
    return UNKNOWN, EITHER


@subroutine
def frame(data: np.ndarray, stream: np.record, peer: np.record) -> tuple[int, int]:
    if stream.service == FTP and stream.position == 0 and _says_hello(data):  # both greet with 220
        stream.service = peer.service = SMTP
    if not stream.in_hand:
        return NEED_MORE, 0
    stream.kind = HASHED * stream.hashing
    length = min(int64(stream.in_hand), MAX_KEPT)
    return length, length
