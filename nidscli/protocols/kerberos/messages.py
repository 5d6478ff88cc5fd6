"""Kerberos's messages (RFC 4120, section 5) as logins. Of a ticket, only the clear part is read."""

import re
from functools import lru_cache
from operator import itemgetter

import numpy as np

from nidscli.protocols.ber import content, elements, fields, integer, span
from nidscli.protocols.conversations import MALFORMED, MAX_TEXT, Conversation, Login, Message, text
from nidscli.protocols.kerberos.framer import AS_REPLY, AS_REQUEST, ERROR, TGS_REQUEST
from nidscli.protocols.kerberos.names import CIPHERS, ERRORS, NO_VERDICT

_NETBIOS_ADDRESS = 20
_AP_REQUEST = re.compile(rb"\x30(?:\x81.|\x82..|\x83...)(?=\xa0\x03\x02\x01\x05\xa1\x03\x02\x01\x0e)", re.S)
_REPEAT_NS = 5 * 10**9


class KerberosConversation(Conversation):
    """With the key distribution centre. A client asks one thing at a time on a connection."""

    _asked: Login | None = None
    _last = 0, 0  # the hash and time of the request that awaits its reply

    def read(self, message: Message) -> None:
        data = message.data[4:] if message.data[0] == 0 else message.data
        tag, found = data[0], fields(data, span(data, 0)[0])
        if tag in (AS_REQUEST, TGS_REQUEST):
            last, self._last = self._last, (hash(data), message.time_ns)
            if self._asked and last[0] == self._last[0] and message.time_ns - last[1] < _REPEAT_NS:
                return  # sent again, over UDP
            self._asked = self.log(
                message.time_ns, Login("kerberos", request_type="AS" if tag == AS_REQUEST else "TGS")
            )
            _read_request(data, fields(data, found[4]), self._asked)
            return
        login, self._asked = self._asked or self.log(message.time_ns, Login("kerberos")), None
        if tag == ERROR:
            _read_error(data, found, login)
        else:
            login.request_type, login.success = "AS" if tag == AS_REPLY else "TGS", True
            login.domain, login.user = text(content(data, found[3])), _principal(data, found[4])
            _read_ticket(data, found[5], login)


def _read_request(data: bytes, body: dict[int, int], login: Login) -> None:
    if 1 in body:
        login.user = _principal(data, body[1])
    login.domain = text(content(data, body[2]))
    if 3 in body:
        login.target = _principal(data, body[3])
    for at in elements(data, body[9]) if 9 in body else ():
        address = fields(data, at)
        if integer(data, address[0]) == _NETBIOS_ADDRESS:
            login.host_name = text(content(data, address[1])[:15]).rstrip() or None


def _read_error(data: bytes, found: dict[int, int], login: Login) -> None:
    code = integer(data, found[6])
    login.error_msg = ERRORS.get(code) or f"unknown-{code}"
    login.success = None if login.error_msg in NO_VERDICT else False
    if login.user is None and 8 in found:
        login.user = _principal(data, found[8]) or None
    if login.target is None:
        login.domain, login.target = text(content(data, found[9])), _principal(data, found[10]) or None


def _read_ticket(data: bytes, at: int, login: Login) -> None:
    ticket = fields(data, span(data, at)[0])
    login.target = _principal(data, ticket[2])
    sealed = fields(data, ticket[3])
    cipher = integer(data, sealed[0])
    login.cipher = CIPHERS.get(cipher) or f"unknown-{cipher}"
    start, end = span(data, sealed[2])
    login.ticket_size = end - start


def _principal(data: bytes, at: int) -> str:
    return _principal_text(data[at : min(span(data, at)[1], at + MAX_TEXT)])


@lru_cache(4096)  # the same few users and services are named again and again
def _principal_text(name: bytes) -> str:
    return text(b"/".join([content(name, part) for part in elements(name, fields(name, 0)[1])]))


def presented_ticket(token: bytes) -> Login | None:
    """The login of an AP-REQ anywhere in the token. Its user is encrypted."""
    if not (request := _AP_REQUEST.search(token)):
        return None
    login = Login("kerberos", request_type="AP")
    try:
        _read_ticket(token, fields(token, request.start())[3], login)
    except MALFORMED:
        return login if login.target else None
    return login


def name_ticket_holders(logins: list[tuple[int, int, Login]], connections: np.ndarray) -> None:
    """Give a presented ticket the user to whom one of that service, cipher and size was issued at the same address.

    Where two users of one host got such a ticket, it stays without.
    """
    holders: dict[tuple, set[tuple[str | None, str | None]]] = {}
    clients = connections["addresses"][:, 0]
    for connection, _, login in sorted((entry for entry in logins if entry[2].ticket_size), key=itemgetter(1)):
        ticket = clients[connection].tobytes(), (login.target or "").lower(), login.cipher, login.ticket_size
        if login.request_type != "AP":
            holders.setdefault(ticket, set()).add((login.user, login.domain))
        elif len(holders.get(ticket, ())) == 1:
            [(login.user, login.domain)] = holders[ticket]
