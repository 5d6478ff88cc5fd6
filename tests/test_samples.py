from collections import Counter

from nidscli.bundled import SAMPLES
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.labelled import read_labelled
from samples.make import write_ordinary


def test_the_script_writes_the_committed_capture(tmp_path):
    write_ordinary(tmp_path / "ordinary.pcap")
    assert (tmp_path / "ordinary.pcap").read_bytes() == (SAMPLES / "ordinary.pcap").read_bytes()


def test_the_manifest_labels_each_attacks_own_flows():
    ordinary, attacks = read_labelled([str(SAMPLES / "manifest.csv")], ReadOptions())
    assert set(ordinary.table.labels) == {"benign"}
    expected = {"ddos": 2000, "scan": 1000, "tunnel": 240, "botnet": 56, "bruteforce": 48, "benign": 308}
    assert Counter(attacks.table.labels) == expected


def test_the_samples_carry_the_protocols_of_a_windows_office():
    _, attacks = read_labelled([str(SAMPLES / "manifest.csv")], ReadOptions())
    logins = attacks.events["login"].select(["service", "success"]).to_pylist()
    assert {(login["service"], login["success"]) for login in logins} >= {
        ("ssh", False),
        ("ssh", True),
        ("kerberos", True),
        ("ntlm", True),
    }
    assert all(len(attacks.events[name]) for name in ("address", "dns", "file", "http", "smb", "ssh", "tls"))
