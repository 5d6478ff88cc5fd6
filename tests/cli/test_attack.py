import base64
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from nidscli import earlier_outputs
from nidscli.bundled import SAMPLES
from nidscli.cli.main import app
from nidscli.flows.table import BENIGN
from nidscli.flows.write import write_flows
from nidscli.scoring.card import Card
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import load_model, write_model
from nidscli.training.experiment import Run
from nidscli.training.saving import save_model
from tests.robustness.builders import traffic_table
from tests.robustness.networks import CLASSES, DECISION, graph_of, recipe_of, trained

TABLE = traffic_table()
QUICK = ("--steps", "2", "--restarts", "1")


def attack(*arguments):
    return CliRunner().invoke(app, ["attack", *map(str, arguments)])


def saved_as(path, table):
    with path.open("wb") as file:
        write_flows(table, file, "csv", {})
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attack") / "undefended"
    network, (inputs, graph) = trained(0), graph_of(TABLE)
    run = Run(recipe=recipe_of(**network.settings.model_dump()), inputs=inputs, classes=CLASSES, train=[graph])
    return save_model(folder, network, run, DECISION, Card()).folder


@pytest.fixture
def data(tmp_path):
    return saved_as(tmp_path / "flows.csv", TABLE)


def test_the_document_has_the_promised_fields_and_repeats_itself(model, data):
    result, again = (attack(data, "--model", model, "--eps", "0.5,0", "--eps", 3, "--format", "json") for _ in range(2))
    document = json.loads(result.stdout)
    assert result.exit_code == 0 and result.stdout == again.stdout
    assert document["schema_version"] and document["tool"] and set(document["model"]) == {"name", "sha256", "provider"}
    assert [point["eps"] for point in document["curve"]] == [0.5, 0, 3]
    assert document["curve"][0].items() <= document.items()
    assert set(document["clean"]) >= {"accuracy", "recall", "false_positive_rate"}
    assert document["asr"] == pytest.approx(1 - document["robust"]["accuracy"])
    assert document["robust"]["recall"] == pytest.approx(document["clean"]["recall"] * (1 - document["evasion_rate"]))
    assert document["evasion_rate_macro"] == pytest.approx(np.mean([document["by_class"][name] for name in CLASSES]))
    assert {point["change"] for point in document["traffic"]} == {
        "uneven waits",
        "padding",
        "jitter",
        "slowing",
        "spreading",
        "dilution",
    }
    assert document["features"][0]["share"] > 0


def test_the_gate_holds_every_eps_to_the_limit(model, data):
    passed = attack(data, "--model", model, "--eps", "0", "--max-evasion", 0, *QUICK)
    failed = attack(data, "--model", model, "--eps", "0,3", "--max-evasion", 0.1, *QUICK)
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    assert "Gate passed" in passed.stdout and "at eps 3 is above the limit" in failed.stdout
    assert failed.stdout.index("survive which tricks") < failed.stdout.index("FGSM") and "ASR: " in failed.stdout
    assert max(map(len, failed.stdout.splitlines())) <= 80


def test_a_model_that_detects_nothing_does_not_pass_the_gate(model, data, tmp_path):
    blind = shutil.copytree(model, tmp_path / "blind")
    saved = load_model(blind)
    description = saved.description.model_copy(update={"decision": Decision.plain(CLASSES, 1.0)})
    write_model(blind, description, {name: saved.read(name) for name in description.files})
    large = TABLE.take(TABLE.labels == BENIGN)
    saved_as(data, replace(large, labels=np.full(len(large), "scan", object)))
    result = attack(data, "--model", blind, "--max-evasion", 1, "--html", tmp_path / "report.html", *QUICK)
    assert result.exit_code == 1 and "detects no attack flow" in result.stdout


def test_without_labels_the_flagged_flows_are_attacked(model, tmp_path):
    data = saved_as(tmp_path / "plain.csv", replace(TABLE, labels=None))
    document = json.loads(attack(data, "--model", model, "--eps", 3, "--format", "json", *QUICK).stdout)
    assert not document["labelled"] and document["clean"]["false_positive_rate"] is None
    assert document["evasion_rate"] > 0.3 and document["traffic"]
    assert "Accuracy" not in attack(data, "--model", model, *QUICK).stdout


def test_the_page_has_plots_and_keeps_hostile_names_as_text(model, tmp_path):
    data = saved_as(tmp_path / "<img src=x>\x1b[2J.csv", TABLE)
    result = attack(data, "--model", model, "--eps", "0.05,1", "--html", tmp_path / "report.html", *QUICK)
    page = (tmp_path / "report.html").read_text()
    plots = [base64.b64decode(plot) for plot in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)]
    assert len(plots) == 7 and all(b"<svg" in plot for plot in plots)
    assert "<img src=x>" not in page and "\x1b" not in page + result.stdout


def test_a_capture_that_is_cut_short_gives_status_3(model, tmp_path):
    cut = tmp_path / "cut.pcap"
    cut.write_bytes((SAMPLES / "attacks.pcap").read_bytes()[:100_001])
    (tmp_path / "manifest.csv").write_text("file,class,attacker\ncut.pcap,scan,*\n")
    result = attack(tmp_path / "manifest.csv", "--model", model, *QUICK)
    assert result.exit_code == 3 and "cut.pcap" in result.stderr and "Within eps" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--eps", "-1"], "--eps takes numbers"),
        (["--eps", "0.05,nan"], "--eps takes numbers"),
        (["--eps", ""], "--eps takes numbers"),
        (["--max-evasion", "5"], "a rate from 0 to 1"),
        (["missing.csv"], "missing.csv"),
    ],
)
def test_wrong_usage_gets_one_line(model, arguments, cause):
    result = attack("--model", model, *arguments)
    assert result.exit_code == 2 and cause in result.stderr and len(result.stderr.splitlines()) == 1


def test_benign_data_alone_is_refused(model, tmp_path):
    result = attack(saved_as(tmp_path / "benign.csv", TABLE.take(TABLE.labels == BENIGN)), "--model", model)
    assert result.exit_code == 2 and "no flow is labelled as an attack" in result.stderr


def test_the_page_never_replaces_an_input(model, data):
    before = data.read_bytes()
    assert attack(data, "--model", model, "--html", data).exit_code == 2
    assert data.read_bytes() == before


def test_the_page_replaces_only_an_earlier_page(model, data, tmp_path):
    (page := tmp_path / "notes.html").write_text("<p>mine")
    command = (data, "--model", model, "--html", page, "--eps", 0, *QUICK)
    assert attack(*command).exit_code == 2 and page.read_text() == "<p>mine"
    assert attack(*command, "--force").exit_code == 0 and earlier_outputs.attack_page(page)


def test_a_large_eps_gets_more_past_the_default_model():
    result = attack("--eps", "0.05,3", "--format", "json", "--steps", 3, "--restarts", 1)
    small, large = json.loads(result.stdout)["curve"]
    assert "sample" in result.stderr
    assert small["evasion_rate"] < large["evasion_rate"] and large["unconstrained"]["evasion_rate"] > 0.9
