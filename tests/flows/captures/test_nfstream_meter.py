import gzip

import numpy as np
import pytest

from nidscli.errors import NidsError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures import nfstream_process, reader
from nidscli.flows.read import read_inputs
from tests.flows.captures.builders import ipv4, pcap, read, rows, totals, traffic, write

TRAFFIC = traffic(1500, seed=3)
SCTP = pcap([ipv4(bytes([0, port, 0, 80]) + bytes(28), 132) for port in (1, 2)])  # nfstream does not see its ports


def assert_equal(table, other):
    assert list(table.columns) == list(other.columns)
    np.testing.assert_array_equal(table.hosts, other.hosts)
    for name, column in table.columns.items():
        assert column.dtype == other[name].dtype
        np.testing.assert_array_equal(column, other[name], name)


@pytest.fixture
def child_does(tmp_path, monkeypatch):
    def replace(code):
        (script := tmp_path / "child.py").write_text(f"import os, time\n{code}")
        monkeypatch.setattr(nfstream_process, "_CHILD", script)

    return replace


def test_both_meters_fill_the_same_table_across_timeouts_and_files(tmp_path):
    contents = gzip.compress(pcap(TRAFFIC[700:])), pcap(TRAFFIC[:700])
    by_nfstream, compiled = read(tmp_path, *contents, meter="auto"), read(tmp_path, *contents)
    assert [account.meter for account in by_nfstream.inputs + compiled.inputs] == ["nfstream"] * 2 + ["compiled"] * 2
    assert_equal(by_nfstream.table, compiled.table)
    assert "ICMP" in by_nfstream.table.names["application_name"]


@pytest.mark.parametrize(
    "name",
    [
        "pcap/nfstream__android.pcap",
        "pcap/ndpi__nfsv3.pcap",
        "pcapng/libtrace__100_packets.pcapng",
        "link-sll/nfstream__KakaoTalk_chat.pcap",
        "link-vlan/zeek__vlan-collisions.pcap",
        "tunnel-ipip/ndpi__6in4tunnel.pcap",
    ],
)
def test_and_on_real_captures(shared, name):
    forced, compiled = (
        read_inputs([str(shared / "formats" / name)], ReadOptions(meter=m)) for m in ("nfstream", "compiled")
    )
    assert (forced.inputs[0].meter, forced.inputs[0].complete) == ("nfstream", True)
    assert_equal(forced.table, compiled.table)


def test_auto_leaves_nfstream_out_where_it_misreads_or_is_slow(tmp_path, monkeypatch):
    reading = read(tmp_path, SCTP, meter="auto")
    assert (reading.inputs[0].meter, reading.inputs[0].complete, len(reading.table)) == ("compiled", True, 2)
    monkeypatch.setattr(reader, "NFSTREAM_PACKETS", 100)
    assert read(tmp_path, pcap(TRAFFIC), meter="auto").inputs[0].meter == "compiled"


def test_a_forced_misreading_is_incomplete(tmp_path):
    reading = read(tmp_path, SCTP, meter="nfstream")
    assert totals(reading.table) == (1, 2, 104)
    assert "nfstream misread the packets (2 of 2 IP packets" in reading.inputs[0].problems[0]


def test_a_dead_child(tmp_path, child_does):
    child_does("os.kill(os.getpid(), 9)")
    reading = read(tmp_path, pcap(TRAFFIC), meter="auto")
    assert rows(reading.table) == rows(read(tmp_path, pcap(TRAFFIC)).table)
    assert "signal 9" in reading.inputs[0].notes[0]
    with pytest.raises(NidsError, match="--meter compiled"):
        read(tmp_path, pcap(TRAFFIC), meter="nfstream")


def test_a_hung_child(tmp_path, monkeypatch, child_does):
    child_does("time.sleep(60)")
    monkeypatch.setattr(reader, "PATIENCE_S", 0.1)
    assert read(tmp_path, pcap(TRAFFIC), meter="auto").inputs[0].meter == "compiled"


def test_an_interrupt_leaves_no_child(tmp_path, monkeypatch):
    children, start = [], nfstream_process.subprocess.Popen

    def record(*arguments, **settings):
        children.append(start(*arguments, **settings))
        return children[-1]

    def interrupt(step, done, total):
        if "nfstream" in step:
            raise KeyboardInterrupt

    monkeypatch.setattr(nfstream_process.subprocess, "Popen", record)
    with pytest.raises(KeyboardInterrupt):
        read_inputs(write(tmp_path, pcap(TRAFFIC)), ReadOptions(meter="nfstream"), interrupt)
    assert [child.returncode for child in children] == [-9]
