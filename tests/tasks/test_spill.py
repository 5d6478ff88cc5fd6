import pickle
import resource
import stat

import numpy as np
import pyarrow as pa
import pytest

from nidscli.errors import NidsError
from nidscli.tasks.runner import free_cores, local_tasks, side_by_side
from nidscli.tasks.spill import Spill


def noise(size):
    return np.random.default_rng(size).integers(0, 256, size, np.uint8)


def files(folder):
    return [path for path in folder.glob("*/work/*") if path.is_file()]


def test_what_is_written_comes_back_whole_and_leaves_nothing(tmp_path):
    table = pa.table({"name": ["a", None, "c"] * 5000})
    with Spill(0, tmp_path) as spill:
        kept = pickle.loads(pickle.dumps(spill.keep([noise(100_000), None, {"events": table}, noise(0)])))
        assert len(kept) == 4 and kept[1] is None and kept[2]["events"].equals(table) and not len(kept[-1])
        assert np.array_equal(kept[0], noise(100_000)) and kept[0].flags.writeable
        (written,) = files(tmp_path)
        assert stat.S_IMODE(written.stat().st_mode) == 0o600 and written.parent.parent.stat().st_mode & 0o77 == 0
    assert not list(tmp_path.iterdir())


def test_memory_is_used_until_it_first_runs_out(tmp_path):
    with Spill(150_000, tmp_path) as spill:
        spill.keep([noise(100_000)]).pop(0)
        held = spill.keep([noise(100_000)])
        assert not list(tmp_path.iterdir()) and spill.hold(noise(100_000)) is None
        written = spill.keep([noise(10_000), noise(100_001)])
        assert len(files(tmp_path)) == 1 and [len(item) for item in written] == [10_000, 100_001]
        written.discard()
        assert not files(tmp_path) and len(held[0]) == 100_000 and spill.hold(noise(10)) is None


def test_too_little_disk_is_a_clear_error(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(NidsError, match=r"too little disk space; set TMPDIR"), Spill(0, tmp_path) as spill:
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
        try:
            spill.keep([noise(100_000)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_tasks_give_their_results_in_order_and_share_the_cores():
    with local_tasks(threads=64) as tasks:
        assert list(tasks.map(lambda number: (number**2, free_cores()), range(200))) == [(n**2, 1) for n in range(200)]
    assert list(side_by_side(abs, [-3, 2, -1])) == [3, 2, 1]
