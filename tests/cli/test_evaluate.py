import json
from dataclasses import replace

import numpy as np

from nidscli import earlier_outputs
from tests.cli.scanning import ATTACKS, nids
from tests.training.builders import save_table, table_of

HOSTILE = "<img src=x>$\\frac$"


def test_it_gives_coarse_and_fine_figures_and_warns_of_training_data(trained):
    document = json.loads(nids("evaluate", trained.data, "--model", trained.folder, "--format", "json").stdout)
    assert document["model"]["sha256"] == trained.document["model"]["sha256"]
    assert document["coarse"]["roc_auc"] > 0.99 and document["fine"]["accuracy"] > 0.95
    assert sum(row["flows"] for row in document["fine"]["by_class"].values()) == document["flows"] == 600
    assert "was trained on" in document["notes"][0]


def test_the_page_has_every_plot_and_a_strange_class_is_an_attack(trained, tmp_path):
    table = table_of(90, seed=4)
    data = save_table(
        tmp_path / "t.csv", replace(table, labels=np.where(table.labels == "scan", HOSTILE, table.labels))
    )
    result = nids("evaluate", data, "--model", trained.folder, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert result.exit_code == 0 and "has no class for" in result.stdout and "majority class" in result.stdout
    assert all(title in page for title in ("Confusion", "t-SNE", "ROC curve", "Precision-recall", "Training curves"))
    assert page.count("<img ") == 6
    assert earlier_outputs.evaluation_page(tmp_path / "page.html")


def test_a_capture_that_is_cut_short_gives_status_3(trained, tmp_path):
    (tmp_path / "cut.pcap").write_bytes(ATTACKS.read_bytes()[:20_001])
    (tmp_path / "manifest.csv").write_text("file,class\ncut.pcap,benign\n")
    result = nids("evaluate", tmp_path / "manifest.csv", "--model", trained.folder, "--format", "json")
    assert result.exit_code == 3 and json.loads(result.stdout)["coarse"]["recall"] is None
    assert (
        nids(
            "evaluate", tmp_path / "manifest.csv", "--model", trained.folder, "--html", tmp_path / "cut.pcap"
        ).exit_code
        == 2
    )


def test_the_page_does_not_replace_the_first_file_of_a_glob(trained, tmp_path):
    first = save_table(tmp_path / "day1.csv", table_of(20))
    before, result = first.read_bytes(), nids("evaluate", "--html", first, trained.data, "--model", trained.folder)
    assert result.exit_code == 2 and "--force" in result.stderr and first.read_bytes() == before
