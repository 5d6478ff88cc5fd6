import gzip
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nidscli.errors import InputError, NidsError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from tests.flows.captures.builders import pcap, read, tcp, totals, traffic, write

COMPILED = ReadOptions(meter="compiled")
CAPTURE = pcap(traffic(200))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (gzip.compress(b"", mtime=0), "empty"), (b"\x7fELF" + bytes(range(256)), "not a capture")],
)
def test_a_file_that_is_no_input(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_missing_file_an_empty_folder_and_an_unknown_format(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_inputs([str(tmp_path / "missing")])
    with pytest.raises(InputError, match="holds no files"):
        read_inputs([str(tmp_path)])
    with pytest.raises(NidsError, match="choose from pcap"):
        read(tmp_path, CAPTURE, input_format="cap")


def test_one_bad_file_does_not_lose_the_others(tmp_path):
    reading = read(tmp_path, bytes(range(256)), CAPTURE[:10], CAPTURE)
    assert [(account.failed, account.complete) for account in reading.inputs] == [(True, False)] * 2 + [(False, True)]
    assert (totals(reading.table)[1], reading.inputs[2].flows) == (200, len(reading.table))


def test_a_folder_is_walked_once_past_links_pipes_and_hidden_files(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    (path,) = write(inner, CAPTURE)
    (inner / "loop").symlink_to(tmp_path)
    (tmp_path / ".hidden").write_text("ignored")
    os.mkfifo(tmp_path / "pipe")
    capture, pipe = read_inputs([str(tmp_path), path], COMPILED).inputs
    assert (capture.path, capture.packets, pipe.problems) == (path, 200, ["it is not a regular file"])


def test_a_capture_is_read_even_under_a_hidden_name(tmp_path):
    (tmp_path / ".stolen").write_bytes(CAPTURE)
    assert [account.packets for account in read_inputs([str(tmp_path)], COMPILED).inputs] == [200]


def test_a_file_that_grows_is_read_and_hashed_as_it_was(tmp_path):
    (path,) = write(tmp_path, CAPTURE)

    def grow(*_):
        with Path(path).open("ab") as file:
            file.write(pcap([tcp()])[24:])

    (account,) = read_inputs([path], ReadOptions(meter="compiled", hash_inputs=True), grow).inputs
    assert (account.packets, account.sha256) == (200, hashlib.sha256(CAPTURE).hexdigest())
    assert "grew" in account.problems[0]


def test_standard_input_is_hashed_metered_and_read_again(tmp_path):
    script = """
import pathlib, numpy
from nidscli.flows.captures.evidence import write_evidence
from nidscli.flows.read import ReadOptions, read_inputs
reading = read_inputs(["-"], ReadOptions(hash_inputs=True, keep_packets=True))
(file,) = write_evidence(reading.captures, reading.table, numpy.zeros(len(reading.table), int), [pathlib.Path("out")])
print(reading.inputs[0].sha256, reading.inputs[0].meter, file.packets)
"""
    stored = gzip.compress(CAPTURE)
    run = subprocess.run([sys.executable, "-c", script], input=stored, cwd=tmp_path, capture_output=True, check=True)
    assert run.stdout.decode().split() == [hashlib.sha256(stored).hexdigest(), "nfstream", "200"]
