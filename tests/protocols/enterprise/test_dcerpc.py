import struct
from uuid import UUID

import pytest

from tests.protocols.enterprise.builders import (
    BIND_ACK,
    DRSUAPI,
    NDR,
    SECRET,
    SVCCTL,
    TASKS,
    WMI,
    Smb2,
    auth3,
    bind,
    call,
    create_service,
    fault,
    handle,
    ndr_string,
    ntlm,
    pdu,
    wide,
)
from tests.protocols.enterprise.dialogues import IPC, remote_service, replication, smb2_turns
from tests.protocols.enterprise.wire import packets, rows

CALL = "interface", "operation", "detail", "named_pipe"
ATSVC, EPMAPPER = "1ff70682-0a51-30e8-076d-740be8cee98b", "e1af8308-5d1f-11c9-91a4-08002b14a0fa"


def bstr(text):
    return b"User" + struct.pack("<3I", len(text), 2 * len(text), len(text)) + wide(text) + bytes(len(text) % 2 * 2)


def test_a_service_keeps_its_name_through_its_handle(dissect):
    assert rows(dissect(packets(*remote_service())), "rpc", *CALL) == [
        ("svcctl", "CreateServiceW", "Updater", "svcctl"),
        ("svcctl", "StartServiceW", "Updater", "svcctl"),
    ]


def test_sealed_calls_have_their_operation_and_prove_the_login(dissect):
    reading = dissect(packets(*replication()))
    assert rows(reading, "rpc", *CALL) == [
        ("drsuapi", "DRSBind", None, None),
        ("drsuapi", "DRSGetNCChanges", None, None),
    ]
    assert rows(reading, "login", "service", "user", "success") == [("ntlm", "admin", True)]


def test_a_denied_first_call_is_a_refused_login(dissect):
    reading = dissect(packets(135, [bind(DRSUAPI), BIND_ACK, auth3(ntlm("eve")) + call(0), fault(5)]))
    assert rows(reading, "login", "user", "success") == [("eve", False)]


def test_each_context_has_its_interface(dissect):
    stranger = "11111111-2222-3333-4444-555555555555"
    binds = bind(stranger, SVCCTL) + bind(TASKS, first=2, kind=14)
    calls = call(9) + call(99, context=1) + call(0, context=2) + call(7, context=3)
    assert rows(dissect(packets(50000, [binds + calls])), "rpc", "interface", "operation") == [
        (f"unknown-{stranger}", "unknown-9"),
        ("svcctl", "unknown-99"),
        ("ITaskSchedulerService", "SchRpcHighestVersion"),
        (None, "unknown-7"),
    ]


def test_a_call_in_fragments_is_one_call(dissect):
    fragments = [call(12, handle(1) + ndr_string("Big"), flags=1), call(12, bytes(4000), flags=0), call(12, flags=2)]
    assert rows(dissect(packets(135, [bind(SVCCTL) + b"".join(fragments)])), "rpc", "detail") == ["Big"]


@pytest.mark.parametrize("size", [1, 7, 100, 5000])
def test_a_pipe_is_a_stream(dissect, size):
    smb, stream = Smb2(), bind(TASKS, SVCCTL) + call(12, handle(1) + ndr_string("Split"), context=1) + call(0)
    writes = [smb.write(1, stream[at : at + size]) for at in range(0, len(stream), size)]
    reading = dissect(packets(445, smb2_turns(smb.connect(IPC), smb.open("any", 1), *writes)))
    assert rows(reading, "rpc", "operation", "detail") == [("CreateServiceW", "Split"), ("SchRpcHighestVersion", None)]


def test_without_its_bind_a_pipe_has_its_usual_interface(dissect):
    smb = Smb2()
    turns = smb2_turns(smb.connect(IPC), smb.open("svcctl", 1), smb.write(1, create_service("Late")))
    assert rows(dissect(packets(445, turns)), "rpc", "operation", "detail") == [("CreateServiceW", "Late")]


def test_big_endian_headers(dissect):
    contexts = struct.pack(">HBx16sI16sI", 1, 1, UUID(DRSUAPI).bytes, 4, UUID(NDR).bytes, 2)
    binding = struct.pack(">4B4xHHI8xB3x", 5, 0, 11, 3, 28 + len(contexts), 0, 1, 1) + contexts
    request = struct.pack(">4B4xHHI4xHH", 5, 0, 0, 3, 24, 0, 2, 1, 3)
    assert rows(dissect(packets(135, [binding + request])), "rpc", "operation") == ["DRSGetNCChanges"]


@pytest.mark.parametrize(
    ("interface", "request_", "detail"),
    [
        (TASKS, call(1, b"\0\0\2\0" + ndr_string("\\Backup") + ndr_string("<Task/>")), "\\Backup"),
        (TASKS, call(1, bytes(4) + ndr_string(f"<Task>{SECRET.decode()}</Task>")), None),
        (ATSVC, call(0, ndr_string("SRV") + bytes(16) + ndr_string(f"net.exe user a {SECRET.decode()}")), "net.exe"),
        (SVCCTL, call(28, handle(1) + struct.pack("<3I", 4, 0, 4) + b"Old\0" + bytes(4)), "Old"),
        (SVCCTL, call(16, handle(1) + bytes(4) + struct.pack("<3Q", 3, 0, 3) + wide("64\0") + bytes(6)), "64"),
        (SVCCTL, call(16, handle(1) + ndr_string("Signed"), token=bytes(16), level=5), "Signed"),
        (SVCCTL, call(16, handle(1) + ndr_string("Sealed"), token=bytes(16), level=6), None),
        (EPMAPPER, call(3, bytes(34) + b"\x13\0\x0d" + UUID(SVCCTL).bytes_le + bytes(8)), "svcctl"),
        (
            WMI,
            pdu(0, struct.pack("<6xH48x", 24) + bstr("Win32_Process") + bstr("Create") + bytes(8), flags=0x83),
            "Win32_Process.Create",
        ),
    ],
    ids=range(9),
)
def test_the_name_that_a_call_is_about(dissect, interface, request_, detail):
    assert rows(dissect(packets(135, [bind(interface) + request_])), "rpc", "detail") == [detail]
