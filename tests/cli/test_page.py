"""What the page says, as data. tests/slow/test_page_in_browser.py looks at it."""

import re

import numpy as np
import pytest

import tcomp
from tcomp.checker.diagnose import trace
from tcomp.cli.page.rows import Rows
from tcomp.runtime.audit import audit
from tests.harness import SAMPLES, cli


def layers():
    graph = tcomp.Graph()
    x, total = (
        graph.input((32, 64), "f32"),
        graph.state(np.zeros((32, 64), "f4"), name="memo.total"),
    )
    for i in range(3):
        weight = np.random.default_rng(i).normal(size=(64, 64)).astype("f4")
        x = (x @ graph.constant(weight, name=f"net.layers.{i}.fc.weight")).tanh()
    graph.assign(total, total + x)
    graph.output(x)
    return graph


@pytest.mark.parametrize("target", ["wormhole", "cpu", "gfx942", "npu1"])
def test_the_parts_of_memory_add_up_to_the_summarys(target):
    binary = tcomp.compile(layers(), target=target)
    summary, package = binary.summary(), binary._package
    rows = Rows(package, audit(package), 0, None)
    timeline = rows.timeline()
    assert (timeline.weights, timeline.state) == (summary["weight_bytes"], summary["state_bytes"])
    assert max(timeline.activations) == summary["activation_bytes"]
    held = {kind: [row for row in rows.rows if row.kind == kind] for kind in ("weight", "state")}
    assert sum(row.bytes for row in held["weight"]) == summary["weight_bytes"]
    assert [(row.module, row.name) for row in held["state"]] == [("memo", "total")]
    assert {row.module for row in held["weight"]} >= {f"net.layers.{i}.fc" for i in range(3)}


def test_an_op_with_no_module_takes_its_weights_and_times_add_up():
    binary = tcomp.compile(layers())
    rows = Rows(binary._package, audit(binary._package), 0, None).rows
    products = [row.module for row in rows if row.name == "ttnn.matmul"]
    assert products == [f"net.layers.{i}.fc" for i in range(3)]
    seconds = binary.summary()["programs"][0]["estimate"]["seconds"]
    assert sum(row.cost.seconds for row in rows if row.cost) == pytest.approx(seconds)


def test_errors_are_measured_only_for_a_page(monkeypatch):
    monkeypatch.setattr(trace, "interpret", None)
    assert cli("check", SAMPLES / "mlp.mlir").status == 0


def test_the_verdict_says_which_golden_failed(tmp_path):
    source, golden, page = SAMPLES / "mlp.mlir", tmp_path / "golden.npz", tmp_path / "page.html"
    assert cli("check", source, "--seed", "1", "-o", golden).status == 0
    status, out, _ = cli("check", source, "--golden", golden, "--html", page)
    card = re.search(r'id="verdict".*?</article>', text := page.read_text())[0]
    assert status == 1 and "@mlp does not give the results that --golden expects." in card
    assert "Compared with the float64 reference: 1 of 1 result ok." in card
    assert re.search(r".* golden FAILED.*", out)[0] in text
