from hashlib import sha256

from tests.flows.captures.builders import CLIENT, SERVER
from tests.protocols.enterprise.dialogues import PROGRAM, file_transfer, lines
from tests.protocols.enterprise.wire import packets, rows, without

FILE = "name", "kind", "size", "upload", "sha256", "dst_port"
HASH = sha256(PROGRAM).hexdigest()


def test_logins_and_a_passive_upload(dissect):
    reading = dissect(packets(*file_transfer()) + packets(50000, [PROGRAM]), hash_files=True)
    assert rows(reading, "login", "service", "user", "success", "cleartext") == [
        ("ftp", "root", False, True),
        ("ftp", "bob", True, True),
    ]
    assert rows(reading, "file", *FILE) == [("loot.exe", "pe", len(PROGRAM), True, HASH, 50000)]
    assert rows(reading, "dialogue", "service") == ["ftp", "ftp-data"]


def test_an_active_download_has_the_ftp_client_as_its_source(dissect):
    control = packets(2121, lines("", "220 Hi", "EPRT |1|10.0.0.1|6000|", "200 Ok", "RETR a.exe", "150 Go"))
    data = packets(6000, [PROGRAM], client=SERVER, server=CLIENT, client_port=20)
    assert rows(dissect(control + data, hash_files=True), "file", *FILE) == [
        ("a.exe", "pe", len(PROGRAM), False, HASH, 20)
    ]


def test_listings_and_refused_or_resumed_transfers_and_strangers(dissect):
    def passive(port, *turns):
        return lines("EPSV", f"229 Passive (|||{port}|)", *turns)

    turns = [
        *lines("", "220 Hi"),
        *passive(6001, "LIST", "150 Go"),
        *passive(6002, "RETR missing", "550 No"),
        *passive(6003, "REST 100", "350 Ok", "RETR rest.exe", "150 Go"),
        *passive(6004, "RETR unseen.exe", "150 Go"),
    ]
    data = packets(6001, [b"", b"a.exe\r\n"]) + packets(6003, [b"", PROGRAM])
    reading = dissect(packets(21, turns) + data + packets(6004, [b"", PROGRAM], client="10.0.0.9"), hash_files=True)
    assert rows(reading, "file", *FILE) == [(name, None, None, False, None, 21) for name in ("rest.exe", "unseen.exe")]
    assert rows(reading, "dialogue", "service") == ["ftp", "ftp-data", "ftp-data", None]


def test_guesses_sent_without_waiting(dissect):
    turns = lines("", "220 Hi", "USER a\nPASS 1\nUSER b\nPASS 2\nUSER c\nPASS 3", "331\n530\n331\n230\n331\n530")
    assert rows(dissect(packets(21, turns)), "login", "user", "success") == [("a", False), ("b", True), ("c", False)]


def test_a_lost_refusal_does_not_give_its_user_the_next_success(dissect):
    reading = dissect(without(packets(*file_transfer()), b"530 No"))
    assert rows(reading, "login", "user", "success") == [("root", None), ("bob", True)]


def test_equal_passwords_have_one_number_and_a_bare_return_hides_none_in_the_user(dissect):
    turns = lines("", "220 Hi", "USER a\nPASS 1\nUSER a\nPASS 2\nUSER b\nPASS 1\nUSER c\rPASS SECRET")
    users, numbers = zip(*rows(dissect(packets(21, turns)), "login", "user", "password_number"), strict=True)
    assert users == ("a", "a", "b", "c")
    assert numbers[0] == numbers[2] != numbers[1]
    assert [number is None for number in numbers] == [False, False, False, True]
