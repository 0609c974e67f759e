"""Which mesh a source gets, `--shard`, and the advice for what does not fit."""

from contextlib import nullcontext

import numpy as np
import pytest

import tcomp
from tests.harness import cli

MLP = """
func.func @main(
    %x: tensor<32x{n}xf32> {{ttir.name = "x"}},
    %up: tensor<{n}x{h}xf32> {{ttir.name = "up.weight"}},
    %down: tensor<{h}x{n}xf32> {{ttir.name = "down.weight"}}) -> tensor<32x{n}xf32> {{
  %0 = "ttir.matmul"(%x, %up) : (tensor<32x{n}xf32>, tensor<{n}x{h}xf32>) -> tensor<32x{h}xf32>
  %1 = "ttir.relu"(%0) : (tensor<32x{h}xf32>) -> tensor<32x{h}xf32>
  %2 = "ttir.matmul"(%1, %down) : (tensor<32x{h}xf32>, tensor<{h}x{n}xf32>) -> tensor<32x{n}xf32>
  return %2 : tensor<32x{n}xf32>
}}
"""
SUM = """
module {mesh} {{
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
    %0 = "ttir.all_reduce"(%x) <{{cluster_axis = 1 : ui32, reduce_type = #ttcore.reduce_type<sum>}}>
      : (tensor<4xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }}
}}
"""
SHARDED = """
sdy.mesh @mesh = <["x"={}, "y"={}]>
func.func @main(%x: tensor<8x8xf32> {{sdy.sharding = #sdy.sharding<@mesh, [{{"x"}}, {{"y"}}]>}})
    -> tensor<8x8xf32> {{
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
    : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}}
"""
MEGATRON = {"up.*": 1, "down.*": 0}


def mlp(n=32, h=64):
    return tcomp.parse(MLP.format(n=n, h=h))


def summing(mesh=None):
    declared = f'attributes {{ttcore.meshes = #ttcore.meshes<[<"mesh" = {mesh}>]>}}' if mesh else ""
    return tcomp.parse(SUM.format(mesh=declared))


@pytest.mark.parametrize(
    ("options", "mesh"),
    [
        ({}, [1, 1]),
        ({"target": "n300"}, [1, 2]),
        ({"target": "p300"}, [1, 2]),
        ({"target": "t3000"}, [1, 8]),
        ({"target": "galaxy"}, [8, 4]),
        ({"target": "t3000", "mesh": "2x4"}, [2, 4]),
        ({"target": "blackhole", "mesh": (3, 2)}, [3, 2]),
        ({"mesh": "4"}, [1, 4]),
    ],
)
def test_the_target_and_the_option_give_the_mesh(options, mesh):
    with pytest.warns(match="nothing is cut") if options else nullcontext():
        assert tcomp.inspect(mlp(), **options)["mesh"] == mesh


def test_pieces_with_meshes_of_their_own():
    def pieces(*meshes):
        return tcomp.parse("// -----\n".join(SHARDED.format(*mesh) for mesh in meshes))

    assert tcomp.check(pieces((2, 4), (4, 2))).ok
    with pytest.raises(tcomp.Error, match="another part for 2x4; a binary has one mesh"):
        tcomp.compile(pieces((2, 4), (1, 2)))
    with pytest.warns(match="runs whole on one chip"):
        assert tcomp.check(pieces((2, 4), (1, 2)), target="wormhole").ok


