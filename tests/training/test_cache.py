import pytest

from nidscli.errors import NidsError
from nidscli.training import dataset
from nidscli.training.cache import Cache
from nidscli.training.dataset import DataReader
from tests.training.builders import save_table, table_of


def test_a_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    reads, read_inputs = [], dataset.read_inputs
    monkeypatch.setattr(dataset, "read_inputs", lambda *arguments: reads.append(1) or read_inputs(*arguments))
    reader, path = DataReader(cache=Cache(tmp_path / "cache")), tmp_path / "flows.csv"
    save_table(path, table_of(20))
    (first,), (again,) = (reader.read([str(path)]) for _ in range(2))
    assert len(reads) == 1 and again.accounts[0].sha256 == first.accounts[0].sha256 and len(again.table) == 20
    save_table(path, table_of(30))
    assert len(reader.read([str(path)])[0].table) == 30


def test_a_folder_that_others_can_open_is_refused(tmp_path):
    tmp_path.chmod(0o755)
    with pytest.raises(NidsError, match="other users"):
        Cache(tmp_path).get("kind", (), tuple, list)
