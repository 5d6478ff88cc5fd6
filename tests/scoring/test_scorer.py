import json
from dataclasses import astuple

import numpy as np
import pytest

from nidscli.features.extraction import extract_features
from nidscli.networks import inputs
from nidscli.scoring import runtime
from nidscli.scoring.model import DESCRIPTION, load_model
from nidscli.scoring.scorer import Scorer
from tests.training.builders import table_of


@pytest.fixture(scope="module")
def features():
    return extract_features(table_of(700, seed=5))


def test_it_finds_attacks_in_other_traffic_whatever_the_number_of_threads(trained, features):
    scorer = Scorer(load_model(trained.folder), "cpu")
    alone, together = (scorer.score(features, threads=threads) for threads in (1, 5))
    assert all(map(np.array_equal, astuple(alone), astuple(together)))
    named = np.array(["benign", *scorer.description.classes])[alone.labels(np.full(2, 0.5))]
    assert np.mean(named == features.table.labels) > 0.95


def test_windows_packed_as_for_a_gpu_score_the_same(trained, features):
    scorer = Scorer(load_model(trained.folder), "cpu")
    expected = scorer.score(features).score
    scorer.runtime.batch_flows = 10_000
    np.testing.assert_allclose(scorer.score(features).score, expected, atol=1e-5)


def test_no_flows_give_no_scores(trained, features):
    assert len(Scorer(load_model(trained.folder)).score(features.take(slice(0)))) == 0


def test_a_model_still_scores_when_features_are_added_or_moved(trained, features, monkeypatch):
    scorer = Scorer(load_model(trained.folder))
    expected, context = scorer.score(features).score, type(features).context
    monkeypatch.setattr(inputs, "_CONTEXT_NAMES", ("new", *inputs._CONTEXT_NAMES[::-1]))

    def moved(self, rows, columns):
        return np.pad(context(self, rows)[:, ::-1], [(0, 0), (1, 0)]).take(columns, axis=1)

    monkeypatch.setattr(type(features), "context", moved)
    assert np.array_equal(scorer.score(features).score, expected)


def test_settings_of_another_release_do_not_keep_a_model_from_opening(model_copy):
    fields = json.loads((model_copy / DESCRIPTION).read_text())
    fields["config"]["retired"] = 1
    del fields["card"], fields["flow_settings"]
    (model_copy / DESCRIPTION).write_text(json.dumps(fields))
    assert Scorer(load_model(model_copy), "cpu").provider == runtime.CPU
