import json

import pytest

from nidscli import bundled
from nidscli.files import read_toml
from nidscli.scoring.migration import RENAMED_SETTINGS
from nidscli.scoring.model import load_model, shipped_names
from nidscli.training import settings
from nidscli.training.presets import corpus_recipe
from nidscli.training.saving import saved_recipe
from nidscli.training.settings import SETTINGS, Recipe, merge_settings


def test_each_layer_overrides_the_one_before():
    rates = [Recipe.of({}), merge_settings({}), corpus_recipe({}), corpus_recipe({"learning_rate": 0.5})]
    assert [recipe.optimiser.learning_rate for recipe in rates] == [5e-3, 1e-2, 8e-3, 0.5]


def test_a_chosen_value_holds_even_if_it_equals_a_default():
    for name, value in merge_settings({}).flat().items():
        assert name == "without" or corpus_recipe({name: value}).flat()[name] == value
    assert corpus_recipe({}).adversarial.eps == 0 and corpus_recipe({"eps": 0.05}).adversarial.eps == 0.05


@pytest.mark.parametrize("without", [[], ["location"]])
def test_a_corpus_never_shows_the_clients_port(without):
    assert corpus_recipe({"without": without}).network.without == ("from_high_port", *without)


def test_no_name_is_in_two_groups_and_no_old_name_is_used_again():
    assert len(SETTINGS) == sum(len(group.model_fields) for group in settings._GROUPS.values())
    assert set(RENAMED_SETTINGS.values()) <= set(SETTINGS) and not set(RENAMED_SETTINGS) & set(SETTINGS)


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_recipe_shows_all_that_made_its_model(name):
    recorded = load_model(name).description.config
    shown = {key: value for key, value in recorded.items() if value is not None}  # TOML has no null
    assert read_toml(bundled.MODELS / name / "recipe.toml") == shown


def test_a_model_of_the_first_release_keeps_every_setting(request):
    folder = request.config.rootpath / "tests/compatibility/format-1/model"
    stored, now = json.loads((folder / "model.json").read_text())["config"], saved_recipe(load_model(folder)).flat()
    assert "average" in stored and {old: now[RENAMED_SETTINGS.get(old, old)] for old in stored} == stored
