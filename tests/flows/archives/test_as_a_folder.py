import gzip
import json

import pytest

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from tests.cli.scanning import ATTACKS, nids, scanner
from tests.flows.archives.builders import encrypted_zip, tarred, zipped
from tests.flows.captures.builders import pcap, tcp
from tests.flows.tables.builders import LOGS, some_flows

FILES = {
    "logs/conn.log.gz": gzip.compress(LOGS["zeek tsv"](some_flows(3)).encode()),
    ".staging/one.pcap": pcap([tcp()]),
    "__MACOSX/._one.pcap": b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(200),
}


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_its_files_are_inputs_like_a_folders(pack, tmp_path):
    (path := tmp_path / "case").write_bytes(pack(FILES))
    reading = read_inputs([str(path)], ReadOptions(meter="compiled"))
    flows = {account.path.removeprefix(str(path)): account.flows for account in reading.inputs if account.complete}
    assert flows == {"": 0, "/.staging/one.pcap": 1, "/logs/conn.log.gz": 3} and len(reading.inputs) == 3
    path.write_bytes(pack(FILES | {"unknown": bytes(range(1, 256))}))
    assert nids("flows", path, "--meter", "compiled").exit_code == 3


def test_the_password_is_asked_for_and_never_shown(rule_model, tmp_path):
    (path := tmp_path / "case.zip").write_bytes(encrypted_zip(FILES, "s3cret"))
    refused, opened = (scanner(rule_model)(path, "--format", "json", *more) for more in ([], ["--password", "s3cret"]))
    assert refused.exit_code == 2 and "--password" in refused.output
    assert opened.exit_code == 0 and "s3cret" not in opened.output


def test_evidence_is_cut_from_its_captures(rule_model, tmp_path):
    files, evidence = {"attacks.pcap": ATTACKS.read_bytes()}, []
    for name, content in {"plain": files["attacks.pcap"], "zip": zipped(files), "tar": tarred(files)}.items():
        (tmp_path / name).write_bytes(content)
        result = scanner(rule_model)(
            tmp_path / name, "--evidence", folder := tmp_path / f"{name}-out", "--format", "json"
        )
        evidence.append({path.name: path.read_bytes() for path in folder.glob("*.pcapng")})
        assert len(evidence[-1]) == len(json.loads(result.stdout)["findings"]) > 0
    assert evidence[0] == evidence[1] == evidence[2]
