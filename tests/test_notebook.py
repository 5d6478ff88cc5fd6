import re
import shutil
from pathlib import Path

from nidscli import notebook
from tests.cli.scanning import ATTACKS, ORDINARY


def test_the_frames_agree_with_each_other(rule_model):
    result = notebook.scan(ATTACKS, model=rule_model)
    assert result.complete and repr(result) == result.document["summary"]["verdict"]
    assert result.flows["finding"].value_counts().to_dict() == result.findings.set_index("id")["flows"].to_dict()
    dns = result.events["dns"]
    assert len(dns) and list(dns["src_port"]) == list(result.flows["src_port"][dns["flow"]])
    assert "request_body" not in result.events["http"] and "dialogue" not in result.events


def test_without_findings_the_columns_are_there(rule_model):
    findings = notebook.scan(ORDINARY, model=rule_model).findings
    assert findings.empty and {"class", "severity", "indicators"} <= set(findings)


def test_the_documented_lines_run(tmp_path, monkeypatch):
    (code,) = re.findall("```python\n(.*?)```", (Path(__file__).parents[1] / "docs/outputs.md").read_text(), re.S)
    shutil.copy(ATTACKS, tmp_path / "capture.pcap")
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert len(names["its_flows"]) == names["worst"]["flows"] > 0
