"""`nids scan --case`, and a case as the input of other commands."""

import base64
import json
import shutil
import stat

import pandas as pd
import pytest

from nidscli.features.extraction import protocol_features
from samples.intrusion import port_scan
from samples.wire import Connection, Wire
from tests.case.builders import add, cut, files_in, gist, read, rows, scan
from tests.cli.scanning import ATTACKS, ORDINARY, nids
from tests.findings.rule_model import write_rule_model
from tests.protocols.builders import request, response

DAY = 86_400


def told(document):
    return [(finding["id"], finding["severity"]) for finding in document["findings"]]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The labelled sample, added in pieces and out of order: the case, the pieces, and what each add gave."""
    folder = tmp_path_factory.mktemp("filled")
    pieces = cut(ATTACKS, folder, 7)
    return folder / "case", pieces, [scan(pieces[at], "--case", folder / "case") for at in (2, 5, 3, 1, 6, 0, 4)]


def test_the_findings_are_those_of_one_scan(filled):
    (status, held), (_, whole) = scan(filled[0]), scan(ATTACKS)
    assert status == 1 and gist(held) == gist(whole) and len(held["inputs"]) == 7
    for ours, theirs in zip(held["findings"], whole["findings"], strict=True):
        assert [ours[name] for name in ("confidence", "files", "filter")] == [
            theirs[name] for name in ("confidence", "files", "filter")
        ]


def test_each_is_told_once_and_again_only_if_it_gets_worse(filled):
    reports = [one for _, document in filled[2] for one in told(document)]
    assert len(set(reports)) == len(reports) and dict(reports) == dict(told(scan(filled[0])[1]))
    assert [severity for name, severity in reports if name.startswith("bruteforce")] == ["high", "critical"]
    assert [status for status, _ in filled[2]] == [int(bool(document["findings"])) for _, document in filled[2]]


def test_adding_a_file_again_changes_nothing(filled, tmp_path):
    case, pieces, _ = filled
    before = files_in(case)
    status, document = scan(pieces[3], shutil.copy(pieces[4], tmp_path), "--case", case)
    assert (status, document["findings"]) == (0, []) and files_in(case) == before
    assert "No new findings" in document["summary"]["verdict"] and "5 earlier" in document["summary"]["verdict"]


def test_other_commands_read_a_case(filled):
    case = filled[0]
    assert rows("flows", case) == rows("flows", ATTACKS, "--meter", "compiled")
    assert rows("events", case, "--type", "file") == rows("events", ATTACKS, "--type", "file")
    for command, part in (("hosts", "hosts"), ("hunt", "total")):
        ours, theirs = (json.loads(nids(command, path, "--format", "json").stdout) for path in (case, ATTACKS))
        assert ours[part] == theirs[part]
    assert "is read by itself" in nids("flows", case, ATTACKS).stderr
    assert "it is a case" in nids("flows", case.parent).stderr


def test_pandas_opens_it(filled):
    flows, lookups = pd.read_parquet(filled[0] / "flows"), pd.read_parquet(filled[0] / "events/dns")
    assert len(flows) == len(read(ATTACKS).table) and "192.168.10.5" in set(flows.src_ip)
    assert len(lookups) == len(rows("events", ATTACKS, "--type", "dns")) and lookups.community_id.notna().all()


def test_evidence_is_from_the_captures_that_are_still_there(rule_model, tmp_path):
    pieces, case = cut(ATTACKS, tmp_path, 2), tmp_path / "case"
    add(case, *pieces)

    def packets(*arguments):
        result = nids("scan", *arguments, "--model", rule_model, "--evidence", tmp_path / "evidence", "-o", "/dev/null")
        manifest = json.loads((tmp_path / "evidence/manifest.json").read_text())
        return [file["packets"] for file in manifest["files"]], "no longer at hand" in result.stderr

    every = packets(ATTACKS)
    assert packets(case) == every
    moved = pieces[1].rename(tmp_path / "moved.pcap")
    some, is_said = packets(case)
    assert is_said and 0 < sum(some) < sum(every[0])
    assert "no longer at hand" in scan(case, "--model", rule_model)[1]["inputs"][1]["notes"][-1]
    add(case, moved)
    assert packets(case) == every


def test_another_model_rescores_it(rule_model, tmp_path):
    _, first = scan(ATTACKS, "--case", case := tmp_path / "case", "--model", rule_model)
    status, second = scan(case, "--case", case)
    assert status == 1 and "botnet" in {finding["class"] for finding in second["findings"]}
    assert not set(told(first)) & set(told(second)) and gist(scan(case)[1]) == gist(scan(ATTACKS)[1])


def test_an_input_that_was_not_all_read_stays_so(tmp_path):
    first, second = cut(ORDINARY, tmp_path, 2)
    first.write_bytes(first.read_bytes()[:-3])
    statuses = [scan(*arguments, tmp_path / "case")[0] for arguments in ([first, "--case"], [second, "--case"], [])]
    assert statuses == [3, 0, 3] and scan(first, "--case", tmp_path / "case")[0] == 3


def test_it_holds_no_secret_and_judges_as_if_it_did(tmp_path):
    secrets = [b"hunter2hunter2", b"c00kiec00kie", b"t0kent0ken", b"in-the-body", b"in-the-reply"]
    web, basic = Connection(wire := Wire(seed=0), 0, "192.168.10.21", "192.168.10.5", 80), b"bob:" + secrets[0]
    headers = {"Cookie": secrets[1].decode(), "Authorization": "Basic " + base64.b64encode(basic).decode()}
    body = b"note=" + secrets[3] + b"&password=' or 1=1--"
    web.ask(request(f"/login?token={secrets[2].decode()}", "POST", body, **headers))
    web.answer(response(401, secrets[4]))
    wire.save(capture := tmp_path / "login.pcap")
    add(tmp_path / "case", capture)
    held = repr([pd.read_parquet(path).to_dict() for path in (tmp_path / "case").rglob("*.parquet")])
    assert "/login?token=***" in held and not any(secret.decode() in held for secret in secrets)
    ours, theirs = (protocol_features(one.table, one.events) for one in (read(tmp_path / "case"), read(capture)))
    assert (ours == theirs).all()


def test_it_is_as_private_as_its_most_private_input(tmp_path):
    private, public = cut(ORDINARY, tmp_path, 2)
    private.chmod(0o600)
    for piece in (private, public):
        nids("scan", piece, "--case", tmp_path / "case", "--output", tmp_path / f"{piece.stem}.json")
    written = [tmp_path / "case", *files_in(tmp_path / "case").keys() - {tmp_path / "case/.lock"}, tmp_path / "1.json"]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in written} == {0}


def test_trimming(rule_model, tmp_path):
    def add_day(day, *options):
        port_scan(wire := Wire(seed=day), day * DAY, "192.168.10.23", "192.168.10.5", count=30)
        wire.save(capture := tmp_path / f"{day}.pcap")
        return scan(capture, "--case", tmp_path / "case", "--model", rule_model, *options)[0]

    assert [add_day(0), add_day(2), add_day(3, "--keep-days", 2)] == [1, 0, 0]
    held = read(tmp_path / "case")
    assert [one.path[-6:] for one in held.inputs] == ["2.pcap", "3.pcap"]
    assert len(held.table) == len(pd.read_parquet(tmp_path / "case/flows")) == sum(one.flows for one in held.inputs)
    assert "has it already" in add(tmp_path / "case", tmp_path / "0.pcap")[0].notes[-1]


def test_a_case_needs_a_folder_of_its_own(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "holds other files" in scan(ORDINARY, "--case", tmp_path)[1]
    assert "inside the case" in scan(ORDINARY, "--case", tmp_path / "case", "--html", tmp_path / "case/a.html")[1]
    assert "needs --case" in scan(ORDINARY, "--keep-days", 1)[1]
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_it_may_lie_in_the_folder_that_is_added(rule_model, tmp_path):
    cut(ORDINARY, tmp_path, 2)
    for _ in range(2):
        status, document = scan(tmp_path, "--case", tmp_path / "case", "--model", rule_model)
        assert status == 0 and len(document["inputs"]) == 2


def test_an_injection_in_a_body_is_still_told(tmp_path):
    wire = Wire(seed=0)
    for number in range(40):
        web = Connection(wire, number / 4, "192.168.10.21", "192.168.10.5", 80)
        web.ask(request("/item.php", "POST", b"id=1' union select %d,pass from users-- " % number))
        web.answer(response(500))
    wire.save(capture := tmp_path / "web.pcap")
    (tmp_path / "model").mkdir()
    model = write_rule_model(tmp_path / "model", {"injections": 1, "bias": -4}, {"webattack": {}})
    ours, theirs = (scan(capture, "--model", model, *more)[1] for more in (["--case", tmp_path / "case"], []))
    assert ours["findings"] == theirs["findings"] and " in the body" in "".join(ours["findings"][0]["reasons"])


def test_findings_that_top_leaves_out_are_told_by_the_next_run(tmp_path):
    case = tmp_path / "case"
    first = told(scan(ATTACKS, "--case", case, "--top", 1)[1])
    rest = told(scan(case, "--case", case)[1])
    assert len(first) == 1 and first + rest == told(scan(case)[1])
