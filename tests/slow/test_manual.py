"""Every command and Python example in the manual, page by page, in a copy of the samples."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "console") + blocks(p, "python")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path):
    """The Python comes first, as one script. A command that should fail ends in `# exits N`."""
    shutil.copytree(SAMPLES, tmp_path / "samples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    how = {
        "cwd": tmp_path,
        "env": {**os.environ, "PATH": path},
        "capture_output": True,
        "text": True,
    }
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    commands = re.findall(r"^\$ ((?:.*\\\n)*.*)", "".join(blocks(page, "console")), re.MULTILINE)
    for command in ["python example.py", *commands]:
        done = subprocess.run(["bash", "-o", "pipefail", "-c", command], **how)
        expected = re.search(r"# exits (\d)$", command)
        assert done.returncode == int(expected[1] if expected else 0), f"{command}\n{done.stderr}"


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)",
        re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8")),
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text("utf-8")


def test_the_table_of_ops_is_that_of_the_code():
    script = runpy.run_path(str(ROOT / "benchmarks/corpus.py"))
    page = script["PAGE"].read_text("utf-8")
    assert script["with_section"](page, "table", script["table"]()) == page
