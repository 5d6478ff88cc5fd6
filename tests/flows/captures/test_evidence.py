import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scapy.utils import RawPcapNgReader

from nidscli.errors import InputError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures import evidence, frames
from nidscli.flows.captures.evidence import write_evidence
from nidscli.flows.read import read_inputs
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from tests.flows.captures.builders import (
    START_NS,
    ethernet,
    fragments,
    ipv4,
    pcap,
    read,
    rows,
    tcp,
    timed,
    totals,
    traffic,
    udp,
)


def contents(path):
    with RawPcapNgReader(str(path)) as blocks:
        return [((meta.tshigh << 32 | meta.tslow) - START_NS, frame, meta.linktype) for frame, meta in blocks]


def undirected(table):
    ends = [
        rows(table, f"{end}_ip", f"{end}_port", *(name for name in table.columns if name.startswith(f"{end}2")))
        for end in ("src", "dst")
    ]
    times = rows(table, FIRST_SEEN, LAST_SEEN, "protocol")
    return sorted((time, *sorted(pair)) for time, *pair in zip(times, *ends, strict=True))


def test_each_group_reads_back_as_exactly_its_flows(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "_HELD_BYTES", 5000)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 100)
    packets = traffic(1500)
    reading = read(tmp_path, pcap(packets[700:]), pcap(packets[:700], snap_length=60))
    groups = np.arange(len(reading.table)) % 3 - 1  # so the flows of one conversation go to different files
    paths = [tmp_path / f"{name}.pcapng" for name in "abc"]
    *written, empty = write_evidence(reading.captures, reading.table, groups, paths)
    assert empty is None
    assert not paths[2].exists()
    for group, file in enumerate(written):
        back = read_inputs([str(file.path)], ReadOptions(meter="compiled"))
        # Without its beginning, a connection may be read the other way round.
        assert undirected(back.table) == undirected(reading.table.take(groups == group))
        assert file.ip_bytes == totals(back.table)[2]
        assert (file.packets, file.sha256) == (
            back.inputs[0].packets,
            hashlib.sha256(file.path.read_bytes()).hexdigest(),
        )


def test_fragments_tunnels_and_mixed_links_are_kept_byte_for_byte(tmp_path):
    first, second, third = fragments(udp(payload=bytes(range(90))), 40)
    raw = timed([third, tcp(), udp(), second, ipv4(udp(), 4, "192.0.2.1", "192.0.2.2"), first])
    wired = [(7_000_123, ethernet(udp()) + b"\1\2\3")]
    reading = read(tmp_path, pcap(raw) + pcap(wired, link=1, nanoseconds=True))
    write_evidence(
        reading.captures, reading.table, np.where(reading.table["protocol"] == 17, 0, -1), [tmp_path / "out"]
    )
    expected = [(*frame, 101) for frame in raw if frame[1] != tcp()] + [(*wired[0], 1)]
    assert contents(tmp_path / "out") == expected


@pytest.mark.parametrize("rewritten", [traffic(50), traffic(100)[::-1]], ids=["shorter", "as long"])
def test_a_capture_that_changed_is_an_error(tmp_path, rewritten):
    reading = read(tmp_path, pcap(traffic(100)))
    Path(reading.inputs[0].path).write_bytes(pcap(rewritten))
    os.utime(reading.inputs[0].path, (1, 1))  # a file system's clock may not have ticked
    with pytest.raises(InputError, match="changed"):
        write_evidence(reading.captures, reading.table, np.zeros(len(reading.table), int), [tmp_path / "out"])


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
@pytest.mark.parametrize(
    "name", ["tunnel-gtp/zeek__gtp1_gn_normal_incl_fragmentation.pcap", "pcapng/pcpp__many_interfaces-1.pcapng"]
)
def test_tshark_sees_the_original_frames(shared, tmp_path, name):
    def frames_of(path):
        fields = ["-e", "frame.time_epoch", "-e", "frame.len", "-e", "frame.md5_hash", "-e", "frame.encap_type"]
        command = ["tshark", "-n", "-r", path, "-o", "frame.generate_md5_hash:TRUE", "-T", "fields", *fields]
        return subprocess.run(command, capture_output=True, check=True).stdout.splitlines()

    reading = read_inputs([str(original := shared / "formats" / name)], ReadOptions(meter="compiled"))
    (file,) = write_evidence(reading.captures, reading.table, np.zeros(len(reading.table), int), [tmp_path / "out"])
    assert len(found := frames_of(file.path)) == file.packets
    assert found == frames_of(original)
