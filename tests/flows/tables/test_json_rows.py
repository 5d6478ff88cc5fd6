from nidscli.flows.tables.json_rows import _read_slowly


def test_a_row_that_ends_inside_a_character_is_counted_as_bad():
    batch = _read_slowly('{"a": 1}\n{"a": "€'.encode()[:-1], {})
    assert batch.bad_rows == 1 and "is not a JSON object" in batch.example
