import os
from pathlib import Path

import pytest
from hypothesis import settings

# The tests run side by side, and torch's threads spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real captures and datasets, which is not part of the project."""
    folder = Path(os.environ.get("NIDS_DATA", Path(__file__).parents[2] / "shared")).absolute()
    if not (folder / "formats").is_dir():
        pytest.skip(f"no real data in {folder}; set NIDS_DATA")
    return folder


@pytest.fixture(scope="session")
def rule_model(tmp_path_factory):
    """In the labelled sample it finds the scan, the flood and the tunnel; in the ordinary one, nothing."""
    from tests.findings.rule_model import write_rule_model

    return write_rule_model(tmp_path_factory.mktemp("rules"))
