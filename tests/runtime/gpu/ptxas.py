"""NVIDIA's assembler, from its wheel or from a toolkit on the path."""

import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

_IN_WHEELS = sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas"))
PTXAS = _IN_WHEELS[0] if _IN_WHEELS else shutil.which("ptxas")

needs_ptxas = pytest.mark.skipif(not PTXAS, reason="needs ptxas")


def assert_assembles(ptx, chip):
    """With no stack and no spill in any kernel."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.ptx").write_text(ptx)
        command = [PTXAS, "-v", "-arch", chip, "a.ptx"]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert not ran.returncode, ran.stderr
    assert {*re.findall(r"(\d+) bytes (?:stack|spill)", ran.stderr)} == {"0"}, ran.stderr
