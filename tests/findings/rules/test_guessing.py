import pytest

from tests.findings.builders import flow
from tests.findings.rules.stated import CLIENT, SERVER, event, statements, titles


def logins(count, every=1.0, start=0.0, **columns):
    """A column may be a function of the login's number."""
    columns = {"service": "ntlm", "success": False} | columns
    return [
        event(start + number * every)
        | {name: value(number) if callable(value) else value for name, value in columns.items()}
        for number in range(count)
    ]


def desktops(count, sent=1600, received=2000, **columns):
    flows = [flow(CLIENT, SERVER, 3389, at, src2dst_bytes=sent, dst2src_bytes=received) for at in range(count)]
    return flows, logins(count, success=None, service="rdp", flow=int, **columns)


@pytest.mark.parametrize(
    ("tried", "reason"),
    [
        (logins(6, every=3600, user="user{}".format), ""),
        (logins(8, every=600, service="ftp", user="bob", password_number=int), "8 different wrong passwords"),
        (logins(10, user="bob", dst_ip="10.0.1.{}".format), "10 different servers"),
        (logins(50, user="bob"), ""),
        (logins(12, every=30, service="ssh", inferred=True), ""),
        (logins(30, every=900, service="ssh", src_ip=lambda number: f"198.51.100.{number // 3}"), "10 outside hosts"),
    ],
    ids=range(6),
)
def test_guessing(tried, reason):
    [statement] = statements(login=tried)
    assert (statement.attack_class, len(statement.events[0])) == ("bruteforce", len(tried))
    assert reason in statement.reasons[0] if reason else not statement.reasons


QUIET = {
    "a stale clear password": logins(500, service="imap", user="bob", password_number=3),
    "a stale password, retried calmly": logins(500, every=30, user="bob"),
    "a password that was changed": logins(1, user="Bob", success=True) + logins(500, start=60, user="bob"),
    "a machine that lost its trust": logins(500, user="WS01$"),
    "anonymous sessions": logins(500, user=""),
    "wrong clocks": logins(20, service="kerberos", user="user{}".format, error_msg="KRB_AP_ERR_SKEW"),
    "preauthentication": logins(20, service="kerberos", user="user{}".format, success=None),
    "unknown services": logins(200, service="kerberos", user="bob", request_type="TGS"),
    "a terminal server's typos": logins(
        90, user=lambda number: f"user{number // 3}", success=lambda number: number % 3 == 2
    ),
    "a job with an old key": logins(600, every=60, service="ssh", inferred=True),
    "keys offered in turn": logins(60, service="ssh", inferred=True, flow=0, success=lambda number: number % 6 == 5),
    "many desks with one typo": logins(60, user="user{}".format, src_ip="10.0.1.{}".format),
}


@pytest.mark.parametrize("name", QUIET)
def test_no_guessing(name):
    assert titles(login=QUIET[name]) == []


def test_the_right_guess_is_among_the_events():
    [statement] = statements(login=logins(9, user="user{}".format) + logins(1, start=10, user="bob", success=True))
    assert statement.title == f"Password guessing on {SERVER} (ntlm) from {CLIENT}"
    assert statement.events[0].values("success")[-1] is True


@pytest.mark.parametrize(
    ("traffic", "guessing"),
    [
        (desktops(12, user="bob"), True),
        (desktops(6, user="user{}".format), True),
        (desktops(8, user="bob"), False),
        (desktops(100, sent=200, received=200, user="monitor"), False),
        (desktops(30, received=900_000, user="user{}".format), False),
    ],
    ids=["one account", "many accounts", "a few typos", "a health check", "a gateway"],
)
def test_remote_desktops(traffic, guessing):
    assert len(titles(traffic[0], login=traffic[1])) == guessing
