"""Flow tables measured from made-up packets, and the rules that any real flow obeys."""

from dataclasses import replace
from ipaddress import ip_address

import numpy as np

from nidscli.features.catalog import FLOW_FIELDS
from nidscli.flows.addresses import pack_address
from nidscli.flows.table import ACK, BENIGN, DIRECTIONS, FIRST_SEEN, LAST_SEEN, PSH, SYN, TCP, FlowTable
from tests.flows.event_builders import OTHER, RESOLVER, SERVER, event, flow, joined, lookup

NAMES = [field.name for field in FLOW_FIELDS]
START_MS = 1_700_000_000_000
CALLS, MINUTE = 12, 60_000
REQUEST = {"method": "POST", "uri": "/gate.php", "version": "1.0", "client_header_names": "host,content-length"}


def measure(sizes, times, pushed=0):
    """One direction's columns, as a meter gives them."""
    gaps = np.diff(times)
    return {
        "packets": len(sizes),
        "bytes": sum(sizes),
        "min_ps": min(sizes, default=0),
        "max_ps": max(sizes, default=0),
        "stddev_ps": np.std(sizes, ddof=1) if len(sizes) > 1 else 0,
        "max_piat_ms": max(gaps, default=0),
        "stddev_piat_ms": np.std(gaps, ddof=1) if len(gaps) > 1 else 0,
        "psh_packets": pushed,
    }


def fields_of(sent, received, duration):
    """One row of FLOW_FIELDS."""
    columns = {
        f"{side}_{name}": value
        for side, end in zip(DIRECTIONS, (sent, received), strict=True)
        for name, value in end.items()
    }
    return np.array([[duration, *(columns[name] for name in NAMES[1:])]], np.float64)


def traffic_table(flows=300, seed=0, overlap=True):
    """A third are attacks, from two hosts. Their packets are smaller than the rest's, with or without an overlap."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(np.array([BENIGN] * 4 + ["scan", "bruteforce"], object), flows)
    rows = []
    for label in labels:
        packets = 1 if label == "scan" else rng.integers(2, 80)
        typical = rng.lognormal(5.6 if label == BENIGN else 5.0 if overlap else 4.0, 0.3)
        sizes = np.clip(rng.lognormal(np.log(typical), 0.3, packets), 40, 1500).astype(int)
        times = np.cumsum(rng.exponential(rng.choice([0.3, 20, 3000]), packets).astype(int))
        answers = times[: rng.integers(0, packets + 1)]
        sent = measure(sizes, times, rng.integers(0, packets))
        received = measure(rng.integers(40, 1500, len(answers)), answers, len(answers) // 2)
        rows.append(fields_of(sent, received, times[-1] - times[0]))
    fields = np.concatenate(rows)
    begun = START_MS + rng.integers(0, 600_000, flows)
    addresses = [f"10.0.0.{number}" for number in range(1, 13)] + [f"198.51.100.{number}" for number in range(1, 9)]
    table = FlowTable(
        columns={}, hosts=np.array([pack_address(ip_address(a)) for a in addresses], np.uint64), labels=labels
    )
    return table.with_columns(
        src_ip=np.where(labels == BENIGN, rng.integers(2, 12, flows), labels == "scan"),
        dst_ip=rng.integers(12, 20, flows),
        src_port=rng.integers(40_000, 60_000, flows),
        dst_port=np.full(flows, 443),
        protocol=np.full(flows, TCP),
        src2dst_tcp_flags=np.full(flows, SYN | ACK | PSH),
        dst2src_tcp_flags=np.where(fields[:, 3] > 0, SYN | ACK | PSH, 0),
        **{FIRST_SEEN: begun, LAST_SEEN: begun + fields[:, 0].astype(np.int64)},
        **{name: fields[:, index] for index, name in enumerate(NAMES) if index},
    ).in_time_order()


def like_netflow(table):
    """Without the statistics that only packets give."""
    return FlowTable(
        columns={name: column for name, column in table.columns.items() if name not in NAMES[5:]},
        hosts=table.hosts,
        labels=table.labels,
    )


def assert_valid(flow):
    """Every row of FLOW_FIELDS could have been measured from real packets. Missing fields break no rule."""
    field = dict(zip(NAMES, flow.astype(np.float64).T, strict=True))
    assert not (flow < 0).any()
    for name in NAMES:
        assert "stddev" in name or not (field[name] % 1 > 0).any(), f"{name} is not whole"
    for side in DIRECTIONS:
        packets, total, low, high, spread, gap, gap_spread, pushed = (
            field[f"{side}_{name}"] for name in measure([], [])
        )
        others, mean = np.maximum(packets - 1, 0), total / np.maximum(packets, 1)
        widest = np.sqrt(np.maximum((high - mean + 0.5) * (mean - low + 0.5), 0) * packets / np.maximum(others, 1))
        broken = {
            "a packet is too small or too large": (total < 20 * packets) | (total > 1500 * packets) | (high > 1500),
            "the bytes do not fit the sizes": (total < others * low + high) | (total > others * high + low),
            "the sizes are spread too widely": spread > widest,
            "the sizes are spread too narrowly": spread < (high - low) / np.sqrt(2 * np.maximum(others, 1)) - 0.01,
            "a gap is longer than the flow": gap > field["duration_ms"],
            "a gap would end the flow": gap >= 120_000,
            "the gaps are spread too widely": gap_spread > gap / np.sqrt(2) + 0.01,
            "one packet has gaps": (packets < 2) & (gap > 0),
            "more packets carry PSH than were sent": pushed > packets,
        }
        for rule, rows in broken.items():
            assert not rows.any(), f"{side}: {rule}: {flow[rows][0]}"
    assert not (field["duration_ms"] >= 1_800_000).any()


def capture(label, event_type="http", port=80, name=None, bystanders=1, **said):
    """A call a minute to one server, then another host's to others."""
    flows, events = [], []
    for number in range(CALLS + bystanders):
        start, ends = START_MS + number * MINUTE, {"src_port": 50000 + number, "dst_port": port}
        ends |= {"src_ip": OTHER, "dst_ip": f"198.51.100.{number}"} if number >= CALLS else {}
        flows.append(flow(start, **ends))
        events.append(event(event_type, start + 50, **ends, **said))
        events.append(event("dialogue", start + 50, **ends, service=event_type, message_sizes=[150, -400]))
    if name:
        events.append(lookup(START_MS - 100, name, SERVER))
        flows.append(flow(START_MS - 100, 20, dst_ip=RESOLVER, dst_port=53, protocol=17))
    table, tables = joined(flows, events)
    sides = {"src2dst": [60, 52, 202, 52], "dst2src": [60, 452, 52]}
    for side, sizes in sides.items():
        measured = measure(sizes, np.arange(len(sizes)) * 5, pushed=1)
        table = table.with_columns(**{f"{side}_{key}": np.full(len(table), value) for key, value in measured.items()})
    attack = (table["dst_port"] == port) & (table["src_port"] < 50000 + CALLS)
    return replace(table, labels=np.where(attack, label, BENIGN).astype(object)), tables
