import struct
from hashlib import sha256

import pytest

from nidscli.protocols.smb import ids
from tests.protocols.enterprise.builders import (
    ACCESS_DENIED,
    LOGON_FAILURE,
    PENDING,
    SECRET,
    Smb2,
    andx,
    ntlm,
    session_message,
    smb1,
    strings,
    wide,
    with_length,
)
from tests.protocols.enterprise.dialogues import ADMIN, IPC, PROGRAM, old_file_server, remote_service, smb2_turns
from tests.protocols.enterprise.wire import packets, rows

ACTION = "action", "share", "path", "status", "size"
LARGE = b"%PDF" + bytes(range(251)) * 1200


def on_share(dissect, make, **options):
    smb = Smb2()
    return dissect(packets(445, smb2_turns(smb.connect(ADMIN), *make(smb)), size=30000), **options)


def test_each_action_of_smb_2_is_one_row(dissect):
    reading = dissect(packets(*remote_service()))
    assert rows(reading, "smb", *ACTION) == [
        ("TREE_CONNECT", ADMIN, None, "SUCCESS", None),
        ("FILE_OPEN", ADMIN, "svc.exe", "SUCCESS", 0),
        ("FILE_WRITE", ADMIN, "svc.exe", "SUCCESS", len(PROGRAM)),
        ("FILE_OPEN", ADMIN, "secret.txt", "ACCESS_DENIED", None),
        ("FILE_OPEN", ADMIN, "svc.exe", "SUCCESS", len(PROGRAM)),
        ("FILE_RENAME", ADMIN, "old.exe", "SUCCESS", None),
        ("TREE_CONNECT", IPC, None, "SUCCESS", None),
        ("PIPE_OPEN", IPC, "svcctl", "SUCCESS", None),
    ]
    assert set(rows(reading, "smb", "previous_path", "user")) == {(None, "admin"), ("svc.exe", "admin")}
    assert rows(reading, "login", "service", "user", "domain", "host_name", "success") == [
        ("ntlm", "admin", "CORP", "WS01", True)
    ]
    assert rows(reading, "file", "service", "name", "kind", "size", "upload", "sha256") == [
        ("smb", "svc.exe", "pe", len(PROGRAM), True, None)
    ]


def test_smb_1_with_chained_commands(dissect):
    reading = dissect(packets(*old_file_server()), hash_files=True)
    assert rows(reading, "smb", *ACTION) == [
        ("TREE_CONNECT", ADMIN, None, "SUCCESS", None),
        ("FILE_OPEN", ADMIN, r"tools\a.exe", "SUCCESS", len(PROGRAM)),
        ("FILE_READ", ADMIN, r"tools\a.exe", "SUCCESS", len(PROGRAM)),
        ("FILE_RENAME", ADMIN, "b.txt", "SUCCESS", None),
        ("FILE_DELETE", ADMIN, "b.txt", "ACCESS_DENIED", None),
        ("TREE_CONNECT", IPC, None, "SUCCESS", None),
        ("PIPE_OPEN", IPC, "svcctl", "SUCCESS", None),
    ]
    assert set(rows(reading, "smb", "previous_path", "user")) == {(None, "bob"), ("a.txt", "bob")}
    assert rows(reading, "login", "user", "domain", "success", "error_msg", "cleartext") == [
        ("guessed", "CORP", False, "LOGON_FAILURE", False),
        ("bob", "CORP", True, None, False),
    ]
    assert rows(reading, "rpc", "operation", "detail") == [("CreateServiceW", "Legacy")]
    assert rows(reading, "file", "kind", "upload", "sha256") == [("pe", False, sha256(PROGRAM).hexdigest())]


def test_smb_1_after_a_netbios_request_with_a_clear_password_and_narrow_names(dissect):
    setup = 0x73, andx("10xHH8x", len(SECRET), 0), SECRET + b"bob\0\0DOS\0"
    look_up = 0x32, struct.pack("<20xH4xHH", 65, 1, 5), bytes(6) + b"\\caf\xe9.txt\0"
    turns = [b"\x81\0\0\x44" + (b" " + b"CA" * 16 + b"\0") * 2, b"\x82\0\0\0"]
    reading = dissect(packets(139, [*turns, smb1(setup, unicode=False) + smb1(look_up, serial=2, unicode=False)]))
    assert rows(reading, "login", "service", "user", "cleartext", "success") == [("smb", "bob", True, None)]
    assert rows(reading, "smb", "action", "path") == [("FILE_QUERY", "café.txt")]


def test_a_chain_that_loops_ends(dissect):
    looping = smb1((0x75, struct.pack("<BxH2xH", 0x75, 32, 0), strings(IPC)))
    assert rows(dissect(packets(445, [looping])), "smb", "share") == [IPC]


def test_logins_that_are_refused_or_only_let_in_as_a_guest(dissect):
    smb = Smb2()
    turns = smb2_turns(
        smb.login(ntlm("eve"), LOGON_FAILURE),
        smb.login(ntlm("nobody"), guest=True),
        smb.login(ntlm("", "", "")),
        smb.login(ntlm("dos", unicode=False)),
        smb.login(ntlm("bob"), ACCESS_DENIED, binds=True),
    )
    assert rows(dissect(packets(445, turns)), "login", "user", "success", "error_msg") == [
        ("eve", False, "LOGON_FAILURE"),
        ("nobody", None, "MAPPED_TO_GUEST"),
        ("", True, None),
        ("dos", True, None),
        ("bob", None, "ACCESS_DENIED"),
    ]


