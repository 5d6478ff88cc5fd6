import pytest

from tests.protocols.logs_builders import CLIENT, SERVER, START, eve, read, said, write_eve

SIX, LONG_SIX = "2001:db8::1", "2001:0db8:0000:0000:0000:0000:0000:0001"
QUESTION = {"rrname": "A.example", "rrtype": "AAAA"}
ANSWERS = [{"rrtype": "CNAME", "rdata": "b.example"}, {"rrtype": "AAAA", "rdata": LONG_SIX}]
GROUPED = {"CNAME": ["b.example"], "AAAA": [LONG_SIX]}
REPLY = {"type": "answer", "id": 7, "rcode": "NOERROR"}
DNS_FORMS = {
    "1": [{"type": "query", "id": 7} | QUESTION, *(REPLY | {"rrname": "x"} | answer for answer in ANSWERS)],
    "2": [{"type": "query", "id": 7} | QUESTION, REPLY | QUESTION | {"answers": ANSWERS, "grouped": GROUPED}],
    "2, grouped replies only": [REPLY | QUESTION | {"grouped": GROUPED}],
    "3": [
        {"type": "request", "id": 7, "rcode": "NOERROR", "queries": [QUESTION]},
        REPLY | {"type": "response", "queries": [QUESTION], "answers": ANSWERS},
    ],
}


@pytest.fixture
def read_rows(tmp_path):
    def read_rows(*rows):
        reading = read(write_eve(tmp_path, rows))
        assert (reading.inputs[0].problems, reading.inputs[0].unaccounted) == ([], 0)
        return reading

    return read_rows


@pytest.mark.parametrize("form", DNS_FORMS)
def test_a_question_and_its_reply_are_one_event(read_rows, form):
    def row(body, second):
        return eve("dns", body, second, 53, "UDP", back=form in "13" and body["type"] in ("answer", "response"))

    unanswered = {"type": "request", "id": 8, "rcode": "NOERROR", "queries": [{"rrname": "c.example", "rrtype": "A"}]}
    reading = read_rows(*(row(body, second) for second, body in enumerate([*DNS_FORMS[form], unanswered])))
    assert said(reading, "dns", "src_ip query qtype rcode answers") == [
        (CLIENT, "a.example", 28, 0, ["b.example", SIX]),
        (CLIENT, "c.example", 1, None, None),
    ]
    assert said(reading, "dns", "time_ms uid")[0] == (START * 1000, "1785133986130053")


def test_a_request_and_its_file(read_rows):
    request = {"hostname": "a.example", "url": "/x/a.png", "http_method": "GET", "protocol": "HTTP/1.1"}
    file = {"filename": "/x/a.png", "magic": "PE32 executable (GUI)", "state": "CLOSED", "sha256": "ab" * 32, "size": 9}
    reading = read_rows(
        eve("http", request | {"status": 200, "length": 9, "request_headers": [{"name": "Host"}]}, port=60000),
        eve("fileinfo", file, 1, port=60000, back=True, app_proto="http"),
        eve("fileinfo", file | {"state": "TRUNCATED", "magic": "ASCII text"}, 2, port=60000, app_proto="http"),
        eve("alert", {"signature": "anything"}, 3, port=60000),
    )
    names = "host uri version status_code request_body_len response_body_len client_header_names"
    assert said(reading, "http", names) == [("a.example", "/x/a.png", "1.1", 200, None, 9, "host")]
    assert said(reading, "file", "dst_ip name kind sha256 upload") == [
        (SERVER, "a.png", "pe", "ab" * 32, False),
        (SERVER, "a.png", "text", None, True),
    ]


def test_handshakes_and_banners_are_spelled_as_from_a_capture(read_rows):
    certificate = {"subject": "C=US, O=A, Inc., CN=a", "issuerdn": "CN=b", "notafter": "1970-01-01T00:00:09"}
    reading = read_rows(
        eve("tls", {"version": "TLS 1.2", "sni": "a.example"} | certificate, port=443),
        eve("quic", {"sni": "b.example"}, 1, port=444, proto="UDP"),
        eve("ssh", {"client": {"proto_version": "2.0", "software_version": "OpenSSH_9.6"}}, port=22),
    )
    assert said(reading, "tls", "service version server_name subject self_signed not_valid_after_ms") == [
        ("tls", "TLSv12", "a.example", "CN=a,O=A\\, Inc.,C=US", False, 9000),
        ("quic", None, "b.example", None, None, None),
    ]
    assert said(reading, "ssh", "client server") == [("SSH-2.0-OpenSSH_9.6", None)]


