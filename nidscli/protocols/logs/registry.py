"""Which logs give events. Each protocol's logs.py lists its own, as ZEEK and EVE."""

from functools import cache
from importlib import import_module
from typing import Literal

from nidscli.protocols.logs.rows import Log

Dialect = Literal["zeek", "eve"]

_PROTOCOLS = (
    "dns",
    "http",
    "tls",
    "ssh",
    "address",
    "smb",
    "dcerpc",
    "kerberos",
    "ntlm",
    "ldap",
    "rdp",
    "ftp",
    "mysql",
)
_MODULES = ("logs.files", *(f"{protocol}.logs" for protocol in _PROTOCOLS))
_OTHER = Log({})


def log_of(dialect: Dialect, kind: str) -> Log:
    return logs_of(dialect).get(kind, _OTHER)


@cache
def logs_of(dialect: Dialect) -> dict[str, Log]:
    modules = (import_module(f"nidscli.protocols.{name}") for name in _MODULES)
    return {kind: log for module in modules for kind, log in getattr(module, dialect.upper(), {}).items()}
