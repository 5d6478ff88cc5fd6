"""What shows only in a whole process: imports, sockets, signals and pipes."""

import ctypes
import json
import os
import platform
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from nidscli import __version__
from nidscli.cli import exits
from nidscli.errors import NidsError
from tests.cli.scanning import ATTACKS, NIDS, ORDINARY, nids

SOCKET_CALL = {"x86_64": 41, "aarch64": 198}.get(platform.machine())
on_linux = pytest.mark.skipif(sys.platform != "linux" or not SOCKET_CALL, reason="needs Linux")


def forbid_sockets():
    """From here on the kernel kills a process that asks for any socket but a local one, from Python or native code."""
    load, equal, finish, allow, kill = 0x20, 0x15, 0x06, 0x7FFF0000, 0x80000000
    steps = [(load, 0, 0, 0), (equal, 0, 3, SOCKET_CALL), (load, 0, 0, 16), (equal, 1, 0, 1), (finish, 0, 0, kill)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*steps, (finish, 0, 0, allow)]))
    prctl, no_new_privileges, seccomp, filtered = ctypes.CDLL(None).prctl, 38, 22, 2
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(seccomp, filtered, struct.pack("HP", len(steps) + 1, ctypes.addressof(code)), 0, 0) == 0


def imported(stderr):
    return {line.split("|")[-1].strip().split(".")[0] for line in stderr.splitlines() if line.startswith("import time")}


@on_linux
def test_a_scan_opens_no_socket_leaves_no_file_and_needs_no_torch(rule_model, tmp_path):
    control = subprocess.run([sys.executable, "-c", "import socket; socket.socket()"], preexec_fn=forbid_sockets)
    assert control.returncode == -signal.SIGSYS
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    command = [sys.executable, "-X", "importtime", *NIDS[1:], "scan", "--model", rule_model, "--format", "json"]
    ordinary, attacks, interface = (
        subprocess.run(
            [*command, name], cwd=tmp_path, env=environment, preexec_fn=forbid_sockets, capture_output=True, text=True
        )
        for name in (ORDINARY, ATTACKS, "eth0")
    )
    # These two show that nfstream's process lived too.
    assert json.loads(ordinary.stdout)["inputs"][0]["meter"] == "nfstream"
    assert json.loads(attacks.stdout)["findings"][0]["top_edges"][0]["application"] == "DNS"
    assert interface.returncode == 2 and "nids: eth0: no such file" in interface.stderr
    assert list(tmp_path.iterdir()) == []
    assert "onnxruntime" in imported(attacks.stderr)
    assert not imported(attacks.stderr) & {"torch", "pandas", "jinja2"}


def test_help_imports_nothing_heavy():
    result = subprocess.run([sys.executable, "-X", "importtime", *NIDS[1:], "--help"], capture_output=True, text=True)
    assert "nids scan capture.pcap" in result.stdout
    assert "typer" in imported(result.stderr) and not imported(result.stderr) & {"numpy", "numba", "rich", "torch"}


def test_version():
    assert nids("--version").stdout == f"nids {__version__}\n"


def test_completion_offers_options():
    words = {"_NIDS_COMPLETE": "complete_bash", "COMP_WORDS": "nids scan --ev", "COMP_CWORD": "2"}
    assert subprocess.run(NIDS, env=os.environ | words, capture_output=True, text=True).stdout == "--evidence\n"


@pytest.mark.parametrize("command", ["scan", "flows"])
def test_a_closed_pipe_makes_no_noise_and_keeps_the_status(rule_model, command):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [command, ORDINARY, "--meter", "compiled", *["--model", rule_model] * (command == "scan")]
    result = subprocess.run([*NIDS, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


@on_linux
def test_a_full_disk_is_a_failure():
    with Path("/dev/full").open("w") as full:
        command = [*NIDS, "flows", ORDINARY, "--meter", "compiled"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert result.stderr == "nids: standard output cannot be written: no space left on device\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_output(rule_model, tmp_path, number):
    process = subprocess.Popen(
        [
            *NIDS,
            "scan",
            "-",
            "--model",
            rule_model,
            "--output",
            tmp_path / "report",
            "--evidence",
            tmp_path / "packets",
        ],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    )
    with process:
        process.stdin.write(ATTACKS.read_bytes())  # more than a pipe holds, so this returns once the scan is reading
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(30) == 130 and process.stderr.read().endswith(b"nids: interrupted\n")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_the_first_run_says_that_it_compiles(capsys):
    import numba

    from nidscli.cli.console import show_progress, verbosity

    verbosity.quiet = False
    with show_progress():
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(exits, "find_spec", lambda name: None)
    with pytest.raises(NidsError, match=r"pip install '\.\[train\]'"):
        exits.require_extra("train", "nids train")
