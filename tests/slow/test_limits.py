"""Input past a limit is refused with that limit, in a process that may take 4 GiB."""

import resource
import subprocess
import sys

import pytest

import tcomp
from tcomp.core import limits
from tcomp.targets import TARGETS
from tests.harness import assert_checks, cli, function, graph_of, refusal

T = "tensor<4xf32>"


def unary(op, type_, result="%0", operand="%a"):
    return f'{result} = "ttir.{op}"({operand}) : ({type_}) -> {type_}'


def of_shape(shape):
    return function(f"%a: tensor<{shape}xf32>", unary("exp", f"tensor<{shape}xf32>"))


def doubling(depth):
    def calls(n):
        lines = (f"%{i} = call @f{n}({x}) : ({T}) -> {T}" for i, x in enumerate(["%a", "%0"]))
        return function(f"%a: {T}", *lines).replace("@main", f"private @f{n + 1}")

    first = of_shape(4).replace("@main", "private @f0")
    return first + "".join(map(calls, range(depth))).replace(f"private @f{depth}", "@main")


def spread(size):
    def build(x):
        return x.broadcast_to(size, size).cumsum(0).cumsum(1).sum()

    return str(graph_of(build, (1, 1), dtype="f64"))


CASES = {
    "rank": (of_shape("x".join("1" * 25)), "may have 24 dimensions"),
    "elements": (of_shape(f"{2**40}x{2**40}"), "elements, and this one has"),
    "regions": ("module {" * 5000, "nested"),
    "attributes": (f"#a = {'[' * 49}{']' * 49}", "limit of 48"),
    "ops": (function(f"%a: {T}", *[unary("neg", T)] * (limits.OPS + 1)), "limit of 500,000"),
    "inlining": (doubling(60), "limit of 500,000"),
    "arguments": (of_shape("32768x40000"), "of this machine's memory"),
    "intermediates": (spread(100_000), "of this machine's memory"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


@pytest.mark.parametrize("name", CASES)
def test_refusals(name, tmp_path):
    text, words = CASES[name]
    (tmp_path / "a.mlir").write_text(text)
    command = [sys.executable, "-m", "tcomp", "check", "a.mlir"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=capped)
    assert done.returncode == 2, done.stderr
    assert done.stderr.startswith("a.mlir:")
    assert words in done.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_huge_tensors_are_refused_before_any_design_is_built(target, tmp_path, monkeypatch):
    monkeypatch.setattr("tcomp.transforms.aie.design.build", lambda *_: pytest.fail("built"))
    product = graph_of(lambda x: x @ x.T + 1, (2**18, 2))
    for text in (of_shape(limits.ELEMENTS), str(product)):
        (path := tmp_path / "a.mlir").write_text(text)
        status, _, err = cli("run", path, "--target", target)
        assert status == 2
        assert "does not fit" in err or "of this machine's memory" in err


def test_a_constant_too_large_to_compute_is_an_error():
    graph = tcomp.Graph()
    graph.output(graph.arange(limits.ELEMENTS, dtype="f32"))
    assert "out of memory" in refusal(tcomp.compile, graph)


@pytest.mark.parametrize("target", ["wormhole", "gfx942", "npu1"])
def test_the_highest_rank_works(target):
    def build(x):
        return (x.T.exp() + x.T).repeat([1] * limits.RANK).sum(0).softmax(), x @ x.transpose()

    shape = (2, 3, *[1] * (limits.RANK - 4), 4, 5)
    assert_checks(graph_of(build, shape), target=target, strict=True)
