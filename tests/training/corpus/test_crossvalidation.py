import json
from dataclasses import replace

import pytest

from nidscli.errors import NidsError
from nidscli.progress import no_progress
from nidscli.scoring.model import load_model
from nidscli.training.corpus import crossvalidation
from nidscli.training.corpus.crossvalidation import make_folds, training_graphs
from tests.cli.scanning import nids
from tests.training.builders import quick, save_config
from tests.training.corpus.builders import CLASSES, corpus, save_manifest


@pytest.fixture
def folds_of(monkeypatch):
    """Each fold's graphs are the captures that they would be composed from."""
    monkeypatch.setattr(crossvalidation, "compose", lambda captures, *_: list(captures))
    return lambda captures, seed=0: make_folds(captures, CLASSES, quick(seed=seed), no_progress)


def sources(captures):
    return {capture.source for capture in captures}


def test_drawn_folds_hold_whole_sources_and_never_train_on_themselves(folds_of):
    captures = corpus(11)
    folds = folds_of(captures)
    assert sorted(len(sources(fold.captures)) for fold in folds) == [2, 2, 2, 2, 3]
    for fold in folds:
        assert sources(training_graphs(folds, fold)) == sources(captures) - sources(fold.captures)
    again, other = ([sources(fold.captures) for fold in folds_of(captures[::-1], seed)] for seed in (0, 1))
    assert [sources(fold.captures) for fold in folds] == again != other


def test_the_manifests_folds_are_kept_unless_they_cut_a_source_or_are_too_few(folds_of):
    captures = corpus(4, fold=lambda net: 7 + net % 3)
    by_number = {fold.number: sources(fold.captures) for fold in folds_of(captures)}
    assert by_number == {7: {"s0", "s3"}, 8: {"s1"}, 9: {"s2"}}
    with pytest.raises(NidsError, match="must hold whole sources"):
        folds_of([replace(captures[0], fold=8), *captures[1:]])
    with pytest.raises(NidsError, match="at least 3"):
        folds_of(corpus(2))


def train(folder, sources, *options):
    config = save_config(folder / "quick.toml", scenes=2, simulated=0.2, steps=80, eps=0)
    command = (save_manifest(folder, sources), "--config", config, "--out", folder / "model", "--no-trees")
    result = nids("train", *command, "--format", "json", *options)
    assert result.exit_code == 0 and not list(folder.glob("*.checkpoint")), result.stderr
    document = json.loads(result.stdout)
    return document, {table["title"]: {row[0]: row[1:] for row in table["rows"]} for table in document["tables"]}


def test_cross_validation_judges_every_capture_once_and_keeps_the_folds(tmp_path, no_export):
    document, tables = train(tmp_path, 3, "--cross-validate", "--keep-folds", tmp_path / "folds")
    assert tables["Cross-validation on left-out sources"]["Captures"][:3] == ["6 of 6", "6 of 6", "0 of 3"]
    assert list(tables["Cross-validation by source"]) == ["s0", "s1", "s2", "all"]
    assert [source["name"] for source in document["data"]] == ["s0", "s1", "s2"]
    assert (
        len({load_model(tmp_path / "folds" / f"fold-{number}").read("weights.safetensors") for number in (1, 2, 3)})
        == 3
    )


def test_a_source_split_tests_on_the_lowest_fold(tmp_path):
    document, tables = train(tmp_path, 6)
    assert document["split"]["method"] == "source" and list(tables["Test sources"]) == ["s0", "s3", "all"]
    assert tables["Test sources"]["all"][:3] == ["4 of 4", "4 of 4", "0 of 2"]
    assert not {"s0", "s3"} & {source["name"] for source in document["data"]}
