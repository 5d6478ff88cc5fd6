"""Against real `dask scheduler` and `dask worker` processes, on loopback."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import nidscli
from nidscli.cli import exits
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.captures.merging import read_pieces
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.read import read_inputs
from nidscli.flows.streams import Source
from tests.cli.scanning import ATTACKS, NIDS, nids, scanner
from tests.flows.tables.builders import LOGS, some_flows

pytest.importorskip("distributed")
from distributed import Client

from nidscli.tasks import cluster

DASK = [sys.executable, "-m", "dask"]
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# A worker that is killed when it has assembled a partition and written it down, but not yet answered.
DOOMED = """
import os, signal
from nidscli.flows import assembly

def _assemble(*arguments, assemble=assembly._assemble):
    assemble(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

assembly._assemble = _assemble
"""
SMALL_BOUNDS = {
    "nidscli.flows.segments": {"WHOLE_ROWS": 3000, "SEGMENT_ROWS": 1000},
    "nidscli.findings.excerpts.crowds": {"SUSPECT_ROWS": 1200, "SMALLEST_CROWD": 64},
}
# The first worker to have scored a segment is killed, and so is the first to have chosen an excerpt.
FATAL_ONCE = """
import importlib, os, signal
from nidscli.findings import pipeline
from nidscli.scoring.scores import Scores

for module, bounds in {bounds!r}.items():
    vars(importlib.import_module(module)).update(bounds)

def fatal_once(function, name):
    def wrapped(*arguments):
        result = function(*arguments)
        try:
            os.mkdir(os.path.join({folder!r}, name))
        except FileExistsError:
            return result
        os.kill(os.getpid(), signal.SIGKILL)
    return wrapped

Scores.put, pipeline.hold = fatal_once(Scores.put, "scored"), fatal_once(pipeline.hold, "held")
"""


class Dask:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        self.client = stack.enter_context(Client(scheduler_file=file, timeout=60, set_as_default=False))
        self.address = self.client.scheduler.address

    def start(self, *arguments, stack=None, path=""):
        environment = os.environ | {
            "PYTHONPATH": f"{path}{os.pathsep}{Path(nidscli.__file__).parents[1]}",
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
        }
        command = [*DASK, *arguments, *ON_LOOPBACK]
        process = subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.DEVNULL)
        (stack or self.stack).callback(process.wait)
        (stack or self.stack).callback(process.kill)
        return process

    @contextmanager
    def worker(self, preload="", path=""):
        before = self.client.nthreads().keys()
        options = ["--no-nanny", "--nthreads", "1", *(["--preload", preload] if preload else [])]
        with ExitStack() as stack:
            process = self.start("worker", self.address, *options, stack=stack, path=path)
            until(lambda: self.client.nthreads().keys() - before)
            yield process
        until(lambda: self.scheduler.poll() is not None or self.client.nthreads().keys() <= before)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack)


@pytest.fixture(scope="module")
def rotated(tmp_path_factory):
    """The labelled sample in twelve files, so that flows and attacks cross them; two logs; and a file of no use."""
    folder = tmp_path_factory.mktemp("rotated")
    pieces = list(read_pieces(Source(str(ATTACKS)), InputAccount(path="")))
    length = sum(len(piece.frames) for piece in pieces) // 12 + 1
    for number, piece in enumerate(pieces):
        for start in range(0, len(piece.frames), length):
            content = b"".join(PcapngWriter().encode(piece.data, piece.frames[start : start + length]))
            (folder / f"{number}-{start}").write_bytes(content if start == length else gzip.compress(content))
    for name in ("zeek tsv", "aws-vpc"):
        (folder / name).write_text(LOGS[name](some_flows(50)))
    (folder / "notes").write_bytes(bytes(range(256)))
    return folder


def outputs(scan, inputs, folder, *options):
    folder.mkdir()
    result = scan(
        inputs, "--format", "json", "--flows", folder / "flows.csv", "--evidence", folder / "packets", *options
    )
    assert result.exit_code == 1, result.stderr
    document = json.loads(result.stdout)
    files = {path.name: path.read_bytes() for path in (folder / "flows.csv", *folder.glob("packets/*.pcapng"))}
    return {name: document[name] for name in ("inputs", "summary", "findings")}, files


def test_a_worker_that_is_killed_midway_loses_and_doubles_nothing(dask, rotated, rule_model, tmp_path, monkeypatch):
    scan = scanner(rule_model)
    monkeypatch.chdir(rotated.parent)  # which is not the workers' folder
    monkeypatch.setattr("nidscli.flows.shuffle.SHARED_ROWS", 100)
    alone = outputs(scan, rotated.name, tmp_path / "alone")
    assert len(alone[0]["findings"]) >= 3
    with dask.worker(), dask.worker(preload=DOOMED) as doomed:
        assert outputs(scan, rotated.name, tmp_path / "spread", "--cluster", dask.address) == alone
        assert doomed.poll() == -9


def test_a_large_input_is_told_the_same_though_workers_die_scoring_and_concluding(dask, tmp_path, monkeypatch):
    for module, bounds in SMALL_BOUNDS.items():
        for name, rows in bounds.items():
            monkeypatch.setattr(f"{module}.{name}", rows)
    scan, preload = scanner("default"), FATAL_ONCE.format(bounds=SMALL_BOUNDS, folder=str(tmp_path))
    alone = outputs(scan, ATTACKS, tmp_path / "alone")
    assert any("were all counted" in finding["reasons"][-1] for finding in alone[0]["findings"])
    with dask.worker(preload) as first, dask.worker(preload) as second, dask.worker(preload) as third:
        assert outputs(scan, ATTACKS, tmp_path / "spread", "--cluster", dask.address) == alone
        assert [worker.poll() for worker in (first, second, third)].count(-9) == 2


def test_losing_every_worker_is_an_error(dask, rotated, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS_S", 0.5)
    with dask.worker(preload=DOOMED):
        result = nids("flows", rotated, "--cluster", dask.address)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "all its workers were lost" in result.stderr
    assert "it has no workers" in nids("flows", rotated, "--cluster", dask.address).stderr


def test_a_worker_without_the_files_ends_the_run(dask, rotated, tmp_path):
    content = gzip.compress(ATTACKS.read_bytes())
    with dask.worker():
        for name, cause in (("nothing", "no such file"), ("capture", "it is another file there")):
            # Each process has its own folder under this path.
            (dask.folder / "capture").write_bytes(content[:-1])
            (tmp_path / name).write_bytes(content)
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(tmp_path)
                result = nids("flows", f"/proc/self/cwd/{name}", rotated, "--cluster", dask.address)
            assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
            assert cause in result.stderr
            assert "on the worker tcp://127.0.0.1:" in result.stderr


def test_a_worker_that_does_not_share_the_temporary_folder_is_named(dask, rotated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", "/proc/self/cwd")
    with dask.worker():
        result = nids("flows", rotated, "--cluster", dask.address)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "set TMPDIR to a folder that all machines share" in result.stderr


def test_a_worker_with_another_version_is_named(dask, rotated, tmp_path):
    copy = tmp_path / "nidscli"
    shutil.copytree(Path(nidscli.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "__init__.py").write_text("__version__ = '0.0.1'")
    with dask.worker(path=tmp_path):
        (copy / "tasks/cluster.py").rename(copy / "aside")
        lacking = nids("flows", rotated, "--cluster", dask.address)
        (copy / "aside").rename(copy / "tasks/cluster.py")
        older = nids("flows", rotated, "--cluster", dask.address)
    assert (lacking.exit_code, older.exit_code) == (2, 2)
    assert "cannot load nidscli" in lacking.stderr
    assert "runs nidscli 0.0.1" in older.stderr


def test_losing_the_scheduler_is_an_error(rotated, tmp_path):
    with ExitStack() as stack:
        dask = Dask(tmp_path, stack)
        with dask.worker(), pytest.raises(cluster.ClusterError, match="connection to the scheduler was lost"):  # noqa: SIM117
            with cluster.cluster_tasks(dask.address) as tasks:
                dask.client.close()
                read_inputs(
                    [str(rotated)],
                    ReadOptions(tasks=tasks),
                    lambda *_: (dask.scheduler.kill(), dask.scheduler.wait()),
                )


def test_a_local_cluster_gives_the_same_flows_and_leaves_nothing(rotated, tmp_path):
    command = [*NIDS, "flows", rotated, "--meter", "compiled", "--cluster", "local"]
    spread = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    alone = nids(*command[3:-2])
    assert (spread.returncode, spread.stdout, spread.stderr) == (alone.exit_code, alone.stdout, alone.stderr)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "127.0.0.1:port", "carrier://127.0.0.1:{port}"])
def test_an_unreachable_scheduler_gets_one_line(address, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = nids("scan", ATTACKS, "--cluster", address.format(port=closed.getsockname()[1]))
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "no Dask scheduler could be reached" in result.stderr


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(exits, "find_spec", lambda name: None)
    result = nids("scan", ATTACKS, "--cluster", "local")
    assert result.exit_code == 2
    assert "pip install '.[cluster]'" in result.stderr
