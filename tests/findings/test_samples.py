"""What the default model finds in each sample. A retrained model or a new sample may change it, and nothing else."""

import pytest

from nidscli.bundled import SAMPLES
from nidscli.findings.pipeline import ScanSettings, scan_inputs
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import open_inputs

FOUND = {
    "ordinary.pcap": [],
    "attacks.pcap": [
        ("bruteforce", "critical", "192.168.10.23", "192.168.10.5", 48),
        ("tunnel", "critical", "192.168.10.5", "203.0.113.53", 240),
        ("ddos", "high", "198.18.1.229", "192.168.10.80", 2000),
        ("botnet", "high", "192.168.10.23", "203.0.113.66", 55),
        ("scan", "medium", "192.168.10.23", "192.168.10.5", 1000),
    ],
}


@pytest.mark.parametrize("name", FOUND)
def test_the_default_models_findings(name):
    scan = scan_inputs(open_inputs([str(SAMPLES / name)], ReadOptions()), ScanSettings(device="cpu"))
    found = [(one.attack_class, one.severity, one.sources[0], one.targets[0], one.flows) for one in scan.findings]
    assert sorted(found) == sorted(FOUND[name])
