import gzip
import random
from base64 import b64encode
from hashlib import sha256

import pytest

from tests.flows.captures.builders import CLIENT, SERVER
from tests.protocols.builders import Connection, cells, chunked, client_hello, dissect, record, request, response

PROGRAM = b"MZ" + random.Random(1).randbytes(9000)
EXCHANGE = ("uri", "status_code", "response_body_len")


def test_every_column():
    asked = request("/a?b", "POST", b"x=1", user_agent="curl/8", referer="http://r/", content_type="text/plain")
    events = dissect(Connection(8123).talk(asked, response(201, PROGRAM, content_type="image/png")))
    expected = {
        "dst_port": 8123,
        "method": "POST",
        "host": "example.org",
        "uri": "/a?b",
        "version": "1.1",
        "user_agent": "curl/8",
        "referrer": "http://r/",
        "status_code": 201,
        "request_body_len": 3,
        "response_body_len": 9002,
        "client_header_names": "host,user-agent,referer,content-type,content-length",
        "server_header_names": "content-type,content-length",
        "request_content_type": "text/plain",
        "response_content_type": "image/png",
        "request_kind": "text",
        "response_kind": "pe",
        "request_body": "x=1",
    }
    assert events["http"].select(list(expected)).to_pylist() == [expected]


@pytest.mark.parametrize("size", [1, 7, 1460])
def test_pipelined_requests_get_their_responses_however_they_are_split(size):
    requests = request("/1", "HEAD") + request("/2", "PUT", b"abc") + b"\r\n" + request("/3") + request("/4")
    in_chunks = response(body=chunked(b"a" * 40, b"b" * 300)[:-2] + b"Sum: 1\r\n\r\n", transfer_encoding="chunked")
    responses = response(content_length=500) + response(100) + in_chunks + response(304, content_length=9)
    events = dissect(Connection(size=size).talk(requests, responses + b"HTTP/1.0 404 No\n\nto the end"))
    assert cells(events, "http", *EXCHANGE) == [("/1", 200, 0), ("/2", 200, 340), ("/3", 304, 0), ("/4", 404, 10)]


def test_a_wrong_length_hides_no_later_request():
    turns = request("/1", "POST", b"abc", content_length=9999), response(body=b"d" * 50, content_length=9999)
    events = dissect(Connection().talk(*turns, request("/2"), response(404)))
    assert cells(events, "http", "request_body_len", *EXCHANGE) == [(3, "/1", 200, 50), (0, "/2", 404, 0)]


def test_a_body_that_quotes_http_invents_nothing():
    connection = Connection().talk(request("/log"), response(content_length=40 + len(response(500))))
    assert cells(dissect(connection.reply(b"x" * 40, response(500))), "http", "status_code") == [200]


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        (b"HTTP/1.1 202", [("/1", 201), ("/2", None), ("/3", 203)]),
        (b"GET /2", [("/1", 201), ("/3", 203), (None, 202)]),
    ],
)
def test_a_lost_message_does_not_shift_the_pairs(lost, expected):
    connection = Connection()
    for number in (1, 2, 3):
        connection.talk(request(f"/{number}"), response(200 + number))
    events = dissect([packet for packet in connection.packets if lost not in packet[1]])
    assert cells(events, "http", "uri", "status_code") == expected


def test_a_head_that_never_ends_or_is_cut_gives_what_it_has():
    slow = Connection().send(b"GET /slow HTTP/1.1\r\nHost: a\r\n").wait(10).send(b"X-a: b\r\n")
    assert cells(dissect(slow), "http", "uri", "client_header_names") == [("/slow", "host,x-a")]
    twice = Connection().talk(request("/1"), response(), request("/2"), response(404))
    events = dissect(twice, snap_length=40 + 24)
    assert cells(events, "http", "uri", "host", "status_code") == [("/1", None, 200), ("/2", None, 404)]


def test_spaces_in_a_uri_and_unknown_methods_are_read():
    events = dissect(Connection().talk(request("/a b' or 1", "SEARCH"), response(), request("*", "XYZZY")))
    assert cells(events, "http", "method", "uri") == [("SEARCH", "/a b' or 1"), ("XYZZY", "*")]


