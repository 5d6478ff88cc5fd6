import json
import shutil

import pytest

from nidscli import bundled
from nidscli.errors import ModelError
from nidscli.scoring.model import DESCRIPTION, NETWORK, WEIGHTS, load_model, write_model
from nidscli.scoring.scorer import Scorer
from nidscli.training.saving import load_network


def edit(change):
    def damage(folder):
        fields = json.loads((folder / DESCRIPTION).read_text())
        change(fields)
        (folder / DESCRIPTION).write_text(json.dumps(fields))

    return damage


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:200])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such model"),
        (lambda folder: (folder / DESCRIPTION).unlink(), "not a nids model"),
        (lambda folder: (folder / DESCRIPTION).write_text('{"layers": []}'), "not a nids model"),
        (lambda folder: (folder / DESCRIPTION).write_text("[" * 100_000), "not JSON"),
        (cut(DESCRIPTION), "not JSON"),
        (cut(NETWORK), "network.onnx is not the file that was saved"),
        (cut(WEIGHTS), "weights.safetensors is not the file that was saved"),
        (lambda folder: (folder / NETWORK).unlink(), "cannot be read"),
        (lambda folder: write_model(folder, load_model(folder).description, {NETWORK: b"junk"}), "cannot be run"),
        (edit(lambda fields: fields.update(format_version=2, classes=None)), "has format 2.*newer release"),
        (edit(lambda fields: fields["inputs"]["context"].append("moon_phase")), "moon_phase.*newer release"),
        (edit(lambda fields: fields.pop("scaler")), "damaged.*scaler"),
        (edit(lambda fields: fields["scaler"]["mean"].pop()), "damaged.*scaler"),
        (edit(lambda fields: fields["decision"]["thresholds"].clear()), "damaged.*threshold"),
        (edit(lambda fields: fields["classes"].pop()), "number of classes"),
        (edit(lambda fields: fields["config"].update(width=32)), "does not fit"),
    ],
)
def test_a_bad_model_gets_one_line_that_names_it(model_copy, damage, message):
    damage(model_copy)
    with pytest.raises(ModelError, match=message) as error:
        Scorer(load_model(model_copy))
        load_network(load_model(model_copy))
    assert str(error.value).startswith(str(model_copy)) and "\n" not in str(error.value)


def test_a_folder_cannot_take_a_shipped_models_name(trained, model_copy, monkeypatch):
    monkeypatch.setattr(bundled, "MODELS", trained.folder.parent)
    monkeypatch.chdir(model_copy.parent)
    model_copy.rename("tiny")
    assert load_model("tiny").folder == trained.folder
    assert load_model("./tiny").folder.resolve() == model_copy.parent / "tiny"
