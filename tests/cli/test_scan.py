import csv
import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest

from nidscli.flows.captures.evidence import write_evidence
from tests.cli.scanning import ATTACKS, NIDS, ORDINARY, document_of, nids, scanner
from tests.findings.builders import tshark
from tests.flows.captures.builders import SERVER, pcap, write
from tests.protocols.builders import Connection, request, response


@pytest.fixture(scope="module")
def scan(rule_model):
    return scanner(rule_model)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The labelled sample as a flow table, which is quicker to scan."""
    path = tmp_path_factory.mktemp("log") / "attacks.csv"
    assert nids("flows", ATTACKS, "--output", path).exit_code == 0
    return path


def cut_short(capture, folder):
    (path := folder / "cut.pcap").write_bytes(capture.read_bytes()[:-30])
    return path


def classes(document):
    return [finding["class"] for finding in document["findings"]]


def test_ordinary_traffic_exits_with_0(scan):
    scan(ORDINARY)  # the first scan on a machine says that it compiles
    result = scan(ORDINARY)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith("No findings in 307 flows. All input was read. ")
    assert "The model looked for scans, floods and tunnels." in " ".join(result.stdout.split())


def test_the_document_tells_who_did_what(scan):
    document = document_of(scan, ATTACKS)
    found = {finding["class"]: finding for finding in document["findings"]}
    flood, tunnel, port_scan = found["ddos"], found["tunnel"], found["scan"]
    assert classes(document) == ["tunnel", "bruteforce", "ddos", "scan"] and found["bruteforce"]["basis"] == "protocol"
    assert (flood["targets"], flood["flows"], flood["source_count"]) == (["192.168.10.80"], 2000, 1982)
    assert (port_scan["sources"], port_scan["targets"]) == (["192.168.10.23"], ["192.168.10.5"])
    assert port_scan["reasons"] == ["It found 22/tcp, 139/tcp and 445/tcp open.", "99% of the flows got a refusal."]
    assert tunnel["top_edges"][0]["server_name"].endswith(".t.example.net")
    assert document["inputs"][0]["sha256"] == hashlib.sha256(ATTACKS.read_bytes()).hexdigest()
    assert sum(document["activity"]["attack_flows"]) == document["summary"]["attack_flows"] == 3288


@pytest.mark.parametrize(("level", "status"), [("low", 1), ("high", 1), ("critical", 0), ("never", 0)])
def test_fail_on(scan, log, level, status):
    assert scan(log, "--fail-on", level).exit_code == status


@pytest.mark.parametrize("output_format", ["table", "json", "jsonl", "eve", "csv"])
def test_a_cut_capture_is_never_called_clean(scan, tmp_path, output_format):
    result = scan(cut_short(ORDINARY, tmp_path), "--format", output_format, "--fail-on", "never", "--quiet")
    assert result.exit_code == 3
    assert "incomplete" in result.output.lower() and "All input was read" not in result.output


def test_one_bad_file_makes_a_scan_incomplete_and_findings_come_first(scan, log):
    assert scan(ORDINARY, "missing.pcap").exit_code == 3
    result = scan(log, "missing.pcap", "--format", "json")
    assert result.exit_code == 1 and not json.loads(result.stdout)["summary"]["complete"]


@pytest.mark.parametrize("content", [None, b"", b"Dear all,\nsee you on Monday.\n", bytes(range(256)) * 9])
def test_unreadable_input_gets_one_line(scan, tmp_path, content):
    path = tmp_path / "odd\n\x1b[2J.pcap"
    if content is not None:
        path.write_bytes(content)
    result = scan(path, "--quiet")  # or else a first run also says that it compiles
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"nids: {tmp_path}/odd\\n\\x1b[2J.pcap: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--threshold", "nan"], "from 0 to 1"),
        (["--since", "yesterday"], "neither a time"),
        (["--since", "2026-03-03", "--until", "2026-03-02"], "earlier than"),
        (["--home-net", "10.0.0"], "--home-net: '10.0.0'"),
        (["--flows", "flows.xlsx"], "must end in"),
        (["--flows", "-"], "only one output"),
        (["--output", ORDINARY], "among the inputs"),
        (["--allow", "missing.toml"], "missing.toml: no such file"),
        (["--model", "missing"], "no such model"),
    ],
)
def test_wrong_usage_gets_one_line(scan, arguments, message):
    result = scan(ORDINARY, *arguments)
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1


def test_an_unexpected_exception_is_status_2_and_not_findings(scan, monkeypatch):
    def fail(*_, **__):
        raise EOFError("oops")

    monkeypatch.setattr("nidscli.findings.pipeline.measure_segments", fail)
    plain, debugged = scan(ORDINARY), scan(ORDINARY, "--debug")
    assert (plain.exit_code, plain.stderr) == (2, "nids: unexpected EOFError: oops (--debug shows where)\n")
    assert debugged.exit_code == 2 and "Traceback" in debugged.stderr


def test_top_shortens_the_list_and_nothing_else(scan, log):
    whole, top = document_of(scan, log), document_of(scan, log, "--top", 1)
    assert top == whole | {"findings": whole["findings"][:1]}
    assert "2 more findings" in scan(log, "--top", 1).stdout


def test_a_period_chooses_the_flows(scan, log):
    document = document_of(scan, log, "--since", "2026-03-02 10:16+01:00", "--until", 1_772_443_200)
    assert classes(document) == ["tunnel"] and document["findings"][0]["first_seen"] >= "2026-03-02T09:15:59"
    assert document["summary"]["flows"] + document["summary"]["flows_outside_period"] == 3652
    assert scan(log, "--since", "2030-01-01").stdout.startswith("Nothing to judge")


def test_threshold_and_home_net(scan, log):
    assert scan(ORDINARY, "--threshold", 0).exit_code == 1
    document = document_of(scan, log, "--home-net", "203.0.113.0/24,2001:db8::/32")
    assert [finding["affected_hosts"] for finding in document["findings"]] == [[], [], []]  # a resolver is no victim
    document = document_of(scan, log, "--home-net", "192.168.10.80")
    assert [finding["affected_hosts"] for finding in document["findings"]] == [["192.168.10.80"], [], []]


def test_the_report_counts_what_the_allow_list_hid(scan, log, tmp_path):
    (rules := tmp_path / "allow.toml").write_text('[[allow]]\nnetwork = "192.168.10.0/24"\nreason = "An exercise"')
    result = scan(log, "--allow", rules)
    assert result.exit_code == 0
    assert "The allow-list hid 3 findings" in result.stdout and "3 findings, 3,240 flows: An exercise" in result.stdout


def test_a_flow_is_labelled_attack_exactly_when_it_is_in_a_finding(scan, log, tmp_path):
    document = document_of(scan, log, "--flows", tmp_path / "scored.csv")
    flows, plain = (list(csv.DictReader(io.StringIO(path.read_text()))) for path in (tmp_path / "scored.csv", log))
    expected = {("attack", one["class"], one["id"]): one["flows"] for one in document["findings"]}
    counts = Counter((flow["label"], flow["attack_class"], flow["finding"]) for flow in flows)
    assert counts == expected | {("benign", "", ""): 412}
    assert all(before.items() <= after.items() for before, after in zip(plain, flows, strict=True))


def test_the_outputs_name_chooses_its_format(scan, log, tmp_path):
    result = scan(log, "--output", tmp_path / "report.json")
    assert result.stdout == "" and result.stderr.startswith("3 findings")
    assert json.loads((tmp_path / "report.json").read_text()) == document_of(scan, log)


def test_a_file_name_need_not_be_text(scan, tmp_path):
    shutil.copy(ORDINARY, path := tmp_path / os.fsdecode(b"caf\xe9.pcap"))
    document = document_of(scan, path, "--html", tmp_path / "report.html")
    assert document["inputs"][0]["path"].endswith("caf\\udce9.pcap")


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_the_evidence_is_what_the_filter_selects(rule_model, tmp_path):
    command = [*NIDS, "scan", "-", "--model", rule_model, "--evidence", tmp_path, "--format", "json"]
    document = json.loads(subprocess.run(command, input=ATTACKS.read_bytes(), capture_output=True).stdout)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["inputs"] == document["inputs"]
    assert document["findings"] == document_of(scanner(rule_model), ATTACKS)["findings"]  # the names too
    for finding, entry in zip(document["findings"], manifest["files"], strict=True):
        evidence = tmp_path / f"{finding['id']}.pcapng"
        assert entry["sha256"] == hashlib.sha256(evidence.read_bytes()).hexdigest()
        assert entry["packets"] == finding["packets"]
        assert finding["filter_exact"] and tshark(evidence) == tshark(ATTACKS, finding["filter"])


def test_a_log_has_no_evidence_and_says_so(scan, log, tmp_path):
    result = scan(log, "--evidence", tmp_path, "--quiet")
    assert result.exit_code == 1 and "no evidence for 3 findings" in result.stderr


def test_a_table_without_addresses_or_times_is_scanned_with_its_limits(scan, shared):
    table = next((shared / "datasets/nsl-kdd").glob("*Test*"))
    document = document_of(scan, table, "--threshold", 0, "--top", 2)
    assert len(document["summary"]["limits"]) == 3 and document["activity"] is None
    assert "no times" in scan(table, "--since", "2020-01-01").stderr


def test_a_capture_that_changes_before_its_evidence_is_written_gives_none(scan, tmp_path, monkeypatch):
    def short(captures, table, groups, *rest):
        return write_evidence(captures, table, np.where(np.arange(len(groups)) % 9, groups, -1), *rest)

    monkeypatch.setattr("nidscli.findings.evidence.write_evidence", short)
    result = scan(ATTACKS, "--evidence", tmp_path)
    assert result.exit_code == 2 and "where the scan counted" in result.stderr and not list(tmp_path.iterdir())


def test_times_without_a_zone_are_not_called_utc(scan, tmp_path):
    (path := tmp_path / "flows.binetflow").write_text(
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,sTos,dTos,TotPkts,TotBytes,SrcBytes\n"
        "2026/07/01 12:00:00.000000,1.0,udp,10.0.0.1,5000,  <->,10.0.0.2,53,CON,0,0,2,200,80\n"
    )
    unknown, given = scan(path).stdout, scan(path, "--timezone", "Europe/Berlin").stdout
    assert "12:00:00 (zone unknown)" in unknown and "UTC" not in unknown and "--timezone" in unknown
    assert "10:00:00 UTC" in given and "zone" not in given.replace(tmp_path.name, "").replace("without_a_zone", "")


def test_the_report_counts_the_duplicates_that_were_dropped(scan, tmp_path):
    copies = [shutil.copy(ORDINARY, tmp_path / name) for name in "ab"]
    document = document_of(scan, *copies)
    assert document["summary"]["flows"] == document_of(scan, ORDINARY)["summary"]["flows"]
    assert any(one["duplicates"] or one["aside"] for one in document["inputs"])


def test_a_listed_address_is_a_finding_with_the_hash_of_what_came_from_it(scan, tmp_path):
    program = b"MZ" + bytes(range(256)) * 30
    replies = response(body=gzip.compress(program), content_encoding="gzip"), response(body=program + b"!")
    packets = Connection().talk(request("/a"), replies[0], request("/b"), replies[1])
    (capture,) = write(tmp_path, pcap(packets.packets))
    (listed := tmp_path / "ioc.txt").write_text(SERVER)
    (finding,) = document_of(scan, capture, "--ioc", listed)["findings"]
    assert finding["basis"] == "ioc"
    assert finding["indicators"]["sha256"] == [hashlib.sha256(one).hexdigest() for one in (program, program + b"!")]
