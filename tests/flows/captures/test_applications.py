import numpy as np
import pytest

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures import applications
from nidscli.flows.captures.applications import Application, name_applications
from nidscli.flows.read import read_inputs
from tests.flows.captures.builders import fragments, ipv4, pcap, read, tcp, udp

QUERY = b"\x12\x34\1\0\0\1" + bytes(6) + b"\6secret\7example\0\0\1\0\1"
REQUEST = b"GET / HTTP/1.1\r\nHost: shop.example\r\n\r\n"


def test_names_come_through_tunnels_and_fragments(tmp_path):
    tunnelled = ipv4(b"\0\0\x08\0" + tcp(flags=0x18, payload=REQUEST), 47, "192.0.2.1", "192.0.2.2")
    reading = read(tmp_path, pcap([*fragments(udp(payload=QUERY), 16), tunnelled, udp(7, payload=QUERY)]))
    assert name_applications(reading.captures, reading.table, np.array([1, 0])) == {
        0: Application("DNS", "secret.example"),
        1: Application("HTTP", "shop.example"),
    }


def test_nothing_is_started_for_flows_without_payload_or_with_names(tmp_path, monkeypatch):
    content = pcap([tcp(), udp(payload=QUERY)])
    named, unnamed = read(tmp_path, content, meter="nfstream"), read(tmp_path, content)
    monkeypatch.setattr(applications, "NfstreamProcess", pytest.fail)
    assert name_applications(unnamed.captures, unnamed.table, np.array([0])) == {}
    assert name_applications(named.captures, named.table, np.arange(2)) == {1: Application("DNS", "secret.example")}


def test_the_names_do_not_depend_on_the_meter(shared):
    path = str(shared / "formats/pcap/nfstream__android.pcap")
    readings = [read_inputs([path], ReadOptions(meter=meter)) for meter in ("nfstream", "compiled")]
    direct, afterwards = (name_applications(one.captures, one.table, np.arange(63)) for one in readings)
    assert len(direct) > 50
    assert afterwards == direct
