"""FTP and mail share a parser, since FTP and SMTP greet alike and are told apart only by the client's first word."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from nidscli.protocols.conversations import ConversationParser
from nidscli.protocols.ftp.control import FtpConversation
from nidscli.protocols.ftp.transfers import DataPort, transferred_files
from nidscli.protocols.mail.mailboxes import ImapConversation, Pop3Conversation
from nidscli.protocols.mail.smtp import SmtpConversation
from nidscli.protocols.parser import Messages, Transactions
from nidscli.protocols.services import FTP, IMAP, POP3, SMTP


class LineParser(ConversationParser):
    def __init__(self) -> None:
        self._data_ports: list[DataPort] = []
        self._mail_connections: set[int] = set()
        ftp = partial(FtpConversation, data_ports=self._data_ports)
        super().__init__({FTP: ftp, SMTP: SmtpConversation, POP3: Pop3Conversation, IMAP: ImapConversation})

    def add(self, messages: Messages) -> None:
        rows = messages.rows
        self._mail_connections.update(rows["connection"][(rows["service"] == SMTP) & (rows["offset"] == 0)].tolist())
        super().add(messages)

    def finish(self, connections: np.ndarray) -> Iterable[Transactions]:
        mail = np.fromiter(self._mail_connections, np.int64)
        connections["service"][mail[connections["service"][mail] == FTP]] = SMTP
        return [*super().finish(connections), *transferred_files(self._data_ports, connections)]