def test_connect_hands_over_to_tls():
    turns = request("a.org:443", "CONNECT"), b"HTTP/1.1 200 OK\r\n\r\n", record(client_hello("a.org")), record(b"?", 23)
    events = dissect(Connection(3128).talk(*turns))
    assert cells(events, "http", "method", *EXCHANGE) == [("CONNECT", "a.org:443", 200, 0)]
    assert cells(events, "tls", "server_name") == ["a.org"]


def test_whoever_sends_the_request_is_its_client():
    events = dissect(Connection(4444).talk(b"", request(), response()))
    assert cells(events, "http", "src_ip", "dst_ip", "status_code") == [(SERVER, CLIENT, 200)]


def basic(credentials):
    return request(authorization=f"Basic {b64encode(credentials).decode()}", cookie="id=hunter2")


def test_each_refusal_is_a_login_but_a_repeated_header_is_not():
    turns = [basic(b"ann:hunter1"), response(401)] * 2 + [basic(b"ann:hunter2"), response()] * 3
    events = dissect(Connection().talk(*turns, basic(b"hunter2-is-an-api-key:"), response()))
    assert cells(events, "login", "user", "success", "cleartext") == [
        *[("ann", False, True)] * 2,
        ("ann", True, True),
        (None, True, True),
    ]
    numbers = cells(events, "login", "password_number")
    assert [numbers.index(number) for number in numbers] == [0, 0, 2, 3]
    assert "hunter" not in str([table.to_pylist() for table in events.values()])


@pytest.mark.parametrize(
    ("body", "users"),
    [
        (b"log=ann%40a.org&pwd=hunter2", ["ann@a.org"]),
        (b"j_password=hunter2&j_username=ann", ["ann"]),
        (b'{"user": "ann", "password": "hunter2"}', ["ann"]),
        (b"user%5Bemail%5D=ann&user%5Bpassword%5D=hunter2", ["ann"]),
        (b"password=hunter2", [None]),
        (b"user=ann&bypass=1&passenger=2&password=", []),
    ],
)
def test_a_form_with_a_password_is_a_login(body, users):
    events = dissect(Connection().talk(request("/in", "POST", body), response(302)))
    assert cells(events, "login", "user", "success") == [(user, None) for user in users]


FORM = b'--b1\r\nContent-Disposition: form-data; name="f"; filename="a b.exe"\r\n\r\n' + PROGRAM + b"\r\n--b1--\r\n"


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        (request("/x/a b.exe?v=1/2"), response(body=PROGRAM)),
        (request("/get"), response(body=PROGRAM, content_disposition='attachment; filename="a b.exe"')),
        (request("/a b.exe"), response(body=chunked(PROGRAM[:1], PROGRAM[1:]), transfer_encoding="chunked")),
        (request("/a b.exe"), response(body=gzip.compress(PROGRAM), content_encoding="gzip")),
        (request("/a b.exe"), b"HTTP/1.0 200 OK\r\n\r\n" + PROGRAM),
        (request("/up", "POST", FORM), response()),
    ],
    ids=["plain", "named", "chunked", "compressed", "unsized", "form"],
)
def test_a_file_is_hashed_only_if_asked_for_and_whole(asked, answered):
    packets, upload = Connection(size=500).talk(asked, answered).close().packets, b"POST" in asked
    assert cells(dissect(packets, hash_files=True), "file", "name", "kind", "size", "upload", "sha256") == [
        ("a b.exe", "pe", len(PROGRAM), upload, sha256(PROGRAM).hexdigest())
    ]
    assert cells(dissect(packets), "file", "sha256") == [None]
    for damaged in (packets[:9] + packets[10:], packets[:9]):
        assert cells(dissect(damaged, hash_files=True), "file", "sha256") == [None]


def test_a_range_and_a_compression_bomb_get_no_hash():
    bomb = response(body=gzip.compress(bytes(1 << 23)), content_encoding="gzip")
    events = dissect(Connection().talk(request(), response(206, PROGRAM), request(), bomb), hash_files=True)
    assert cells(events, "file", "sha256") == [None, None]
