import gzip
import json

import pytest

from tests.cli.scanning import nids
from tests.flows.netflow.builders import needs_nfdump, write_nfcapd


def findings(path):
    document = json.loads(nids("scan", path, "--meter", "compiled", "--format", "json").stdout)
    return [(found["class"], found["sources"], found["targets"], found["flows"]) for found in document["findings"]]


@needs_nfdump
@pytest.mark.parametrize("name", ["scan/mufeng__nmap", "bruteforce/safestplace__ssh_intranet"])
def test_a_capture_and_its_netflow_give_the_same_findings(shared, name, tmp_path):
    capture = tmp_path / "capture.pcap"
    capture.write_bytes(gzip.decompress((shared / "corpus" / f"{name}.pcap.gz").read_bytes()))
    found = findings(capture)
    assert [each[0] for each in found] == [name.partition("/")[0]]
    assert findings(write_nfcapd(capture, tmp_path / "netflow")) == found
