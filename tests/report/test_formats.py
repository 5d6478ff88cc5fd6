import csv
import io
import json
from datetime import datetime
from pathlib import Path

import jsonschema
import pytest

from nidscli.report.document import json_schema
from nidscli.report.formats import WRITERS
from tests.report.documents import HOSTILE, hostile_document, sample_document

SCHEMA = Path(__file__).parents[2] / "docs/scan.schema.json"


def written(name, document):
    WRITERS[name](document, stream := io.StringIO())
    return stream.getvalue()


def test_the_published_schema_is_current_and_fits_the_output(rule_model):
    schema = json.loads(SCHEMA.read_text())
    assert schema == json_schema(), "run: python -m docs.render"
    jsonschema.validate(json.loads(written("json", sample_document(rule_model))), schema)


def test_the_line_formats_hold_the_documents_findings(rule_model):
    document = sample_document(rule_model)
    findings = json.loads(written("json", document))["findings"]
    assert list(map(json.loads, written("jsonl", document).splitlines())) == findings
    rows = csv.DictReader(io.StringIO(written("csv", document)))
    assert [(row["id"], row["filter"], row["sources"].split(";"), row["top_community_id"]) for row in rows] == [
        (one["id"], one["filter"], one["sources"], one["top_edges"][0]["community_id"]) for one in findings
    ]


def test_eve_has_suricatas_fields(rule_model):
    document = sample_document(rule_model)
    flood, tunnel, scan = map(json.loads, written("eve", document).splitlines())
    assert datetime.strptime(tunnel["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z") == document.findings[1].first_seen
    expected = {"event_type": "alert", "src_ip": "192.168.10.5", "dest_port": 53, "proto": "UDP", "app_proto": "dns"}
    assert expected.items() <= tunnel.items() and None not in tunnel.values()
    assert [event["alert"]["severity"] for event in (flood, tunnel, scan)] == [1, 1, 2]
    assert len({event["alert"]["signature_id"] for event in (flood, tunnel, scan)}) == 3


@pytest.mark.parametrize("name", WRITERS)
def test_no_control_character_gets_through(rule_model, name):
    assert all(line.isprintable() for line in written(name, hostile_document(rule_model)).split("\n"))


def test_json_keeps_hostile_text_exactly(rule_model):
    assert json.loads(written("json", hostile_document(rule_model)))["inputs"][0]["path"] == HOSTILE


@pytest.mark.parametrize("delimiter", ",;")
def test_no_cell_is_a_formula(rule_model, delimiter):
    rows = csv.reader(io.StringIO(written("csv", hostile_document(rule_model))), delimiter=delimiter)
    cells = [cell for row in rows for cell in row]
    assert any("SUM" in cell for cell in cells) and not any(cell.startswith(tuple("=+-@")) for cell in cells)
