from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from nidscli.features.extraction import extract_features
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.networks.registry import ARCHITECTURES
from nidscli.robustness.feature_space import attack_feature_space
from nidscli.robustness.gradient_times_input import gradient_times_input
from nidscli.robustness.sanity_checks import sanity_warnings
from nidscli.robustness.worst_case import METHODS, Settings
from nidscli.scoring.decision import Decision
from tests.robustness.builders import like_netflow, traffic_table
from tests.robustness.networks import CLASSES, DECISION, Rule, trained, untrained

TABLE = traffic_table(600)
IS_ATTACK = TABLE.labels != BENIGN


def check(network, *eps, tables=(TABLE,), decision=DECISION, steps=5):
    parts = [extract_features(table) for table in tables]
    return attack_feature_space(network, parts, decision, CLASSES, Settings(eps=eps, steps=steps))


def standardised(name):
    network, batch, _ = untrained(TABLE)
    return network.encode(batch)[:, network.encoder.features.index(name)].numpy()


def small_packets(features, batch):
    return -features["client_packet_size"]


def test_eps_0_changes_nothing():
    (point,) = check(trained(0), 0)
    assert point.clean.recall > 0.5  # so that there is something to hide
    assert point.robust == point.unconstrained.robust == point.clean
    assert point.evasion_rate == point.unconstrained.evasion_rate == point.changeable_share == 0
    assert point.asr == pytest.approx(1 - point.clean.accuracy)


def test_evasion_never_falls_as_eps_grows_whatever_their_order():
    asked = (0.3, 0, 3, 0.05, 0.051, 0.3)
    curve = check(trained(0), *asked, steps=2)
    assert tuple(point.eps for point in curve) == asked
    for smaller, larger in pairwise(sorted(curve, key=lambda point: point.eps)):
        assert all(smaller.by_class[name] <= larger.by_class[name] for name in CLASSES)
        assert smaller.unconstrained.asr <= larger.unconstrained.asr
        assert larger.evasion_rate <= larger.unconstrained.evasion_rate


def test_the_check_breaks_a_model_without_defence_and_a_defended_one_less():
    (undefended, far), (defended, _) = (check(trained(eps), 0.5, 3) for eps in (0, 0.5))
    assert undefended.evasion_rate > 0.15 and far.evasion_rate > 0.9 and far.unconstrained.asr > 0.99
    assert defended.evasion_rate < undefended.evasion_rate / 2
    assert not list(sanity_warnings([undefended], 0))


@pytest.mark.parametrize("eps", [0.1, 0.5])
def test_the_ball_finds_exactly_the_flows_within_eps_of_the_boundary(eps):
    size = standardised("client_packet_size")
    (point,) = check(Rule(TABLE, small_packets), eps)
    counts = point.unconstrained.counts
    assert counts[BENIGN].lost == (~IS_ATTACK & (size > 0) & (size <= eps)).sum()
    assert point.unconstrained.attacks.lost == (IS_ATTACK & (size <= 0) & (size > -eps)).sum()
    assert 0.7 * point.unconstrained.attacks.lost <= point.attacks.lost <= point.unconstrained.attacks.lost
    assert point.counts[BENIGN].lost == 0


def test_what_only_the_other_end_controls_cannot_be_evaded():
    (point,) = check(Rule(TABLE, lambda features, batch: -features["log_dst2src_bytes"]), 3)
    assert point.evasion_rate == 0 and point.unconstrained.evasion_rate == 1


def test_a_flow_is_hidden_through_its_neighbours():
    def by_source(features, batch):
        source, size = batch.graph["edge_index"][0], features["client_packet_size"]
        same = (source[:, None] == source) & ~torch.eye(len(source), dtype=torch.bool)
        return -(same.float() @ size) / same.sum(1)

    near, far = check(Rule(TABLE, by_source), 0.05, 3)
    assert near.clean.recall == 1 and near.evasion_rate == 0 and far.evasion_rate == 1


def test_the_real_pipeline_has_the_last_word():
    """Padding raises a flow's own size, and the typical size in its surroundings with it."""
    typical = "server_sent_size_1m"
    before = torch.as_tensor(standardised(typical))

    def rule(weight):
        return Rule(
            TABLE, lambda features, batch: small_packets(features, batch) + weight * (features[typical] - before)
        )

    (undone,), (made,) = check(rule(30), 0.5), check(rule(-30), 0.5)
    assert undone.evasion_rate < undone.evasion_rate_fixed_surroundings
    assert made.evasion_rate > made.evasion_rate_fixed_surroundings
    for view in (undone, made, undone.unconstrained, made.unconstrained):
        overturned = sum(count.lost for count in view.counts.values())
        assert max(view.by_method.values()) <= overturned <= sum(view.by_method.values())
    assert made.attacks.lost <= made.unconstrained.attacks.lost


