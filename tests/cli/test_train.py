import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from nidscli.cli import exits
from nidscli.networks.registry import ARCHITECTURES
from nidscli.training import pipeline
from tests.cli.scanning import ORDINARY, nids
from tests.training.builders import save_config, save_table, table_of, untimed, with_telling_columns


def refusal(*arguments):
    result = nids("train", *arguments)
    assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def test_the_result_stands_beside_the_baselines(trained):
    document = trained.document
    assert document["test"]["fine"]["macro_f1"] > 0.95 and document["test"]["flows"] == 120
    assert document["baselines"]["trees"]["fine"]["macro_f1"] > 0.95
    assert document["baselines"]["majority"]["coarse"]["recall"] == 0
    assert document["split"]["method"] == "time" and document["onnx_difference"] < 1e-4
    assert {path.name for path in trained.folder.iterdir()} == {"model.json", "network.onnx", "weights.safetensors"}
    assert not pipeline.checkpoint_path(trained.folder).exists()


def test_with_no_data_it_trains_on_the_sample_and_resumes_after_ctrl_c(trained, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    command = ("train", "--config", trained.config, "--no-trees")
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "save_model", interrupt)
        stopped = nids(*command)
    assert stopped.exit_code == 130 and "sample" in stopped.stderr and "--resume" in stopped.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["nids-model.checkpoint"]
    assert "go on with --resume" in nids(*command).stderr
    result = nids(*command, "--resume")
    assert result.exit_code == 0 and "nids scan --model ./nids-model " in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["nids-model"]


def test_adapting_adds_a_class_keeps_the_others_and_the_users_files(trained, model_copy, tmp_path):
    table = table_of(300, seed=3)
    data = save_table(
        tmp_path / "new.csv", replace(table, labels=np.where(table.labels == "scan", "sweep", table.labels))
    )
    (model_copy / "notes.txt").write_text("mine")
    config = save_config(tmp_path / "adapt.toml", rehearsal_samples=20)
    options = ("--from", model_copy, "--out", model_copy, "--force", "--config", config, "--no-trees")
    document = json.loads(nids("train", data, *options, "--format", "json").stdout)
    assert document["classes"] == ["bruteforce", "scan", "sweep"] and document["parent"].startswith("tiny")
    assert document["baselines"]["parent"]["fine"]["macro_f1"] < 0.7 < 0.9 < document["test"]["fine"]["macro_f1"]
    assert document["features"] == trained.document["features"]
    assert (model_copy / "notes.txt").read_text() == "mine"


def test_a_model_of_own_columns_reads_its_dataset_and_refuses_a_capture(trained, tmp_path):
    files = []
    for seed in (1, 2):
        table = with_telling_columns(untimed(table_of(200, seed)))
        files.append(save_table(tmp_path / f"{seed}.csv", replace(table, own={}), **table.own))
    options = ("--features", "all", "--out", tmp_path / "own", "--config", trained.config, "--no-trees")
    document = json.loads(nids("train", files[0], "--test", files[1], *options, "--format", "json").stdout)
    assert "own:tool=scan" in document["features"] and document["test"]["flows"] == 200

    evaluated = json.loads(nids("evaluate", files[1], "--model", tmp_path / "own", "--format", "json").stdout)
    assert evaluated["fine"] == document["test"]["fine"] and not evaluated["notes"]
    assert nids("scan", files[1], "--model", tmp_path / "own").exit_code == 1
    refused = nids("scan", ORDINARY, "--model", tmp_path / "own", "--meter", "compiled")
    assert refused.exit_code == 2 and "own columns, and this input lacks" in refused.stderr


def test_a_model_is_no_more_readable_than_its_data(tmp_path):
    (data := save_table(tmp_path / "private.csv", table_of(100))).chmod(0o600)
    config = save_config(tmp_path / "brief.toml", steps=1)
    assert nids("train", data, "--config", config, "--out", tmp_path / "model", "--no-trees").exit_code == 0
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "model").iterdir())


def test_nothing_is_replaced_unasked(trained, model_copy, tmp_path):
    assert "--force" in refusal(trained.data, "--out", model_copy)
    assert "holds other files" in refusal(trained.data, "--out", tmp_path, "--force")
    assert "holds the input" in refusal(trained.data, "--out", trained.data.parent, "--force")
    (tmp_path / "folds" / "fold-1").mkdir(parents=True)
    assert "holds folds" in refusal(trained.data, "--out", tmp_path / "new", "--keep-folds", tmp_path / "folds")
    (tmp_path / "new.checkpoint").write_text("another tool's")
    assert "not an earlier output" in refusal(trained.data, "--out", tmp_path / "new", "--resume")
    (tmp_path / "model.json").write_text('{"made by": "another tool"}')
    assert "holds other files" in refusal(trained.data, "--out", tmp_path, "--force")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("epoch = 3", "did you mean epochs"),
        ("blend = 0.1", "blend is now called mixup"),
        ("epochs = 0", "epochs: input should be greater"),
        ("epochs: 3", "not a TOML file"),
        ("eps = inf", "eps: input should be a finite"),
        ("heads = 5", "must divide"),
        ('without = ["sizes"]', "sizes"),
        ('graph = "none"', "graph"),
        ("arch = 3", "no architecture"),
    ],
)
def test_wrong_settings_are_named(trained, tmp_path, settings, message):
    (tmp_path / "c.toml").write_text(settings)
    assert message in refusal(trained.data, "--config", tmp_path / "c.toml", "--out", tmp_path / "m")


def test_wrong_requests_are_named(trained, tmp_path):
    out, wide = ("--out", tmp_path / "m"), save_config(tmp_path / "wide.toml", width=32)
    assert "has no labels" in refusal(ORDINARY, "--meter", "compiled", *out)
    assert "choose from ah-eat" in refusal(trained.data, "--arch", "gpt", *out)
    assert "keeps the model's architecture" in refusal(trained.data, "--from", trained.folder, "--arch", "mlp", *out)
    assert "keeps the model's shape" in refusal(trained.data, "--from", trained.folder, "--config", wide, *out)
    assert "keeps the model's features" in refusal(trained.data, "--from", trained.folder, "--features", "all", *out)
    if not torch.cuda.is_available():
        assert "CUDA cannot be used" in refusal(trained.data, "--device", "cuda", *out)


@pytest.mark.parametrize("command", [["train"], ["export"], ["evaluate", "x.csv"]])
def test_without_torch_it_says_what_to_install(command, monkeypatch):
    monkeypatch.setattr(exits, "find_spec", lambda name: None)
    result = nids(*command)
    assert result.exit_code == 2 and "pip install '.[train]'" in result.stderr


def test_the_help_names_every_architecture():
    words = nids("train", "--help").stdout.replace("-\n", "-").replace(" ", "")
    assert all(name in words for name in ARCHITECTURES)
