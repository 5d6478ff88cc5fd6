import errno
import os
import signal
import subprocess
import sys

import pytest

from nidscli.errors import NidsError
from nidscli.files import Output, atomic_file, atomic_files_in, atomic_folder, guard_outputs, scratch_folder


def check_outputs(inputs, files=(), folders=(), added_to=(), force=False):
    kinds = {"file": files, "folder": folders, "added to": added_to}
    guard_outputs(inputs, [Output(path, kind=kind) for kind, paths in kinds.items() for path in paths], force=force)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_file_appears_only_when_it_is_whole(tmp_path):
    target = tmp_path / "flows.csv"
    with atomic_file(target) as draft:
        draft.write_text("new")
        assert draft.name == "flows.csv" and not target.exists()
    assert target.read_text() == "new" and names(tmp_path) == ["flows.csv"]


def test_an_interrupt_leaves_the_earlier_file(tmp_path):
    (target := tmp_path / "report").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_file(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old" and names(tmp_path) == ["report"]


def test_a_full_disk_is_named_with_the_output(tmp_path):
    with pytest.raises(NidsError, match=r"report: cannot be written: no space left"), atomic_file(tmp_path / "report"):
        raise OSError(errno.ENOSPC, "whatever the library says")
    assert names(tmp_path) == []


def test_links_and_permissions_survive(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with atomic_file(link) as draft:
        draft.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o600


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_outputs([], files=[pipe])
    with atomic_file(pipe) as draft:
        assert draft == pipe
    assert pipe.is_fifo()


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    (target := tmp_path / "model").mkdir()
    (target / "old").touch()
    with pytest.raises(ZeroDivisionError), atomic_folder(target) as draft:
        (draft / "new").touch()
        raise ZeroDivisionError
    assert names(target) == ["old"]
    with atomic_folder(target) as draft:
        (draft / "new").touch()
    assert names(target) == ["new"] and names(tmp_path) == ["model"]


def test_files_join_a_folder_but_never_replace_an_input(tmp_path):
    (capture := tmp_path / "a.pcap").write_text("packets")
    with atomic_files_in(tmp_path, [capture]) as drafts:
        (drafts / "b.pcap").touch()
    with pytest.raises(NidsError, match="among the inputs"), atomic_files_in(tmp_path, [capture]) as drafts:
        (drafts / "0.pcap").touch()
        (drafts / "a.pcap").touch()
    assert names(tmp_path) == ["a.pcap", "b.pcap"] and capture.read_text() == "packets"


def test_the_next_run_clears_what_a_killed_one_left(tmp_path):
    script = (
        "import os, sys, signal; from nidscli.files import atomic_file\n"
        "with atomic_file(sys.argv[1]) as draft: draft.touch(); os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "report"]).returncode == -signal.SIGKILL
    assert len(names(tmp_path)) == 1
    check_outputs([], files=[tmp_path / "report"])
    assert names(tmp_path) == []


def test_a_living_run_keeps_its_scratch_folder(tmp_path):
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path):
        assert first.is_dir()


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"files": ["in/log.csv"]}, "among the inputs"),
        ({"files": ["hard-link"]}, "among the inputs"),
        ({"files": ["folder/earlier.json"]}, "among the inputs"),
        ({"added_to": ["folder"]}, "among the inputs"),
        ({"folders": ["in"]}, "holds the input"),
        ({"files": ["in"]}, "is a folder"),
        ({"added_to": ["other.pcap.gz"]}, "is not a folder"),
        ({"files": ["absent/report"]}, "cannot be written: no such file"),
        ({"files": ["same", "./same"]}, "two outputs"),
    ],
)
def test_bad_outputs_are_refused_beforehand(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    for name in ("in/log.csv", "folder/earlier.json", "other.pcap.gz"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    os.link("in/log.csv", "hard-link")
    with pytest.raises(NidsError, match=message):
        check_outputs(["in/log.csv", "folder", "missing", None], **outputs, force=True)


def test_good_outputs_pass_and_nothing_is_made(tmp_path):
    (capture := tmp_path / "a.pcap").touch()
    check_outputs([capture, "-"], [tmp_path / "report", None], [tmp_path / "new" / "model"], added_to=[tmp_path])
    assert names(tmp_path) == ["a.pcap"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_refused_beforehand(tmp_path):
    tmp_path.chmod(0o500)
    with pytest.raises(NidsError, match="permission denied"):
        check_outputs([], files=[tmp_path / "report"])


def test_only_an_empty_file_or_an_earlier_output_is_replaced_unasked(tmp_path):
    outputs = [Output(path := tmp_path / "report", lambda path: path.read_text() == "ours")]
    for content in (b"", b"ours"):
        path.write_bytes(content)
        guard_outputs([], outputs)
    for content in (b"theirs", b"\xff"):
        path.write_bytes(content)
        with pytest.raises(NidsError, match="add --force"):
            guard_outputs([], outputs)
        guard_outputs([], outputs, force=True)


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "expected"),
    [(0o755, 0o644, 0o644), (0o755, 0o640, 0o640), (0o755, 0o400, 0o600), (0o700, 0o644, 0o600)],
)
@pytest.mark.parametrize("given", ["in", "in/capture"])
def test_no_output_is_more_readable_than_its_inputs(tmp_path, given, folder_mode, file_mode, expected):
    (tmp_path / "in").mkdir()
    for name, mode in (("in/capture", file_mode), ("public", 0o644), ("report", 0o644)):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    (tmp_path / "in").chmod(folder_mode)
    report, model, packets = (tmp_path / name for name in ("report", "model", "packets"))
    check_outputs([tmp_path / "public", tmp_path / given], [report], [model], [packets])
    with atomic_file(report) as first, atomic_folder(model) as second, atomic_files_in(packets) as third:
        for draft in (first, second / "file", third / "file"):
            draft.touch()
            draft.chmod(0o644)
    assert {path.stat().st_mode & 0o777 for path in (report, model / "file", packets / "file")} == {expected}


@pytest.mark.parametrize("linked", ["closed/day.csv", "closed"])
def test_what_a_link_in_an_input_folder_leads_to_is_an_input(tmp_path, linked):
    (links := tmp_path / "links").mkdir(0o755)
    (tmp_path / "closed").mkdir(0o700)
    (day := tmp_path / "closed/day.csv").write_text("flows")
    (links / "link").symlink_to(tmp_path / linked)
    (links / "loop").symlink_to(links)
    with pytest.raises(NidsError, match="among the inputs"):
        check_outputs([links], [day], force=True)
    check_outputs([links], [report := tmp_path / "report"])
    with atomic_file(report) as draft:
        draft.touch()
    assert not report.stat().st_mode & 0o077
