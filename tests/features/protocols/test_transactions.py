import pytest

from nidscli.features.catalog import PROTOCOL_CONTEXT, PROTOCOL_FEATURES
from tests.features.protocols.builders import call, features_of, set_in
from tests.findings.builders import START_MS

AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0"
PAGE = {
    "method": "GET",
    "host": "www.example.com",
    "uri": "/styles/main.css",
    "user_agent": AGENT,
    "referrer": "http://www.example.com/",
    "client_header_names": "host,user-agent,accept,accept-language,accept-encoding,referer",
    "status_code": 200,
}


def of_one(event_type, row):
    return features_of(call((event_type, row)))


def test_without_events_nothing_is_known():
    features = features_of(call())
    assert not any(features[feature.name].any() for feature in (*PROTOCOL_FEATURES, *PROTOCOL_CONTEXT))


@pytest.mark.parametrize(
    ("change", "gained", "lost"),
    [
        ({"client_header_names": "host,user-agent"}, "false_browser few_headers no_accept", "browser_headers"),
        ({"client_header_names": None}, "", "browser_headers"),  # a log that does not list them
        ({"host": "198.51.100.7:8080"}, "numeric_host", ""),
        ({"referrer": None}, "unreferred", "referred"),
        ({"method": "POST", "request_kind": "binary"}, "post binary_post posts_to_asset", ""),
        ({"user_agent": "curl/8.4.0"}, "script_agent", "claims_browser browser_headers"),
        ({"request_body": "d=" + "%8F%1Dx" * 8}, "encoded_post", ""),
        ({"request_body": "d=" + "QUJD+/" * 20}, "encoded_post", ""),
        ({"request_body": "__VIEWSTATE=" + "QUJD+/" * 20}, "", ""),
        ({"request_body": "name=DESKTOP%2D4K2J9QD"}, "describes_host", ""),
        ({"uri": "http://www.example.com/gate.php"}, "script_path", "asset_path"),
        ({"response_kind": "pe", "response_content_type": "image/png"}, "gets_program mislabelled hidden_program", ""),
        ({"status_code": 404}, "not_found errors", "succeeded"),
        ({"status_code": None}, "unanswered", "succeeded"),
    ],
)
def test_how_a_request_differs_from_a_browsers(change, gained, lost):
    usual, changed = (set_in(of_one("http", row), 0, "http_") for row in (PAGE, PAGE | change))
    assert changed - usual == {f"http_{word}" for word in gained.split()}
    assert usual - changed == {f"http_{word}" for word in lost.split()}


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"uri": "/item?id=1%27+OR+%271%27%3D%271"}, "sql"),
        ({"uri": "/item?id=1%2520UnIoN%2520SeLeCt%25201"}, "sql"),
        ({"request_body": "name=%3Cscript%3E"}, "script"),
        ({"uri": "/get?file=..%2f..%2fsecret"}, "traversal"),
        ({"uri": "/css/%252e%252e%252fadmin"}, "traversal"),
        ({"request_content_type": "%{(#a=1)}"}, "code"),
        ({"uri": "/ping?to=a;id"}, "shell"),
        ({"user_agent": "${jndi:x}"}, "code"),
        ({"uri": "/search?q=trade+union+selection+or+not&id=5&ls=1"}, None),
        ({"uri": "/o'brien/%ff%e9%?a=%2"}, None),
    ],
)
def test_injections_are_seen_through_their_escapes(change, kind):
    assert set_in(of_one("http", PAGE | change), 0, "injects_") == ({f"injects_{kind}"} if kind else set())


def test_a_certificate_is_judged_at_the_time_of_its_flow():
    hello = {"service": "tls", "ja4": "t12i190800_aaaaaaaaaaaa_bbbbbbbbbbbb", "subject": "CN=qxzkwvjp,O=zzkqjxw"}
    dates = {"not_valid_before_ms": START_MS - 3_600_000, "not_valid_after_ms": START_MS + 10**10}
    found = set_in(of_one("tls", hello | dates | {"self_signed": True, "chain_length": 1}), 0, "certificate_", "tls_no")
    certificate = {f"certificate_{word}" for word in ("seen", "self_signed", "alone", "no_host", "random", "fresh")}
    assert found == certificate | {"certificate_homemade", "tls_no_name", "tls_no_alpn"}
    assert not set_in(of_one("tls", {"service": "tls", "server_name": "example.com"}), 0, "certificate_", "tls_no")


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("CN=*.mozilla.org,O=Mozilla", "known_owner"),
        ("CN=printer,O=Maker", ""),
        ("CN=example.com,OU=IT Department", "placeholder homemade"),
        ("CN=10.1.2.3", "placeholder homemade"),
        ("O=Internet Widgits Pty Ltd", "placeholder homemade"),
        ("emailAddress=a@b.org,CN=river.stonegarden771.org,O=River", "homemade"),
    ],
)
def test_whose_a_self_signed_certificate_is(subject, expected):
    features = of_one("tls", {"service": "tls", "subject": subject, "self_signed": True})
    found = set_in(features, 0, "certificate_known", "certificate_place", "certificate_home")
    assert found == {f"certificate_{word}" for word in expected.split()}


def test_a_service_that_is_started_marks_its_pair_of_hosts():
    share = ("smb", {"share": "\\\\files\\ADMIN$", "action": "SMB::FILE_WRITE", "path": "a.EXE"})
    start = ("rpc", {"interface": "svcctl", "operation": "CreateServiceW"})
    query = ("rpc", {"interface": "svcctl", "operation": "QueryServiceStatus"})
    features = features_of(call(share, port=445), call(start, at=11), call(query, server="10.0.0.9", at=12))
    assert set_in(features, 0, "smb_") == {
        "smb_admin_share",
        "smb_writes",
        "smb_writes_program",
        "smb_admin_write",
        "smb_admin_program",
    }
    assert features["rpc_service"].tolist() == [0, 1, 0]
    assert features["pair_execution_flows_1h"].tolist() == [8, 8, 0]


def test_a_mistyped_password_is_no_refused_flow():
    wrong, right = (("login", {"service": "ftp", "user": "a", "success": success}) for success in (False, True))
    features = features_of(call(wrong, right, port=21), call(wrong, wrong, wrong, port=21, at=11))
    assert features["login_refusals"].tolist() == [8, 16]
    assert features["channel_refused_login_flows_1h"].tolist() == [8, 8]


def test_each_ends_messages_are_numbered_apart():
    shell = {"message_sizes": [-7, 255, -3, 15], "client_printable": 1.0, "server_entropy": 0.97}
    features = features_of(
        call(("dialogue", shell)), call(("dialogue", {"message_sizes": [1], "service": "ntp"}), at=11)
    )
    sizes = [features[f"{end}_message_{number}"].tolist() for end in ("client", "server") for number in (1, 2, 3)]
    assert sizes == [[64, 8], [32, 0], [0, 0], [24, 0], [16, 0], [0, 0]]
    opening = ("says_", "server_speaks", "client_opens", "server_opens")
    shown = {"says_unknown", "server_speaks_first", "client_opens_with_text", "server_opens_at_random"}
    assert (set_in(features, 0, *opening), set_in(features, 1, *opening)) == (shown, {"says_other"})