def test_remote_execution_over_smb(read_rows):
    def smb(second, command, tree=0, **body):
        usual = {"command": f"SMB2_COMMAND_{command}", "status": "STATUS_SUCCESS", "session_id": 9, "tree_id": tree}
        return eve("smb", usual | body, second, port=445)

    bind = {"request": "BIND", "interfaces": [{"uuid": "367abb81-9844-35f1-ad32-98f038001003"}]}
    reading = read_rows(
        smb(1, "SESSION_SETUP", ntlmssp={"user": "bob", "domain": "CORP", "host": "PC1"}),
        smb(2, "TREE_CONNECT", 1, share="\\\\dc\\C$"),
        smb(3, "TREE_CONNECT", 2, named_pipe="\\\\dc\\IPC$"),
        smb(4, "CREATE", 1, filename="svc.exe", status="STATUS_ACCESS_DENIED"),
        smb(5, "CREATE", 2, filename="svcctl"),
        smb(6, "WRITE", 2, dcerpc=bind),
        smb(7, "IOCTL", 2, dcerpc={"request": "REQUEST", "opnum": 12}),
    )
    assert said(reading, "login", "service user host_name success") == [("ntlm", "bob", "PC1", True)]
    assert said(reading, "smb", "action share path status user")[2:] == [
        ("FILE_OPEN", "\\\\dc\\C$", "svc.exe", "ACCESS_DENIED", "bob"),
        ("PIPE_OPEN", "\\\\dc\\IPC$", "svcctl", "SUCCESS", "bob"),
    ]
    assert said(reading, "rpc", "interface operation named_pipe") == [("svcctl", "CreateServiceW", "svcctl")]


def test_logins_of_every_kind_without_their_passwords(read_rows):
    error = {"msg_type": "KRB_ERROR", "failed_request": "KRB_AS_REQ", "error_code": "KDC_ERR_PREAUTH_FAILED"}
    bind = {"operation": "bind_request", "bind_request": {"name": "cn=eve"}}
    reading = read_rows(
        eve("krb5", {"msg_type": "KRB_AS_REQ", "cname": "ann", "realm": "CORP"}, 1, port=88),
        eve("krb5", error | {"cname": "<empty>"}, 2, port=88, back=True),
        eve("krb5", {"msg_type": "KRB_TGS_REP", "cname": "bob", "ticket_encryption": "rc4-hmac"}, 3, port=88),
        eve("ftp", {"command": "USER", "command_data": "joe", "completion_code": ["331"]}, 4, port=21),
        eve("ftp", {"command": "PASS", "command_data": "hunter2", "completion_code": ["530"]}, 5, port=21),
        eve("ldap", {"request": bind, "responses": [{"bind_response": {"result_code": "success"}}]}, 6, port=389),
        eve("rdp", {"event_type": "initial_request", "cookie": "adm"}, 7, port=3389),
    )
    assert said(reading, "login", "src_ip service user success request_type cipher") == [
        (CLIENT, "kerberos", "ann", False, "AS", None),
        (CLIENT, "kerberos", "bob", True, "TGS", "rc4-hmac"),
        (CLIENT, "ftp", "joe", False, None, None),
        (CLIENT, "ldap", "cn=eve", True, None, None),
        (CLIENT, "rdp", "adm", None, None, None),
    ]
    assert "hunter2" not in str([part.to_pylist() for part in reading.events.values()])


def test_a_lease(read_rows):
    ack = {"type": "reply", "dhcp_type": "ack", "client_mac": "02:00:00:00:00:01", "assigned_ip": CLIENT}
    reading = read_rows(eve("dhcp", ack | {"routers": ["10.0.0.1"]}, port=67, proto="UDP", back=True))
    assert said(reading, "address", "dst_ip action address routers") == [(SERVER, "ack", CLIENT, ["10.0.0.1"])]
