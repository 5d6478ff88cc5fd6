"""SMTP (RFC 5321), with its logins (RFC 4954) and chunks (RFC 3030)."""

import re

from nidscli.protocols.conversations import Journal, Message, text
from nidscli.protocols.lines.framer import HASHED
from nidscli.protocols.mail.bodies import Body
from nidscli.protocols.mail.sasl import MailConversation

_TERMINATOR, _DOT_LINE = b"\n.\r\n", b".\r\n"
_RECIPIENT = re.compile(rb"TO: *<?([^<> ]+)", re.I)
_CHUNK = re.compile(rb"(\d{1,12})( +LAST)?", re.I)


class SmtpConversation(MailConversation):
    service = "smtp"

    def __init__(self, journal: Journal, connection: int) -> None:
        super().__init__(journal, connection)
        self._recipient: str | None = None  # the first
        self._body: Body | None = None
        self._in_data = False
        self._tail = b""  # of the data so far, since its terminator may span segments
        self._taken = 0  # the offset up to which the client's stream has been read
        self._chunk_end, self._is_last_chunk = 0, False

    def read_command(self, line: bytes, time_ns: int, end: int) -> None:
        verb, _, argument = line.partition(b" ")
        verb, self._taken = verb.upper(), end
        if verb in (b"EHLO", b"HELO", b"LHLO"):
            self.host_name = None if argument.startswith(b"[") else text(argument.strip()) or None
        elif verb == b"AUTH":
            self.begin_sasl(time_ns, argument)
        elif verb in (b"MAIL", b"RSET", b"QUIT"):
            self.end()
            self._recipient = None
        elif verb == b"RCPT" and (found := _RECIPIENT.match(argument)):
            self._recipient = self._recipient or text(found[1])
        elif verb == b"DATA":
            self._begin_data()
        elif verb == b"BDAT" and (found := _CHUNK.match(argument)):
            self._chunk_end, self._is_last_chunk = end + int(found[1]), bool(found[2])
        else:
            self.read_response(line)

    def read_reply(self, line: bytes) -> None:
        code = line[:3]
        if line[3:4] not in (b" ", b"") or not code.isdigit():
            return
        if code == b"235":
            self.judge_login(True)
        elif code[:1] in b"45":
            self.judge_login(False if code in (b"535", b"534") else None, code.decode())
        if self._in_data and self._body:  # the capture missed the terminator
            self._end_body(whole=False, terminator=len(_DOT_LINE))
        elif code == b"354":
            self._begin_data()
        elif code[:1] in b"45":
            self._in_data = False

    def read_body(self, message: Message, at: int) -> int:
        if not message.from_client:
            return at
        data, start = message.data, message.offset + at
        if self._in_data and at < message.length:
            found = (self._tail + data[at:]).find(_TERMINATOR)
            end = message.length if found < 0 else at + found + len(_TERMINATOR) - len(self._tail)
            self._tail = (self._tail + data[at:])[-3:] if len(data) == message.length else b""
            self._take(message, at, end)
            if found >= 0:
                self._end_body(whole=True, terminator=len(_DOT_LINE))
            return end
        if self._taken < self._chunk_end or self._is_last_chunk:
            end = min(message.length, max(self._chunk_end, start) - message.offset)
            self._take(message, at, end)
            if self._is_last_chunk and self._taken >= self._chunk_end:
                self._end_body(whole=True)
            return end
        return at

    def end(self) -> None:
        self._end_body(whole=False)

    def _begin_data(self) -> None:
        self._in_data, self._tail = True, b"\n"

    def _take(self, message: Message, at: int, end: int) -> None:
        start, taken = message.offset + at, message.offset + end
        if not self._in_data:  # a gap may reach past the chunk
            start, taken = min(start, self._chunk_end), min(taken, self._chunk_end)
        if not self._body:
            self._body = Body(self.journal, message.time_ns, hashed=message.kind == HASHED)
        self._body.add(start - self._taken, message.data[at:end], taken - start)
        self._taken = taken

    def _end_body(self, whole: bool, terminator: int = 0) -> None:
        if self._body:
            for file in self._body.files(self._recipient, whole, terminator):
                self.log(self._body.time_ns, file)
        self._body, self._in_data, self._is_last_chunk = None, False, False
