"""Features and scores are the same however the input is divided."""

from dataclasses import astuple, replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from nidscli.features.extraction import extract_features, join_features
from nidscli.flows.read import read_inputs
from nidscli.flows.segments import merged, split
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer
from nidscli.scoring.scores import Scores
from nidscli.scoring.segments import score_segments
from nidscli.store.measured import measure_segments
from nidscli.tasks import keyed
from nidscli.tasks.runner import INLINE, local_tasks
from nidscli.tasks.spill import Spill
from tests.features.builders import by_name, random_table
from tests.findings.builders import PROBE, flow, table_of

SAMPLE = Path(__file__).parents[2] / "samples" / "attacks.pcap"


@cache
def sample():
    reading = read_inputs([str(SAMPLE)])
    return reading.table, reading.events


def awkward():
    """Rounded times, flows without a time or an address, and many in one millisecond."""
    table, rows = random_table(3, 900), np.arange(900)
    starts = np.where(rows < 130, MISSING, table[FIRST_SEEN] // 60_000 * 60_000)
    starts[400:700] = starts[400]
    sources = np.where(rows % 7 == 0, MISSING, table["src_ip"])
    changed = {FIRST_SEEN: starts, LAST_SEEN: starts, "time_resolution_ms": 60_000 * (rows % 3), "src_ip": sources}
    return table.with_columns(**changed), {}


def rotating():
    return table_of([flow(f"2001:db8::{n + 1:x}", "2001:db8:1::1", 100 + n, n, **PROBE) for n in range(300)]), {}


def narrow_scorer(window_flows):
    model = load_model("default")
    graph = model.description.graph.model_copy(update={"window_flows": window_flows})
    return Scorer(replace(model, description=model.description.model_copy(update={"graph": graph})), "cpu")


@pytest.mark.parametrize(
    ("made", "rows", "bucket_rows", "margin_rows"),
    [(sample, 2000, 10**6, 10**6), (sample, 700, 1500, 60), (awkward, 45, 200, 40), (rotating, 70, 100, 50)],
)
def test_segments_and_buckets_change_no_feature_and_no_score(
    made, rows, bucket_rows, margin_rows, monkeypatch, tmp_path
):
    monkeypatch.setattr(keyed, "BUCKET_ROWS", bucket_rows)
    monkeypatch.setattr(keyed, "MARGIN_ROWS", margin_rows)
    monkeypatch.setattr(keyed, "RUN_ROWS", 3 * margin_rows)
    scorer, whole = narrow_scorer(50), extract_features(*made())
    with local_tasks(Spill(200_000, tmp_path), threads=2) as tasks:
        segments = list(split(*made(), tasks.spill, rows))
        measured = measure_segments(segments, tasks)
        features = join_features([one.features() for one in measured])
        scores = Scores.joined([one.scores() for one in score_segments(measured, scorer, tasks)])
    assert len(segments) > 2
    assert np.array_equal(features.context(), whole.context())
    assert all(map(np.array_equal, astuple(scores), astuple(scorer.score(whole))))


def test_some_segments_are_scored_as_among_all():
    scorer, measured = narrow_scorer(50), measure_segments(list(split(*awkward(), rows=100)), INLINE)
    every, some = (score_segments(measured, scorer, INLINE, only=only) for only in (None, range(4, 6)))
    assert [one.scores().score.tolist() for one in some] == [one.scores().score.tolist() for one in every[4:6]]


def test_segments_merge_to_what_was_split():
    table, events = merged(list(split(*sample(), rows=500)))
    assert np.array_equal(table.hosts[table["src_ip"]], sample()[0].hosts[sample()[0]["src_ip"]])
    assert table.text("server_name").to_pylist() == sample()[0].text("server_name").to_pylist()
    assert events.keys() == sample()[1].keys() and all(part.equals(sample()[1][name]) for name, part in events.items())


def test_the_window_of_a_crowded_key_ends_at_the_margin_wherever_runs_are_cut(monkeypatch):
    table = table_of([flow(f"10.1.{n // 200}.{n % 200}", "10.0.0.1", 80, n / 100, **PROBE) for n in range(600)])
    monkeypatch.setattr(keyed, "MARGIN_ROWS", 31)
    found = []
    for run_rows in (50, 170):
        monkeypatch.setattr(keyed, "RUN_ROWS", run_rows)
        found.append(by_name(extract_features(table))["server_clients_1m"].tolist())
    assert found[0] == found[1] and found[0][0] == 40 and set(found[0][31:-31]) == {48}  # the codes of 32 and 63
