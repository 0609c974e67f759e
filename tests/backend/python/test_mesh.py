"""Scripts for several chips, on the stand-in for the library."""

import runpy
import sys

import numpy as np
import pytest

import tcomp
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.testing import assert_close
from tests.backend.python import meshes, standin_mesh
from tests.backend.python.running import forward_of
from tests.harness import cli
from tests.pipelines.decoder import Decoder


@pytest.fixture
def script(tmp_path):
    return lambda text, **options: forward_of(
        tmp_path, lower(load_ttir(tcomp.parse(text)), Options(**options))
    )


@pytest.mark.parametrize("dtype", ["bf16", "i64"])
def test_every_collective(script, dtype):
    """Of 64-bit integers, on the host."""
    source, x = meshes.exchanges(dtype)
    expected = tcomp.interpret(tcomp.parse(source), x)
    for result, wanted in zip(script(source)(x), expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_a_presharded_argument_may_be_the_same_for_all(script):
    _, total, *_ = script(meshes.exchanges("f32")[0])(np.arange(4, dtype="f"))
    assert total.tolist() == [[[0, 2, 4, 6]] * 2] * 2


def test_callers_pass_and_get_whole_tensors(script):
    source, arrays = meshes.mlp()
    expected = tcomp.interpret(tcomp.parse(source), *arrays)
    for result, wanted in zip(script(source)(*arrays), expected, strict=True):
        assert_close(result, wanted, atol=1e-4)


def test_state_stays_cut(script):
    source, ones, sums = meshes.counter()
    forward = script(source)
    assert [forward(ones)[0].tolist() for _ in sums] == sums


def test_chips_write_their_caches_at_different_positions(script):
    model = Decoder(users=2)
    by_user = {(2, 1): (None, 0), (2, 5): (None, 0), (2,): (None, 0)}
    model.assert_run_by(script(meshes.cut(model.source(), (1, 2), by_user)))


DOUBLING = """
func.func @main(%x: tensor<f32> {tcomp.presharded}, %n: tensor<i32> {tcomp.presharded})
    -> (tensor<f32>, tensor<f32>) {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %one, %y = %x) : tensor<i32>, tensor<f32> cond {
    %more = stablehlo.compare LE, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %twice = stablehlo.add %y, %y : tensor<f32>
    stablehlo.return %next, %twice : tensor<i32>, tensor<f32>
  }
  %c = "stablehlo.case"(%n) ({
    stablehlo.return %x : tensor<f32>
  }, {
    %minus = stablehlo.negate %x : tensor<f32>
    stablehlo.return %minus : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %r#1, %c : tensor<f32>, tensor<f32>
}"""


def test_each_chip_goes_its_own_way(script):
    forward = script(meshes.on_mesh(DOUBLING, "1x2"))
    results = forward(np.array([[1, 5]], "f"), np.array([[3, 0]]))
    assert [each.tolist() for each in results] == [[[8, 5]], [[-1, 5]]]


def test_as_a_program_it_opens_its_mesh(tmp_path, monkeypatch, capsys):
    source, ones, _ = meshes.counter()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.mlir").write_text(source)
    assert cli("compile", "a.mlir", "--emit", "python", "-o", "a.py").status == 0
    monkeypatch.setitem(sys.modules, "ttnn", standin_mesh.ttnn)
    monkeypatch.setattr(sys, "argv", ["a.py"])
    defined = runpy.run_path("a.py", run_name="__main__")
    assert "out0: float32 (2,)" in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"a mesh of shape \(1, 2\), and the device's is \(2, 1\)"):
        defined["forward"](standin_mesh.MeshDevice((2, 1)), ones)
