import runpy
import sys

import pytest

from tests.backend.python import standin
from tests.harness import cli


@pytest.fixture
def emit(tmp_path, monkeypatch):
    """Writes a source's script as `model.py`, and gives what it defines, on the stand-in."""
    monkeypatch.setitem(sys.modules, "ttnn", standin.ttnn)
    monkeypatch.chdir(tmp_path)

    def emit(source, *flags):
        (tmp_path / "model.mlir").write_text(str(source))
        outcome = cli("compile", "model.mlir", "--emit", "python", "-o", "model.py", *flags)
        assert outcome.status == 0, outcome.err
        return runpy.run_path("model.py")

    return emit
