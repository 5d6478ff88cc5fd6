import csv
import io
import json
from base64 import b64encode
from typing import get_args

import pyarrow.parquet as pq
import pytest
from communityid import CommunityID, FlowTuple

from nidscli.cli.events import EventType
from nidscli.protocols.events import EVENT_COLUMNS, INTERNAL_TYPES
from tests.cli.scanning import nids
from tests.flows.captures.builders import pcap, tcp
from tests.protocols.logs_builders import CLIENT, SERVER, START, conn, write_zeek, zeek_row

SECRET = "Zq7hunter2Xw9"
AGENT = '=cmd|" /C calc"!A0;@SUM(1)\u202e'
SIX = {"id__orig_h": "2001:db8::9", "id__resp_h": "2001:db8::1"}


@pytest.fixture
def logs(tmp_path):
    request = {"method": "GET", "host": "a.example", "user_agent": AGENT, "username": "ann", "password": SECRET}
    rows = [
        conn(),
        conn(10, "C2", 53, "udp", **SIX),
        zeek_row("http", 1, uri=f"/?token={SECRET}", referrer=f"http://ann:{SECRET}@a.example/", **request),
        zeek_row(
            "dns", 10, "C2", 53, proto="udp", query="b.example", qtype=1, rcode=0, answers=["c", "10.1.1.1"], **SIX
        ),
        zeek_row("dns", 20, "C2", 53, proto="udp", query="d.example", qtype=65, **SIX),
    ]
    return write_zeek(tmp_path / "logs", rows, "json")


def rows_of(*arguments):
    result = nids("events", *arguments)
    assert result.exit_code == 0
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_every_public_type_is_offered():
    assert set(get_args(EventType)) == EVENT_COLUMNS.keys() - set(INTERNAL_TYPES)


def test_a_type_goes_to_standard_output_with_names_and_community_ids(logs):
    answered, unanswered = rows_of(logs, "--type", "dns")
    assert [answered[name] for name in ("qtype", "qtype_name", "rcode_name", "answers")] == [
        "1",
        "A",
        "NOERROR",
        "c,10.1.1.1",
    ]
    assert [unanswered[name] for name in ("qtype_name", "rcode", "answers", "uid")] == ["HTTPS", "", "", "C2"]
    assert answered["community_id"] == CommunityID().calc(FlowTuple.make_udp(*SIX.values(), 50002, 53))
    (request,) = rows_of(logs, "--type", "http")
    assert request["community_id"] == CommunityID().calc(FlowTuple.make_tcp(CLIENT, SERVER, 50001, 80))
    assert request["user_agent"] == "'=cmd|\" /C calc\"!A0;'@SUM(1)\\u202e"


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_folder_gets_every_type_and_no_secret(logs, tmp_path, format):
    for _ in range(2):  # its own files may be replaced
        assert nids("events", logs, "--output", tmp_path / "out", "--format", format).exit_code == 0
    files = {path.stem: path for path in (tmp_path / "out").iterdir()}
    assert files.keys() == set(get_args(EventType))
    read = {
        "csv": lambda path: list(csv.DictReader(io.StringIO(path.read_text()))),
        "jsonl": lambda path: list(map(json.loads, path.read_text().splitlines())),
        "parquet": lambda path: pq.read_table(path).to_pylist(),
    }[format]
    written = {name: read(path) for name, path in files.items()}
    assert (written["http"][0]["uri"], written["login"][0]["user"], written["smb"]) == ("/?token=***", "ann", [])
    assert SECRET not in str(written) and "request_body" not in written["http"][0]
    if format != "csv":
        assert [row["answers"] for row in written["dns"]] == [["c", "10.1.1.1"], None]
        assert written["http"][0]["user_agent"] == AGENT


def test_no_secret_of_a_capture_reaches_an_output(tmp_path):
    basic, body = b64encode(f"ann:{SECRET}".encode()).decode(), f"user=ann&password={SECRET}"
    headers = [f"Authorization: Basic {basic}", f"Cookie: id={SECRET}", f"Referer: http://a.example/?sid={SECRET}"]
    head = [f"POST /a;jsessionid={SECRET}?key={SECRET} HTTP/1.1", "Host: a.example", f"Content-Length: {len(body)}"]
    request = "\r\n".join([*head, *headers, "", body]).encode()
    (capture := tmp_path / "a.pcap").write_bytes(pcap([tcp(flags=0x18, payload=request)]))
    for format in ("csv", "jsonl"):
        assert nids("events", capture, "--output", tmp_path / "out", "--format", format).exit_code == 0
    written = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert "/a;jsessionid=***?key=***" in written and '"user":"ann"' in written
    assert SECRET not in written and basic not in written


def test_filters(logs):
    def count(event_type, *arguments):
        return len(rows_of(logs, "--type", event_type, *arguments))

    assert [count("dns", "--host", host) for host in (CLIENT, "2001:db8::/64", "A.example")] == [0, 2, 0]
    assert [count("http", "--host", host) for host in (SERVER, "A.example")] == [1, 1]
    assert (count("dns", "--since", START + 11), count("dns", "--until", START + 9)) == (1, 0)
    assert "no host" in nids("events", logs, "--type", "dns", "--host", "nobody").stderr


def test_it_destroys_nothing_and_says_what_it_needs(logs, tmp_path):
    (mine := tmp_path / "dns.csv").write_text("my notes")
    for arguments in (["--type", "dns", "-o", mine], ["-o", tmp_path], ["-o", mine], []):
        assert nids("events", logs, *arguments).exit_code == 2
    assert mine.read_text() == "my notes"
    assert nids("events", logs, "--type", "dns", "-o", mine, "--force").exit_code == 0
    assert mine.read_text().startswith("time_ms,")
