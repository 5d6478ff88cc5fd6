"""Whole conversations of each protocol, for the tests and as the fuzzer's seeds.

A dialogue is the server's port and the turns. The client has the first turn, which is empty where the server greets.
"""

import struct
from base64 import b64encode, encodebytes

from tests.protocols.enterprise.builders import (
    ACCESS_DENIED,
    BIND_ACK,
    DRSUAPI,
    LOGON_FAILURE,
    MORE_PROCESSING,
    NTLM_NEGOTIATE,
    SECRET,
    SVCCTL,
    Smb2,
    andx,
    auth3,
    ber,
    bind,
    bind_result,
    call,
    create_service,
    equals,
    handle,
    kdc_error,
    kdc_reply,
    kdc_request,
    ldap,
    ntlm,
    result,
    search,
    session_message,
    simple_bind,
    smb1,
    spnego,
    strings,
    wide,
    with_length,
)

PROGRAM = b"MZ\x90\0" + bytes(range(256)) * 12
ADMIN, IPC = r"\\SRV\ADMIN$", r"\\SRV\IPC$"


def smb2_turns(*exchanges):
    """An exchange is a request and its reply, or a list of those for a compound."""
    compounds = (exchange if isinstance(exchange, list) else [exchange] for exchange in exchanges)
    return [session_message(*side) for compound in compounds for side in zip(*compound, strict=True)]


def remote_service():
    smb = Smb2()
    return 445, smb2_turns(
        smb.login(spnego(NTLM_NEGOTIATE), MORE_PROCESSING),
        smb.login(spnego(ntlm("admin"))),
        smb.connect(ADMIN),
        smb.open("svc.exe", 1),
        smb.write(1, PROGRAM[:2000]),
        smb.write(1, PROGRAM[2000:], 2000),
        smb.close(1),
        smb.open("secret.txt", 2, status=ACCESS_DENIED),
        [smb.open("svc.exe", 3, len(PROGRAM)), smb.query(None), smb.rename(None, "old.exe"), smb.close(None)],
        smb.connect(IPC),
        smb.open("svcctl", 4),
        smb.write(4, bind(SVCCTL)),
        smb.read(4, BIND_ACK),
        smb.transceive(4, create_service("Updater"), result(bytes(4) + handle(0xBB) + bytes(4))),
        smb.transceive(4, call(19, handle(0xBB) + bytes(8)), result()),
        smb.close(4),
    )


def old_file_server():
    def setup(user):
        return 0x73, andx("10xHH8x", 24, 24), strings(user, "CORP", "Windows", before=SECRET.ljust(48, b"."))

    def opened(file, size=0):
        return 0xA2, andx("xH48xQ5x", file, size), b""

    def opening(path, options=0):
        return 0xA2, andx("xH32xI5x", len(wide(path)), options), strings(path)

    def connect(share):
        return 0x75, andx("2xH", 1), strings(share, before=b"\0")

    request = create_service("Legacy")
    exchanges = [
        ([setup("guessed")], [(0x73, b"", b"")], LOGON_FAILURE),
        ([setup("bob"), connect(ADMIN)], [(0x73, andx("2x"), b""), (0x75, andx("2x"), b"A:\0")], 0),
        ([opening(r"\tools\a.exe")], [opened(7, len(PROGRAM))], 0),
        ([(0x2E, andx("HI14x", 7, 0), b"")], [(0x2E, andx("6xHH10x", len(PROGRAM), 59), PROGRAM)], 0),
        ([(0x04, struct.pack("<H4x", 7), b"")], [(0x04, b"", b"")], 0),
        ([(0x07, bytes(2), strings(r"\a.txt", r"\b.txt", mark=b"\4"))], [(0x07, b"", b"")], 0),
        ([(0x06, bytes(2), strings(r"\b.txt", mark=b"\4"))], [(0x06, b"", b"")], ACCESS_DENIED),
        ([connect(IPC)], [(0x75, andx("2x"), b"IPC\0")], 0),
        ([opening(r"\svcctl")], [opened(8)], 0),
        ([(0x2F, andx("HI10xHH4x", 8, 0, len(bind(SVCCTL)), 63), bind(SVCCTL))], [(0x2F, andx("8x"), b"")], 0),
        ([(0x25, struct.pack("<22xHHHHH", len(request), 67, 2, 0x26, 8), request)], [(0x25, bytes(20), b"")], 0),
    ]
    return 445, [
        message
        for serial, (asked, answered, status) in enumerate(exchanges)
        for message in (smb1(*asked, serial=serial), smb1(*answered, serial=serial, reply=True, status=status))
    ]


def replication():
    sealed = {"token": bytes(16), "level": 6}
    return 49667, [
        bind(DRSUAPI, token=NTLM_NEGOTIATE),
        BIND_ACK,
        auth3(ntlm("admin")) + call(0, SECRET + b".", **sealed),
        result(**sealed),
        call(3, SECRET + b".", **sealed),
        result(**sealed),
    ]


def tickets():
    messages = [
        kdc_request("alice", host="WS01"),
        kdc_error(25),
        kdc_request("alice", host="WS01", nonce=2),
        kdc_reply("alice"),
        kdc_request(None, "MSSQLSvc/db:1433"),
        kdc_reply("alice", "MSSQLSvc/db:1433", cipher=23),
        kdc_request("bob"),
        kdc_error(24),
    ]
    return 88, list(map(with_length, messages))


