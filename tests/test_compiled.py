import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from packaging.requirements import Requirement

from nidscli.compiled import lean_kernel, load_unchecked, swap_bytes

INNER = "from nidscli.compiled import kernel\n@kernel\ndef number():\n    return {}\n"
OUTER = """
import sys
from factors import FACTOR
from inner import number
from nidscli.compiled import kernel
@kernel
def twice():
    return FACTOR * number()
print(twice(), twice.dispatcher.stats.cache_hits.total())
assert not twice.dispatcher.stats.cache_hits or "numba.np.linalg" not in sys.modules, "the compiler was loaded"
"""


@pytest.fixture
def run(tmp_path):
    """Gives the result, and whether it came from the cache. Nothing can be cached beside the source."""
    (tmp_path / "inner.py").write_text(INNER.format(1))
    (tmp_path / "factors.py").write_text("FACTOR = 2")
    (tmp_path / "outer.py").write_text(OUTER)
    (tmp_path / "__pycache__").touch()

    def run(user_cache):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"XDG_CACHE_HOME": str(user_cache), "HOME": str(user_cache)}
        return subprocess.check_output([sys.executable, tmp_path / "outer.py"], env=environment, text=True).split()

    return run


def test_the_users_cache_is_used_and_renewed_when_a_callee_or_constant_changes_or_it_is_damaged(tmp_path, run):
    cache = tmp_path / "home"
    assert [run(cache), run(cache)] == [["2", "0"], ["2", "1"]]
    (tmp_path / "inner.py").write_text(INNER.format(21))
    assert run(cache) == ["42", "0"]
    for index in cache.rglob("*.nbi"):
        index.write_bytes(index.read_bytes()[:30])
    assert run(cache) == ["42", "0"]
    (tmp_path / "factors.py").write_text("FACTOR = 10")
    assert run(cache) == ["210", "0"]
    (tmp_path / "outer.py").write_text(OUTER.replace("FACTOR *", "FACTOR +"))  # its callee comes from the cache
    assert [run(cache), run(cache)] == [["31", "0"], ["31", "1"]]


def test_nothing_writable_is_no_failure(tmp_path, run):
    assert run(tmp_path / "__pycache__") == ["2", "0"]


def test_the_versions_of_numba_that_may_be_installed_end_with_the_one_tested():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    (allowed,) = (need.specifier for need in map(Requirement, project["dependencies"]) if need.name == "numba")
    assert numba.__version__ in allowed
    assert "0.69" not in allowed


@lean_kernel
def _words(data, at):
    word = load_unchecked(data, at, np.uint32)
    return word, swap_bytes(word)


def test_a_word_is_loaded_from_any_offset():
    assert set(_words(np.arange(8, dtype=np.uint8), 1)) == {0x01020304, 0x04030201}
