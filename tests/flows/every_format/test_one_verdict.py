"""The same traffic gives the same flows and findings in every format, alone or beside its capture."""

import json
import random
import shutil

import numpy as np
import pytest

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.conversations import COUNTERS
from nidscli.flows.read import input_formats, read_inputs
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from tests.cli.scanning import nids
from tests.flows.every_format.writers import WRITERS
from tests.flows.netflow.builders import rows
from tests.flows.tables.builders import CANNOT_TELL, START_MS, Flow

ENDS = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol")
UNWRITTEN = {"table", "nsl-kdd"}  # whatever a column map describes; a dataset without addresses


def _traffic():
    """Password guessing, beside a few sessions of administrators. Times are whole seconds, which every format keeps."""
    rng = random.Random(0)
    guesses = [
        Flow(
            "10.0.0.66",
            50_000 + 2 * at,
            "10.0.0.5",
            22,
            START_MS + 1000 * at,
            3000,
            (12, 13),
            (1840 + 16 * (at % 2), 2530),
        )
        for at in range(80)
    ]
    sessions = [
        Flow(
            *(f"10.0.1.{10 + at}", rng.randrange(33_000, 49_000), f"10.0.2.{at % 3 + 1}", 22),
            *(START_MS + 1000 * rng.randrange(20), 1000 * rng.randrange(30, 70)),
            (sent := rng.randrange(30, 60), received := rng.randrange(30, 60)),
            (sent * rng.randrange(150, 300), received * rng.randrange(300, 1200)),
        )
        for at in range(6)
    ]
    return sorted(guesses + sessions, key=lambda flow: flow.start)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder, traffic = tmp_path_factory.mktemp("every_format"), _traffic()

    def write(name):
        if name == "nfcapd" and not shutil.which("nfpcapd"):
            pytest.skip("the nfdump programs are not installed")
        if not (path := folder / name).exists():
            content = WRITERS[name](traffic)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def read(*paths):
    reading = read_inputs(list(map(str, paths)), ReadOptions(meter="compiled", events=False))
    assert all(account.complete and not account.unaccounted for account in reading.inputs), reading.inputs
    return reading.table.take(np.argsort(reading.table["src_port"]))


def findings(path):
    document = json.loads(nids("scan", path, "--meter", "compiled", "--format", "json").stdout)
    return [(found["class"], found["sources"], found["targets"], found["flows"]) for found in document["findings"]]


@pytest.fixture(scope="module")
def captured(written):
    return read(written("pcap")), findings(written("pcap"))


def test_every_format_has_a_writer():
    assert set(input_formats()) - UNWRITTEN <= {name.split()[0] for name in WRITERS}


def test_the_capture_shows_the_attack(captured):
    assert len(captured[0]) == 86 and [(found[0], found[-1]) for found in captured[1]] == [("bruteforce", 80)]


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_flows(written, captured, name):
    table, expected = read(written(name)), captured[0]
    assert rows(table, *ENDS) == rows(expected, *ENDS)
    untold = CANNOT_TELL.get(name, ())
    stated = [FIRST_SEEN, *[LAST_SEEN] * ("end" not in untold), *COUNTERS * ("counts" not in untold)]
    assert rows(table, *stated) == rows(expected, *stated)


@pytest.mark.parametrize("name", [name for name in WRITERS if "end" not in CANNOT_TELL.get(name, ())])
def test_the_same_findings(written, captured, name):
    """But for logs of first packets alone, in which a guess is like any other connection."""
    assert findings(written(name)) == captured[1]


@pytest.mark.parametrize("name", WRITERS)
def test_beside_its_capture_or_its_copy_it_counts_once(written, captured, name, tmp_path):
    copy = shutil.copy(written(name), tmp_path)
    for other, expected in ((written("pcap"), captured[0]), (copy, read(copy))):
        table = read(written(name), other)
        assert rows(table, *ENDS, *COUNTERS) == rows(expected, *ENDS, *COUNTERS)
