import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus() -> Path:
    """The folder of public test files that `TCOMP_CORPUS` names."""
    folder = os.environ.get("TCOMP_CORPUS")
    if not folder:
        pytest.skip("TCOMP_CORPUS is not set")
    return Path(folder)
