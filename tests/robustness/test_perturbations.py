import numpy as np
import pytest

from nidscli.robustness import perturbations
from tests.robustness.builders import NAMES, assert_valid, fields_of, like_netflow, measure, traffic_table

ANSWER = measure([60, 900], [5, 25], 1)


def moved(flow, **amounts):
    return perturbations.perturb_fields(
        flow, np.array([[amounts.get(name, 0) for name in perturbations.PERTURBATIONS]], float)
    )


def random_amounts(flow, largest):
    rng = np.random.default_rng(largest)
    shape = len(flow), len(perturbations.PERTURBATIONS)
    return largest ** rng.random(shape) * (rng.random(shape) < 0.6)


@pytest.mark.parametrize(
    ("amounts", "sizes", "times", "pushed"),
    [
        ({"pad_small": 10, "pad_large": 30}, [50, 160, 270], [0, 10, 40], 1),
        ({"pad_small": 5000}, [1500] * 3, [0, 10, 40], 1),
        ({"filler": 2}, [40, 140, 240, 40, 40], [0, 10, 40, 40, 40], 1),
        ({"stretch": 80}, [40, 140, 240], [0, 30, 120], 1),
        ({"pause": 25}, [40, 140, 240], [0, 10, 65], 1),
        ({"pace": 6}, [40, 140, 240], [0, 16, 40], 1),
        ({"push": 9}, [40, 140, 240], [0, 10, 40], 3),
    ],
)
def test_a_move_gives_what_a_meter_measures_on_the_changed_packets(amounts, sizes, times, pushed):
    flow = fields_of(measure([40, 140, 240], [0, 10, 40], 1), ANSWER, 40)
    assert moved(flow, **amounts) == pytest.approx(fields_of(measure(sizes, times, pushed), ANSWER, times[-1]))


def test_no_move_changes_nothing():
    flow = perturbations.read_fields(traffic_table()).astype(np.float32)
    assert np.array_equal(
        perturbations.perturb_fields(flow, np.zeros((len(flow), len(perturbations.PERTURBATIONS)))), flow
    )


@pytest.mark.parametrize("largest", [3, 100, 100_000])
@pytest.mark.parametrize("peer_waits", [False, True])
def test_flows_stay_valid_and_only_grow(largest, peer_waits):
    flow = perturbations.read_fields(traffic_table())
    changed = perturbations.perturb_fields(flow, random_amounts(flow, largest), peer_waits=peer_waits)
    assert_valid(changed)
    assert (changed[:, :3] >= flow[:, :3]).all() and (changed[:, :3] > flow[:, :3]).any(0).all()
    peer = [index for index, name in enumerate(NAMES) if name.startswith("dst2src")]
    assert np.array_equal(changed[:, peer], flow[:, peer]) != peer_waits


def test_missing_fields_stay_missing():
    flow = perturbations.read_fields(like_netflow(traffic_table()))
    flow[::2, 0] = flow[::3, 1] = np.nan
    changed = perturbations.perturb_fields(flow, random_amounts(flow, 1000))
    assert np.array_equal(np.isnan(changed), np.isnan(flow))
    assert (changed[::3, 2] > flow[::3, 2]).any()
    assert_valid(changed)


def test_the_sender_of_one_packet_cannot_delay_the_answer():
    flow = fields_of(measure([44], [0]), measure([40], [3]), 3)
    assert np.array_equal(moved(flow, stretch=100, pause=100), flow)


def test_the_reflector_is_the_sender_when_the_client_is_silent():
    flow = fields_of(measure([], []), measure([400, 400], [0, 10]), 10)
    assert np.array_equal(moved(flow, pad_small=8), fields_of(measure([], []), measure([408, 408], [0, 10]), 10))


def test_changed_fields_are_written_back_exactly():
    table = traffic_table()
    rows = np.arange(0, len(table), 3)
    expected = perturbations.read_fields(table)
    change = perturbations.perturb_fields(expected[rows], random_amounts(rows, 500)) - expected[rows]
    expected[rows] += change
    assert perturbations.read_fields(perturbations.add_to_fields(table, rows, change)) == pytest.approx(
        expected, rel=1e-6
    )
