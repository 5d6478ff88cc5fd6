"""Whatever the bytes, reading ends in sound flows or an InputError."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nidscli.errors import InputError
from nidscli.flows.netflow.messages import export_kind
from nidscli.flows.netflow.templates import ELEMENTS
from nidscli.flows.table import FIRST_SEEN
from tests.flows.netflow.builders import (
    ENDS,
    PLAIN,
    VARIABLE,
    datagrams,
    described,
    ipfix,
    one_set,
    read,
    template,
    v5,
    v5_record,
    v9,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

OPTIONS = [(302, 4, 1), (34, 4, 100), (160, 8, 1)]
SOUND = (
    ipfix(described([(82, VARIABLE, b"eth0"), ((9, 1), 2, 1), *PLAIN]), described(OPTIONS, 300, scopes=1))
    + v9(described([*ENDS, (22, 4, 1), (21, 4, 2), (85, 4, 9)], version=9), described(OPTIONS, 300, 9, scopes=1))
    + v5(v5_record(), v5_record())
)
ANY_FIELDS = st.lists(
    st.tuples(
        st.sampled_from([element for elements in ELEMENTS.values() for element in elements]),
        st.sampled_from([0, 1, 2, 4, 8, 8, 16, 300, VARIABLE]),
        st.none(),
    ),
    max_size=12,
)
ANY_BYTES = st.binary(min_size=150, max_size=400) | st.sampled_from([b"\xff" * 300, b"\x7f" * 300, b"\x80\0" * 150])


def check(source):
    with suppress(InputError):
        table, (account,) = read(source)
        assert len(table) <= account.records
        assert (table[FIRST_SEEN] >= 0).all() and (table.duration_ms >= 0).all()
        assert all((table[name] >= -1).all() for name in table.columns) and (table["dst_port"] < 65536).all()


@pytest.fixture(scope="module")
def check_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("arbitrary") / "input"
    return lambda content: (path.write_bytes(content), check(path))


@settings(max_examples=150)
@given(st.dictionaries(st.integers(0, len(SOUND) - 1), st.integers(0, 255), max_size=6), st.integers(0, len(SOUND)))
def test_changed_and_cut_messages(check_file, changes, cut):
    check_file(bytes(changes.get(at, byte) for at, byte in enumerate(SOUND))[: len(SOUND) - cut])


@given(st.sampled_from([b"\0\0\0\5\0\0\0\1", b"\0\5\0\1", b"\0\x09", b"\0\x0a\0\x40"]), st.binary(max_size=300))
def test_anything_after_a_version(check_file, version, rest):
    check_file(version + rest)
    check([datagrams([version + rest])])
    assert export_kind(np.frombuffer(version + rest, np.uint8), 2, 1000, 0) == 0


@given(st.integers(0, 3), st.binary(max_size=100), ANY_BYTES)
def test_any_template(set_id, body, records):
    check([datagrams([(v9 if set_id < 2 else ipfix)(one_set(set_id, b"\1\0\0" + body), one_set(256, records))])])


@settings(max_examples=150)
@given(ANY_FIELDS, ANY_FIELDS, ANY_BYTES)
def test_any_values_in_any_fields(fields, options, records):
    templates = template(fields + ENDS[:2]), template([(149, 4, None), *options], 300, scopes=1)
    check([datagrams([ipfix(*templates, one_set(256, records), one_set(300, records))])])


def test_all_of_these_with_bounds_checks(request):
    """Numba reads its settings once, and its cache ignores them, so they need a process and a cache of their own."""
    cache = request.config.cache.mkdir("netflow-bounds-checked")
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "not bounds_checks"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
