import bz2
import gzip
import hashlib
import lzma
import math
import os
import threading

import numpy as np
import pytest
import zstandard

from nidscli.errors import InputError
from nidscli.flows import streams
from nidscli.flows.streams import HEAD_BYTES, Source, open_stream

CONTENT = np.random.default_rng(0).bytes(4000) * 700
COMPRESSORS = {
    "gzip": lambda content: gzip.compress(content, 1),
    "bzip2": lambda content: bz2.compress(content[:200_000], 1) * (len(content) // 200_000),
    "xz": lambda content: lzma.compress(content, preset=0),
    "zstd": zstandard.compress,
}


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_compressed_files_joined_end_to_end_and_then_cut(tmp_path, compression):
    stored = COMPRESSORS[compression](CONTENT) * 2
    (path := tmp_path / "file").write_bytes(stored)
    with open_stream(str(path)) as stream:
        assert (stream.compression, stream.peek(HEAD_BYTES)) == (compression, CONTENT[:HEAD_BYTES])
        assert stream.read() == CONTENT * 2
    path.write_bytes(stored[:-3])
    before = bytearray()
    with pytest.raises(InputError, match=f"{compression} data is cut short"), open_stream(str(path)) as stream:
        while piece := stream.read1(1 << 20):
            before += piece
    assert len(before) > len(CONTENT)
    assert (CONTENT * 2).startswith(before)


def test_a_wrong_checksum_is_damage(tmp_path):
    (path := tmp_path / "file").write_bytes(gzip.compress(b"text")[:-8] + bytes(8))
    with pytest.raises(InputError, match="damaged"), open_stream(str(path)) as stream:
        stream.read()


def test_a_source_keeps_its_length_and_notices_another_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"first")
    source = Source(str(path))
    path.write_bytes(b"first, and more")
    with source.open() as stream:
        assert (stream.read(), source.growth(), source.sha256()) == (b"first", 10, hashlib.sha256(b"first").hexdigest())
    (tmp_path / "other").write_bytes(b"other")
    (tmp_path / "other").replace(path)
    with pytest.raises(InputError, match="replaced"):
        source.sha256()


@pytest.mark.parametrize("keep_bytes", [math.inf, 1 << 20])
def test_a_pipe_is_read_again_from_a_copy_without_a_name(tmp_path, monkeypatch, keep_bytes):
    monkeypatch.setattr(streams, "PIPE_MEMORY_BYTES", 1000)
    monkeypatch.setattr(streams.tempfile, "tempdir", str(tmp_path))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CONTENT], daemon=True).start()
    source = Source(str(pipe), keep_bytes, hashed=True)
    with source.open() as stream:
        assert stream.peek(HEAD_BYTES) == CONTENT[:HEAD_BYTES]
    with source.open() as stream:
        assert stream.read() == CONTENT
    assert (source.repeatable, source.sha256()) == (keep_bytes == math.inf, hashlib.sha256(CONTENT).hexdigest())
    assert list(tmp_path.iterdir()) == [pipe]
