import os
import subprocess
import sys

import pytest

INNER = "from nidscli.compiled import kernel\n@kernel\ndef number():\n    return {}\n"
OUTER = """
from inner import number
from nidscli.compiled import kernel
@kernel
def twice():
    return 2 * number()
print(twice(), twice.stats.cache_hits.total())
"""


@pytest.fixture
def run(tmp_path):
    """Gives the result, and whether it came from the cache. Nothing can be cached beside the source."""
    (tmp_path / "inner.py").write_text(INNER.format(1))
    (tmp_path / "outer.py").write_text(OUTER)
    (tmp_path / "__pycache__").touch()

    def run(user_cache):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"XDG_CACHE_HOME": str(user_cache), "HOME": str(user_cache)}
        return subprocess.check_output([sys.executable, tmp_path / "outer.py"], env=environment, text=True).split()

    return run


def test_the_users_cache_is_used_and_renewed_when_a_callee_changes_or_it_is_damaged(tmp_path, run):
    cache = tmp_path / "home"
    assert [run(cache), run(cache)] == [["2", "0"], ["2", "1"]]
    (tmp_path / "inner.py").write_text(INNER.format(21))
    assert run(cache) == ["42", "0"]
    for index in cache.rglob("*.nbi"):
        index.write_bytes(index.read_bytes()[:30])
    assert run(cache) == ["42", "0"]


def test_nothing_writable_is_no_failure(tmp_path, run):
    assert run(tmp_path / "__pycache__") == ["2", "0"]
