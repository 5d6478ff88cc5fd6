import json
from dataclasses import replace

import numpy as np
import pytest

from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.scoring.model import load_model
from nidscli.training import pipeline
from tests.cli.scanning import nids
from tests.flows.captures.builders import pcap
from tests.training.builders import save_config, save_table, table_of


@pytest.fixture
def adapt(trained, tmp_path):
    config = save_config(tmp_path / "site.toml", steps=60, rehearsal_samples=20)
    options = ("--from", trained.folder, "--out", tmp_path / "site", "--config", config, "--format", "json")
    return lambda *arguments: nids("train", *options, "--no-trees", *arguments)


def ordinary(path, seed):
    """Traffic of a site where what the parent calls brute force is ordinary."""
    table = table_of(seed=seed)
    return save_table(path, replace(table.take(table.labels != "scan"), labels=None))


def found(path, model):
    document = json.loads(nids("scan", path, "--model", model, "--format", "json").stdout)
    return [finding["class"] for finding in document["findings"]]


def rows_of(document):
    return {
        row[0]: row[1:] for table in document["tables"] if "simulated" not in table["title"] for row in table["rows"]
    }


def test_ordinary_traffic_alone_ends_its_false_alarms_and_the_result_says_so(adapt, trained, tmp_path):
    (week := tmp_path / "week").mkdir()
    ordinary(week / "monday.csv", 1)
    (week / "tuesday.pcap").write_bytes(b"\xd4\xc3\xb2\xa1")
    friday, today = ordinary(tmp_path / "friday.csv", 2), ordinary(tmp_path / "today.csv", 3)
    result = adapt("--benign", week, "--benign", friday, "--test", trained.data)
    assert result.exit_code == 3 and "tuesday.pcap" in result.stderr and "sample" not in result.stderr
    document = json.loads(result.stdout)
    before, now, flows_before, flows_now, removed = rows_of(document)["bruteforce"]
    assert int(before) > 0 and int(flows_before) > 100 and now == flows_now == "0" and removed == "100%"
    assert "friday.csv is now taken as benign" in document["limits"][0] and "tuesday.pcap" in str(document["limits"])
    assert document["test"]["flows"] == 600 and document["data"][0]["name"] == "week and friday.csv"
    assert document["test"]["fine"]["by_class"]["scan"]["recall"] > 0.9
    assert "bruteforce" in found(today, trained.folder) and found(today, tmp_path / "site") == []
    site, parent = (load_model(folder).description for folder in (tmp_path / "site", trained.folder))
    assert site.decision == parent.decision and site.typical_benign == parent.typical_benign


def test_labels_that_a_split_holds_back_are_learned_and_a_stopped_run_resumes(adapt, no_export, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    table = table_of(seed=1)
    labels, late = np.full(len(table), UNKNOWN, object), np.arange(len(table)) >= 390
    labels[(table.labels == BENIGN) & (np.arange(len(table)) < 100)] = BENIGN
    labels[late] = "theft"
    table = replace(table, labels=labels).with_columns(dst2src_bytes=table["dst2src_bytes"] + late * 10**9)
    arguments = (save_table(tmp_path / "few.csv", table), "--benign", ordinary(tmp_path / "week.csv", 2))
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "save_model", interrupt)
        assert adapt(*arguments).exit_code == 130 and not (tmp_path / "site").exists()
    assert "--resume" in adapt(*arguments).stderr
    document = json.loads(adapt(*arguments, "--resume").stdout)
    assert document["classes"][-1] == "theft" and "theft" not in document["split"]["train"]
    flows, _, now = rows_of(document)["theft"]
    assert flows == now == "10" and not list(tmp_path.glob("*.checkpoint"))
    assert not any("never trained on" in limit for limit in document["limits"])


def test_wrong_requests_are_named(adapt, tmp_path):
    week = ordinary(tmp_path / "week.csv", 1)
    (tmp_path / "empty.pcap").write_bytes(pcap([]))
    refusals = {
        "add --from": nids("train", "--benign", week, "--out", tmp_path / "site"),
        "holds no flows": adapt("--benign", tmp_path / "empty.pcap", "--meter", "compiled", "--quiet"),
        "none was given": adapt("--benign", week, "--split", "time"),
        "holds the input": adapt("--benign", week, "--out", tmp_path, "--force"),
        "nothing.pcap": adapt("--benign", tmp_path / "nothing.pcap"),
    }
    for message, result in refusals.items():
        assert result.exit_code == 2 and message in result.stderr and len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "site").exists()
