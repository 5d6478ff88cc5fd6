"""nfcapd files that nfpcapd makes from captures, against our meter's table for the same packets."""

import gzip
import shutil
import struct
import subprocess
import sys
import tempfile

import pytest

from nidscli.bundled import SAMPLES
from nidscli.errors import InputError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from tests.flows.netflow.builders import NOW_S, needs_nfdump, rows, totals, write_capture, write_nfcapd

SHARED_COLUMNS = (
    *("src_ip", "src_port", "dst_ip", "dst_port", "protocol", FIRST_SEEN, LAST_SEEN, "icmp_type", "icmp_code"),
    *(f"{side}_{name}" for side in ("src2dst", "dst2src") for name in ("packets", "bytes", "tcp_flags")),
)


def both_tables(capture, tmp_path):
    reading = read_inputs([write_nfcapd(capture, tmp_path / "nfcapd")])
    assert all(account.complete for account in reading.inputs)
    metered = read_inputs([capture], ReadOptions(meter="compiled")).table
    return sorted(rows(reading.table, *SHARED_COLUMNS)), sorted(rows(metered, *SHARED_COLUMNS))


@pytest.fixture(scope="module")
def flood(tmp_path_factory):
    """One file of several blocks, whose flows all have two packets."""
    folder = tmp_path_factory.mktemp("flood")
    write_capture(folder / "pcap", ((NOW_S, 1 + number // 2, 7 << 24, 999, 80, b"data") for number in range(80_000)))
    (path,) = write_nfcapd(folder / "pcap", folder / "nfcapd").iterdir()
    return path


@needs_nfdump
@pytest.mark.parametrize("name", ["attacks.pcap", "ordinary.pcap"])
def test_a_capture_and_its_netflow_give_the_same_table(name, tmp_path):
    joined, metered = both_tables(SAMPLES / name, tmp_path)
    assert len(metered) > 100 and joined == metered


@needs_nfdump
@pytest.mark.parametrize("name", ["safestplace__ssh_intranet", "austina__nmap_udp", "ndpi__webex", "ndpi__dnscat"])
def test_so_do_real_captures(shared, name, tmp_path):
    (packed,) = (shared / "corpus").rglob(f"{name}.pcap.gz")
    (tmp_path / "pcap").write_bytes(gzip.decompress(packed.read_bytes()))
    joined, metered = both_tables(tmp_path / "pcap", tmp_path)
    assert metered and joined == metered


@needs_nfdump
def test_compression_odd_names_and_standard_input(flood, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    odd = tmp_path / "-w a:b; $(c) 'd'"
    odd.write_bytes(gzip.compress(flood.read_bytes(), 1))
    reading = read_inputs([odd])
    assert totals(reading.table) == (80_000, 80_000 * 32) and reading.inputs[0].complete
    assert set(rows(reading.table, FIRST_SEEN, LAST_SEEN, "sampling_rate")) == {(NOW_S * 1000, NOW_S * 1000, 1)}
    assert list(tmp_path.iterdir()) == [odd]
    command = [sys.executable, "-m", "nidscli", "flows", "-"]
    piped = subprocess.run(command, input=odd.read_bytes(), capture_output=True, check=True)
    assert piped.stdout.count(b"\n") == 1 + 40_000


@needs_nfdump
def test_a_cut_or_unfinished_file_gives_its_whole_blocks(flood, tmp_path):
    whole = flood.read_bytes()
    unfinished = whole[:18] + bytes(14) + whole[32:36] + bytes(4) + whole[40:]  # no appendix or block count yet
    for content in (whole[:-2000], unfinished[:-2000]):
        (tmp_path / "cut").write_bytes(content)
        (account,) = read_inputs([tmp_path / "cut"]).inputs
        assert 0 < account.records < 40_000 and not account.complete
    for size in (4, 39, 1000):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(InputError, match="no record could be read"):
            read_inputs([tmp_path / "cut"])


@needs_nfdump
def test_blocks_that_the_header_does_not_count_are_read(flood, tmp_path):
    whole = flood.read_bytes()
    for stated in (0, 1):
        (tmp_path / "open").write_bytes(whole[:36] + stated.to_bytes(4, "little") + whole[40:])
        (account,) = read_inputs([tmp_path / "open"]).inputs
        assert account.records == account.units == 40_000 and not account.complete


@needs_nfdump
def test_an_unclosed_file_of_the_old_layout_is_not_empty(tmp_path):
    unknown_record = struct.pack("<HH28x", 1, 32)
    block = struct.pack("<IIHH", 5, 5 * len(unknown_record), 2, 0) + 5 * unknown_record
    (tmp_path / "open").write_bytes(b"\x0c\xa5\x01\x00" + bytes(272) + block)
    (account,) = read_inputs([tmp_path / "open"]).inputs
    assert account.units == account.skipped.total() == 5 and not account.complete


def test_without_nfdump_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    (tmp_path / "nfcapd").write_bytes(b"\x0c\xa5\x02\x00" + bytes(100))
    with pytest.raises(InputError, match="apt install nfdump"):
        read_inputs([tmp_path / "nfcapd"])
