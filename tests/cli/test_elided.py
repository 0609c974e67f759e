"""`inspect` sizes a source whose weights were left out. Nothing else takes one."""

import json
import re
import tracemalloc

import pytest

import tcomp
from tests.harness import cli, normal, refusal

ELIDED = "dense_resource<__elided__>"


def stablehlo(values, n=64):
    """Two layers. `values` writes each constant from its shape."""
    matrix, vector, row = f"tensor<{n}x{n}xf32>", f"tensor<{n}xf32>", f"tensor<1x{n}xf32>"
    layer = f"""
        %wI = stablehlo.constant {{}} : {matrix}
        %bI = stablehlo.constant {{}} : {vector}
        %rI = stablehlo.reshape %bI : ({vector}) -> {row}
        %tI = stablehlo.transpose %wI, dims = [1, 0] : ({matrix}) -> {matrix}
        %dI = stablehlo.dot %xI, %tI : ({row}, {matrix}) -> {row}
        %xJ = stablehlo.add %dI, %rI : {row}"""
    layers = (
        layer.replace("I", str(i)).replace("J", str(i + 1)).format(values(n, n), values(n))
        for i in range(2)
    )
    return f"func.func @main(%x0: {row}) -> {row} {{{''.join(layers)}\n return %x2 : {row}\n}}"


def real():
    seeds = iter(range(9))
    return lambda *shape: f'dense<"0x{normal(*shape, seed=next(seeds)).tobytes().hex()}">'


def inspected(path, text, *flags):
    path.write_text(text)
    status, out, err = cli("inspect", path, "--json", *flags)
    assert status == 0, err
    return json.loads(out)


@pytest.mark.parametrize(
    ("spelling", "flags"),
    [
        (ELIDED, []),
        ("dense<...>", ["--weight-dtype", "bfp8"]),
        (ELIDED, ["--dtype", "bf16"]),
        (ELIDED, ["--target", "cpu", "--weight-dtype", "bfp4"]),
    ],
)
def test_the_report_is_that_of_real_weights(spelling, flags, tmp_path):
    path = tmp_path / "model.mlir"
    elided = inspected(path, stablehlo(lambda *_: spelling), *flags)
    assert elided == inspected(path, stablehlo(real()), *flags)


@pytest.mark.parametrize("stage", ["ttir", "ttnn"])
def test_later_stages(stage, tmp_path):
    (path := tmp_path / "model.mlir").write_text(stablehlo(real()))
    whole = cli("compile", path, "--emit", stage).out
    elided, count = re.subn(r'dense<("0x\w+"|\[[^>]*\])>', ELIDED, whole)
    assert count == 4
    assert inspected(path, elided) == inspected(path, whole)


def test_resources_of_one_name_are_one_weight(tmp_path):
    def peak(values):
        summary = inspected(tmp_path / "model.mlir", stablehlo(values))
        return summary["programs"][0]["peak_bytes"]["dram"]

    tied = peak(lambda *shape: f"dense_resource<of_rank_{len(shape)}>")
    assert peak(lambda *_: ELIDED) - tied >= 64 * 64 * 4


@pytest.mark.parametrize("flags", [[], ["--weight-dtype", "bfp8"]])
def test_the_weights_are_not_allocated(flags, tmp_path):
    path = tmp_path / "model.mlir"
    inspected(path, stablehlo(lambda *_: ELIDED), *flags)  # So that all is imported.
    tracemalloc.start()
    try:
        summary = inspected(path, stablehlo(lambda *_: ELIDED, 8192), *flags)
        _, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert summary["programs"][0]["peak_bytes"]["dram"] > 2 * 8192**2 > 16 * most


@pytest.mark.parametrize(
    "words", [["run"], ["check"], ["compile"], ["compile", "--emit", "ttnn"], ["opt"]]
)
def test_nothing_else_takes_invented_values(words, tmp_path):
    (path := tmp_path / "model.mlir").write_text(stablehlo(lambda *_: ELIDED))
    status, out, err = cli(words[0], path, *words[1:])
    assert (status, out) == (2, "") and "model.mlir:2:" in err and "has no data here" in err
    assert list(tmp_path.iterdir()) == [path]
    assert "has no data here" in refusal(tcomp.compile, path)


def test_an_elided_setting_is_not_invented(tmp_path):
    (path := tmp_path / "model.mlir").write_text(f"""
        func.func @main(%x: tensor<4xf32>, %z: tensor<f32>) -> tensor<4xf32> {{
          %0 = "stablehlo.reduce_window"(%x, %z) <{{window_dimensions = array<i64: 2>,
            padding = {ELIDED} : tensor<1x2xi64>}}> ({{
            ^bb0(%a: tensor<f32>, %b: tensor<f32>): stablehlo.return %a : tensor<f32>
          }}) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
          return %0 : tensor<4xf32>
        }}""")
    status, _, err = cli("inspect", path)
    assert status == 2 and "model.mlir:3:" in err and "padding was elided" in err
