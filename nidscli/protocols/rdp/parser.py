"""Who an RDP client says it is (MS-RDPBCGR, sections 2.2.1.1 and 2.2.1.3.2). Whether it gets in is encrypted."""

import re

from nidscli.protocols.conversations import Conversation, ConversationParser, Login, Message, text
from nidscli.protocols.rdp.framer import CONNECTION_REQUEST
from nidscli.protocols.services import RDP

_USER = re.compile(rb"Cookie: mstshash=([^\r\n]*)\r\n", re.I)
_CLIENT_NAME = re.compile(rb"Duca.{1,2}?\x01\xc0.{22}(.{32})", re.S)  # in the first block of the conference's data


class RdpConversation(Conversation):
    _login: Login | None = None

    def read(self, message: Message) -> None:
        if message.data[5] == CONNECTION_REQUEST:
            self._login = self.log(message.time_ns, Login("rdp"))
            if found := _USER.match(message.data, 11):
                domain, _, user = text(found[1]).rpartition("\\")
                self._login.user, self._login.domain = user.strip() or None, domain or None
        elif found := _CLIENT_NAME.search(message.data):
            login = self._login or self.log(message.time_ns, Login("rdp"))
            login.host_name = text(found[1], wide=True).partition("\0")[0] or None


class RdpParser(ConversationParser):
    def __init__(self) -> None:
        super().__init__({RDP: RdpConversation})
