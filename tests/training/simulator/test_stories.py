import numpy as np
import pytest

from nidscli.findings.classes import CLASSES
from nidscli.flows.table import ACTIVE_TIMEOUT_MS, BENIGN, DIRECTIONS, FIRST_SEEN, ICMP, TCP, UDP, UNKNOWN
from nidscli.training.simulator import attacks, ordinary
from nidscli.training.simulator.stage import Stage

ATTACKS, ORDINARY = (list(dict.fromkeys(module.STORIES)) for module in (attacks, ordinary))
SEEDS = range(8)


def told(story, seed):
    story(stage := Stage(np.random.default_rng(seed)))
    return stage.table()


def broken_rules(table):
    protocol, rules = table["protocol"], {}
    for side in DIRECTIONS:
        packets, size, low, high, pushed, flags = (
            table[f"{side}_{name}"] for name in ("packets", "bytes", "min_ps", "max_ps", "psh_packets", "tcp_flags")
        )
        rules |= {
            f"{side}: a packet is smaller than its headers": (packets > 0) & (low < np.where(protocol == TCP, 40, 28)),
            f"{side}: the bytes do not fit the sizes": (size < packets * low) | (size > packets * high),
            f"{side}: more packets carry PSH than were sent": pushed > packets,
            f"{side}: flags without TCP packets": (flags != 0) & ((protocol != TCP) | (packets == 0)),
        }
    rules |= {
        "the source sent nothing": table["src2dst_packets"] < 1,
        "a host talks to itself": table["src_ip"] == table["dst_ip"],
        "an unknown protocol": ~np.isin(protocol, (TCP, UDP, ICMP)),
        "out of time order": np.diff(table[FIRST_SEEN]) < 0,
        "an impossible duration": (table.duration_ms < 0) | (table.duration_ms > ACTIVE_TIMEOUT_MS),
        **{f"an impossible {end}": (table[end] < 0) | (table[end] > 65_535) for end in ("src_port", "dst_port")},
        **{f"{name} is not a number": ~np.isfinite(column) for name, column in table.columns.items()},
    }
    return [rule for rule, rows in rules.items() if rows.any()]


@pytest.mark.parametrize("story", ATTACKS + ORDINARY, ids=lambda story: story.__name__)
def test_a_story_gives_valid_flows_that_its_seed_decides(story):
    tables = [told(story, seed) for seed in SEEDS]
    assert [broken_rules(table) for table in tables] == [[]] * len(SEEDS)
    again = told(story, SEEDS[0])
    assert all(np.array_equal(column, tables[0][name]) for name, column in again.columns.items())
    assert len({int(table["src2dst_bytes"].sum()) for table in tables}) > 1
    classes = {label for table in tables for label in table.labels} - {BENIGN, UNKNOWN}
    assert len(classes - {"botnet"} or classes) == (story in ATTACKS)  # a way in may end in a shell


def test_every_class_has_a_story():
    told_of = {label for story in ATTACKS for label in told(story, 0).labels} - {BENIGN, UNKNOWN}
    assert told_of == set(CLASSES) - {"poisoning"}  # which has no flows, and is left to the protocol rules
