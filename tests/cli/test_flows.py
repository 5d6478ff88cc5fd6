import json

import pyarrow.parquet as pq

from tests.cli.scanning import ORDINARY, nids
from tests.protocols.logs_builders import conn, zeek_tsv

QUICK = ("flows", "--meter", "compiled")


def test_csv_goes_to_standard_output():
    result = nids(*QUICK, ORDINARY)
    header, *rows = result.stdout.splitlines()
    assert (result.exit_code, result.stderr, len(rows)) == (0, "", 307)
    assert header.startswith("src_ip,src_port,dst_ip,dst_port,protocol,")


def test_the_outputs_name_chooses_its_format(tmp_path):
    for name in ("flows.PARQUET", "flows.jsonl"):
        assert nids(*QUICK, ORDINARY, "--output", tmp_path / name).exit_code == 0
    lines = [json.loads(line) for line in (tmp_path / "flows.jsonl").read_text().splitlines()]
    assert pq.read_table(tmp_path / "flows.PARQUET")["dst_ip"].to_pylist() == [line["dst_ip"] for line in lines]


def test_what_was_read_of_a_cut_capture_is_written_with_status_3(tmp_path):
    (cut := tmp_path / "cut.pcap").write_bytes(ORDINARY.read_bytes()[:100_001])
    result = nids(*QUICK, cut, "--quiet")
    assert result.exit_code == 3 and "incomplete" in result.stderr and len(result.stdout.splitlines()) > 10


def test_a_failure_leaves_the_earlier_output(tmp_path):
    (output := tmp_path / "flows.csv").write_text("earlier")
    assert nids(*QUICK, "missing.pcap", "--output", output).exit_code == 2
    assert nids(*QUICK, output, "--output", output).exit_code == 2
    assert output.read_text() == "earlier" and list(tmp_path.iterdir()) == [output]


def test_flows_are_named_whichever_meter_ran_and_the_output_says_which(monkeypatch):
    def flows():
        result = nids("flows", ORDINARY, "--format", "jsonl")
        rows = list(map(json.loads, result.stdout.splitlines()))
        return [(row["service"], row["server_name"]) for row in rows], rows[0]["application_name"], result.stderr

    by_nfstream, application, said = flows()
    assert application and "nfstream did not run" not in said
    monkeypatch.setattr("nidscli.flows.captures.entry._NFSTREAM_BYTES", 0)
    compiled, application, said = flows()
    assert not application and "nfstream did not run" in said
    assert compiled == by_nfstream and sum(bool(service and server) for service, server in compiled) > 90


def test_times_without_a_zone_are_said_to_be_so_until_one_is_named(tmp_path):
    (log := tmp_path / "conn.log").write_text(zeek_tsv("conn", [conn()[1] | {"ts": "1970-07-01 02:00:00"}]))

    def hour(*zone):
        result = nids("flows", log, "--format", "jsonl", *zone)
        return json.loads(result.stdout)["bidirectional_first_seen_ms"] // 3_600_000 % 24, "--timezone" in result.stderr

    assert [hour(), hour("--timezone", "+02:00"), hour("--timezone", "asia/tokyo")] == [
        (2, True),
        (0, False),
        (17, False),
    ]
    assert nids("flows", log, "--timezone", "Mars").exit_code == 2
