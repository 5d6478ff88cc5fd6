"""A case that an earlier release wrote opens whole. Add a folder for each new format, and never change one.

Each has a case of captures, Zeek logs and a NetFlow file that is cut short, with what `nids flows` and `nids events`
gave for it. Its finding was reported before its first flows were added.
"""

import json
import shutil
from pathlib import Path

import pytest

from nidscli.flows.case.manifest import FORMAT_VERSION
from tests.case.builders import scan
from tests.cli.scanning import ORDINARY, nids

FOLDERS = sorted(Path(__file__).parent.glob("case-*"))
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def test_the_current_format_is_stored():
    assert f"case-{FORMAT_VERSION}" in [folder.name for folder in FOLDERS]


@each_format
def test_every_value_is_kept(folder):
    commands = {folder / "flows.jsonl": ["flows"]}
    commands |= {path: ["events", "--type", path.stem] for path in (folder / "events").iterdir()}
    for path, command in commands.items():
        stored = list(map(json.loads, path.read_text().splitlines()))
        result = nids(*command, folder / "case", "--format", "jsonl")
        assert result.exit_code == 3
        assert [{key: json.loads(line)[key] for key in stored[0]} for line in result.stdout.splitlines()] == stored


@each_format
def test_it_can_be_added_to_and_its_finding_keeps_its_id(folder, tmp_path):
    case = shutil.copytree(folder / "case", tmp_path / "case")
    (known,) = json.loads((case / "case.json").read_text())["findings"]
    assert known["id"] not in [finding["id"] for finding in scan(ORDINARY, "--case", case)[1]["findings"]]
    document = scan(case)[1]
    assert known["id"] in [finding["id"] for finding in document["findings"]]
    assert [one["path"] for one in document["inputs"] if not one["complete"]] == ["cut.nf"]
