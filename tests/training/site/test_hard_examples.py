import numpy as np

from nidscli.features.extraction import extract_features
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED
from nidscli.networks.encoder import current_inputs
from nidscli.training.site.hard_examples import SiteTable, mine_examples
from tests.findings.builders import port_scan, scores_from_labels, sessions, table_of
from tests.training.builders import quick
from tests.training.corpus.builders import CLASSES, beacon

CROWD = sessions("10.0.0.20", "198.51.100.1", 443, "benign", 3000, every=1)


def site_table(flows, truth=lambda label: BENIGN_LABEL):
    """The flows' labels are the parent's verdicts."""
    table = table_of(flows)
    return SiteTable(extract_features(table), np.array([*map(truth, table.labels)]), scores_from_labels(table, CLASSES))


def examples_of(*site_tables):
    return mine_examples(site_tables, current_inputs(), quick(), 60, np.random.default_rng(0))


def share(examples, sent_bytes):
    return sum(graph.weights[graph.flows.flow[:, 2] == sent_bytes].sum() for graph in examples) / len(examples)


def test_a_small_false_alarm_counts_beside_a_large_one_and_both_beside_the_quiet_flows():
    small = [one | {"src2dst_bytes": 777} for one in beacon(count=10)]
    examples = examples_of(site_table(CROWD + port_scan(ports=2000) + small))
    assert share(examples, 777) > 0.04 and share(examples, 44) > 0.5 and 0.1 < share(examples, 1000) < 0.3


def test_the_work_does_not_grow_with_the_input():
    few, many = examples_of(site_table(CROWD[:1])), examples_of(site_table(CROWD), site_table(CROWD))
    assert len(few) == len(many) and max(map(len, many)) <= 256


def test_one_label_among_thousands_of_flows_is_in_every_example():
    examples = examples_of(site_table(CROWD + beacon(count=1), lambda label: 1 if label == "botnet" else UNLABELLED))
    assert all(graph.weights[graph.labels == 1].tolist() == [1] and len(graph) > 1 for graph in examples)
