import pytest

from nidscli.errors import InputError
from tests.protocols.logs_builders import CLIENT, SERVER, START, conn, read, said, write_zeek, zeek_row


@pytest.fixture(params=["tsv", "json"])
def read_rows(request, tmp_path):
    def read_rows(*rows, flows=None):
        reading = read(write_zeek(tmp_path, [*(flows or [conn()]), *rows], request.param))
        assert [(account.problems, account.unaccounted) for account in reading.inputs] == [([], 0)] * len(
            reading.inputs
        )
        return reading

    return read_rows


def test_look_ups_name_the_flows_that_they_lead_to(read_rows):
    ends = {"uid": "C2", "port": 53, "proto": "udp", "id__resp_h": "10.0.0.53"}
    reading = read_rows(
        zeek_row("dns", 0, query="a.example", qtype=1, rcode=0, answers=["b.example", SERVER], **ends),
        zeek_row("dns", 1, query="c.example", qtype=16, rcode=0, answers=["TXT 3 a,b TXT 1 c"], **ends),
        zeek_row("dns", 2, query="d.example", qtype=28, rcode=3, **ends),
        zeek_row("dns", 3, query="e.example", qtype=1e30, **ends),
        flows=[conn(service="dns", **ends), conn(5, service="ssl")],
    )
    assert said(reading, "dns", "query qtype_name rcode_name answers uid") == [
        ("a.example", "A", "NOERROR", ["b.example", SERVER], "C2"),
        ("c.example", "TXT", "NOERROR", ["a,bc"], "C2"),
        ("d.example", "AAAA", "NXDOMAIN", [], "C2"),
        ("e.example", None, None, None, "C2"),
    ]
    texts = [reading.table.text(name).to_pylist() for name in ("uid", "service", "server_name")]
    assert texts == [["C2", "C1"], ["dns", "tls"], [None, "a.example"]]


def test_requests_with_their_logins_and_files(read_rows):
    usual = {"host": "a.example", "request_body_len": 0, "response_body_len": 0}
    download = {"status_code": 200, "resp_mime_types": ["application/x-dosexec"], **usual, "response_body_len": 90}
    file = {"conn_uids": ["C1"], "source": "HTTP", "is_orig": False, "mime_type": "application/x-dosexec"}
    reading = read_rows(
        zeek_row("http", 1, method="GET", uri="/x/a.png?n=1", resp_fuids=["F1"], **download),
        zeek_row("http", 2, method="GET", uri="/b.exe", resp_fuids=["F2"], **download),
        zeek_row("http", 3, method="GET", uri="/admin", username="ann", status_code=401, **usual),
        zeek_row("http", 4, method="POST", uri="/", client_header_names=["HOST", "USER-AGENT"], **usual),
        zeek_row("files", 1, None, fuid="F1", seen_bytes=90, sha256="ab" * 32, **file),
        zeek_row("files", 1, None, fuid="F3", **file | {"source": "SSL"}),
    )
    assert said(reading, "http", "protocol method status_code response_body_len response_kind client_header_names") == [
        *[(6, "GET", 200, 90, "pe", None)] * 2,
        (6, "GET", 401, 0, None, None),
        (6, "POST", None, None, None, "host,user-agent"),
    ]
    assert said(reading, "login", "service user success cleartext") == [("http", "ann", False, True)]
    assert said(reading, "file", "src_ip dst_port name kind size sha256 upload") == [
        (CLIENT, 80, "a.png", "pe", 90, "ab" * 32, False),
        (CLIENT, 80, "b.exe", "pe", 90, None, False),
    ]


def test_a_handshake_finds_its_certificate_in_another_log(read_rows):
    names = {"certificate__subject": "CN=a", "certificate__issuer": "CN=a", "certificate__not_valid_after": START + 9}
    reading = read_rows(
        zeek_row("x509", -9000, None, fingerprint="f1", **names),
        zeek_row("ssl", 1, version="TLSv12", server_name="a.example", cert_chain_fps=["f1"]),
        zeek_row("ssl", 2, "C2", version="TLSv13"),
        flows=[conn(), conn(uid="C2", proto="udp")],
    )
    assert said(reading, "tls", "service version subject self_signed chain_length not_valid_after_ms") == [
        ("tls", "TLSv12", "CN=a", True, 1, (START + 9) * 1000),
        ("quic", "TLSv13", None, None, None, None),
    ]


