"""FTP's control connection (RFC 959 and 2428)."""

import re
from collections import deque

from nidscli.protocols.conversations import MAX_REMEMBERED, File, Journal, Login, password_digest, text
from nidscli.protocols.ftp.transfers import DataPort
from nidscli.protocols.lines.splitting import LineConversation

_PORT = re.compile(rb"(?:\d{1,3}, ?){4}(\d{1,3}), ?(\d{1,3})|\|(\d{1,5})\|\)?\.?\s*\Z")
_UPLOADS = (b"STOR", b"STOU", b"APPE")
_LOGGED_IN, _REFUSED = (b"230", b"232"), (b"530", b"430")


class FtpConversation(LineConversation):
    def __init__(self, journal: Journal, connection: int, data_ports: list[DataPort]) -> None:
        super().__init__(journal, connection)
        self._data_ports = data_ports
        self._port: DataPort | None = None  # that the next transfer uses
        self._transfer: DataPort | None = None  # of a file, awaiting its reply
        self._user: str | None = None
        self._named: Login | None = None  # awaiting its password
        self._unjudged: deque[Login] = deque(maxlen=MAX_REMEMBERED)
        self._resumes = False
        self._time_ns = 0

    def read_command(self, line: bytes, time_ns: int, end: int) -> None:
        verb, _, argument = line.partition(b" ")
        verb, self._time_ns = verb.upper(), time_ns
        if verb == b"USER":
            self._user = text(argument.strip())
            self._named = self.log(time_ns, Login("ftp", self._user, cleartext=None))
        elif verb == b"PASS":
            login, self._named = self._named or self.log(time_ns, Login("ftp", self._user)), None
            login.cleartext, login.password_number = True, password_digest(argument)
            self._unjudged.append(login)
        elif verb in (b"PORT", b"EPRT"):
            self._announce(argument, passive=False)
        elif verb == b"REST":
            self._resumes = bool(argument.strip(b"0 "))
        elif verb == b"RETR" or verb in _UPLOADS:
            self._transfer = self._port or self._expect(None, passive=False)
            self._transfer.file = File("ftp", text(argument) or None, upload=verb != b"RETR")
            self._transfer.time_ns, self._transfer.partial = time_ns, self._resumes or verb == b"APPE"
            self._port, self._resumes = None, False
        elif verb in (b"LIST", b"NLST", b"MLSD"):
            self._port = None

    def read_reply(self, line: bytes) -> None:
        code = line[:3]
        if line[3:4] not in (b" ", b"") or not code.isdigit():
            return
        if code in (b"227", b"229"):
            self._announce(line, passive=True)
        elif self._transfer and code[:1] in b"145":
            if code[:1] == b"1":
                self._transfer.accepted, self._transfer = True, None
            else:  # the port is still open for the next command
                self._transfer.file, self._port, self._transfer = None, self._transfer, None
        elif code in _LOGGED_IN or code in _REFUSED:
            if self._unjudged:
                login = self._unjudged.popleft()
            elif self._named:
                login, self._named = self._named, None
            else:
                return
            login.success, login.error_msg = code in _LOGGED_IN, code.decode() if code in _REFUSED else None
        elif self._unjudged and (code[:1] in b"45" or code == b"202"):  # out of turn, or the server gives up
            self._unjudged.popleft().error_msg = code.decode()

    def note_loss(self, from_client: bool) -> None:
        if from_client:
            self._user = self._named = None
        # Only a password that was the last thing sent may still get its verdict.
        while len(self._unjudged) > (not from_client and not self._named):
            self._unjudged.popleft()

    def _announce(self, line: bytes, passive: bool) -> None:
        if found := _PORT.search(line, 0, 256):
            self._port = self._expect(int(found[3]) if found[3] else int(found[1]) << 8 | int(found[2]), passive)

    def _expect(self, number: int | None, passive: bool) -> DataPort:
        self._data_ports.append(DataPort(self.connection, number, passive, self._time_ns, self._time_ns))
        return self._data_ports[-1]
