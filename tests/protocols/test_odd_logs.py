"""Whatever stands in a protocol log's fields, each row is counted and the events can be written."""

import io
import json
import random

import pyarrow as pa
import pytest

from nidscli.flows.identities import host_identities
from nidscli.flows.write_events import write_events
from nidscli.protocols.logs.registry import logs_of
from tests.protocols.logs_builders import conn, eve, read, write_eve, write_zeek, zeek_row

WORDS = [
    *("", " ", "\\", "/", "=1", "\x00\x1b", "é", "::", "1e999", "a/b", "1.2.in-addr.arpa", "10.0.0.5", "TXT 1", "x$"),
    *("HTTP", "SMB", "http", "answer", "REQUEST", "PASS", "RETR", "login", "bind simple", "bind_request", "ack"),
    *("SMB2_COMMAND_CREATE", "SMB::FILE_OPEN", "KRB_AS_REQ", "KRB_AS_REP", "initial_request", "search_request"),
]


def odd_fields(rng, fields):
    def cell(kind):
        if pa.types.is_list(kind):
            return rng.choices(WORDS, k=rng.randrange(3))
        return rng.choice(
            [-1, 0, 2.5, 1e30, 200] if kind == pa.float64() else [True, False] if kind == pa.bool_() else WORDS
        )

    return {name: cell(kind) for name, kind in fields.items() if rng.random() < 0.6}


def nested(fields):
    body = {}
    for name, cell in fields.items():
        *outer, last = name.split("/")
        inner = body
        for part in outer:
            inner = inner.setdefault(part, {})
        inner[last] = cell
    return body


@pytest.mark.parametrize("form", ["tsv", "json", "eve"])
def test_odd_fields(tmp_path, form):
    rng = random.Random(0)
    logs = logs_of("eve" if form == "eve" else "zeek")
    cells = [(kind, second, odd_fields(rng, log.fields)) for kind, log in logs.items() for second in range(60)]
    if form == "eve":
        path = write_eve(tmp_path, [eve(kind, {}, second) | nested(fields) for kind, second, fields in cells])
    else:
        rows = [(kind, zeek_row(kind, second)[1] | fields) for kind, second, fields in cells]
        path = write_zeek(tmp_path, [conn(), *rows], form)
    reading = read(path)
    assert {account.unaccounted for account in reading.inputs} == {0}
    assert sum(account.protocol_rows + account.skipped.total() for account in reading.inputs) == len(cells)
    assert len(reading.events) == 9 and host_identities(reading.events, reading.table.hosts)
    for event_type, events in reading.events.items():
        write_events(reading.table, reading.events, event_type, written := io.BytesIO(), "jsonl")
        assert len(list(map(json.loads, written.getvalue().splitlines()))) == len(events)
