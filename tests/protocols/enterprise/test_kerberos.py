from tests.flows.captures.builders import CLIENT, SERVER, udp
from tests.protocols.enterprise.builders import Smb2, ap_request, kdc_error, kdc_reply, kdc_request, spnego, with_length
from tests.protocols.enterprise.dialogues import ADMIN, smb2_turns, tickets
from tests.protocols.enterprise.wire import packets, rows

AES = "aes256-cts-hmac-sha1-96"


def test_each_request_is_a_login_and_preauthentication_is_no_failure(dissect):
    reading = dissect(packets(*tickets()))
    assert rows(reading, "login", "request_type", "user", "host_name", "target", "cipher", "success", "error_msg") == [
        ("AS", "alice", "WS01", "krbtgt/CORP.TEST", None, None, "KDC_ERR_PREAUTH_REQUIRED"),
        ("AS", "alice", "WS01", "krbtgt/CORP.TEST", AES, True, None),
        ("TGS", "alice", None, "MSSQLSvc/db:1433", "rc4-hmac", True, None),
        ("AS", "bob", None, "krbtgt/CORP.TEST", None, False, "KDC_ERR_PREAUTH_FAILED"),
    ]
    assert set(rows(reading, "login", "service", "domain", "cleartext")) == {("kerberos", "CORP.TEST", False)}


def test_a_datagram_that_is_sent_again_is_one_login(dissect):
    request, refusal = udp(50000, 8888, kdc_request("eve")), udp(8888, 50000, kdc_error(6), src=SERVER, dst=CLIENT)
    assert rows(dissect([request, request, refusal]), "login", "user", "error_msg") == [
        ("eve", "KDC_ERR_C_PRINCIPAL_UNKNOWN")
    ]


def test_a_reply_alone_names_its_user_and_client(dissect):
    reading = dissect([udp(88, 50000, kdc_reply("alice"), src=SERVER, dst=CLIENT)])
    assert rows(reading, "login", "user", "success", "dst_port") == [("alice", True, 88)]


def test_a_presented_ticket_has_the_user_to_whom_it_was_issued(dissect):
    def issued(user, size):
        return packets(88, map(with_length, (kdc_request(None, "cifs/srv"), kdc_reply(user, "cifs/srv", size=size))))

    def presented(size, client=CLIENT):
        smb = Smb2()
        turns = smb2_turns(smb.login(spnego(ap_request("cifs/srv", size=size))), smb.connect(ADMIN))
        return packets(445, turns, client=client)

    frames = issued("alice", 1100) + issued("WS01$", 1200) + issued("bob", 1300) + issued("carol", 1300)
    reading = dissect(frames + presented(1100) + presented(1100, "10.0.0.9") + presented(1000) + presented(1300))
    assert rows(reading, "smb", "user") == ["alice", None, None, None]
    assert rows(reading, "login", "request_type", "user", "target", "success")[4] == ("AP", "alice", "cifs/srv", True)