@pytest.mark.parametrize("target", [None, "wormhole", "blackhole", "t3000"])
def test_a_source_brings_its_own_mesh(target):
    binary = tcomp.compile(summing("2x4"), target=target)
    assert binary.summary()["mesh"] == [2, 4]
    assert binary.run(np.ones(4, np.float32))[0].tolist() == [4] * 4


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (mlp, {"target": "t3000", "mesh": "2x2"}, "2x2 is 4 chips, and t3000 has 8"),
        (mlp, {"target": "cpu", "mesh": "1x2"}, "1x2 is 2 chips, and cpu has 1"),
        (mlp, {"mesh": "2x2x2"}, "rows and columns"),
        (mlp, {"mesh": "0x2"}, "1 to 256 chips"),
        (mlp, {"mesh": "1000x1000"}, "1 to 256 chips"),
        (mlp, {"shard": MEGATRON}, "several chips"),
        (mlp, {"target": "n300", "shard": {"upp.weight": 1}}, "the nearest are up.weight"),
        (mlp, {"target": "n300", "shard": {"x": 2}}, "dimension 2 of 'x', which is 32x32"),
        (mlp, {"target": "n300", "shard": ["x"]}, "takes one PATTERN=DIM"),
        (mlp, {"target": "n300", "shard": ["x=0,up.*=1"]}, "takes one PATTERN=DIM"),
        (mlp, {"target": "n300", "shard": ["x=0", "x=1"]}, "cuts 'x' in two ways"),
        (summing, {}, "declares none; give --mesh"),
        (lambda: summing("2x4"), {"target": "n150"}, "each chip of a 2x4 mesh, and n150 is one"),
        (lambda: summing("2x4"), {"mesh": "1x8"}, "use --target t3000 --mesh 2x4"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(tcomp.Error, match=message):
        tcomp.compile(source(), **options)


@pytest.mark.parametrize(
    ("options", "hidden", "reductions"),
    [
        ({"target": "n300", "shard": MEGATRON}, 64, 1),
        ({"target": "t3000", "shard": ["up.weight=1"]}, 50, 1),
        ({"mesh": "2x2", "shard": ["x=0,-", "up.*=-1", "down.*=0"]}, 64, 1),
        ({"target": "n300", "shard": {"x": 0}}, 64, 0),
    ],
)
def test_a_cut_program_is_stored_and_gives_the_whole(tmp_path, options, hidden, reductions):
    tcomp.compile(mlp(h=hidden), **options).save(tmp_path / "a.tcb")
    binary, rng = tcomp.load(tmp_path / "a.tcb"), np.random.default_rng(0)
    shapes = (32, 32), (32, hidden), (hidden, 32)
    x, up, down = (rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes)
    np.testing.assert_array_equal(binary.run(x, up, down)[0], np.maximum(x @ up, 0) @ down)
    assert binary.summary()["programs"][0]["collectives"]["count"] == reductions


def test_each_chip_holds_its_share():
    whole = tcomp.inspect(mlp(h=2048))["weight_bytes"]
    assert tcomp.inspect(mlp(h=2048), target="t3000", shard=MEGATRON)["weight_bytes"] == whole // 8


@pytest.mark.parametrize(
    ("gibibytes", "options", "system"),
    [
        (16, {"target": "n150"}, "p100"),
        (30, {"target": "n150"}, "p150"),
        (40, {"target": "n150"}, None),
        (40, {"target": "n300", "shard": MEGATRON}, "p300"),
        (80, {"target": "n300", "shard": MEGATRON}, "t3000"),
        (200, {"target": "t3000", "shard": ["up.*=1,1", "down.*=0,0"]}, "galaxy"),
    ],
)
def test_what_does_not_fit_is_told_where_it_would(gibibytes, options, system):
    source = mlp(n=2**15, h=gibibytes * 2**12)
    assert tcomp.inspect(source, **options)["smallest_system"] == system
    for door in (tcomp.compile, tcomp.check):
        with pytest.raises(tcomp.Error, match=f"fits is {system}" if system else "fits none"):
            door(source, **options)


def test_the_command_line(tmp_path):
    (source := tmp_path / "a.mlir").write_text(MLP.format(n=32, h=64))
    flags = "--target=t3000", "--mesh=2x4", "--shard=x=0,-", "--shard", "up.*=1"
    assert "each of its 8 chips (2x4)" in cli("inspect", source, *flags).out
