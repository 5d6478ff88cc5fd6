"""The logins of POP3 (RFC 1939) and IMAP (RFC 9051). Once one has succeeded, nothing more is read."""

import re

from nidscli.protocols.conversations import Journal, Login, Message, password_digest, remember, text
from nidscli.protocols.mail.sasl import MailConversation

_IMAP_USER = re.compile(rb'"((?:[^"\\]|\\.)*)"|\{(\d{1,4})\+?\}\Z|[^ ]*')


class MailboxConversation(MailConversation):
    logged_in = False

    def read(self, message: Message) -> None:
        if not self.logged_in:
            super().read(message)


class Pop3Conversation(MailboxConversation):
    service = "pop3"
    _unanswered = 0  # commands
    _verdict_after = 0  # so many more replies; 0 while no password has been sent

    def read_command(self, line: bytes, time_ns: int, end: int) -> None:
        verb, _, argument = line.partition(b" ")
        verb = verb.upper()
        if verb not in (b"QUIT", b"CAPA", b"STAT", b"LIST", b"UIDL", b"AUTH") and self.read_response(line):
            return
        self._unanswered += 1
        if verb == b"USER":
            self.begin_login(time_ns, text(argument.strip()), None)
            self._verdict_after = 0
            return
        if verb == b"PASS":
            login = self.login or self.begin_login(time_ns, None, True)
            login.cleartext, login.password_number = True, password_digest(argument)
        elif verb == b"APOP":
            self.begin_login(time_ns, text(argument.partition(b" ")[0]), False)
        elif verb == b"AUTH":
            self.begin_sasl(time_ns, argument)
        else:
            return
        self._verdict_after = self._unanswered

    def read_reply(self, line: bytes) -> None:
        accepted = line.startswith(b"+OK")
        if not accepted and not line.startswith(b"-ERR"):
            return
        self._unanswered = max(self._unanswered - 1, 0)
        if self.login and (self._verdict_after == 1 or not (accepted or self._verdict_after or self._unanswered)):
            self.judge_login(accepted)
            self.logged_in = accepted
        self._verdict_after = max(self._verdict_after - 1, 0)

    def note_loss(self, from_client: bool) -> None:
        super().note_loss(from_client)
        self._unanswered = 0


class ImapConversation(MailboxConversation):
    service = "imap"
    _literal_size = 0  # of the user, which starts the next line

    def __init__(self, journal: Journal, connection: int) -> None:
        super().__init__(journal, connection)
        self._by_tag: dict[bytes, Login] = {}

    def read(self, message: Message) -> None:
        if message.from_client or self._by_tag:
            super().read(message)

    def read_command(self, line: bytes, time_ns: int, end: int) -> None:
        size, self._literal_size = self._literal_size, 0
        if size and self.login:
            self.login.user = text(line[:size])
            return
        if self.read_response(line):
            return
        tag, _, rest = line.partition(b" ")
        verb, _, argument = rest.partition(b" ")
        if verb.upper() == b"LOGIN" and (found := _IMAP_USER.match(argument)):
            self._literal_size = int(found[2] or 0)
            user = found[0] if found[1] is None else re.sub(rb"\\(.)", rb"\1", found[1])
            login = self.begin_login(time_ns, None if found[2] or user[:1] == b'"' else text(user), True)
            if not argument.endswith(b"}"):  # or else the password is on a line to come
                login.password_number = password_digest(argument[found.end() :].strip(b' "'))
        elif verb.upper() == b"AUTHENTICATE":
            self.begin_sasl(time_ns, argument)
        else:
            return
        remember(self._by_tag, tag, self.login)

    def read_reply(self, line: bytes) -> None:
        tag, _, rest = line.partition(b" ")
        if login := self._by_tag.pop(tag, None):
            login.success = {b"OK": True, b"NO": False}.get(rest[:2].upper())
            self.logged_in, self.login = bool(login.success), None if login is self.login else self.login

    def note_loss(self, from_client: bool) -> None:
        if from_client:  # a reply finds its login by the tag
            super().note_loss(from_client)
            self._literal_size = 0