def directory():
    change = ber(0x30, ber(0x30, ber(10, b"\2"), ber(0x30, ber(4, "unicodePwd"), ber(0x31, ber(4, SECRET)))))
    return 389, [
        simple_bind("CORP\\svc"),
        bind_result(49),
        simple_bind("cn=svc,dc=corp"),
        bind_result(0),
        search(ber(0xA0, equals("objectClass", "user"), ber(0x87, "servicePrincipalName"))),
        ldap(ber(0x64, ber(4, "cn=db"), ber(0x30))) + ldap(ber(0x65, b"\n\1\0\4\0\4\0")),
        ldap(ber(0x66, ber(4, "cn=db"), change)),
    ]


def tpkt(content):
    return struct.pack("!HH", 0x300, 4 + len(content)) + content


def remote_desktop(cookie=b"Cookie: mstshash=CORP\\alice\r\n"):
    request = b"\xe0\0\0\0\0\0" + cookie + b"\1\0\x08\0\0\0\0\0"
    core = b"\x01\xc0\xd8\0" + bytes(20) + wide("LAPTOP").ljust(32, b"\0") + bytes(160)
    connect = b"\2\xf0\x80\x7f\x65\x82\1\x94" + bytes(100) + b"Duca\x81\x1c" + core
    return 3389, [tpkt(bytes([len(request)]) + request), tpkt(b"\6\xd0\0\0\x12\x34\0"), tpkt(connect)]


def lines(*turns):
    ended = (turn and f"{turn}\n" for turn in turns)
    return [turn.encode().replace(b"SECRET", SECRET).replace(b"\n", b"\r\n") for turn in ended]


def encoded(text):
    return b64encode(text.replace("SECRET", SECRET.decode()).encode()).decode()


def file_transfer():
    return 21, lines(
        *("", "220-Hello\n220 Ready"),
        *("USER root", "331 Password?", "PASS SECRET", "530 No"),
        *("USER bob", "331 Password?", "PASS SECRET", "230-Welcome\n230 In"),
        *("PASV", "227 Entering Passive Mode (10,0,0,2,195,80)", "STOR loot.exe", "150 Go on"),
    )


MAIL = (
    "Subject: Keys\nContent-Type: multipart/mixed;\n boundary=cut\n\n"
    "--cut\nContent-Type: text/plain\n\n..SECRET\n--cut\n"
    'Content-Type: application/pdf; name="=?utf-8?q?f=C3=BCr_dich.pdf?="\nContent-Transfer-Encoding: base64\n\n'
    f"{encodebytes(PROGRAM).decode()}--cut--"
)


def sent_mail():
    return 587, lines(
        *("", "220 mx ESMTP", "EHLO User-PC", "250-mx\n250 AUTH LOGIN"),
        *("AUTH LOGIN", "334 VXNlcm5hbWU6", encoded("bob@corp.test"), "334 UGFzc3dvcmQ6", encoded("SECRET"), "235 In"),
        *("MAIL FROM:<bob@corp.test>\nRCPT TO:<drop@example.net>\nDATA", "250 Ok\n250 Ok\n354 Go on"),
        *(MAIL + "\n.", "250 Queued", "QUIT", "221 Bye"),
    )


def pop3_mailbox():
    return 110, lines(
        *("", "+OK Ready", "USER eve", "+OK", "PASS SECRET", "-ERR No"),
        *("AUTH PLAIN", "+ ", encoded("\0bob\0SECRET"), "+OK In", "STAT", "+OK 0 0"),
    )


def imap_mailbox():
    return 143, lines(
        *("", "* OK Ready", 'a1 LOGIN "e\\"ve" "SECRET"', "a1 NO Wrong"),
        *("a2 LOGIN {3}", "+ Go on", "bob SECRET", "* CAPABILITY IMAP4rev1\na2 OK In"),
    )


def terminal():
    typed = [echo for key in b"rx\x7foot" for echo in (bytes([key]),) * 2]
    return 23, [
        *(b"", b"\xff\xfd\x18\xff\xfb\1", b"\xff\xfb\x18\xff\xfa\x18\0xterm\xff\xf0", b"Router\r\nlogin: "),
        *(b"admin\r\n", b"admin\r\nPassword: ", SECRET + b"\r\n", b"\r\nLogin incorrect\r\nlogin: "),
        *(*typed, b"\r\0", b"\r\nPassword: ", SECRET + b"\r\0", b"\r\nLast login: today\r\n\x1b[1mroot# \x1b[0m"),
    ]


def mysql_packet(serial, content):
    return len(content).to_bytes(3, "little") + bytes([serial]) + content


def database():
    proof = bytes([len(SECRET)]) + SECRET
    return 3306, [
        *(b"", mysql_packet(0, b"\n8.0.36\0" + bytes(range(1, 45)) + b"\0mysql_native_password\0")),
        mysql_packet(1, struct.pack("<I28x", 0xAA28D) + b"app\0" + proof + b"mysql_native_password\0"),
        mysql_packet(2, bytes(7)),
        *(mysql_packet(0, b"\3SELECT 1"), mysql_packet(1, b"\xff\x15\4No")),
        *(mysql_packet(0, b"\x11root\0" + proof), mysql_packet(1, b"\xff\x15\4#28000Access denied")),
    ]


DIALOGUES = [
    remote_service,
    old_file_server,
    replication,
    tickets,
    directory,
    remote_desktop,
    file_transfer,
    sent_mail,
    pop3_mailbox,
    imap_mailbox,
    terminal,
    database,
]
