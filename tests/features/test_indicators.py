import hashlib

import numpy as np
import pytest
import torch

from nidscli.features.catalog import BOOLEAN_FEATURES, CONTEXT_INPUT, PROTOCOL_FEATURES
from nidscli.features.extraction import extract_features
from nidscli.features.indicators import INDICATORS
from nidscli.flows.table import UDP
from nidscli.networks.encoder import Indicators
from tests.findings.builders import flow, table_of
from tests.networks.detectors import labelled_graph, untrained

NAMES = [feature.name for feature in CONTEXT_INPUT]
ALL = Indicators([indicator.name for indicator in INDICATORS], NAMES)


def indicators_of(table):
    values = ALL(torch.as_tensor(extract_features(table).context()))
    return dict(zip(ALL.names, values.mean(0).tolist(), strict=True))


def questions(size, port=53):
    sizes = {"src2dst_packets": 1, "src2dst_bytes": size}
    return table_of([flow("10.0.0.5", "10.0.0.1", port, at, protocol=UDP, **sizes) for at in range(100)])


def test_an_indicator_is_the_product_of_its_ramps():
    context = np.random.default_rng(0).integers(0, 160, (4000, len(NAMES)))
    context[:, : len(BOOLEAN_FEATURES)] = context[:, : len(BOOLEAN_FEATURES)] < 50
    context[:, -len(PROTOCOL_FEATURES) :] *= context[::-1, -len(PROTOCOL_FEATURES) :] < 50  # most are zero
    columns = dict(zip(NAMES, context.T, strict=True))

    def ramp_at(ramp):
        total = sum(weight * columns[name] for name, weight in ramp.weights.items())
        return ((total - ramp.start) / (ramp.end - ramp.start)).clip(0, 1)

    expected = np.stack([np.prod(list(map(ramp_at, indicator.ramps)), axis=0) for indicator in INDICATORS], axis=1)
    assert expected.any(0).all()
    assert ALL(torch.as_tensor(context).float()).numpy() == pytest.approx(expected, abs=1e-5)


def test_long_questions_show_only_in_dns_whose_directions_were_measured():
    assert indicators_of(questions(200))["sign_many_long_questions"] == pytest.approx(1)
    halved = questions(200).with_columns(estimated_split=np.full(100, 2))
    for table in (questions(60), questions(200, port=123), halved):
        assert indicators_of(table)["sign_many_long_questions"] == pytest.approx(0, abs=1e-6)


def test_no_indicator_changes_its_meaning():
    """Saved models read indicators by name, in this order. Add new ones at the end, and leave these as they are."""
    ramps = [(r.weights, round(r.start, 6), round(r.end, 6)) for indicator in INDICATORS[:62] for r in indicator.ramps]
    assert hashlib.sha256(repr((ALL.names[:62], ramps)).encode()).hexdigest()[:16] == "a42f54a22afdd3ac"


def test_an_indicator_goes_with_a_feature_that_is_left_out():
    def features(**settings):
        return untrained(labelled_graph(), "ah-eat", **settings).encoder.features

    assert "sign_repeats" in features(indicators=True)
    assert "sign_repeats" not in {*features(), *features(indicators=True, without=["similarity"])}
