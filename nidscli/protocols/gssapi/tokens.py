"""Who a token of GSS-API or SASL logs in. No part of a token but a name is ever kept."""

import re

from nidscli.protocols.conversations import Login, text
from nidscli.protocols.kerberos.messages import presented_ticket
from nidscli.protocols.ntlm import authenticate

# Where the first response of a SASL mechanism has the user.
_SASL_USERS = {
    b"PLAIN": rb"[^\0]*\0([^\0]*)\0",
    b"LOGIN": rb"([^\0]*)\Z",
    b"CRAM-MD5": rb"(.*) [0-9a-fA-F]{32}\Z",
    b"DIGEST-MD5": rb'(?:.*,)? *username="([^"]*)"',
    b"XOAUTH2": rb"user=([^\x01]*)\x01",
    b"OAUTHBEARER": rb"[ny],a=([^,\x01]*),",
    b"SCRAM": rb"[^,]*,[^,]*,n=([^,]*),",
}
CLEARTEXT_MECHANISMS = (b"PLAIN", b"LOGIN", b"XOAUTH2", b"OAUTHBEARER")


def token_login(token: bytes) -> Login | None:
    """From NTLM's last message or a Kerberos ticket, bare or in SPNEGO. The other rounds give None."""
    if identity := authenticate(token):
        return Login("ntlm", *identity)
    return presented_ticket(token)


def sasl_user(mechanism: bytes, response: bytes) -> str | None:
    pattern = _SASL_USERS.get(b"SCRAM" if mechanism.startswith(b"SCRAM") else mechanism)
    found = re.match(pattern, response[:1024]) if pattern else None
    return text(found[1]) if found else None
