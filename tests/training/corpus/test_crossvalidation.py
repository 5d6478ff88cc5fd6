import json
from dataclasses import replace

import pytest

from nidscli.errors import NidsError
from nidscli.progress import no_progress
from nidscli.scoring.model import load_model
from nidscli.training.corpus import plan
from nidscli.training.corpus.crossvalidation import make_folds
from nidscli.training.request import Request
from tests.cli.scanning import nids
from tests.training.builders import quick, save_config
from tests.training.corpus.builders import corpus, save_manifest


def folds_of(captures, seed=0):
    return make_folds(captures, quick(seed=seed))


def sources(captures):
    return {capture.source for capture in captures}


def test_drawn_folds_hold_whole_sources():
    captures = corpus(11)
    folds = [sources(fold) for fold in folds_of(captures).values()]
    assert sorted(map(len, folds)) == [2, 2, 2, 2, 3] and set.union(*folds) == sources(captures)
    again, other = ([sources(fold) for fold in folds_of(captures[::-1], seed).values()] for seed in (0, 1))
    assert folds == again != other


def test_no_fold_trains_on_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "augmented_samples", lambda captures, *_: captures)
    request = Request(data=[str(save_manifest(tmp_path, 3))], out=tmp_path / "model")
    runs = {name: sources(run.train) for name, run in plan.CrossValidationPlan(request, no_progress).runs()}
    assert runs == {"": {"s0", "s1", "s2"}, "fold-1": {"s1", "s2"}, "fold-2": {"s0", "s2"}, "fold-3": {"s0", "s1"}}


def test_the_manifests_folds_are_kept_unless_they_cut_a_source_or_are_too_few():
    captures = corpus(4, fold=lambda net: 7 + net % 3)
    by_number = {number: sources(fold) for number, fold in folds_of(captures).items()}
    assert by_number == {7: {"s0", "s3"}, 8: {"s1"}, 9: {"s2"}}
    with pytest.raises(NidsError, match="must hold whole sources"):
        folds_of([replace(captures[0], fold=8), *captures[1:]])
    with pytest.raises(NidsError, match="at least 3"):
        folds_of(corpus(2))


def train(folder, sources, *options):
    config = save_config(folder / "quick.toml", augmented_samples=2, simulated=0.2, steps=80, eps=0)
    command = (save_manifest(folder, sources), "--config", config, "--out", folder / "model", "--no-trees")
    result = nids("train", *command, "--format", "json", *options)
    assert result.exit_code == 0 and not list(folder.glob("*.checkpoint")), result.stderr
    document = json.loads(result.stdout)
    return document, {table["title"]: {row[0]: row[1:] for row in table["rows"]} for table in document["tables"]}


def test_cross_validation_judges_every_capture_once_and_keeps_the_folds(tmp_path, no_export):
    document, tables = train(tmp_path, 3, "--cross-validate", "--keep-folds", tmp_path / "folds")
    assert tables["Cross-validation on left-out sources"]["Captures"][:3] == ["6 of 6", "6 of 6", "0 of 3"]
    assert list(tables["Cross-validation by source, with the rules"]) == ["s0", "s1", "s2", "all"]
    assert [source["name"] for source in document["data"]] == ["s0", "s1", "s2"]
    assert (
        len({load_model(tmp_path / "folds" / f"fold-{number}").read("weights.safetensors") for number in (1, 2, 3)})
        == 3
    )


def test_a_sealed_fold_is_never_opened_and_chosen_folds_alone_are_tested(tmp_path, no_export):
    manifest = save_manifest(tmp_path, 3)
    manifest.write_text(manifest.read_text() + "\nabsent.pcap,sealed,4,scan,*")
    config = save_config(tmp_path / "quick.toml", augmented_samples=1, simulated=0, steps=2, eps=0)
    command = ("train", manifest, "--config", config, "--out", tmp_path / "model", "--format", "json", "--folds")
    assert "no row is in fold 5" in nids(*command, 2, "--seal-fold", 5).stderr
    assert "folds are 1, 2 and 3" in nids(*command, 4, "--seal-fold", 4).stderr
    result = nids(*command, 2, "--seal-fold", 4, "--keep-folds", tmp_path / "kept", "--cache", tmp_path / "cache")
    document = json.loads(result.stdout)
    assert [source["name"] for source in document["data"]] == ["s0", "s2"]
    assert "without fold 2 and 4" in document["limits"][0] and len(list(tmp_path.glob("cache/read-*"))) == 9
    outcomes = [json.loads(line) for line in (tmp_path / "kept" / plan.OUTCOMES).read_text().splitlines()]
    assert {(outcome["fold"], outcome["source"]) for outcome in outcomes} == {(2, "s1")}


def test_a_source_split_tests_on_the_lowest_fold(tmp_path):
    document, tables = train(tmp_path, 6)
    assert document["split"]["method"] == "source" and list(tables["Test sources"]) == ["s0", "s3", "all"]
    assert tables["Test sources"]["all"][:3] == ["4 of 4", "4 of 4", "0 of 2"]
    assert "from_high_port" not in document["features"] and document["config"]["without"] == ["from_high_port"]
    assert not {"s0", "s3"} & {source["name"] for source in document["data"]}
