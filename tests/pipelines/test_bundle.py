"""A dict of sources is one binary, whose programs have its keys for names."""

import numpy as np
import pytest

import tcomp
from tcomp.core import blockfloat

X = np.float32([1, 2])


def calling(op, around="{}"):
    """A program whose function `helper` applies `op`."""
    functions = f"""
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %0 = call @helper(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }}
    func.func private @helper(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %0 = stablehlo.{op} %x : tensor<2xf32>
      return %0 : tensor<2xf32>
    }}"""
    return tcomp.parse(around.replace("{}", functions))


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
def test_each_program_calls_its_own_functions(target):
    meshed = 'module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x1>]>} { {} }'
    sources = {"helper": calling("negate"), "main": calling("sqrt"), "in": calling("sign", meshed)}
    binary = tcomp.compile(sources, target=target)
    for name, wanted in zip(sources, (-X, np.sqrt(X), np.sign(X)), strict=True):
        np.testing.assert_array_equal(binary.run(X, function=name)[0], wanted)


def test_a_weight_that_programs_share_is_rounded_once(monkeypatch):
    def multiplying(rows):
        graph = tcomp.Graph()
        graph.output(graph.input((rows, 32)) @ graph.constant(weight))
        return graph

    weight, calls, rounded = (
        np.linspace(0, 1, 1024, dtype="f").reshape(32, 32),
        [],
        blockfloat.rounded,
    )
    monkeypatch.setattr(blockfloat, "rounded", lambda *x: calls.append(x) or rounded(*x))
    tcomp.compile({"one": multiplying(1), "two": multiplying(2)}, target="cpu", weight_dtype="bfp8")
    assert len(calls) == 1


def test_what_is_not_one_named_program_is_refused():
    one = calling("sign")
    for sources, reason in (
        ({}, "needs at least one"),
        ({0: one}, "is the name of a program, got 0"),
        ({"both": {"a": one, "b": one}}, "both has 2 public functions"),
    ):
        with pytest.raises(tcomp.Error, match=reason):
            tcomp.compile(sources)
