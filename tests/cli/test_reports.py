import json
import os
import re
import subprocess
import sys

import pytest

import tcomp
from tests.harness import SAMPLES, cli, graph_of


def test_inspect_says_what_is_live_at_the_peak_without_allocating(tmp_path):
    def build(x):
        kept = x.exp()
        return kept.sum(0) + (kept.reshape(-1, 1).sin() * 2).sum()

    (tmp_path / "a.mlir").write_text(str(graph_of(build, (2**15, 2**15))))
    (program,) = json.loads(cli("inspect", tmp_path / "a.mlir", "--json", "-O0").out)["programs"]
    peak = program["at_peak"]["dram"]
    assert not program["fits"]
    assert (
        sum(tensor["stored_bytes"] for tensor in peak["largest"]) == program["peak_bytes"]["dram"]
    )
    assert peak["largest"][0]["stored_bytes"] == 32 * peak["largest"][0]["logical_bytes"] == 2**37
    assert "32.0x" in cli("inspect", tmp_path / "a.mlir", "-O0").out


@pytest.mark.parametrize("command", ["inspect", "check"])
@pytest.mark.parametrize(
    ("sample", "target"),
    [("mlp.mlir", target) for target in ("wormhole", "gfx942", "npu1")]
    + [("regrid.mlir", "wormhole"), ("view_chain.mlir", "npu1")],
)
def test_every_target_has_a_page(tmp_path, command, sample, target):
    assert (
        cli(command, SAMPLES / sample, "--target", target, "--html", tmp_path / "a.html").status
        == 0
    )
    text = (tmp_path / "a.html").read_text()
    assert f"{sample}:" in text.partition('id="data"')[2]
    assert ('id="estimate"' in text) == (target == "wormhole")
    assert ('id="verdict"' in text) == (command == "check")


def test_the_profile_has_source_lines():
    out = cli("run", SAMPLES / "mlp.mlir", "--profile", "--loops", 2).out
    assert "ttnn.linear x 2" in out
    assert re.search(r"ttnn.softmax  (samples/)?mlp.mlir:9:3", out)


def test_a_gpus_profile_names_host_ops_as_its_summary_does(tmp_path):
    tcomp.compile(graph_of(lambda x: x.cumprod(0), (4, 8)), target="gfx942").save(
        tmp_path / "a.tcb"
    )
    out = cli("run", tmp_path / "a.tcb", "--profile").out
    assert "ttir.cumprod x 1" in out
    assert "ttnn" not in out


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(is_terminal):
    script = (
        "import sys, tcomp.cli, tcomp.core.progress as p; p._PATIENCE = 0; "
        "tcomp.cli.main(sys.argv[1:])"
    )
    reader, writer = os.openpty() if is_terminal else os.pipe()
    subprocess.run(
        [sys.executable, "-c", script, "check", SAMPLES / "mlp.mlir"], stderr=writer, check=True
    )
    os.write(writer, b".")
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(writer)
    assert ("mlp.mlir: compiling: ttnn-layout" in shown) if is_terminal else shown == "."


@pytest.mark.parametrize(
    ("target", "name"),
    [("wormhole", "ttnn.cumprod"), ("gfx942", "ttir.cumprod"), ("npu1", "ttir.cumprod")],
)
def test_the_page_names_ops_as_the_summary_does(tmp_path, target, name):
    source, page = tmp_path / "a.mlir", tmp_path / "a.html"
    source.write_text(str(graph_of(lambda x: x.cumprod(1), (4, 8))))
    assert name in cli("inspect", source, "--target", target, "--html", page).out
    assert f'"{name}"' in page.read_text()
    assert ("ttnn." in page.read_text()) == (target == "wormhole")
