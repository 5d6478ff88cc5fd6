"""Full disks, kills, runs side by side and odd names, through the commands."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest

from tests.cli.scanning import ATTACKS, NIDS, ORDINARY, nids


@contextmanager
def no_room():
    """Writes past this size fail as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fails_and_changes_nothing(folder, *arguments):
    before = contents(folder)
    with no_room():
        result = nids(*arguments, "--quiet")
    assert result.exit_code == 2 and result.stderr.endswith(": cannot be written: file too large\n"), result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("option", "name"),
    [("--output", "old.json"), ("--html", "old.html"), ("--flows", "old.parquet"), ("--evidence", ".")],
)
def test_a_scan_without_room_leaves_earlier_outputs_whole(rule_model, tmp_path, option, name):
    for earlier in ("old.json", "old.html", "old.parquet", "manifest.json"):
        (tmp_path / earlier).write_text("earlier")
    fails_and_changes_nothing(tmp_path, "scan", ATTACKS, "--model", rule_model, option, tmp_path / name, "--force")


def test_so_do_train_and_export(trained, model_copy, tmp_path):
    (tmp_path / "old.onnx").touch()
    fails_and_changes_nothing(tmp_path, "export", "--model", model_copy, "--output", tmp_path / "old.onnx")
    fails_and_changes_nothing(
        tmp_path, "train", trained.data, "--config", trained.config, "--out", model_copy, "--force", "--no-trees"
    )


def test_any_later_run_clears_the_copy_that_a_killed_one_left(tmp_path, monkeypatch):
    script = (
        "import os, signal; from nidscli.files import scratch_folder\n"
        "with scratch_folder() as folder: (folder / 'copy').touch(); os.kill(os.getpid(), signal.SIGKILL)"
    )
    killed = subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert killed.returncode == -signal.SIGKILL and list(tmp_path.rglob("copy"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert nids("flows", ORDINARY, "--meter", "compiled").exit_code == 0
    assert contents(tmp_path) == {}


def test_two_scans_at_once_to_the_same_outputs(rule_model, tmp_path):
    command = [*NIDS, "scan", ATTACKS, "--model", rule_model, "-q", "--output", "scan.json", "--evidence", "packets"]
    scans = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
    assert [scan.wait() for scan in scans] == [1, 1]
    ids = [finding["id"] for finding in json.loads((tmp_path / "scan.json").read_text())["findings"]]
    assert {path.stem for path in contents(tmp_path)} == {"scan", "packets", "manifest", *ids}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_no_name_need_be_text(trained, tmp_path):
    data, model, page, onnx = (tmp_path / os.fsdecode(b"\xff\x1b" + end) for end in (b".csv", b"", b".html", b".onnx"))
    shutil.copy(trained.data, data)
    for arguments in (
        ["train", data, "--config", trained.config, "--out", model, "--no-trees"],
        ["models", model],
        ["evaluate", data, "--model", model],
        ["attack", data, "--model", model, "--steps", 1, "--restarts", 1, "--html", page],
        ["export", "--model", model, "--output", onnx, "--example", data],
        ["scan", data, "--model", model, "--fail-on", "never", "--html", page.with_suffix(".htm")],
    ):
        result = nids(*arguments, "--format", "json")
        assert result.exit_code == 0, result.stderr
        assert json.loads(result.stdout)["model"]["name"] == "\\udcff\x1b"
