import csv
import io
import json
from random import Random

import pyarrow as pa

from nidscli.flows.text_lines import csv_lines, json_lines

COLUMNS = {
    "number": [0, -1, None, 2**63 - 1, -(2**63)],
    "size": [1.0, 20.0, None, 0.0, -3.0],
    "share": [0.5, None, 1.0, 2.25, -1.5],
    "flag": [True, False, None, True, False],
    "nothing": [None] * 5,
    "plain": ["a", "", None, "b c", "d"],
    "careful": ['a,"b"', "é\\", None, "x;y", "a"],
    "list": [["a", 'b"'], [], None, ["c"], ["d", "e"]],
}


def batch_of(rows):
    batch = {name: pa.array([values[0], *values])[1:][rows] for name, values in COLUMNS.items()}
    return batch | {"coded": batch["careful"].dictionary_encode()}


def test_json_lines_hold_every_value():
    for rows in (slice(None), slice(2, 3), slice(3, 5), slice(0, 0)):
        columns = {name: values[rows] for name, values in (COLUMNS | {"coded": COLUMNS["careful"]}).items()}
        written = bytes(json_lines(batch_of(rows))).decode("ascii").splitlines()
        assert list(map(json.loads, written)) == pa.table(columns).to_pylist()


def test_csv_quotes_only_what_it_must():
    assert bytes(csv_lines(batch_of(slice(3)))).decode().splitlines() == [
        '0,1,0.5,true,,a,"a,""b""","a,b""","a,""b"""',
        "-1,20,,false,,,é\\,,é\\",
        ",,1,,,,,,",
    ]


def test_no_cell_begins_a_formula_or_leaves_its_row():
    random = Random(0)
    for _ in range(200):
        texts = ["".join(random.choices('ab =+-@;,"\n', k=random.randrange(4))) for _ in range(2)]
        rows = list(
            csv.reader(io.StringIO(bytes(csv_lines({"n": pa.array([1, 2]), "text": pa.array(texts)})).decode()))
        )
        assert [(row[0], len(row)) for row in rows] == [("1", 2), ("2", 2)]
        assert not any(row[1].lstrip().startswith(tuple("=+-@")) for row in rows)
