"""What holds for all of them, with every dialogue in one capture."""

import runpy
from base64 import b64encode
from collections import Counter
from random import Random

import pytest

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.protocols import conversations
from nidscli.protocols.events import EVENT_COLUMNS
from tests.flows.captures.builders import pcap
from tests.protocols.enterprise.builders import SECRET
from tests.protocols.enterprise.dialogues import DIALOGUES, file_transfer
from tests.protocols.enterprise.wire import packets, rows

TYPES = "smb", "rpc", "login", "file"
HEADERS = 40


def everything(port=None, **options):
    dialogues = [dialogue() for dialogue in DIALOGUES]
    return [frame for usual, turns in dialogues for frame in packets(port or usual, turns, **options)]


def said(reading):
    """A cut capture has filler for its passwords."""
    columns = {name: [column for column in EVENT_COLUMNS[name] if column != "password_number"] for name in TYPES}
    return {name: Counter(rows(reading, name, *columns[name])) for name in TYPES}


def assert_no_secret(reading):
    shown = repr(said(reading))
    assert SECRET[2:10].decode() not in shown
    assert b64encode(SECRET)[:12].decode() not in shown


def test_all_is_read_and_no_secret_is_kept(dissect):
    reading = dissect(everything(), hash_files=True)
    services = "smb smb dcerpc kerberos ldap rdp ftp smtp pop3 imap telnet mysql"
    assert (rows(reading, "dialogue", "service"), reading.inputs[0].unparsed) == (services.split(), {})
    assert_no_secret(reading)


@pytest.mark.parametrize("options", [{"port": 4444}, {"size": 1}, {"size": 4}, {"size": 37}], ids=str)
def test_neither_ports_nor_segments_matter(dissect, options):
    assert said(dissect(everything(**options))) == said(dissect(everything()))


@pytest.mark.parametrize("snap_length", [44, 54, 68, 96, 128, 200])
def test_a_snap_length_invents_no_user(dissect, snap_length):
    reading = dissect(everything(), snap_length, hash_files=True)
    assert set(rows(reading, "login", "user")) <= {None, *rows(dissect(everything()), "login", "user")}
    assert_no_secret(reading)


def test_lost_packets_reveal_no_secret(dissect):
    random = Random(0)
    assert_no_secret(dissect([frame for _ in range(40) for frame in everything() if random.random() < 0.75]))


def test_damage_is_counted_and_stops_nothing(dissect):
    random, frames = Random(0), [bytearray(frame) for _ in range(40) for frame in everything()]
    for frame in frames:
        for _ in range(2 * (len(frame) > HEADERS)):
            frame[random.randrange(HEADERS, min(len(frame), 200))] = random.choice([0, 1, 0x7F, 0x84, 0xFF])
    reading = dissect(frames, hash_files=True)
    assert reading.inputs[0].unparsed.total() > 50
    assert all(said(reading).values())


def test_the_oldest_conversations_are_forgotten_past_the_cap(dissect, monkeypatch):
    monkeypatch.setattr(conversations, "MAX_CONVERSATIONS", 4)
    connections = [packets(*file_transfer())[:7] for _ in range(5)]
    reading = dissect(
        [frame for frames in connections for frame in frames[:6]] + [frames[6] for frames in connections][::-1]
    )
    assert rows(reading, "login", "success") == [None, None, False, False, False]


def test_the_cut_form_says_the_same(dissect, tmp_path, shared):
    whole, cut = tmp_path / "whole.pcap", tmp_path / "cut.pcap.gz"
    whole.write_bytes(pcap(everything()))
    runpy.run_path(shared / "tools/trim.py")["trim"](whole, cut, bytes)
    before, after = said(dissect(everything())), said(read_inputs([str(cut)], ReadOptions(meter="compiled")))
    assert (before["smb"], before["rpc"]) == (after["smb"], after["rpc"])
    # It has no attachment, and filler for mail addresses and users in base64, and no literal of IMAP.
    assert [row[:2] for row in before["file"] - after["file"]] == [
        ("smtp", "mail to drop@example.net"),
        ("smtp", "für dich.pdf"),
    ]
    assert [row[:2] for row in before["login"] - after["login"]] == [
        ("smtp", "bob@corp.test"),
        ("pop3", "bob"),
        ("imap", "bob"),
    ]
