"""The name that a call is about, from its arguments in NDR.

Without the interface's full definition, a string is still known by its three counts. No command line, value or task
definition is read, since those hold passwords.
"""

import struct
from collections.abc import Callable, Iterator
from itertools import islice

from nidscli.protocols.conversations import text
from nidscli.protocols.dcerpc.interfaces import interface

HANDLE_SIZE = 20
_SEARCHED = 900  # bytes of arguments
_LONGEST = 0x8000
_TOWER_FLOOR = b"\x13\0\x0d"  # an interface's UUID follows


def _strings(stub: bytes, wide: bool = True) -> Iterator[str]:
    words = struct.unpack_from(f"<{min(len(stub), _SEARCHED) // 4}I", stub)
    for at in range(len(words) - 3):
        room, offset, count = words[at : at + 3]
        if not 0 < room <= _LONGEST:
            continue
        start = 4 * at + 12
        if not offset and not count and at + 6 < len(words):  # NDR64's counts are twice as wide
            count, start = words[at + 4], start + 12
        end = start + (count << wide)
        if 0 < count <= room and offset in (0, 2 * count) and end <= len(stub):  # a BSTR counts its bytes as well
            found = text(stub[start:end], wide).removesuffix("\0")
            if found.isprintable():
                yield found


def _first(stub: bytes) -> str | None:
    return next(_strings(stub), None)


def _first_narrow(stub: bytes) -> str | None:
    return next(_strings(stub, wide=False), None)


def _last(stub: bytes) -> str | None:
    """After the server's name, which may be left out."""
    return [None, *_strings(stub)][-1]


def _task_path(stub: bytes) -> str | None:
    """It may be left out, and the definition comes next."""
    found = _first(stub)
    return None if not found or "<" in found else found


def _program(stub: bytes) -> str | None:
    return (_last(stub) or "").partition(" ")[0]


def _method(stub: bytes) -> str | None:
    return ".".join(found.partition(".")[0] for found in islice(_strings(stub), 2))


def _mapped_interface(stub: bytes) -> str | None:
    uuid = stub.partition(_TOWER_FLOOR)[2][:16]
    return interface(uuid).name if len(uuid) == 16 else None


_READERS: list[tuple[Callable[[bytes], str | None], str, str]] = [
    (_first, "svcctl", "CreateServiceW CreateServiceWOW64W CreateWowService OpenServiceW"),
    (_first_narrow, "svcctl", "CreateServiceA CreateServiceWOW64A OpenServiceA"),
    (_task_path, "ITaskSchedulerService", "SchRpcRegisterTask SchRpcRetrieveTask SchRpcRun SchRpcStop SchRpcDelete"),
    (_task_path, "ITaskSchedulerService", "SchRpcEnableTask SchRpcGetLastRunInfo SchRpcGetTaskInfo"),
    (_program, "atsvc", "NetrJobAdd"),
    (_first, "winreg", "BaseRegOpenKey BaseRegCreateKey BaseRegDeleteKey BaseRegDeleteKeyEx"),
    (_first, "winreg", "BaseRegQueryValue BaseRegSetValue BaseRegDeleteValue"),
    (_first, "samr", "SamrCreateUserInDomain SamrCreateUser2InDomain SamrLookupNamesInDomain"),
    (_last, "srvsvc", "NetrShareGetInfo NetrShareDel"),
    (_last, "netlogon", "NetrServerReqChallenge NetrServerAuthenticate2 NetrServerAuthenticate3"),
    (_mapped_interface, "epmapper", "ept_map"),
    (_first, "spoolss", "RpcOpenPrinter RpcOpenPrinterEx RpcRemoteFindFirstPrinterChangeNotificationEx"),
    (_first, "efsrpc", "EfsRpcOpenFileRaw EfsRpcEncryptFileSrv EfsRpcDecryptFileSrv"),
    (_first, "efsrpc2", "EfsRpcOpenFileRaw EfsRpcEncryptFileSrv EfsRpcDecryptFileSrv"),
    (_first, "eventlog", "ElfrOpenELW"),
    (_first, "IDispatch", "GetIDsOfNames"),
    (_first, "IWbemLevel1Login", "NTLMLogin"),
    (_first, "IWbemServices", "GetObject"),
    (_last, "IWbemServices", "ExecQuery ExecQueryAsync ExecNotificationQuery"),
    (_method, "IWbemServices", "ExecMethod ExecMethodAsync"),
]
NAME_READERS: dict[tuple[str | None, str], Callable[[bytes], str | None]] = {
    (name, operation): reader for reader, name, operations in _READERS for operation in operations.split()
}
# Where the results have the handle by which later calls name the service or key.
HANDLE_PLACES = dict.fromkeys(
    ("OpenServiceA", "OpenServiceW", "BaseRegOpenKey", "BaseRegCreateKey"), slice(HANDLE_SIZE)
) | dict.fromkeys(
    ("CreateServiceA", "CreateServiceW", "CreateServiceWOW64A", "CreateServiceWOW64W", "CreateWowService"),
    slice(-HANDLE_SIZE - 4, -4),
)
