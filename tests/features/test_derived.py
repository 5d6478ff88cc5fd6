from math import log, nan

import pytest
import torch

from nidscli.features.catalog import DERIVED, FLOW_FIELDS
from nidscli.features.derived import derive

# Sizes and times are logged as 1 + value / 4, and counts of packets as 1 + 4 * value.
FIELDS = {
    "duration_ms": 396,
    "src2dst_packets": 6,
    "src2dst_bytes": 996,
    "dst2src_packets": 1,
    "dst2src_bytes": 196,
    "src2dst_max_ps": 500,
    "src2dst_max_piat_ms": 76,
    "src2dst_stddev_piat_ms": 12,
    "src2dst_psh_packets": 2,
    "dst2src_psh_packets": 0,
}
EXPECTED = {
    "log_duration_ms": log(100),
    "log_src2dst_packets": log(25),
    "log_src2dst_bytes": log(250),
    "client_packet_size": log(250 / 25),
    "server_packet_size": log(50 / 5),
    "byte_balance": log(250 / 50),
    "packet_balance": log(25 / 5),
    "packet_gap": log(100 / 25),
    "client_push_share": log(9 / 25),
    "server_push_share": log(1 / 5),
    "longest_pause_share": log(20 / 100),
    "pause_evenness": log(4**2 * 25 / (20 * 100)),
    "has_duration": 1,
    "has_packet_statistics": 1,
}


def derived(**fields):
    row = derive(torch.tensor([[fields.get(field.name, nan) for field in FLOW_FIELDS]]))[0]
    return dict(zip((feature.name for feature in DERIVED), row.tolist(), strict=True))


def test_values_worked_out_by_hand():
    values = derived(**FIELDS)
    assert {name: values[name] for name in EXPECTED} == pytest.approx(EXPECTED, abs=1e-5)


def test_a_missing_field_zeroes_what_rests_on_it_and_nothing_else():
    whole, part = derived(**FIELDS), derived(**FIELDS | {"duration_ms": nan})
    changed = {name: value for name, value in part.items() if value != pytest.approx(whole[name], abs=1e-6)}
    lost = ("log_duration_ms", "packet_gap", "longest_pause_share", "pause_evenness", "has_duration")
    assert changed == dict.fromkeys(lost, 0)
    assert not any(derived().values())


def test_gradients_are_finite_for_missing_empty_and_huge_fields():
    flow = torch.tensor([[nan], [0], [1e18]]).repeat(1, len(FLOW_FIELDS)).requires_grad_()
    values = derive(flow)
    values.sum().backward()
    assert values.isfinite().all() and flow.grad.isfinite().all() and flow.grad[1].any()
