"""What earlier releases saved opens whole. Add a folder for each new format, and never change or rewrite one.

Each holds a tiny model that was trained on the sample, 24 of the sample's flows in each format of `nids flows`, and
`scanned.csv`, which `nids scan flows.csv --model model --flows` wrote.
"""

import csv
import json
from pathlib import Path

import pytest

from nidscli.flows.tables import layout
from nidscli.scoring import model
from tests.cli.scanning import nids

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def scores(path):
    with path.open(newline="") as file:
        return [float(row["score"]) for row in csv.DictReader(file)]


def test_the_current_formats_are_stored():
    assert {f"format-{module.FORMAT_VERSION}" for module in (layout, model)} <= {folder.name for folder in FOLDERS}


@each_format
@pytest.mark.parametrize("name", ["flows.csv", "flows.jsonl", "flows.parquet", "scanned.csv"])
def test_a_flow_table_keeps_every_value(folder, name):
    stored = [json.loads(line) for line in (folder / "flows.jsonl").read_text().splitlines()]
    result = nids("flows", folder / name, "--format", "jsonl")
    assert result.exit_code == 0
    assert [{key: json.loads(line)[key] for key in stored[0]} for line in result.stdout.splitlines()] == stored


@each_format
def test_a_model_gives_the_scores_that_it_gave(folder, tmp_path):
    nids("scan", folder / "flows.csv", "--model", folder / "model", "--flows", tmp_path / "now.csv")
    assert scores(tmp_path / "now.csv") == pytest.approx(scores(folder / "scanned.csv"), abs=1e-3)


@each_format
def test_its_card_and_its_weights_open_too(folder, tmp_path):
    stored = json.loads((folder / "model" / model.DESCRIPTION).read_text())["card"]
    card = json.loads(nids("models", folder / "model", "--format", "json").stdout)
    assert card["test"]["coarse"].items() >= stored["test"]["coarse"].items() and card["limits"] == stored["limits"]
    # Exporting loads the weights into today's network, and fails unless that scores as the stored ONNX file does.
    assert nids("export", "--model", folder / "model", "--output", tmp_path / "model.onnx").exit_code == 0
