import numpy as np
import pytest

from nidscli.features.catalog import FLOW_FIELDS
from nidscli.findings.occlusion import _ordinary_fields, topic_drops
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer
from tests.findings.builders import port_scan, sessions, traffic_of
from tests.findings.rule_model import write_rule_model

NAMES = [field.name for field in FLOW_FIELDS]


def test_each_topic_gets_the_part_that_the_model_gave_it(tmp_path):
    model = write_rule_model(tmp_path, attack={"empty": 5, "client_fin": 2})
    traffic = traffic_of(port_scan(ports=20) + sessions("10.0.0.1", "192.0.2.1", 22, "bruteforce", count=500, at=9))
    rows = [one.rows for one in traffic] * 300  # enough for several batches, and every size of sample
    drops = topic_drops(Scorer(load_model(model), "cpu"), traffic[0].site.features, rows)
    moved = [{topic: drop for topic, drop in one.items() if drop} for one in drops]
    assert moved == [{"unanswered": 5}, {"handshake": 2}] * 300


@pytest.mark.parametrize(
    ("topic", "counts"),
    [
        ("volume", [10, 1000, 5, 2500]),  # sizes and balance stay
        ("size", [100, 20_000, 50, 40_000]),  # the numbers of packets stay
        ("balance", [100, 10_000, 100, 40_000]),  # what was sent stays
        ("ports", [100, 10_000, 50, 25_000]),
    ],
)
def test_a_topic_moves_only_what_is_its_own(topic, counts):
    fields = np.full((1, len(NAMES)), np.nan, np.float32)
    fields[0, 1:5] = 100, 10_000, 50, 25_000
    typical = np.ones(len(NAMES), np.float32)
    typical[1:5] = 10, 2000, 10, 8000
    (changed,) = _ordinary_fields(topic, NAMES, fields, typical)
    assert changed[1:5].tolist() == counts and np.isnan(changed[5:]).all()
