import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public scanner data, which is not part of the project."""
    folder = os.environ.get("SPINPLAN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set SPINPLAN_DATA to the folder of public scanner data")
    return Path(folder).resolve()
