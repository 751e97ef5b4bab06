import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `data/` and `reference/`, which may not be redistributed."""
    folder = os.environ.get("GRIDRUN_REAL_DATA")
    if not folder:
        pytest.skip("GRIDRUN_REAL_DATA is not set")
    return Path(folder).resolve()
