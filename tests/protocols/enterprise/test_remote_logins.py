import struct

from tests.protocols.enterprise.builders import SECRET, ntlm
from tests.protocols.enterprise.dialogues import database, mysql_packet, remote_desktop, terminal, tpkt
from tests.protocols.enterprise.wire import packets, rows, without

TELNET_GREETING = [b"", b"\xff\xfb\1login: "]


def test_rdp_names_its_user_and_host_but_no_verdict(dissect):
    frames = packets(*remote_desktop()) + packets(*remote_desktop(b"Cookie: msts=1234.5678.0000\r\n"))
    assert rows(dissect(frames), "login", "service", "user", "domain", "host_name", "success") == [
        ("rdp", "alice", "CORP", "LAPTOP", None),
        ("rdp", None, None, "LAPTOP", None),
    ]


def test_a_controller_s_x224_is_not_rdp(dissect):
    reading = dissect(packets(102, [tpkt(b"\x11\xe0\0\0\0\1\0\xc0\1\x0a\xc1\2\1\0\xc2\2\1\2")]))
    assert "login" not in reading.events


def test_telnet_by_lines_and_by_keys(dissect):
    assert rows(dissect(packets(*terminal())), "login", "service", "user", "success", "cleartext") == [
        ("telnet", "admin", False, True),
        ("telnet", "root", True, True),
    ]


def test_telnet_with_both_answers_at_once_or_only_a_password(dissect):
    hasty = [*TELNET_GREETING, b"root\r\n" + SECRET + b"\r\n", b"Password: ", b"", b"\r\n# "]
    router = [b"", b"\xff\xfb\1Password: ", b"no\r\n", b"\r\nPassword: ", SECRET + b"\r\n", b"\r\nRouter>"]
    assert rows(dissect(packets(23, hasty) + packets(23, router)), "login", "user", "success") == [
        ("root", True),
        (None, False),
        (None, True),
    ]


def test_telnet_does_not_take_the_password_for_a_user_that_was_lost(dissect):
    turns = [*TELNET_GREETING, b"admin\r\n", b"admin\r\nPassword: ", SECRET + b"\r\n", b"Password: ", b"x\r\n"]
    assert rows(dissect(without(packets(23, turns), b"admin")), "login", "user") == [None]


def test_telnet_with_ntlm(dissect):
    turns = [
        b"",
        b"\xff\xfd%",
        b"\xff\xfa%\0\x0f\0\2" + bytes(8) + ntlm("bob") + b"\xff\xf0",
        b"\xff\xfa%\2\x0f\0\4\xff\xf0",
    ]
    assert rows(dissect(packets(23, turns)), "login", "service", "user", "success") == [("ntlm", "bob", False)]


def test_mysql_s_login_and_change_of_user_but_not_its_failed_query(dissect):
    assert rows(dissect(packets(*database())), "login", "service", "user", "success", "error_msg", "cleartext") == [
        ("mysql", "app", True, None, False),
        ("mysql", "root", False, "ER_ACCESS_DENIED_ERROR", False),
    ]


def test_mysql_asks_for_a_clear_password(dissect):
    port, turns = database()
    switch = [
        mysql_packet(2, b"\xfemysql_clear_password\0"),
        mysql_packet(3, SECRET + b"\0"),
        mysql_packet(4, bytes(7)),
    ]
    assert rows(dissect(packets(port, turns[:3] + switch)), "login", "user", "success", "cleartext") == [
        ("app", True, True)
    ]


def test_mysql_s_request_for_tls_is_no_login(dissect):
    port, turns = database()
    reading = dissect(packets(port, [*turns[:2], mysql_packet(1, struct.pack("<I28x", 0xAAA8D))]))
    assert (rows(reading, "login", "user"), rows(reading, "dialogue", "service")) == ([], ["mysql"])