@pytest.mark.parametrize(
    ("name", "code", "hidden"),
    [("http_uri_length", 80, (0, 1, 1)), ("http_no_agent", 1, (0, 0, 1)), ("http_errors", 80, (0, 0, 0))],
)
def test_protocol_features_move_by_whole_codes_and_only_if_the_sender_writes_them(name, code, hidden):
    protocol = np.zeros((len(TABLE), len(COLUMN_OF)), np.uint8)
    protocol[:, COLUMN_OF["http_requests"]], protocol[:, COLUMN_OF[name]] = 8, code * IS_ATTACK
    network = Rule(TABLE, lambda features, batch: features[name] - 0.7, protocol)
    settings = Settings(eps=(0.05, 1, 3), steps=2)
    curve = attack_feature_space(network, [extract_features(TABLE, protocol=protocol)], DECISION, CLASSES, settings)
    assert tuple(point.evasion_rate for point in curve) == hidden


def test_the_models_thresholds_decide():
    strict = Decision.plain(CLASSES, 0.75)
    (point,) = check(Rule(TABLE, small_packets), 0, decision=strict)
    assert point.clean.recall == pytest.approx((-standardised("client_packet_size")[IS_ATTACK] >= np.log(3)).mean())


def test_unknown_flows_are_not_counted_and_packed_tables_add_up():
    network = Rule(TABLE, small_packets)
    other = replace(TABLE, labels=np.where(TABLE.labels == "scan", UNKNOWN, TABLE.labels))
    (alone,), (both,) = check(network, 0.2), check(network, 0.2, tables=[TABLE, TABLE.take(slice(0)), other])
    assert both.unconstrained.counts["scan"] == alone.unconstrained.counts["scan"]
    assert both.unconstrained.counts[BENIGN] == alone.unconstrained.counts[BENIGN] + alone.unconstrained.counts[BENIGN]


def test_eps_is_told_in_plain_units():
    small, large = check(Rule(TABLE, small_packets), 0.05, 0.5)
    assert 0.9 < small.changeable_share <= large.changeable_share == 1
    assert 0.01 < small.room["bytes"].relative < 0.1 < large.room["bytes"].relative
    assert small.room["milliseconds"].share <= (TABLE["src2dst_packets"][IS_ATTACK] > 1).mean()


def test_masked_gradients_are_noticed_and_do_not_hide_the_weakness():
    network = Rule(TABLE, lambda features, batch: (8 * small_packets(features, batch)).round() - 0.5)
    curve = check(network, 1)
    _, zero_gradient_share = gradient_times_input(network, [extract_features(TABLE)], DECISION, CLASSES)
    warnings = " ".join(sanity_warnings(curve, zero_gradient_share))
    assert curve[0].by_method["bim"] == 0 and curve[0].evasion_rate > 0.3
    assert "zero for 100%" in warnings and "overturned" in warnings


def test_a_model_that_flags_everything_or_nothing_is_doubted():
    for logit, doubt in ((9, "flags 100% of the benign flows"), (-9, "misses 100% of the attack flows")):
        curve = check(Rule(TABLE, lambda features, batch, logit=logit: logit + small_packets(features, batch)), 0.05)
        assert doubt in " ".join(sanity_warnings(curve, 0))
        assert not curve[0].evasion_rate


def test_an_eps_too_small_to_change_a_flow_is_doubted():
    assert "can be changed within eps 1e-05" in " ".join(sanity_warnings(check(Rule(TABLE, small_packets), 1e-5), 0))


def test_a_model_of_own_columns_is_evaded_through_them_without_confirmation():
    table = replace(TABLE, own={"load": IS_ATTACK.astype(np.float32)})
    near, far = check(Rule(table, lambda features, batch: features["own:load"]), 0.5, 3, tables=[table])
    assert (near.evasion_rate, far.evasion_rate, far.confirmed) == (0, 1, False)


def test_padding_a_sampled_flow_is_confirmed_at_its_real_size():
    sampled = like_netflow(TABLE).with_columns(sampling_rate=np.full(len(TABLE), 100))
    (point,) = check(Rule(sampled, small_packets), 0.3, tables=[sampled])
    assert 0 < point.evasion_rate == pytest.approx(point.evasion_rate_fixed_surroundings, abs=0.02)


def test_reliance_names_the_features_of_the_rule():
    network = Rule(TABLE, lambda features, batch: 3 * small_packets(features, batch) + features["log_dst2src_bytes"])
    features, zero_gradient_share = gradient_times_input(network, [extract_features(TABLE)], DECISION, CLASSES)
    leading = [(feature.feature, feature.sender_controls) for feature in features if feature.share]
    assert leading == [("client_packet_size", True), ("log_dst2src_bytes", False)]
    assert sum(feature.share for feature in features) == pytest.approx(1)
    assert zero_gradient_share == 0


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_can_be_checked(arch, paper):
    table = TABLE.take(slice(60))
    network, batch, _ = untrained(table, arch=arch, paper=paper)
    in_the_middle = Decision.plain(CLASSES, float(network(batch).attack_logit.detach().median().sigmoid()) - 1e-6)
    (point,) = check(
        network, 3, tables=[table.take(slice(25)), table.take(slice(25, 60))], decision=in_the_middle, steps=1
    )
    assert tuple(point.by_method) == METHODS
    assert point.unconstrained.by_method["pgd"] > 0
