from contextlib import suppress
from random import Random

import pytest

from nidscli.errors import NidsError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from tests.fuzz.targets import TARGETS

COMPILED = ReadOptions(meter="compiled")


@pytest.mark.parametrize("target", [name for name in TARGETS if name != "protocols"])
def test_some_damaged_cases_are_accepted_and_the_others_refused(target, tmp_path):
    """A fuzzer whose cases are all refused, or all sound, shows nothing."""
    (make, check), accepted, cases = TARGETS[target], 0, 60
    for number in range(cases):
        (path := tmp_path / "case").write_bytes(make(Random(number)))
        with suppress(NidsError):
            check(path, thorough=False)
            accepted += 1
    assert 0 < accepted < cases


def test_damaged_dialogues_never_cost_their_capture_and_still_reach_the_parsers(tmp_path):
    (make, check), reached = TARGETS["protocols"], set()
    for number in range(60):
        (path := tmp_path / "case").write_bytes(make(Random(number)))
        check(path, thorough=False)
        reached |= {name for name, events in read_inputs([str(path)], COMPILED).events.items() if len(events)}
    assert reached >= {"dns", "http", "tls", "ssh", "login", "rpc", "file"}
