"""The recipes in the docs, run as they stand."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from samples.intrusion import port_scan
from samples.office import browse
from samples.wire import Wire
from tests.cli.scanning import ATTACKS, nids
from tests.findings.builders import tshark

DOCS = Path(__file__).parents[2] / "docs"
pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("jq", "tshark", "editcap"))), reason="needs jq and tshark")


def block(page, heading):
    return re.search(rf"### {heading}\n.*?```\w+\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def run(heading, folder, model, status=0):
    environment = os.environ | {"MODEL": str(model), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    result = subprocess.run(
        ["sh", "-euc", block("outputs.md", heading)], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == status, result.stderr
    return result.stdout


def test_triage(rule_model, tmp_path):
    shutil.copy(ATTACKS, tmp_path / "capture.pcap")
    lines = run("Triage with jq", tmp_path, rule_model).splitlines()
    assert len(lines) == 4 and lines[0].startswith("critical\ttunnel\t192.168.10.5\t")
    assert len(tshark(tmp_path / "worst.pcapng")) == 480


def test_a_scheduled_scan(rule_model, tmp_path):
    (closed := tmp_path / "closed").mkdir()
    subprocess.run(["editcap", "-F", "pcap", "-c", "9800", ATTACKS, closed / "part.pcap"], check=True)
    (tmp_path / "allow.toml").write_text(block("scanning.md", "Allow-lists"))
    assert run("A scheduled scan of rotated captures", tmp_path, rule_model).startswith("Findings: see reports/")
    assert run("A scheduled scan of rotated captures", tmp_path, rule_model) == "" and not list(closed.iterdir())
    guessing, flood = map(json.loads, (tmp_path / "eve.json").read_text().splitlines())  # the other two are allowed
    assert [alert["nids"]["class"] for alert in (guessing, flood)] == ["bruteforce", "ddos"]
    assert len(tshark(next(tmp_path.glob("reports/*/ddos-*")))) == flood["nids"]["packets"]
    whole = json.loads(nids("scan", tmp_path / "site", "--model", rule_model, "--format", "json").stdout)
    assert [one["flows"] for one in whole["findings"] if one["id"] == flood["nids"]["id"]] == [2000]


def test_a_file_that_fails_holds_up_no_other(rule_model, tmp_path):
    (closed := tmp_path / "closed").mkdir()
    (closed / "a.pcap").touch()
    shutil.copy(ATTACKS, closed / "b.pcap")
    (tmp_path / "allow.toml").write_text(block("scanning.md", "Allow-lists"))
    assert run("A scheduled scan of rotated captures", tmp_path, rule_model, status=2).startswith("Findings")
    assert [file.name for file in closed.iterdir()] == ["a.pcap"]


def test_a_robustness_gate(tmp_path):
    (labelled := tmp_path / "labelled").mkdir()
    wire = Wire(seed=0)
    browse(wire, 0, "192.168.10.21")
    port_scan(wire, 5, "192.168.10.23", "192.168.10.5", count=60)
    wire.save(labelled / "scan.pcap")
    (labelled / "manifest.csv").write_text("file,class,attacker\nscan.pcap,scan,192.168.10.23\n")
    verdict = run("A robustness gate", tmp_path, "default")
    passed = json.loads((tmp_path / "gate.json").read_text())["evasion_rate"] <= 0.05
    assert verdict.startswith("Promote default" if passed else "Reject default")