def test_logins_of_every_kind(read_rows):
    ticket = {"request_type": "AS", "client": "ann/CORP.EXAMPLE", "service": "krbtgt/CORP.EXAMPLE", "success": False}
    reading = read_rows(
        zeek_row("ssh", 1, client="SSH-2.0-a", server="SSH-2.0-b", auth_attempts=2, auth_success=True),
        zeek_row("kerberos", 2, error_msg="KDC_ERR_PREAUTH_REQUIRED", **ticket),
        zeek_row("kerberos", 3, error_msg="KDC_ERR_PREAUTH_FAILED", **ticket),
        zeek_row("ntlm", 4, username="bob", domainname="CORP", hostname="PC1", success=True),
        zeek_row("ldap", 5, opcode="bind simple", object="CORP\\eve", result="invalid credentials"),
        zeek_row("rdp", 6, cookie="CORP\\adm"),
        zeek_row("ftp", 7, user="joe", password="x", command="PASV", reply_code=227),
        zeek_row("ftp", 8, user="joe", command="STOR", arg=f"ftp://{SERVER}/./loot.zip", reply_code=226),
        zeek_row("mysql", 9, cmd="login", arg="root", success=False),
    )
    assert said(reading, "login", "service user domain success inferred") == [
        ("ssh", None, None, False, True),
        ("ssh", None, None, True, True),
        ("kerberos", "ann", "CORP.EXAMPLE", None, False),
        ("kerberos", "ann", "CORP.EXAMPLE", False, False),
        ("ntlm", "bob", "CORP", True, False),
        ("ldap", "eve", "CORP", False, False),
        ("rdp", "adm", "CORP", None, False),
        ("ftp", "joe", None, True, False),
        ("mysql", "root", None, False, False),
    ]
    assert said(reading, "ssh", "client server") == [("SSH-2.0-a", "SSH-2.0-b")]
    assert said(reading, "file", "service name upload") == [("ftp", "loot.zip", True)]


def test_remote_execution_in_a_domain(read_rows):
    share = "\\\\dc\\ADMIN$"
    reading = read_rows(
        zeek_row("ntlm", 1, username="bob", success=True),
        zeek_row("smb_mapping", 2, path=share),
        zeek_row("smb_files", 3, action="SMB::FILE_OPEN", path=share, name="\\svc.exe", size=0),
        zeek_row("files", 4, fuid="F1", source="SMB", filename="\\svc.exe", is_orig=True, seen_bytes=7),
        zeek_row("dce_rpc", 5, named_pipe="\\pipe\\svcctl", endpoint="svcctl", operation="CreateServiceW"),
        zeek_row("dce_rpc", 6, named_pipe="49667", endpoint="drsuapi", operation="DRSGetNCChanges"),
        zeek_row("ldap_search", 7, filter="(adminCount=1)"),
    )
    assert said(reading, "smb", "action share path size user") == [
        ("TREE_CONNECT", share, None, None, "bob"),
        ("FILE_OPEN", share, "svc.exe", None, "bob"),
        ("FILE_WRITE", share, "svc.exe", 7, "bob"),
    ]
    assert said(reading, "rpc", "interface operation named_pipe detail") == [
        ("svcctl", "CreateServiceW", "svcctl", None),
        ("drsuapi", "DRSGetNCChanges", None, None),
        ("ldap", "search", None, "(adminCount=1)"),
    ]


def test_calls_that_zeek_cannot_name_get_the_names_of_a_capture(read_rows):
    endpoint = "unknown-367abb81-9844-35f1-ad32-98f038001003"
    reading = read_rows(zeek_row("dce_rpc", 5, named_pipe="49667", endpoint=endpoint, operation="unknown-12"))
    assert said(reading, "rpc", "interface operation") == [("svcctl", "CreateServiceW")]


def test_a_lease(read_rows):
    lease = {"mac": "02:00:00:00:00:01", "host_name": "pc1", "assigned_addr": CLIENT, "server_addr": "10.0.0.1"}
    reading = read_rows(zeek_row("dhcp", 1, None, uids=["C1"], msg_types=["DISCOVER", "ACK"], **lease))
    assert said(reading, "address", "dst_ip action address host_name") == [
        ("10.0.0.1", "discover", None, "pc1"),
        ("10.0.0.1", "ack", CLIENT, "pc1"),
    ]


def requests(numbers, second=None):
    return [zeek_row("http", second or number, f"C{number}", method="GET", uri="/") for number in numbers]


@pytest.mark.parametrize(
    ("lacking", "complete"),
    [(requests(range(100, 103)), True), (requests(range(100, 130)), False), (requests(range(100, 107), 7200), False)],
    ids=["still open", "many", "of another hour"],
)
def test_rows_without_flows_are_never_passed_in_silence(tmp_path, lacking, complete):
    flows = [conn(number, f"C{number}") for number in range(100)]
    _, http = read(write_zeek(tmp_path, [*flows, *requests(range(100)), *lacking])).inputs
    assert http.complete == complete
    assert f"{len(lacking)} of the {100 + len(lacking)} rows" in (http.notes + http.problems)[0]


def test_a_protocol_log_alone_gives_events_but_no_verdict(tmp_path):
    folder = write_zeek(tmp_path, requests(range(3)))
    with pytest.raises(InputError, match="conn log"):
        read(folder)
    with pytest.raises(InputError, match=r"missing\.log: no such file"):
        read(folder, f"{folder}/missing.log")
    reading = read(folder, flows_needed=False)
    assert (reading.events["http"]["flow"].to_pylist(), reading.inputs[0].complete) == ([-1] * 3, True)


def test_rows_that_two_logs_share_count_once(tmp_path):
    folder = write_zeek(tmp_path, [conn(), *requests([1, 1])])
    write_zeek(tmp_path, requests([1, 1]), "json")
    reading = read(folder)
    assert (len(reading.events["http"]), sum(account.duplicates for account in reading.inputs)) == (2, 2)
