import numpy as np

from nidscli.features.extraction import extract_features
from tests.features.builders import by_name
from tests.findings.builders import PROBE, flow, table_of


def visits(times, **columns):
    return table_of(
        [flow("10.0.0.5", "198.51.100.7", 443, at, src_port=40_000 + n, **columns) for n, at in enumerate(times)]
    )


def test_times_rounded_to_the_minute_are_no_rhythm():
    minutes = 60.0 * np.arange(40)
    exact, rounded = (by_name(extract_features(visits(minutes, time_resolution_ms=ms))) for ms in (1, 60_000))
    assert exact["channel_jitter_1h"].max() == 0 and rounded["channel_jitter_1h"].min() > 60
    assert rounded["channel_flows_12h"].tolist() == exact["channel_flows_12h"].tolist()


def test_times_rounded_to_the_minute_are_no_burst():
    features = by_name(extract_features(visits(np.zeros(60), time_resolution_ms=60_000)))
    assert np.median(features["channel_flows_2s"]) < 25  # about 4 flows, where all 60 would give 47


def probes(ports):
    return table_of([flow(f"2001:db8::{n + 1:x}", "2001:db8:1::1", port, n, **PROBE) for n, port in enumerate(ports)])


def test_probes_from_rotating_ipv6_addresses_have_one_source():
    assert set(by_name(extract_features(probes(range(100, 163))))["pair_ports_12h"]) == {48}


def test_desks_that_call_one_dead_service_stay_apart():
    assert set(by_name(extract_features(probes([443] * 63)))["service_clients_1h"]) == {48}
