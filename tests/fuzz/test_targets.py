from contextlib import suppress
from random import Random

import pytest

from nidscli.errors import NidsError
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_some_damaged_cases_are_accepted_and_the_others_refused(target, tmp_path):
    """A fuzzer whose cases are all refused, or all sound, shows nothing."""
    (make, check), accepted, cases = TARGETS[target], 0, 60
    for number in range(cases):
        (path := tmp_path / "case").write_bytes(make(Random(number)))
        with suppress(NidsError):
            check(path, thorough=False)
            accepted += 1
    assert 0 < accepted < cases
