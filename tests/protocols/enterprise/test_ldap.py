from functools import reduce

import pytest

from nidscli.protocols.ldap.filters import filter_text
from tests.flows.captures.builders import udp
from tests.protocols.enterprise.builders import (
    NTLM_NEGOTIATE,
    SECRET,
    ber,
    bind_result,
    equals,
    ntlm,
    sasl_bind,
    search,
    simple_bind,
    with_length,
)
from tests.protocols.enterprise.dialogues import directory
from tests.protocols.enterprise.wire import packets, rows


def test_binds_are_logins_and_other_requests_calls(dissect):
    reading = dissect(packets(*directory()))
    assert rows(reading, "login", "service", "user", "domain", "success", "cleartext", "error_msg") == [
        ("ldap", "svc", "CORP", False, True, "invalidCredentials"),
        ("ldap", "cn=svc,dc=corp", None, True, True, None),
    ]
    assert rows(reading, "rpc", "service", "operation", "detail") == [
        ("ldap", "search", "(&(objectClass=user)(servicePrincipalName=*))"),
        ("ldap", "modify", "cn=db"),
    ]


def test_binds_of_several_rounds_and_anonymous_ones(dissect):
    turns = [
        *(
            sasl_bind("GSS-SPNEGO", NTLM_NEGOTIATE),
            bind_result(14),
            sasl_bind("GSS-SPNEGO", ntlm("bob")),
            bind_result(0),
        ),
        *(
            sasl_bind("SCRAM-SHA-256", "n,,n=eve,r=1"),
            bind_result(14),
            sasl_bind("SCRAM-SHA-256", SECRET),
            bind_result(49),
        ),
        *(simple_bind("", b""), bind_result(0)),
    ]
    assert rows(dissect(packets(389, turns)), "login", "service", "user", "success", "cleartext") == [
        ("ntlm", "bob", True, False),
        ("ldap", "eve", False, False),
        ("ldap", "", True, False),
    ]


def test_signed_messages_are_read_and_sealed_ones_counted(dissect):
    signature, asked = b"\5\4\4\xff\0\x0c\0\x0c" + bytes(20), search(equals("cn", "a"))
    reading = dissect(packets(389, [with_length(signature + asked + asked) + with_length(signature + asked[::-1])]))
    assert rows(reading, "rpc", "detail") == ["(cn=a)"] * 2
    assert reading.inputs[0].unparsed.total() == 1


def test_a_search_over_udp(dissect):
    assert rows(dissect([udp(50000, 389, search(equals("Host", "WS01")))]), "rpc", "detail") == ["(Host=WS01)"]


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (ber(0xA2, ber(0xA5, ber(4, "pwdLastSet"), ber(4, "1"))), "(!(pwdLastSet>=1))"),
        (ber(0xA4, ber(4, "cn"), ber(0x30, ber(0x80, "a"), ber(0x81, "b"))), "(cn=a*b*)"),
        (ber(0xA4, ber(4, "cn"), ber(0x30, ber(0x82, "é"))), "(cn=*é)"),
        (ber(0xA9, ber(0x81, "1.2.3"), ber(0x82, "flags"), ber(0x83, "2"), ber(0x84, b"\1")), "(flags:dn:1.2.3:=2)"),
        (equals("sid", b"\1\xff(*"), r"(sid=\01\ff\28\2a)"),
        (ber(0xA0, equals("uid", "bob"), equals("userPassword", SECRET)), "(&(uid=bob)(userPassword=***))"),
        (ber(0xA1, equals("a", "1"), equals("b", "2"))[:-1], "(|(a=1)..."),
        (reduce(lambda inner, _: ber(0xA2, inner), range(500), equals("a", "1")), "(!" * 16 + "..."),
    ],
    ids=range(8),
)
def test_a_filter_as_text(condition, text):
    assert filter_text(condition, 0) == text
