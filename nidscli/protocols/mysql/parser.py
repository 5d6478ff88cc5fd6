"""MySQL's handshake response or change of user, and the server's verdict."""

from nidscli.protocols.conversations import Conversation, ConversationParser, Login, Message, text
from nidscli.protocols.mysql.framer import ERROR, OK
from nidscli.protocols.services import MYSQL

_PROTOCOL_41, _TLS_REQUEST_SIZE = 0x200, 36
_USER_AT_CHANGE, _USER_AT_41, _USER_AT_320 = 5, 36, 9  # in a change of user, and in each version of the handshake
_CLEAR_PLUGIN = b"mysql_clear_password\0"
_ERRORS = {1044: "ER_DBACCESS_DENIED_ERROR", 1045: "ER_ACCESS_DENIED_ERROR", 1698: "ER_ACCESS_DENIED_NO_PASSWORD_ERROR"}


class MysqlConversation(Conversation):
    _login: Login | None = None

    def read(self, message: Message) -> None:
        data = message.data
        if message.from_client:
            if message.offset == 0 and message.length == _TLS_REQUEST_SIZE and data[5] << 8 & _PROTOCOL_41:
                return
            start = _USER_AT_CHANGE if message.offset else _USER_AT_41 if data[5] << 8 & _PROTOCOL_41 else _USER_AT_320
            self._login = self.log(message.time_ns, Login("mysql"))
            self._login.user = text(data[start : data.index(0, start)])
        if not self._login:
            return
        if _CLEAR_PLUGIN in data:
            self._login.cleartext = True
        if not message.from_client and data[4] == OK:
            self._login.success = True
        elif not message.from_client and data[4] == ERROR:
            code = int.from_bytes(data[5:7], "little")
            self._login.success = False if code in _ERRORS else None
            self._login.error_msg = _ERRORS.get(code) or f"unknown-{code}"


class MysqlParser(ConversationParser):
    def __init__(self) -> None:
        super().__init__({MYSQL: MysqlConversation})
