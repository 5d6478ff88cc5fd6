"""An input too large for memory is told from an excerpt. Here the bounds are made small, in place of a large input."""

from dataclasses import replace
from datetime import timedelta
from functools import cache
from ipaddress import ip_network
from pathlib import Path

import numpy as np
import pytest

from nidscli.findings.allow import Rule
from nidscli.findings.excerpts import crowds, selection
from nidscli.findings.ioc.detector import detector_of
from nidscli.findings.ioc.lists import read_list
from nidscli.findings.pipeline import ScanSettings, Stored, conclude, hold
from nidscli.findings.rules import RULES
from nidscli.flows import segments
from nidscli.flows.accounting import InputAccount
from nidscli.flows.read import read_inputs
from nidscli.report.document import build_document
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer
from nidscli.scoring.segments import score_segments
from nidscli.store.measured import measure_segments
from nidscli.tasks import keyed
from nidscli.tasks.runner import INLINE, local_tasks
from nidscli.tasks.spill import Spill

SAMPLE = Path(__file__).parents[2] / "samples" / "attacks.pcap"
COUNTED = {
    *("id", "attack_class", "severity", "title", "first_seen", "last_seen", "follows"),
    *("flows", "packets", "bytes", "bytes_sent", "source_count", "target_count", "affected_count"),
}


@cache
def stored(rows):
    reading, scorer = read_inputs([str(SAMPLE)]), Scorer(load_model("default"), "cpu")
    measured = measure_segments(list(segments.split(reading.table, reading.events, rows=rows)), INLINE)
    scored = score_segments(measured, scorer, INLINE)
    return Stored(inputs=[InputAccount(path="sample")], captures=[], scorer=scorer, segments=scored, tasks=INLINE)


def scan(rows=10**6, allow=(), tasks=INLINE, **settings):
    return conclude(replace(stored(rows), tasks=tasks), ScanSettings(**settings), allow)


def document(scan):
    return build_document(scan).model_dump(mode="json", include={"findings", "leads", "hosts", "overview", "summary"})


def counted(scan):
    return [finding.model_dump(include=COUNTED) for finding in scan.findings]


def verdicts(scan):
    return np.concatenate([part.finding for part in scan.verdicts]).tolist()


@pytest.fixture
def tight(monkeypatch):
    monkeypatch.setattr(segments, "WHOLE_ROWS", 1000)
    monkeypatch.setattr(selection, "FIRST_FLOWS", 32)
    for name, rows in {"SUSPECT_ROWS": 1200, "COMPANY_ROWS": 300, "LEAD_ROWS": 100, "SMALLEST_CROWD": 64}.items():
        monkeypatch.setattr(crowds, name, rows)


def test_an_input_that_fits_gives_one_document_however_it_is_cut():
    assert document(scan(900)) == document(scan())


def test_an_excerpt_counts_what_the_whole_does(tight):
    whole, part = scan(whole=True), scan(900)
    assert len(hold(stored(900), ScanSettings()).store) < whole.extent.flows / 2 and len(whole.findings) == 5
    assert counted(part) == counted(whole) and verdicts(part) == verdicts(whole)
    assert (part.extent, part.activity, part.overview) == (whole.extent, whole.activity, whole.overview)
    flood = next(finding for finding in part.findings if finding.attack_class == "ddos")
    assert not flood.filter_exact and flood.filter.count("ip.addr") == 1 and "were all counted" in flood.reasons[-1]


def test_an_excerpt_is_the_same_for_any_segments_and_buckets(tight, monkeypatch, tmp_path):
    expected = document(scan(900))
    monkeypatch.setattr(keyed, "BUCKET_ROWS", 700)
    with local_tasks(Spill(0, tmp_path), threads=2) as tasks:
        assert document(scan(333, tasks=tasks)) == document(scan()) == expected


def test_the_allow_list_and_the_period_reach_the_flows_that_were_left_out(tight):
    flood = next(finding for finding in scan(whole=True).findings if finding.attack_class == "ddos")
    spared = flood.sources[-1]
    everyone_else = [str(part) for part in ip_network("0.0.0.0/0").address_exclude(ip_network(spared))]
    for allow, settings in (
        ([Rule.model_validate({"reason": "half", "source": "0.0.0.0/1"})], {}),
        ([Rule.model_validate({"reason": "nearly all", "source": everyone_else, "class": "ddos"})], {}),
        ([], {"since": flood.last_seen - timedelta(milliseconds=1)}),
    ):
        whole, part = scan(allow=allow, whole=True, **settings), scan(900, allow, **settings)
        assert flood.id in [finding.id for finding in part.findings] and part.hidden == whole.hidden
        assert verdicts(part) == verdicts(whole) and part.activity == whole.activity


def test_a_listed_host_is_found_among_flows_that_are_not_suspect(tight, tmp_path):
    store = hold(stored(10**6), ScanSettings(whole=True)).store
    quiet = int(np.argmin(stored(10**6).segments[0].scores().score + (store.column("dst_port") != 443)))
    (tmp_path / "list.txt").write_text(store.addresses(store.column("dst_ip")[[quiet]])[0])
    detectors = [*RULES, detector_of(read_list(tmp_path / "list.txt"))]
    whole, part = scan(detectors=detectors, whole=True), scan(900, detectors=detectors)
    assert any(finding.basis == "ioc" for finding in part.findings) and counted(part) == counted(whole)


def test_suspects_that_do_not_fit_are_owned_up_to(tight, monkeypatch):
    monkeypatch.setattr(crowds, "MOST_LONE_ROWS", 0)
    monkeypatch.setattr(crowds, "LEAD_ROWS", 0)
    monkeypatch.setattr(crowds, "SMALLEST_CROWD", 500)
    assert any("Too many unrelated flows" in limit for limit in scan(900).limits)
