import csv
import json

import pytest

from tests.cli.scanning import ATTACKS, document_of, nids, scanner
from tests.flows.captures.builders import CLIENT, SECOND, pcap, udp


def lookups(name):
    question = b"".join(bytes([len(label)]) + label for label in name.split(b".")) + b"\0\0\1\0\1"
    return pcap(
        [(n * 60 * SECOND, udp(5000 + n, 53, bytes([0, n, 1, 0, 0, 1]) + bytes(6) + question)) for n in range(30)]
    )


def test_by_score_it_shows_the_scans_findings_without_one_crowding_out_the_rest(rule_model):
    result = nids("hunt", ATTACKS, "--model", rule_model, "--format", "json", "--top", 40)
    found = json.loads(result.stdout)["conversations"]
    assert result.exit_code == 0
    assert [one["score"] for one in found] == sorted((one["score"] for one in found), reverse=True)
    expected = {finding["id"] for finding in document_of(scanner(rule_model), ATTACKS)["findings"] if finding["flows"]}
    assert {one["finding"] for one in found} - {None} == expected


def test_a_hosts_history_has_its_findings(rule_model):
    finding = document_of(scanner(rule_model), ATTACKS)["findings"][0]
    result = nids("hosts", ATTACKS, "--model", rule_model, "--host", finding["affected_hosts"][0])
    assert (result.exit_code, finding["id"] in result.stdout) == (0, True)


@pytest.mark.parametrize(
    "command", [("hunt", "--by", "beacon"), ("hosts", "--host", CLIENT)], ids=lambda words: words[0]
)
def test_hostile_names_stay_text(tmp_path, rule_model, command):
    (capture := tmp_path / "capture").write_bytes(lookups(b"=cmd|x[bold]\x1b[2J.zq-evil.net"))
    table, rows = (nids(*command, capture, "--model", rule_model, "--format", form).stdout for form in ("table", "csv"))
    assert ("[bold]" in table, "\x1b" in table + rows) == (True, False)
    cells = [cell for row in csv.reader(rows.splitlines()) for cell in row]
    assert any(cell.startswith("'=cmd") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize("command", [("hunt", "--by", "rarity"), ("hosts",)], ids=lambda words: words[0])
def test_exit_statuses(tmp_path, command):
    (cut := tmp_path / "cut").write_bytes(lookups(b"a.example")[:-5])
    result = nids(*command, cut)
    assert (result.exit_code, result.stdout.startswith("INCOMPLETE"), "cut short" in result.stderr) == (3, True, True)
    assert json.loads(nids(*command, cut, "--format", "json").stdout)["complete"] is False
    (empty := tmp_path / "empty").write_bytes(pcap([]))
    assert [nids(*command, empty, "--format", form).exit_code for form in ("table", "json", "csv")] == [0] * 3
    assert nids(*command, cut, "--host", "nobody").exit_code == 2
