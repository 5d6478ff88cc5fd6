import hashlib
import json

from tests.cli.scanning import ORDINARY, scanner
from tests.flows.captures.builders import CLIENT, SERVER, pcap, tcp

PROGRAM = b"MZ" + bytes(200)
REQUEST = b"GET /a.exe HTTP/1.1\r\nHost: www.evil.test\r\n\r\n"
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(PROGRAM) + PROGRAM


def test_a_download_is_found_by_its_hash_and_a_bad_line_is_an_error(rule_model, tmp_path):
    packets = [tcp(flags=24, payload=REQUEST), tcp(80, 40000, 24, REPLY, src=SERVER, dst=CLIENT)]
    (capture := tmp_path / "capture").write_bytes(pcap(packets))
    (listed := tmp_path / "list").write_text(digest := hashlib.sha256(PROGRAM).hexdigest())
    result = scanner(rule_model)(capture, "--ioc", listed, "--format", "json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert result.exit_code == 1 and finding["basis"] == "ioc" and finding["indicators"]["sha256"] == [digest]
    listed.write_text("evil[.]test\nnonsense")
    result = scanner(rule_model)(capture, "--ioc", listed)
    assert result.exit_code == 2 and "line 2" in result.output


def test_a_listed_resolver_puts_no_look_up_in_the_block_list(rule_model, tmp_path):
    (listed := tmp_path / "list").write_text("192.168.10.2")
    findings = json.loads(scanner(rule_model)(ORDINARY, "--ioc", listed, "--format", "json").stdout)["findings"]
    assert findings and not any(finding["indicators"]["domains"] for finding in findings)
