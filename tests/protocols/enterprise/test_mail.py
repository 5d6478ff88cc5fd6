from base64 import b64encode
from hashlib import sha256

import pytest

from tests.protocols.enterprise.builders import ntlm
from tests.protocols.enterprise.dialogues import MAIL, PROGRAM, encoded, imap_mailbox, lines, pop3_mailbox, sent_mail
from tests.protocols.enterprise.wire import packets, rows, without

FILE = "name", "kind", "size", "sha256"
[ON_THE_WIRE] = lines(MAIL)
AS_WRITTEN = ON_THE_WIRE.replace(b"\n..", b"\n.")
ATTACHMENT = "für dich.pdf", "pe", len(PROGRAM), sha256(PROGRAM).hexdigest()


def after_greeting(*turns):
    return lines("", "220 mx", "EHLO a", "250 Hi", *turns)


def test_a_login_a_mail_and_its_attachment(dissect):
    reading = dissect(packets(*sent_mail()), hash_files=True)
    assert rows(reading, "login", "service", "user", "host_name", "success", "cleartext") == [
        ("smtp", "bob@corp.test", "User-PC", True, True)
    ]
    mail = "mail to drop@example.net", "mail", len(ON_THE_WIRE), sha256(AS_WRITTEN).hexdigest()
    assert rows(reading, "file", *FILE) == [mail, ATTACHMENT]
    assert set(rows(reading, "file", "service", "upload")) == {("smtp", True)}


@pytest.mark.parametrize("snap_length", [100, 600])
def test_a_mail_that_was_cut_keeps_its_size(dissect, snap_length):
    port, turns = sent_mail()
    turns[10] = b"RCPT TO:<a@b>\r\nDATA\r\n"
    files = rows(dissect(packets(port, turns), snap_length, hash_files=True), "file", *FILE)
    assert files == [
        ("mail to a@b", "mail", len(ON_THE_WIRE), None),
        *[(*ATTACHMENT[:2], None, None)] * (snap_length > 100),
    ]


def test_a_mail_in_chunks_on_a_port_and_after_a_greeting_that_could_be_ftp(dissect):
    first, last = AS_WRITTEN[:2000], AS_WRITTEN[2000:]
    chunks = [b"BDAT 2000\r\n" + first, b"250 Ok\r\n", b"BDAT %d LAST\r\n%bQUIT\r\n" % (len(last), last)]
    reading = dissect(packets(4000, after_greeting() + chunks), hash_files=True)
    assert rows(reading, "file", *FILE) == [(None, "mail", len(AS_WRITTEN), sha256(AS_WRITTEN).hexdigest()), ATTACHMENT]
    assert rows(reading, "dialogue", "service") == ["smtp"]


def test_refused_data_is_no_mail_and_a_mail_holds_no_commands(dissect):
    turns = after_greeting("DATA", "554 No", "NOOP", "250 Ok", "DATA", "354 Go", "AUTH PLAIN AGEAYg==\n.", "250 Ok")
    reading = dissect(packets(25, turns))
    assert (rows(reading, "file", "size"), rows(reading, "login", "user")) == ([21], [])


def test_nesting_has_a_limit(dissect):
    nested = "Content-Type: message/rfc822\n\n" * 3000 + MAIL
    assert rows(dissect(packets(25, after_greeting("DATA", "354 Go", nested + "\n."))), "file", "kind") == [
        "mail",
        "text",
    ]


@pytest.mark.parametrize(
    ("turns", "login"),
    [
        (["AUTH PLAIN " + encoded("\0bob\0SECRET")], ("smtp", "bob", True)),
        (["AUTH XOAUTH2 " + encoded("user=bob\1auth=Bearer SECRET\1\1")], ("smtp", "bob", True)),
        (["AUTH CRAM-MD5", "334 YQ==", encoded("bob " + "0" * 32)], ("smtp", "bob", False)),
        (["AUTH NTLM TlRMTVNTUAABAAAA", "334 YQ==", b64encode(ntlm("bob")).decode()], ("ntlm", "bob", False)),
    ],
    ids=range(4),
)
def test_mechanisms(dissect, turns, login):
    reading = dissect(packets(25, after_greeting(*turns, "535 No")))
    assert rows(reading, "login", "service", "user", "cleartext", "success") == [(*login, False)]


def test_the_password_is_not_taken_for_a_user_that_was_lost(dissect):
    reading = dissect(without(packets(*sent_mail()), encoded("bob@corp.test").encode()))
    assert rows(reading, "login", "user", "success") == [(None, True)]


@pytest.mark.parametrize(
    ("dialogue", "service", "guess"), [(pop3_mailbox, "pop3", "eve"), (imap_mailbox, "imap", 'e"ve')]
)
def test_mailbox_logins(dissect, dialogue, service, guess):
    assert rows(dissect(packets(*dialogue())), "login", "service", "user", "success", "cleartext") == [
        (service, guess, False, True),
        (service, "bob", True, True),
    ]


def test_pop3_does_not_take_the_user_s_acceptance_for_the_password_s(dissect):
    turns = lines("", "+OK Hi", "CAPA", "+OK\nUSER\n.", "USER a\nPASS b", "+OK\n-ERR No", "USER c", "-ERR Who?")
    assert rows(dissect(packets(110, turns)), "login", "user", "success") == [("a", False), ("c", False)]


def test_starttls_hands_over(dissect):
    name = b"\0\0\0\x0c\0\x0a\0\0\x07mx.test"
    hello = b"\3\3" + bytes(33) + b"\0\2\x13\1\1\0" + len(name).to_bytes(2) + name
    record = b"\x16\3\1" + (len(hello) + 4).to_bytes(2) + b"\1" + len(hello).to_bytes(3) + hello
    reading = dissect(packets(25, [*after_greeting("STARTTLS", "220 Go"), record]))
    assert (rows(reading, "tls", "server_name"), rows(reading, "dialogue", "service")) == (["mx.test"], ["smtp"])


def test_a_name_that_the_library_cannot_read_stops_nothing(dissect):
    mail = "Content-Disposition: attachment; filename*=a; filename*0=b\n\nx\n."
    assert rows(dissect(packets(25, after_greeting("DATA", "354 Go", mail))), "file", "kind")[0] == "mail"
