"""Installed as a user would, away from the checkout."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.harness import ROOT, SAMPLES


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    "requirement", [wheel, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"]
)
def test_it_installs_and_checks_a_model(requirement, tmp_path):
    venv.create(tmp_path / "venv")
    python, command = (tmp_path / "venv/bin" / name for name in ("python", "tcomp"))
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    subprocess.run([*install, requirement(tmp_path)], env=clean, check=True)
    shutil.copy(SAMPLES / "mlp.mlir", tmp_path)
    words = [command, "check", "mlp.mlir", "--html", "mlp.html"]
    assert "@mlp ok" in subprocess.check_output(words, cwd=tmp_path, env=clean, text=True)