def test_both_ways_to_delete(dissect):
    reading = on_share(
        dissect, lambda smb: [smb.open("a", 1, options=0x1000), smb.open("b", 2), smb.set_information(2, 13, b"\1")]
    )
    assert [row for row in rows(reading, "smb", "action", "path") if row[0] == "FILE_DELETE"] == [
        ("FILE_DELETE", "a"),
        ("FILE_DELETE", "b"),
    ]


def test_an_interim_reply_and_a_read_past_the_end_leave_the_read_successful(dissect):
    smb = Smb2()
    opening, (request, reply) = smb.open("a.txt", 1, 5), smb.read(1, b"hello")
    interim = reply[:8] + struct.pack("<I", PENDING) + reply[12:64] + b"\x09" + bytes(8)
    turns = [*smb2_turns(opening), session_message(request), session_message(interim) + session_message(reply)]
    reading = dissect(packets(445, turns + smb2_turns(smb.read(1, b"?", 5, status=0xC0000011))))
    assert rows(reading, "smb", "action", "status", "size")[1:] == [("FILE_READ", "SUCCESS", 5)]


def test_a_refused_write_moves_no_file(dissect):
    reading = on_share(dissect, lambda smb: [smb.open("a", 1), smb.write(1, PROGRAM, status=ACCESS_DENIED)])
    assert rows(reading, "smb", "action", "status", "size")[-1] == ("FILE_WRITE", "ACCESS_DENIED", 0)
    assert "file" not in reading.events


def test_names_keep_every_letter(dissect):
    reading = on_share(dissect, lambda smb: [smb.open(name, 1) for name in ("", "日本\\😀", "a\ud800", "b" * 2000)])
    assert rows(reading, "smb", "path")[1:] == ["", "日本\\😀", "a\ufffd", "b" * 1024]


@pytest.mark.parametrize(
    ("offsets", "closed", "hashed"),
    [
        ((0, 200_000), True, True),
        ((200_000, 0), True, True),
        ((200_000,), True, False),
        ((0, 200_000, 0), True, False),
        ((0, 200_000), False, False),
    ],
)
def test_a_written_file_has_a_hash_only_if_it_is_whole(dissect, offsets, closed, hashed):
    def make(smb):
        writes = [smb.write(1, LARGE[offset : offset + 200_000], offset) for offset in offsets]
        return [smb.open("a.pdf", 1), *writes, *[smb.close(1)] * closed]

    expected = sha256(LARGE).hexdigest() if hashed else None
    assert rows(on_share(dissect, make, hash_files=True), "file", "size", "sha256") == [(len(LARGE), expected)]


def test_a_file_that_is_read_in_part_has_its_size_but_no_hash(dissect):
    reading = on_share(dissect, lambda smb: [smb.open("a", 1, len(LARGE)), smb.read(1, LARGE[:4096])], hash_files=True)
    assert rows(reading, "file", "kind", "size", "sha256") == [("pdf", len(LARGE), None)]


def test_a_lost_packet_costs_only_the_hash(dissect):
    frames = packets(*remote_service())
    del frames[11]  # the second half of the first write
    reading = dissect(frames, hash_files=True)
    assert rows(reading, "rpc", "operation") == ["CreateServiceW", "StartServiceW"]
    assert rows(reading, "file", "sha256") == [None]


def test_a_capture_that_starts_late_still_has_the_writes_and_calls(dissect):
    port, turns = remote_service()
    reading = dissect(packets(port, turns[8:12] + turns[22:])[2:])
    assert rows(reading, "smb", *ACTION) == [("FILE_WRITE", None, None, "SUCCESS", len(PROGRAM))]
    assert rows(reading, "file", "kind", "size") == [("pe", None)]
    assert rows(reading, "rpc", "interface", "detail") == [("svcctl", "Updater")] * 2


def test_a_second_channel_shares_the_first_one_s_files(dissect):
    smb = Smb2()
    first = smb2_turns(smb.login(ntlm("bob")), smb.connect(ADMIN), smb.open("a.exe", 1))
    second = smb2_turns(smb.login(ntlm("bob"), binds=True), smb.write(1, PROGRAM))
    stranger = smb2_turns(smb.write(1, PROGRAM))
    reading = dissect(packets(445, first) + packets(445, second) + packets(445, stranger, server="10.0.0.3"))
    assert rows(reading, "smb", "share", "path", "user")[2:] == [(ADMIN, "a.exe", "bob"), (None, None, None)]


def test_a_pipe_without_rpc_shows_its_traffic(dissect):
    smb = Smb2()
    turns = smb2_turns(smb.connect(IPC), smb.open("shell", 1), smb.write(1, b"dir\r\n"), smb.read(1, b"a.txt\r\n"))
    reading = dissect(packets(445, turns))
    assert rows(reading, "smb", "action", "size")[2:] == [("PIPE_WRITE", 5), ("PIPE_READ", 7)]
    assert "file" not in reading.events


def test_encrypted_messages_are_counted(dissect):
    reading = dissect(packets(445, [with_length(b"\xfdSMB" + wide("x" * 100))] * 3))
    assert (rows(reading, "smb", "action"), reading.inputs[0].unparsed) == ([], {"smb": 3})


def test_the_oldest_ids_are_forgotten_past_the_cap(dissect, monkeypatch):
    monkeypatch.setattr(ids, "MAX_IDS", 1000)

    def make(smb):
        opened = [smb.open(f"file{number}", number) for number in range(1, 6001)]
        return [*opened, smb.write(1, b"old"), smb.write(6000, b"new")]

    reading = on_share(dissect, make)
    assert rows(reading, "smb", "path")[-3:] == ["file6000", None, "file6000"]
