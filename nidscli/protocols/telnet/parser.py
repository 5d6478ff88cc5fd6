"""Telnet has no login of its own. One is read from the prompts, what is typed at them and what the server says next."""

import re

from nidscli.protocols.conversations import (
    Conversation,
    ConversationParser,
    Journal,
    Login,
    Message,
    password_digest,
    text,
)
from nidscli.protocols.gssapi.tokens import token_login
from nidscli.protocols.services import TELNET

# Telnet's commands and a terminal's, and as a group one that the next segment goes on with.
_CONTROL = re.compile(
    rb"\xff[\xfb-\xfe].|\xff\xfa.*?\xff\xf0|\x1b\[[\d;?]{0,16}[A-Za-z]|\0"
    rb"|(\xff(?:[\xfb-\xfe]|\xfa.*)?\Z|\x1b(?:\[[\d;?]{0,16})?\Z)|\xff.",
    re.S,
)
_USER_PROMPT = re.compile(rb"(?<!last )(?:log ?in(?: as| name)?|user ?(?:name|id)?|account) *[:>] *\Z", re.I)
_PASSWORD_PROMPT = re.compile(rb"pass(?:word|phrase|code)[^\r\n]{0,40}[:>] *\Z", re.I)
_REFUSAL = re.compile(rb"incorrect|(?:login|logon|authentication) (?:failed|failure|invalid)|denied|bad pass", re.I)
_WELCOME = re.compile(rb"last login|[$#>%\]] *\Z", re.I)
_AUTHENTICATION, _NTLM_ACCEPTED, _NTLM_REFUSED = b"\xff\xfa%", b"\xff\xfa%\2\x0f\0\3", b"\xff\xfa%\2\x0f\0\4"
_MAX_SAID, _MAX_TYPED, _MAX_COMMAND = 512, 256, 4096
_IDLE, _AT_USER_PROMPT, _AT_PASSWORD_PROMPT, _AWAITING_VERDICT, _LOGGED_IN = range(5)


class TelnetConversation(Conversation):
    def __init__(self, journal: Journal, connection: int) -> None:
        super().__init__(journal, connection)
        self._stage = _IDLE
        self._said = self._typed = b""  # by the server since the last line that was typed; at this prompt
        self._begun = [b"", b""]  # of a command, by direction
        self._user: str | None = None
        self._login: Login | None = None
        self._was_early = False  # the password came before its prompt
        self._expected = 0  # the offset of the client's next byte

    def read(self, message: Message) -> None:
        if self._stage == _LOGGED_IN:
            return
        data, whole = self._begun[message.from_client] + message.data, len(message.data) == message.length
        pieces = _CONTROL.split(data)
        plain, begun = b"".join(pieces[::2]), b"".join(filter(None, pieces[1::2]))
        self._begun[message.from_client] = begun if whole and len(begun) <= _MAX_COMMAND else b""
        if _AUTHENTICATION in data and not self._begun[message.from_client].startswith(_AUTHENTICATION):
            self._read_authentication(message._replace(data=data))
        if not message.from_client:
            self._read_output(plain)
            return
        # After a loss, what is typed may already be the password.
        if self._stage == _AT_USER_PROMPT and (message.offset != self._expected or not whole):
            self._stage, self._user = _IDLE, None
        self._expected = message.offset + message.length
        if plain not in (b"", b"\n") or self._typed:
            self._read_input(message.time_ns, plain)

    def _read_authentication(self, message: Message) -> None:
        """Windows offers NTLM as an option (MS-TNAP)."""
        if message.from_client:
            if login := token_login(message.data.replace(b"\xff\xff", b"\xff")):
                self._login = self.log(message.time_ns, login)
        elif self._login and (_NTLM_ACCEPTED in message.data or _NTLM_REFUSED in message.data):
            self._login.success, self._login = _NTLM_ACCEPTED in message.data, None

    def _read_output(self, plain: bytes) -> None:
        said = self._said + plain
        self._said, last = said[-_MAX_SAID:], said[-80:]
        asks_user, asks_password = _USER_PROMPT.search(last), _PASSWORD_PROMPT.search(last)
        if asks_password and self._was_early:
            self._was_early, self._said = False, b""
            return
        if self._stage == _AWAITING_VERDICT and self._login:
            if asks_user or asks_password or _REFUSAL.search(said.lower().partition(b"last login")[0]):
                self._login.success, self._stage = False, _IDLE
            elif _WELCOME.search(said):
                self._login.success, self._stage = True, _LOGGED_IN
        if asks_password:
            self._stage, self._typed = _AT_PASSWORD_PROMPT, b""
        elif asks_user and plain:
            self._stage, self._typed, self._user = _AT_USER_PROMPT, b"", None

    def _read_input(self, time_ns: int, plain: bytes) -> None:
        if self._stage == _AT_USER_PROMPT and (typed := self._typed_line(plain)):
            self._user, plain, self._was_early = text(typed[0]), typed[1], bool(typed[1].strip())
            self._stage = _AT_PASSWORD_PROMPT if self._was_early else _IDLE
        if self._stage == _AT_PASSWORD_PROMPT and (typed := self._typed_line(plain)):
            number = password_digest(typed[0])
            self._login = self.log(time_ns, Login("telnet", self._user, cleartext=True, password_number=number))
            self._stage = _AWAITING_VERDICT

    def _typed_line(self, plain: bytes) -> tuple[bytes, bytes] | None:
        """Once it has ended: the line, and what follows it."""
        line, *rest = re.split(rb"\r\n?|\n", self._typed + plain, maxsplit=1)
        if not rest:
            self._typed = line[:_MAX_TYPED]
            return None
        self._typed = self._said = b""
        return _edited(line[:_MAX_TYPED]), rest[0]


def _edited(line: bytes) -> bytes:
    kept = bytearray()
    for key in line:
        if key in (8, 127):
            del kept[-1:]
        else:
            kept.append(key)
    return bytes(kept.strip())


class TelnetParser(ConversationParser):
    def __init__(self) -> None:
        super().__init__({TELNET: TelnetConversation})
