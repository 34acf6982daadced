import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("SBILENS_REFERENCE_DATA")
    if not folder:
        pytest.skip("SBILENS_REFERENCE_DATA does not name a folder of public reference data")
    return Path(folder)
