"""Zeek's and Suricata's names for protocols, as ours."""

_OURS = {
    "ssl": "tls",
    "dce_rpc": "dcerpc",
    "krb": "kerberos",
    "krb_tcp": "kerberos",
    "krb5": "kerberos",
    "ldap_tcp": "ldap",
    "ldap_udp": "ldap",
    "rdpeudp": "rdp",
    "rfb": "vnc",
}
_NONE = ("", "failed", "unknown")
# Zeek lists all that a connection held, in no order. Those that others carry, or that carry others, say least.
_LAYERS = ("dcerpc", "kerberos", "ntlm", "gssapi", "tls")


def service_name(listed: str) -> str | None:
    """From `dce_rpc,ntlm,gssapi,smb`, smb. A minus marks one that turned out to be wrong."""
    words = (word.strip().removeprefix("spicy_") for word in listed.lower().split(","))
    names = {_OURS.get(word, word) for word in words if word not in _NONE and not word.startswith("-")}
    return min(names, key=lambda name: (_LAYERS.index(name) if name in _LAYERS else -1, name), default=None)
