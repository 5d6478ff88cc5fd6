import json
import subprocess
import sys

from nidscli import bundled
from tests.cli.scanning import nids


def test_it_lists_the_shipped_models_and_shows_a_card(trained, monkeypatch):
    monkeypatch.setattr(bundled, "MODELS", trained.folder.parent)
    (listed,) = json.loads(nids("models", "--format", "json").stdout)["models"]
    assert (listed["name"], listed["arch"], listed["classes"]) == ("tiny", "ah-eat", ["bruteforce", "scan"])
    assert "tiny" in nids("models").stdout
    assert all(words in nids("models", "tiny").stdout for words in ("boosted trees", "flows.csv", "Limits"))
    assert json.loads(nids("models", "tiny", "--format", "json").stdout)["test"] == trained.document["test"]


def test_a_card_needs_no_torch(trained):
    code = "import sys; sys.modules['torch'] = None; from nidscli.cli.main import run; run()"
    result = subprocess.run([sys.executable, "-c", code, "models", trained.folder], capture_output=True, text=True)
    assert result.returncode == 0 and "bruteforce" in result.stdout
