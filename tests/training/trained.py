"""One model, trained once for all the tests of a process, since exporting takes seconds."""

import json
import shutil
from functools import cache
from typing import NamedTuple

import pytest

from nidscli.scoring.card import Parity
from nidscli.training import saving
from tests.cli.scanning import nids
from tests.training.builders import save_config, save_table, table_of


class Trained(NamedTuple):
    folder: object
    data: object
    config: object
    document: dict


@cache
def _train(base):
    (home := base / "trained").mkdir()
    data, config = save_table(home / "flows.csv", table_of(600)), save_config(home / "quick.toml", steps=60)
    result = nids("train", data, "--config", config, "--out", home / "tiny", "--format", "json")
    assert result.exit_code == 0, result.stderr
    return Trained(home / "tiny", data, config, json.loads(result.stdout))


@pytest.fixture
def trained(tmp_path_factory):
    return _train(tmp_path_factory.getbasetemp())


@pytest.fixture
def model_copy(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "copy")


@pytest.fixture
def no_export(monkeypatch):
    """From here on, models are saved with an empty ONNX file. List it after `trained`."""
    monkeypatch.setattr(saving, "to_onnx", lambda *_: b"")
    monkeypatch.setattr(saving, "check_parity", lambda *_: [Parity(graph="", flows=0, difference=0)])
