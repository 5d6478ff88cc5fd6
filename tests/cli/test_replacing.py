"""An option replaces its own earlier output, and nothing else."""

import shutil

import pytest

from nidscli import earlier_outputs
from tests.cli.scanning import ATTACKS, nids, scanner

WRITTEN = {
    earlier_outputs.scan_report: ["report.txt", "report.json", "report.jsonl", "report.csv", "eve"],
    earlier_outputs.scan_page: ["page.html"],
    earlier_outputs.scored_flow_table: ["scored.csv", "scored.jsonl", "scored.parquet"],
    earlier_outputs.flow_table: ["flows.csv", "flows.jsonl", "flows.parquet"],
    earlier_outputs.evidence: ["manifest.json", "packets.pcapng"],
}


@pytest.fixture(scope="module")
def written(rule_model, tmp_path_factory):
    folder, scan = tmp_path_factory.mktemp("written"), scanner(rule_model)
    for suffix in ("csv", "jsonl", "parquet"):
        nids("flows", ATTACKS, "--meter", "compiled", "--output", folder / f"flows.{suffix}")
    for report, table in (("txt", "csv"), ("json", "jsonl"), ("jsonl", "parquet"), ("csv", "csv")):
        scan(folder / "flows.parquet", "-o", folder / f"report.{report}", "--flows", folder / f"scored.{table}")
    scan(ATTACKS, "-o", folder / "eve", "--format", "eve", "--html", folder / "page.html", "--evidence", folder)
    shutil.copy(next(folder.glob("*.pcapng")), folder / "packets.pcapng")
    (folder / "sensor").write_text((folder / "eve").read_text() + '{"timestamp": "2026", "event_type": "flow"}\n')
    shutil.copy(ATTACKS, folder / "capture")
    return folder


@pytest.mark.parametrize("is_earlier", WRITTEN)
def test_each_output_is_told_from_all_the_others(written, is_earlier):
    def known(name):
        try:
            return is_earlier(written / name)
        except ValueError:
            return False

    names = [*(name for some in WRITTEN.values() for name in some), "sensor", "capture"]
    assert list(filter(known, names)) == WRITTEN[is_earlier]


@pytest.mark.parametrize("option", ["--html", "--flows", "--output"])
def test_a_glob_after_an_option_destroys_nothing(rule_model, written, tmp_path, option):
    days = [shutil.copy(written / "flows.csv", tmp_path / f"day{number}.csv") for number in (1, 2)]
    result = scanner(rule_model)(option, *days)
    assert result.exit_code == 2 and "add --force" in result.stderr
    assert days[0].read_bytes() == days[1].read_bytes()
    assert scanner(rule_model)(option, *days, "--force").exit_code == 1
    assert scanner(rule_model)(option, days[1], days[1], "--force").exit_code == 2


def test_a_manifest_of_the_users_own_stays_and_evidence_is_as_private_as_its_capture(rule_model, tmp_path):
    (manifest := tmp_path / "manifest.json").write_text('{"case": 7}')
    (capture := shutil.copy(ATTACKS, tmp_path / "capture")).chmod(0o600)
    assert scanner(rule_model)(capture, "--evidence", tmp_path).exit_code == 2
    assert manifest.read_text() == '{"case": 7}'
    assert scanner(rule_model)(capture, "--evidence", tmp_path, "--force").exit_code == 1
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
