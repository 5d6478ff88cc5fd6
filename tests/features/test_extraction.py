import json
from pathlib import Path

import numpy as np
import pytest
import torch

from nidscli.features.catalog import CONTEXT_INPUT, DERIVED, FLOW_FIELDS, PROTOCOL_CONTEXT, PROTOCOL_FEATURES, TOPICS
from nidscli.features.derived import derive
from nidscli.features.extraction import extract_features
from nidscli.features.services import SERVICE_PORTS
from nidscli.flows.table import ACK, FIRST_SEEN, ICMP, MISSING, PSH, RST, UDP, FlowTable
from tests.features.builders import by_name, random_table, without
from tests.findings.builders import PROBE, flow, table_of

SNAPSHOT = Path(__file__).with_name("meanings.json")


def varied_table():
    """Made without a random generator, whose stream may change. Every feature takes at least two values in it."""
    plain = {"icmp_type": MISSING, "sampling_rate": 1, "estimated_split": 0}
    plain |= {field.name: 3 + 7 * number for number, field in enumerate(FLOW_FIELDS[5:])}
    ports = [port for own in SERVICE_PORTS.values() for port in own] + [700, 9000, 50_000]
    refused = PROBE | {"dst2src_packets": 1, "dst2src_bytes": 40, "dst2src_tcp_flags": RST | ACK}
    flows = [
        flow("10.0.0.9", "10.0.0.5", port, n / 9, **plain | (refused if n % 3 else PROBE))
        for n, port in enumerate(ports)
    ]
    flows += [flow("10.0.0.9", f"10.0.{n % 3}.{20 + n}", 22, 20 + n * n, **plain | PROBE) for n in range(12)]
    for n in range(14):
        sizes = plain | {"src2dst_bytes": 900 + n**3, "dst2src_bytes": 3000 + n**4}
        flows.append(flow("10.0.0.5", "198.51.100.7", 443, n**3.5, lasts=1 + n * n, **sizes))
        flows.append(flow("10.0.0.5", "10.0.0.9", 53, n**3.5 - 0.5 - n % 2, **plain, protocol=UDP))
        flows.append(flow(f"203.0.113.{n}", "10.0.0.5", 9000, 5 + n / 2, **plain | PROBE, protocol=UDP, src_port=123))
    flows += [
        flow("10.0.0.9", "10.0.0.5", 135, 30, **plain | {"src2dst_tcp_flags": ACK | RST}),
        flow("10.0.0.5", "10.0.0.9", 50_000, 31, **plain | {"src2dst_tcp_flags": ACK | PSH}, src_port=445),
        flow(
            "10.0.0.5", "10.0.0.9", 0, 32, **plain | {"icmp_type": 8, "dst2src_bytes": 800}, protocol=ICMP, src_port=0
        ),
        flow("10.0.0.5", "10.0.0.9", 0, 33, **plain | PROBE | {"icmp_type": 3}, protocol=ICMP, src_port=0),
        flow("2001:db8::1", "ff02::fb", 5353, 34, **plain | {"sampling_rate": 10}, protocol=UDP, src_port=5353),
        flow("10.0.0.7", "10.0.0.8", 80, 35, **plain | {"estimated_split": 2, "src2dst_tcp_flags": MISSING}),
        flow("10.0.0.7", "10.0.0.8", 80, **plain | {FIRST_SEEN: MISSING, "src2dst_max_ps": np.nan}),
    ]
    return table_of(flows)


def meanings():
    """For each feature, the sum of its values, and a sum that also depends on which flow has which."""
    features = extract_features(varied_table())
    values = np.hstack([derive(torch.as_tensor(features.flow())).numpy(), features.context()], dtype=np.float64)
    sums = np.stack([values.sum(0), np.arange(len(values)) @ values], axis=1).round(2)
    named = zip((*DERIVED, *CONTEXT_INPUT), sums.tolist(), strict=True)
    return {feature.name: both for feature, both in named if feature not in (*PROTOCOL_CONTEXT, *PROTOCOL_FEATURES)}


def test_no_name_changes_its_meaning():
    """Saved models read features by name. To change one, give it a new name; for a new name, add its line."""
    pinned, now = json.loads(SNAPSHOT.read_text()), meanings()
    assert {name: sums for name, sums in now.items() if name not in pinned} == {}
    assert [name for name, sums in pinned.items() if now.get(name) != pytest.approx(sums, rel=1e-5, abs=0.05)] == []
    assert [name for name, sums in pinned.items() if not any(sums)] == [], "the table does not exercise these"


def test_names_are_distinct_and_topics_known():
    features = (*FLOW_FIELDS, *DERIVED, *CONTEXT_INPUT)
    assert len({feature.name for feature in features}) == len(features)
    assert {feature.topic for feature in features} == set(TOPICS)


def test_a_flow_is_described_from_its_client():
    midstream = {"src_port": 443, "src2dst_tcp_flags": ACK | PSH, "dst2src_tcp_flags": ACK}
    features = extract_features(table_of([flow("198.51.100.7", "10.0.0.5", 50_000, **midstream)]))
    values = by_name(features)
    assert features.flow()[0, :5].tolist() == [500, 8, 4000, 10, 1000]
    assert values["to_tls"] and values["client_private"] and values["server_psh"] and not values["client_psh"]


def test_what_the_source_lacks_is_nan_and_not_zero():
    fields = extract_features(without(table_of([flow("10.0.0.1", "10.0.0.2", 80)]), "dst2src_bytes")).flow()[0]
    assert fields[:4].tolist() == [500, 10, 1000, 8] and np.isnan(fields[4:]).all()


@pytest.mark.parametrize(("scaled", "packets"), [(0, 1000), (1, 10)])
def test_sampled_counts_are_scaled_up_once(scaled, packets):
    table = table_of([flow("10.0.0.1", "10.0.0.2", 80, sampling_rate=100, counts_scaled=scaled)])
    assert extract_features(table).flow()[0, :3].tolist() == [500, packets, 100 * packets]


@pytest.mark.parametrize("column", list(random_table(0).columns))
def test_any_one_column_may_be_missing(column):
    features = extract_features(without(random_table(0), column))
    assert features.context().shape == (150, len(CONTEXT_INPUT)) and features.context_codes.any()
    assert derive(torch.as_tensor(features.flow())).isfinite().all()


@pytest.mark.parametrize("table", [FlowTable(columns={}), random_table(0).take(slice(0))], ids=["bare", "emptied"])
def test_no_flows_give_no_rows(table):
    features = extract_features(table)
    assert features.flow().shape == (0, len(FLOW_FIELDS)) and features.context().shape == (0, len(CONTEXT_INPUT))


def test_rows_are_the_same_however_they_are_asked_for():
    features, rows = extract_features(random_table(0)), np.array([140, 3, 77])
    for part in (features.context(rows), features.take(rows).context()):
        assert np.array_equal(part, features.context()[rows])
    assert np.array_equal(features.flow(rows), features.flow()[rows], equal_nan=True)
