import fcntl
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures import frames
from nidscli.flows.captures.merging import read_pieces
from nidscli.flows.mapping import Mapper
from nidscli.flows.streams import Source
from tests.flows.captures.builders import pcap, read, rows, traffic, write

CAPTURE = pcap(traffic(5000))


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """The starts of the parts that were mapped."""
    (probe := tmp_path / "probe").write_bytes(bytes(4096))
    with probe.open("rb") as file:
        if not hasattr(fcntl, "F_SETLEASE") or not Mapper(probe, file.fileno()).map(0, 4096):
            pytest.skip("files cannot be leased here")
    starts, map_part = [], Mapper.map

    def noted(self, start, length):
        starts.extend([start] if (part := map_part(self, start, length)) else [])
        return part

    monkeypatch.setattr(frames, "CHUNK_BYTES", 1 << 16)
    monkeypatch.setattr(Mapper, "map", noted)
    return starts


def test_a_mapped_capture_gives_the_flows_of_one_that_is_read_and_stays_unchanged(tmp_path, mapped):
    expected = rows(read(tmp_path, CAPTURE).table)
    assert len(mapped) > 5
    assert (tmp_path / "capture-0").read_bytes() == CAPTURE
    mapped.clear()
    with (tmp_path / "capture-0").open("ab"):  # a file that is being written gets no lease
        assert rows(read(tmp_path, CAPTURE).table) == expected
    assert not mapped


def test_a_capture_that_is_emptied_meanwhile_is_incomplete_and_kills_nobody(tmp_path, mapped):
    (path,) = write(tmp_path, CAPTURE + CAPTURE[24:] * 4)
    pieces = read_pieces(Source(path), account := InputAccount(path=path))
    held = [next(pieces) for _ in range(3)]
    with subprocess.Popen(
        [sys.executable, "-c", "import sys; print(flush=True); open(sys.argv[1], 'w')", path], stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        time.sleep(0.2)
        assert mapped and Path(path).stat().st_size
        assert held.pop().data.any()
        held.clear()
        for _ in range(50):
            if next(pieces, None) is None or writer.poll() is not None:
                break
            time.sleep(0.1)
        list(pieces)
    assert writer.returncode == 0
    assert "it shrank" in account.problems[0]
