import pyarrow as pa

from nidscli.protocols.columns import last_segments


def test_a_file_is_named_by_the_end_of_its_path():
    names = {
        "/a/b.exe?next=/c/d": "b.exe",
        "http://example.org/é.zip;v=1": "é.zip",
        "http://example.org": None,
        "/folder/": None,
        "report 10:00.txt": "report 10:00.txt",
        "": None,
        None: None,
    }
    assert last_segments(pa.array(["/x", *names])[1:]).to_pylist() == list(names.values())
