"""The protocols of a Windows domain share a parser, since a ticket that Kerberos issues is presented in the others."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nidscli.protocols.conversations import ConversationParser, Login
from nidscli.protocols.dcerpc.association import Association
from nidscli.protocols.kerberos.messages import KerberosConversation, name_ticket_holders
from nidscli.protocols.ldap.messages import LdapConversation
from nidscli.protocols.parser import Messages, Transactions
from nidscli.protocols.services import DCERPC, KERBEROS, LDAP, SMB

if TYPE_CHECKING:
    from nidscli.protocols.smb.parser import SmbParser


class DomainParser(ConversationParser):
    def __init__(self) -> None:
        super().__init__({DCERPC: Association, KERBEROS: KerberosConversation, LDAP: LdapConversation})

    @cached_property
    def _smb(self) -> "SmbParser":
        from nidscli.protocols.smb.parser import SmbParser

        return SmbParser(self.journal)

    def add(self, messages: Messages) -> None:
        is_smb = messages.rows["service"] == SMB
        if is_smb.any():
            self._smb.add(Messages(messages.data, messages.rows.compress(is_smb)))
        super().add(Messages(messages.data, messages.rows.compress(~is_smb)))

    def finish(self, connections: np.ndarray) -> Iterable[Transactions]:
        name_ticket_holders(self.journal.entries[Login], connections)
        of_smb = list(self._smb.finish()) if "_smb" in vars(self) else []
        return [*of_smb, *super().finish(connections)]
