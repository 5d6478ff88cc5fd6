import pytest

from tests.flows.captures.builders import pcap, read


@pytest.fixture
def dissect(tmp_path):
    return lambda frames, snap_length=None, **options: read(tmp_path, pcap(frames, snap_length=snap_length), **options)
