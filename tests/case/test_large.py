"""Adds to a case that is too large to be judged again."""

import shutil

import numpy as np
import pytest

from nidscli.case import context, large, neighbours, watchlist
from nidscli.features.extraction import extract_features
from nidscli.flows import segments
from nidscli.flows.case import parts
from nidscli.flows.case.entry import as_read
from nidscli.flows.case.folder import changing_case
from nidscli.flows.table import FIRST_SEEN
from nidscli.progress import no_progress
from samples.intrusion import port_scan
from samples.office import browse
from samples.wire import Connection, Wire
from tests.case.builders import add, cut, events_of, files_in, flows_of, gist, read, scan
from tests.cli.scanning import ATTACKS

HOUR = 3600
DESK, SERVER = "192.168.10.21", "203.0.113.7"


@pytest.fixture(autouse=True)
def always_large(monkeypatch):
    monkeypatch.setattr(large, "SMALL_ROWS", 0)
    monkeypatch.setattr(neighbours, "FREE_WORK", 0)


def hours(folder, times):
    """In each file a desk browses, and calls a server that it looked up only in the first."""
    for hour in times:
        browse(wire := Wire(seed=hour), hour * HOUR, DESK)
        if hour == times[0]:
            wire.resolve(hour * HOUR + 1, DESK, "example.org", SERVER)
        Connection(wire, hour * HOUR + 100, DESK, SERVER, 4000).ask(b"hello")
        wire.save(folder / f"{hour}.pcap")
        yield folder / f"{hour}.pcap"


def test_new_flows_get_the_features_of_one_scan(tmp_path):
    files = list(hours(tmp_path, [0, 3, 6, 9]))
    for file in files:
        add(tmp_path / "case", file, gone=False)
    with changing_case(tmp_path / "case", print) as case:
        caches, (*older, newest) = large.caches_of(case), case.manifest.parts
        context.prepare(caches, older, no_progress)
        (ours,) = context.measure(caches, {newest: as_read(parts.read_parts(case, [newest]))})
    whole = read(*files)
    theirs = extract_features(whole.table, whole.events).take(
        np.flatnonzero(whole.table[FIRST_SEEN] >= ours[FIRST_SEEN][0])
    )
    assert "example.org" in ours.oriented[0].text("server_name").to_pylist()
    assert (ours.context() == theirs.context()).all()


def test_an_add_reads_no_part_that_it_does_not_change(rule_model, tmp_path):
    *older, newest = hours(tmp_path, [0, 20, 30, 31])
    for file in older:
        assert scan(file, "--case", tmp_path / "case", "--model", rule_model)[0] == 0
    for path in (tmp_path / "case").rglob("*.parquet"):
        path.write_bytes(b"")
    assert scan(newest, "--case", tmp_path / "case", "--model", rule_model)[0] == 0
    assert len(list((tmp_path / "case/internal/cache/context").iterdir())) == 3  # the first is out of reach


@pytest.mark.parametrize("order", [range(5), (1, 4, 0, 3, 2)], ids=str)
def test_each_finding_is_told_under_the_id_that_the_case_gives_it(tmp_path, monkeypatch, order):
    monkeypatch.setattr(parts, "PART_ROWS", 400)
    monkeypatch.setattr(watchlist, "_LAST_KEPT", 64)
    pieces, told = cut(ATTACKS, tmp_path, 5), {}
    for number in order:
        told |= {one["id"]: one["severity"] for one in scan(pieces[number], "--case", tmp_path / "case")[1]["findings"]}
    whole = scan(tmp_path / "case")[1]
    assert told == {one["id"]: one["severity"] for one in whole["findings"]} and gist(whole) == gist(scan(ATTACKS)[1])
    before = files_in(tmp_path / "case")
    assert scan(pieces[2], "--case", tmp_path / "case")[0] == 0 and files_in(tmp_path / "case") == before


def test_a_scan_that_is_too_slow_for_one_file_is_found_though_the_cache_is_lost(rule_model, tmp_path):
    statuses = []
    for hour in range(8):
        port_scan(wire := Wire(seed=hour), hour * HOUR, "192.168.10.23", "192.168.10.5", count=3)
        wire.save(file := tmp_path / f"{hour}.pcap")
        statuses.append(scan(file, "--case", tmp_path / "case", "--model", rule_model)[0])
        if hour == 1:
            shutil.rmtree(tmp_path / "case/internal/cache")
    assert statuses[:2] == [0, 0] and sum(statuses) == 1


def test_more_than_fits_in_memory(rule_model, tmp_path, monkeypatch):
    whole, findings = read(ATTACKS), gist(scan(ATTACKS, "--model", rule_model)[1])
    monkeypatch.setattr(segments, "WHOLE_ROWS", 1000)
    monkeypatch.setattr(segments, "SEGMENT_ROWS", 700)
    monkeypatch.setattr(parts, "PART_ROWS", 900)
    assert gist(scan(ATTACKS, "--case", tmp_path / "case", "--model", rule_model)[1]) == findings
    held = read(tmp_path / "case")
    assert flows_of(held) == flows_of(whole) and events_of(held) == events_of(whole)
