from dataclasses import replace

import numpy as np
import pytest

from nidscli.features.catalog import HEADER_CONTEXT, REACH_MS
from nidscli.features.extraction import extract_features
from nidscli.features.sliding import log_code
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.tasks import keyed
from tests.features.builders import ADDRESSES, by_name, random_table, without


class SlowWay:
    """Each feature from its definition, one flow at a time."""

    def __init__(self, features):
        table, booleans = features.table, by_name(features)
        self.client, self.server, self.times = table["src_ip"], table["dst_ip"], table[FIRST_SEEN]
        self.service = table["protocol"].astype(int) * 100_000 + table["dst_port"]
        sent, received = (log_code(table[f"{side}_bytes"]).astype(int) for side in ("src2dst", "dst2src"))
        self.shape = np.column_stack([sent // 2, received // 2, table["protocol"]])
        self.distinct = {
            "clients": self.client,
            "servers": self.server,
            "subnets": np.array([address[:-1] for address in ADDRESSES])[self.server],
            "ports": table["dst_port"],
            "client_ports": table["src_port"],
        }
        self.totals = {name: booleans[f"to_{name}"] for name in ("dns", "smb", "rpc", "directory", "tls")} | {
            "packets": table["src2dst_packets"],
            "open": np.minimum(table.duration_ms, 120_000) // 100,
            "rpc_sent": np.minimum(table["src2dst_bytes"] // 64, 255) * booleans["to_rpc"],
        }
        dns, wait = booleans["to_dns"] == 1, self.times - self.times[:, None]
        leads_to = np.triu((self.client == self.client[:, None]) & (wait <= 1000) & dns[:, None] & ~dns)
        self.means = {
            "failed": 255 * booleans["failed"],
            "empty": 255 * booleans["empty"],
            "reflected": 255 * booleans["from_service_port"],
            "named": 255 * (leads_to.any(0) | leads_to.any(1)),
            "sent": sent,
            "received": received,
            "sent_size": log_code(table["src2dst_bytes"] / table["src2dst_packets"]),
            "duration": log_code(table.duration_ms),
        }

    def around(self, row, feature):
        client, server, service = (column == column[row] for column in (self.client, self.server, self.service))
        from_server, to_client = self.client == self.server[row], self.server == self.client[row]
        members = {
            "channel": client & server & service,
            "pair": client & server,
            "outreach": client & service,
            "client": client,
            "service": server & service,
            "server": server,
            "callback": from_server & to_client,
            "server_out": from_server,
            "client_in": to_client,
        }[feature.group]
        return members & (abs(self.times - self.times[row]) <= REACH_MS[feature.reach])

    def bursts(self, row):
        ends = (self.client, self.server, self.service)
        rows = np.flatnonzero(np.all([column == column[row] for column in ends], axis=0))
        pauses, beats, before = np.zeros(len(self.times), bool), np.zeros(len(self.times), bool), None
        for flow, gap in zip(rows[1:], np.diff(self.times[rows]), strict=True):
            if 1500 <= gap <= 4_000_000:
                recent = before is not None and self.times[flow] - before[0] <= 4_000_000
                pauses[flow], beats[flow] = True, recent and abs(code(gap) - before[1]) <= 2
                before = self.times[flow], code(gap)
        return {"pauses": pauses, "beats": beats}

    def value(self, row, feature):
        near, measure = self.around(row, feature), feature.measure
        gaps = log_code(np.diff(self.times[near])).astype(int)
        if measure == "flows":
            return code(near.sum())
        if measure == "span":
            return code(np.ptp(self.times[near]))
        if measure == "gap":
            return gaps.mean() if len(gaps) else 0
        if measure == "jitter":
            return 32 * abs(np.diff(gaps)).mean() ** 0.5 if len(gaps) > 1 else 160
        if measure in ("pauses", "beats"):
            return code((near & self.bursts(row)[measure]).sum())
        if measure == "alike":
            return 255 * ((self.shape[near] == self.shape[row]).all(1).sum() - 1) / near.sum()
        if measure.endswith("_spread"):
            return 32 * self.means[measure.removesuffix("_spread")][near].std() ** 0.5
        if measure in self.distinct:
            return code(len(set(self.distinct[measure][near])))
        return code(self.totals[measure][near].sum()) if measure in self.totals else self.means[measure][near].mean()


def code(value):
    return int(log_code(np.array([value]))[0])


@pytest.mark.parametrize("seed", range(2))
def test_every_feature_is_what_its_definition_gives(seed):
    features = extract_features(random_table(seed, 300))
    slow = SlowWay(features)
    for feature, codes in zip(HEADER_CONTEXT, features.context_codes[: len(HEADER_CONTEXT)], strict=True):
        expected = np.minimum([slow.value(row, feature) for row in range(len(features))], 255)
        np.testing.assert_allclose(codes, expected, atol=0.52, err_msg=feature.name)
        assert len(set(codes)) > 1, f"the table does not exercise {feature.name}"


def test_the_names_and_numbers_of_hosts_do_not_matter():
    table, order = random_table(0), np.array([3, 0, 4, 2, 1])
    addresses = table.hosts[order] + np.array([0, 0x0500 + 20], np.uint64)  # other subnets, with the same members
    renumbered = {end: np.argsort(order)[table[end]] for end in ("src_ip", "dst_ip")}
    renamed = replace(table, hosts=addresses).with_columns(**renumbered)
    assert np.array_equal(extract_features(renamed).context(), extract_features(table).context())


@pytest.mark.parametrize("shift", [1, -1_699_000_000_000, 4_000_000_012_345])
def test_the_clock_does_not_matter(shift):
    table = random_table(0)
    shifted = extract_features(table.with_columns(**{name: table[name] + shift for name in (FIRST_SEEN, LAST_SEEN)}))
    assert np.array_equal(shifted.context(), extract_features(table).context())
    assert np.array_equal(shifted.flow(), extract_features(table).flow(), equal_nan=True)


def test_threads_do_not_matter(monkeypatch):
    table = random_table(0, 5000)
    alone = extract_features(table).context_codes
    monkeypatch.setattr(keyed, "_WORTH_THREADS", 0)
    assert np.array_equal(extract_features(table).context_codes, alone)


def test_without_times_all_flows_are_within_reach():
    table = without(random_table(0), FIRST_SEEN, LAST_SEEN)
    features = extract_features(table)
    values, client = by_name(features), features.table["src_ip"]
    assert values["no_times"].all() and not values["channel_span_12h"].any()
    assert np.array_equal(values["client_flows_2s"], log_code(np.bincount(client)[client]))


def test_without_addresses_there_are_no_surroundings():
    table = replace(without(random_table(0), "src_ip", "dst_ip"), hosts=np.zeros((0, 2), np.uint64))
    features = extract_features(table)
    assert not features.context_codes.any() and by_name(features)["tcp"].any()


def test_flows_that_lack_an_address_share_no_host():
    table = random_table(0)
    unknown = np.arange(len(table)) % 2 == 0
    features = extract_features(table.with_columns(src_ip=np.where(unknown, MISSING, table["src_ip"])))
    values, rows = by_name(features), unknown & ~features.turned
    assert (values["client_flows_1m"][rows] == code(1)).all() and not values["client_private"][rows].any()
