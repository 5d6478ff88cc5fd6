import numpy as np
import pytest

from nidscli.flows.table import ACK, DIRECTIONS, FIN, PSH, RST, SYN, UDP
from nidscli.training.simulator.conversation import ANSWERED, HALF_OPEN, IGNORED, REFUSED
from nidscli.training.simulator.stage import HOUR, SECOND, Act, Stage


def talk(*acts, **options):
    stage = Stage(np.random.default_rng(0))
    stage.talk(0, stage.host, stage.resolver, 80, *acts, **options)
    return stage.table()


def both(table, name):
    return tuple(table[f"{side}_{name}"][0] for side in DIRECTIONS)


@pytest.mark.parametrize(
    ("opening", "packets", "flags"),
    [
        (IGNORED, (3, 0), (SYN, 0)),
        (REFUSED, (1, 1), (SYN, RST | ACK)),
        (HALF_OPEN, (2, 1), (SYN | RST, SYN | ACK)),
        (ANSWERED, (4, 2), (SYN | ACK | FIN, SYN | ACK | FIN)),
    ],
)
def test_each_opening_leaves_its_packets(opening, packets, flags):
    table = talk(opening=opening)
    assert both(table, "packets") == packets and both(table, "tcp_flags") == flags


def test_each_message_is_pushed_once():
    table = talk(Act(5, 100, 50_000))
    assert both(table, "psh_packets") == (5, 5) and table["dst2src_tcp_flags"][0] & PSH
    assert 250_000 < table["dst2src_bytes"][0] < 265_000


@pytest.mark.parametrize("rounds", [3, 1200])
def test_datagrams_are_counted_with_their_headers(rounds):
    table = talk(Act(rounds, 72, 172, pause=SECOND, jitter=0), protocol=UDP)
    assert both(table, "packets") == (rounds, rounds) and both(table, "bytes") == (100 * rounds, 200 * rounds)
    assert table.duration_ms[0] == pytest.approx((rounds - 1) * SECOND, rel=0.02)


def test_a_long_connection_is_cut_at_the_active_timeout():
    stage = Stage(np.random.default_rng(0))
    stage.hold(2 * HOUR, stage.host, stage.resolver, 443, Act(1, 50, 50, pause=10 * SECOND))
    table = stage.table()
    assert len(table) == 4 and len(set(table["src_port"])) == 1 and not (table["src2dst_tcp_flags"][1:] & SYN).any()
