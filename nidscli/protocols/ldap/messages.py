"""LDAP's messages (RFC 4511): a bind is a login, and any other request a call."""

import re
from functools import lru_cache

from nidscli.protocols.ber import SEQUENCE, content, elements, integer, span
from nidscli.protocols.conversations import Call, Conversation, Login, Message, password_digest, text
from nidscli.protocols.gssapi.tokens import CLEARTEXT_MECHANISMS, sasl_user, token_login
from nidscli.protocols.ldap.filters import filter_text
from nidscli.protocols.ldap.framer import BIND_REQUEST, BIND_RESPONSE

_SEARCH, _DELETE = 0x63, 0x4A
_OPERATIONS = {
    _SEARCH: "search",
    0x66: "modify",
    0x68: "add",
    _DELETE: "delete",
    0x6C: "modify_dn",
    0x6E: "compare",
    0x77: "extended",
}
_SIMPLE, _SASL = 0x80, 0xA3
_NEGOTIATING_MECHANISMS = (b"GSS-SPNEGO", b"GSSAPI", b"NTLM")
_SUCCESS, _IN_PROGRESS = 0, 14
_RESULTS = {
    1: "operationsError",
    2: "protocolError",
    7: "authMethodNotSupported",
    8: "strongerAuthRequired",
    13: "confidentialityRequired",
    32: "noSuchObject",
    34: "invalidDNSyntax",
    48: "inappropriateAuthentication",
    49: "invalidCredentials",
    50: "insufficientAccessRights",
    53: "unwillingToPerform",
}
_REQUEST = re.compile(
    rb"\x30(?:[\0-\x7f]|\x81.|\x82..|\x83...|\x84....)\x02(?:\x01.|\x02..|\x03...|\x04....)[\x42\x4a\x50`cfhlnw]", re.S
)
_LONGEST_SIGNATURE = 96


@lru_cache(1024)  # every client of a domain asks the same few things
def _search_filter(search: bytes) -> str:
    return filter_text(search, elements(search, 0)[6])


class LdapConversation(Conversation):
    _binding: Login | None = None

    def read(self, message: Message) -> None:
        data = message.data
        if data[0] == SEQUENCE:
            self._read_message(message.time_ns, data, 0)
            return
        # SASL's wrapping is readable if it is only signed.
        found = _REQUEST.search(data, 4, _LONGEST_SIGNATURE)
        if not found or span(data, found.start())[1] > message.length:
            raise ValueError("sealed")
        while found:
            self._read_message(message.time_ns, data, found.start())
            found = _REQUEST.match(data, min(span(data, found.start())[1], len(data)))

    def _read_message(self, time_ns: int, data: bytes, at: int) -> None:
        at = span(data, span(data, at)[0])[1]  # after the message's number
        tag = data[at]
        if tag == BIND_REQUEST:
            self._read_bind(time_ns, data, at)
        elif tag == BIND_RESPONSE:
            self._read_result(integer(data, span(data, at)[0]))
        elif tag in _OPERATIONS:
            call = self.log(time_ns, Call("ldap", "ldap", _OPERATIONS[tag]))
            if tag == _SEARCH:
                call.detail = _search_filter(data[at : span(data, at)[1]])
            else:
                call.detail = text(content(data, at if tag == _DELETE else span(data, at)[0]))

    def _read_bind(self, time_ns: int, data: bytes, at: int) -> None:
        _, name, credentials = elements(data, at)[:3]
        start, end = span(data, credentials)
        mechanism = content(data, start).upper() if data[credentials] == _SASL else None
        if data[credentials] == _SIMPLE:
            domain, _, user = text(content(data, name)).partition("\\")
            if not user or "=" in domain:  # in a distinguished name, a backslash is an escape
                domain, user = "", text(content(data, name))
            self._binding = self.log(time_ns, Login("ldap", user, domain or None, cleartext=end > start))
            self._binding.password_number = password_digest(data[start:end])
        elif mechanism is None or mechanism in _NEGOTIATING_MECHANISMS:  # None: Microsoft's own tags, for NTLM
            if login := token_login(data[start:end]):
                self._binding = self.log(time_ns, login)
        else:
            if not self._binding:
                self._binding = self.log(time_ns, Login("ldap", cleartext=mechanism in CLEARTEXT_MECHANISMS))
            for response in elements(data, credentials)[1:2]:
                self._binding.user = self._binding.user or sasl_user(mechanism, content(data, response))

    def _read_result(self, code: int) -> None:
        if self._binding and code != _IN_PROGRESS:
            self._binding.success = code == _SUCCESS
            self._binding.error_msg = None if code == _SUCCESS else _RESULTS.get(code) or f"unknown-{code}"
            self._binding = None
