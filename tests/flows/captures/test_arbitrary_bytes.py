"""Whatever the bytes, reading ends in flows or an InputError, and no frame goes uncounted."""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nidscli.errors import InputError
from nidscli.flows.captures.evidence import write_evidence
from tests.flows.captures.builders import ethernet, fragments, ipv4, pcap, pcapng, read, tcp, totals, traffic, udp
from tests.flows.captures.test_decode import WRAPPED

LINKS = [0, 1, 9, 12, 50, 51, 101, 104, 105, 107, 108, 113, 117, 119, 127, 163, 192, 204, 239, 258, 276]
WIFI_LINKS = bytes([105, 119, 127, 163, 192])
PACKETS = [frame for _, frame in traffic(6)] + fragments(udp(payload=bytes(60)), 24)
SOME_FRAMES = st.lists(st.sampled_from([*PACKETS, b"junk" * 10, tcp()[:22]]), max_size=12)
FILES = [
    pcap(PACKETS),
    pcap(PACKETS, order=">"),
    pcapng(PACKETS),
    pcapng(PACKETS, order=">"),
    gzip.compress(pcap(PACKETS)),
]
FRAMES = [(link, bytes(frame)) for link, frame in WRAPPED.values()]


@st.composite
def damaged(draw, content):
    changed = bytearray(content)
    places = st.integers(0, len(content) - 1)
    for at, value in draw(
        st.lists(st.tuples(places, st.sampled_from([0, 1, 4, 0x80, 0xFF]) | st.integers(0, 255)), max_size=5)
    ):
        changed[at] = value
    return bytes(changed[: draw(st.none() | places)])


def check(content, frames=None):
    """Each frame is one unit, but for 802.11 frames that hold several packets."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            reading = read(Path(folder), content, input_format="pcap")
        except InputError:
            assert frames is None
            return
        (account,), table = reading.inputs, reading.table
        aggregates = content[20:21] in WIFI_LINKS or b"\xaa\xaa\3" in content
        assert totals(table)[1] == account.packets
        assert account.units == account.packets + account.skipped.total()
        assert frames is None or account.units == frames or (aggregates and account.units > frames)
        assert all(np.isfinite(column).all() and column.min(initial=0) >= -1 for column in table.columns.values())
        (file,) = write_evidence(reading.captures, table, np.zeros(len(table), int), [Path(folder, "out")])
        assert (file.packets if file else 0) == account.packets


@settings(max_examples=150)
@given(st.sampled_from(FILES).flatmap(damaged))
def test_damaged_files(content):
    check(content)


@given(st.sampled_from([pcap([]), pcapng([])]), st.binary(max_size=200))
def test_anything_after_a_header(header, rest):
    check(header + rest)


def test_every_cut_and_many_changes_of_every_kind_of_frame():
    random = np.random.default_rng(0)
    for link, frame in FRAMES:
        changed = np.tile(np.frombuffer(frame, np.uint8), (300, 1))
        hit = random.random(changed.shape) < 0.04
        changed[hit] = random.integers(256, size=hit.sum())
        frames = [frame[:length] for length in range(1, len(frame))] + [row.tobytes() for row in changed]
        check(pcap(frames, link), len(frames))


@settings(max_examples=60)
@given(st.lists(SOME_FRAMES, min_size=1, max_size=3, unique_by=tuple))
def test_the_frames_of_overlapping_captures_are_each_used_or_counted(captures):
    with tempfile.TemporaryDirectory() as folder:
        reading = read(Path(folder), *map(pcap, captures))
    for account, frames in zip(reading.inputs, captures, strict=True):
        assert account.packets + account.skipped.total() == account.units == len(frames)
    assert totals(reading.table)[1] == sum(account.packets for account in reading.inputs)


@given(st.sampled_from(LINKS), st.lists(st.binary(min_size=1, max_size=120), max_size=8))
def test_anything_on_every_link(link, frames):
    check(pcap(frames, link), len(frames))


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 1),
            st.sampled_from([0, 8, 16, 24, 65528]),
            st.booleans(),
            st.sampled_from([4, 6, 17, 44, 47]),
            st.sampled_from(PACKETS).flatmap(damaged),
        ),
        max_size=8,
    )
)
def test_any_fragments(pieces):
    frames = [
        ethernet(ipv4(body, protocol, identity=identity, offset=at, more=more))
        for identity, at, more, protocol, body in pieces
    ]
    check(pcap(frames, 1), len(frames))


def test_all_of_these_with_bounds_checks(request):
    """Numba reads its settings once, and its cache ignores them, so they need a process and a cache of their own."""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(request.config.cache.mkdir("bounds"))}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "not bounds_checks"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
