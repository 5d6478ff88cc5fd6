"""A mail client's login by SASL, whose rounds are lines of base64."""

from binascii import a2b_base64

from nidscli.protocols.conversations import Login, password_digest
from nidscli.protocols.gssapi.tokens import CLEARTEXT_MECHANISMS, sasl_user, token_login
from nidscli.protocols.lines.splitting import LineConversation

_MAX_ROUNDS = 4


class MailConversation(LineConversation):
    service: str
    login: Login | None = None  # awaiting its verdict
    host_name: str | None = None
    _mechanism = b""
    _rounds = _MAX_ROUNDS  # responses so far

    def begin_login(self, time_ns: int, user: str | None, cleartext: bool | None) -> Login:
        self.login = self.log(time_ns, Login(self.service, user, host_name=self.host_name, cleartext=cleartext))
        self._rounds = _MAX_ROUNDS
        return self.login

    def begin_sasl(self, time_ns: int, argument: bytes) -> None:
        mechanism, _, response = argument.strip().partition(b" ")
        if mechanism:
            self._mechanism = mechanism.upper()
            self.begin_login(time_ns, None, self._mechanism in CLEARTEXT_MECHANISMS)
            self._rounds = 0
            if response:
                self.read_response(response)

    def read_response(self, line: bytes) -> bool:
        """False if it is a command, and no part of a login."""
        if not self.login or self._rounds >= _MAX_ROUNDS or b" " in line.strip():
            return False
        self._rounds += 1
        try:
            response = a2b_base64(line.strip(), strict_mode=True)
        except ValueError:
            return False
        if found := token_login(response) if self._mechanism in (b"NTLM", b"GSSAPI") else None:
            self.login.service, self.login.user, self.login.domain = found.service, found.user, found.domain
            self.login.host_name = found.host_name or self.host_name
        elif self._rounds == 1:  # a later one may be the password
            self.login.user = sasl_user(self._mechanism, response)
        if (self._mechanism, self._rounds) in ((b"PLAIN", 1), (b"LOGIN", 2)):
            self.login.password_number = password_digest(response.rpartition(b"\0")[2])
        return True

    def judge_login(self, success: bool | None, error: str | None = None) -> None:
        if self.login:
            self.login.success, self.login.error_msg, self.login = success, error, None

    def note_loss(self, from_client: bool) -> None:
        if from_client:
            self._rounds = max(self._rounds, 1)
        else:
            self.login = None
