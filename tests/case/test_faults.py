"""A kill or a full disk at any moment leaves the case whole, and runs wait for each other."""

import errno
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from nidscli.flows.case.folder import changing_case
from samples.intrusion import port_scan
from samples.office import browse
from samples.wire import Wire
from tests.case.builders import add, cut, files_in, flows_of, read, scan
from tests.cli.scanning import NIDS, nids


@pytest.fixture
def pieces(tmp_path):
    """The second ends a flow of the first, and has a scan."""
    wire = Wire(seed=0)
    browse(wire, 0, "192.168.10.21")
    port_scan(wire, 900, "192.168.10.23", "192.168.10.5", count=30)
    wire.save(tmp_path / "whole.pcap")
    first, *others = cut(tmp_path / "whole.pcap", tmp_path, 8)
    others[0].write_bytes(others[0].read_bytes() + b"".join(other.read_bytes()[24:] for other in others[1:]))
    add(tmp_path / "case", first)
    return first, others[0]


def before_each_step(monkeypatch, step):
    """A step is whatever changes the disk."""

    def watched(function):
        return lambda *arguments, **options: (step(), function(*arguments, **options))[1]

    for owner, name in ((os, "fsync"), (Path, "replace"), (Path, "unlink")):
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))


def test_a_kill_at_any_step(pieces, rule_model, tmp_path, monkeypatch):
    """What a kill leaves is the folder as it is just then."""
    case, report, moments = tmp_path / "case", tmp_path / "report.json", {}
    before, after = flows_of(read(case)), flows_of(read(*pieces))

    def copy():
        state = tuple(sorted(str(path) for path in case.rglob("*"))), report.exists()
        if state not in moments:
            moments[state] = shutil.copytree(case, tmp_path / f"killed-{len(moments)}")

    with monkeypatch.context() as patch:
        patch.setattr("nidscli.flows.case.parts.side_by_side", map)
        before_each_step(patch, copy)
        assert nids("scan", pieces[1], "--case", case, "--model", rule_model, "-o", report).exit_code == 1
    names = sorted(path.relative_to(case) for path in files_in(case))
    outcomes = set()
    for (_, was_reported), killed in moments.items():
        held = flows_of(read(killed))
        assert held == before or (held == after and was_reported)
        outcomes.add(held == after)
        add(killed, pieces[1])
        assert flows_of(read(killed)) == after
        assert sorted(path.relative_to(killed) for path in files_in(killed)) == names
    assert outcomes == {False, True} and len(moments) > 15


def test_a_full_disk_at_any_step(pieces, tmp_path, monkeypatch):
    before, after, failures = files_in(tmp_path / "case"), flows_of(read(*pieces)), 0
    for full_from in itertools.count():
        steps = itertools.count()

        def write(descriptor, steps=steps, full_from=full_from):
            if next(steps) >= full_from:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", write)
            try:
                add(tmp_path / "case", pieces[1])
                break
            except Exception as error:
                assert str(error).endswith("case: cannot be written: no space left on device")
        assert files_in(tmp_path / "case") == before
        failures += 1
    assert failures > 5 and flows_of(read(tmp_path / "case")) == after


def test_a_finding_whose_report_could_not_be_written_is_told_again(pieces, rule_model, tmp_path):
    arguments = pieces[1], "--case", tmp_path / "case", "--model", rule_model
    assert nids("scan", *arguments, "--format", "json", "--output", "/dev/full").exit_code == 2
    status, document = scan(*arguments)
    assert status == 1 and [finding["class"] for finding in document["findings"]] == ["scan"]


def test_so_is_one_whose_reader_had_gone(pieces, rule_model, tmp_path):
    arguments = pieces[1], "--case", tmp_path / "case", "--model", rule_model
    gone, pipe = os.pipe()
    os.close(gone)
    assert subprocess.run([*NIDS, "scan", *arguments], stdout=pipe).returncode == 1
    os.close(pipe)
    assert [scan(*arguments)[0] for _ in range(2)] == [1, 0]


def test_a_run_waits_for_another(pieces, rule_model, tmp_path):
    case = tmp_path / "case"
    command = [*NIDS, "scan", pieces[1], "--case", case, "--model", rule_model, "--format", "json"]
    with changing_case(case, print) as changing:
        run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "waiting for another run" in run.stderr.readline()
        changing.manifest.inputs[0].account.path = "meanwhile"
        changing.commit()
    assert len(json.loads(run.communicate()[0])["findings"]) == 1
    assert [account.path for account in read(case).inputs] == ["meanwhile", str(pieces[1])]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("case.json", b'{"format": "nids ca', "case.json: it is damaged"),
        ("case.json", b'{"format": "nids case", "format_version": 2}', "only a later nids can open"),
        ("flows/000001.parquet", b"PAR1", "000001.parquet: this file of the case is missing or damaged"),
    ],
)
def test_damage_is_named(pieces, tmp_path, name, content, cause):
    (tmp_path / "case" / name).write_bytes(content)
    pieces[0].unlink()
    before = files_in(tmp_path / "case")
    for arguments in ((tmp_path / "case",), (pieces[1], "--case", tmp_path / "case")):
        status, message = scan(*arguments)
        assert status == 2 and cause in message
    assert files_in(tmp_path / "case") == before
