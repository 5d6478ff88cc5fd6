import pytest

from tests.protocols.builders import Connection, cells, dissect, ssh

METHODS, WRONG, RIGHT, OFFERED_KEY = (68, 52), (148, 52, 2.0), (148, 28), (372, 52)
BY_KEY = [(372, 332), (652, 28)]
SESSION = [(112, 628), (452, 108), *[(36, 36), (68, 52)] * 4]
PUTTY_GCM = {"client": "PuTTY_0.80", "cipher": "aes256-gcm@openssh.com", "accept": 52}
LIBSSH_ETM = {"client": "libssh_0.10", "cipher": "aes128-ctr", "mac": "hmac-sha2-256-etm@openssh.com", "accept": 68}
PARAMIKO = {"client": "paramiko_3.4", "cipher": "aes128-ctr", "mac": "hmac-sha2-256", "accept": 64}


@pytest.mark.parametrize(
    ("exchanges", "settings", "outcomes"),
    [
        ([METHODS, *BY_KEY, *SESSION], {}, [True]),
        ([METHODS, OFFERED_KEY, (140, 52), *BY_KEY, *SESSION], {}, [True]),
        ([METHODS, OFFERED_KEY, (140, 52)], {}, [False]),
        ([METHODS, OFFERED_KEY, (92, 52), WRONG, WRONG, RIGHT, *SESSION], {}, [False, False, True]),
        ([METHODS, *[(92, 60), (84, 52)] * 3], {}, [False] * 3),
        ([METHODS, (148, 28 + 628), *SESSION], {}, [True]),
        ([METHODS], {}, []),
        ([], {}, []),
        ([(84, 52), (276, 52, 2.0), (276, 36)], PUTTY_GCM, [False, True]),
        ([(84, 68), *[(100, 68)] * 6], LIBSSH_ETM, [False] * 6),
        ([(96, 80), (64, 64), (112, 80), (64, 64), (96, 48)], PARAMIKO, [False, False, True]),
    ],
    ids=[
        *("key", "third key", "no key fits", "third password", "prompts", "success shares a segment", "methods"),
        *("key exchange", "gcm", "etm", "paramiko"),
    ],
)
@pytest.mark.parametrize("snap_length", [None, 40])
def test_each_attempt_is_inferred_even_from_headers(exchanges, settings, outcomes, snap_length):
    if snap_length and settings is PUTTY_GCM:  # without its banner, a long name's query looks like a password
        outcomes = [False, *outcomes]
    events = dissect(ssh(exchanges, **settings), snap_length=snap_length)
    assert cells(events, "login", "service", "success", "inferred", "user") == [
        ("ssh", outcome, True, None) for outcome in outcomes
    ]


def test_a_banner_alone_is_no_login():
    events = dissect(Connection(2222).reply(b"SSH-2.0-dropbear\r\n"))
    assert cells(events, "ssh", "client", "server") == [(None, "SSH-2.0-dropbear")]
    assert "login" not in events


def test_the_port_alone_names_no_service():
    assert cells(dissect(Connection(22).talk(b"a" * 20, b"b" * 30), snap_length=40), "dialogue", "service") == [None]
