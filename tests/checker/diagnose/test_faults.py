"""With a fault planted, the report names it, and its reproducer is small and fails too."""

import dataclasses
import inspect
import re
import shlex

import numpy as np
import pytest
from xdsl.dialects.builtin import FloatAttr
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import tcomp
from tcomp import pipelines
from tcomp.ir.attributes import boolean, si32
from tcomp.runtime.kernels import KERNELS
from tests.checker.diagnose import layer as model
from tests.checker.diagnose.layer import layer
from tests.harness import cli, graph_of, refusal


def line_with(words):
    lines = inspect.getsource(model).splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


def diagnosis(tmp_path, **options):
    report = tcomp.check(layer(), each_pass=True, reproducer=tmp_path, **options)
    assert not report.ok
    text = str(report)
    assert re.search(r"its own error, on correct inputs: .* at \[.*\] got .*, expected", text)
    assert "accumulated error, from the arguments: " in text
    command = shlex.split(re.search(r"to reproduce it.*?: tcomp (.*)", text)[1])
    assert len(re.findall(r'= "\w+\.\w+"', (tmp_path / command[1]).read_text())) <= 10
    return text, command


def swap_operands(op):
    op.operands = op.operands[::-1]


def setting(key, value):
    return lambda op: op.properties.update({key: value})


def drop(op):
    Rewriter.replace_op(op, [], [op.operands[0]])


PASS_FAULTS = {
    "ttir-to-ttir-decomposition": ("ttir.subtract", swap_operands, "scores ="),
    "canonicalize": ("ttir.softmax", setting("dimension", si32(1)), ".softmax("),
    "convert-ttir-to-ttnn": (
        "ttnn.layer_norm",
        setting("epsilon", FloatAttr(0.01, 32)),
        ".layer_norm(",
    ),
    "ttnn-layout": ("ttnn.tanh", drop, ".tanh("),
    "ttnn-deallocate": ("ttnn.linear", setting("transpose_b", boolean(True)), ".linear("),
}


@pytest.mark.parametrize("name", PASS_FAULTS)
def test_a_fault_in_a_pass(name, tmp_path, monkeypatch):
    (victim, spoil, words), step = PASS_FAULTS[name], pipelines.passes()[name]
    apply = step.apply

    def faulty(self, ctx, module):
        apply(self, ctx, module)
        for op in [op for op in module.walk() if op.name == victim]:
            if victim != "ttnn.linear" or len(set(op.b.type.get_shape())) == 1:
                spoil(op)

    monkeypatch.setattr(step, "apply", faulty)
    text, command = diagnosis(tmp_path)
    assert f"the first pass to change the result is {name}\n" in text
    assert f"layer.py:{line_with(words)}:" in text.partition("first op to diverge")[2]
    assert cli(*command, "--reproducer", tmp_path).status == 1
    monkeypatch.undo()
    assert cli(*command).status == 0


def last_row_repeated(result):
    result = result.copy()
    result[..., -1, :] = result[..., -2, :]
    return result


KERNEL_FAULTS = {
    "softmax": (lambda y: y * 1.01, ".softmax("),
    "matmul": (last_row_repeated, "scores ="),
    "gelu": (lambda y: np.maximum(y, 0), ".gelu("),
    "rms_norm": (lambda y: y + 1e-3, ".rms_norm("),
    "layer_norm": (lambda y: y.astype(np.float16).astype(np.float32), ".layer_norm("),
}


@pytest.mark.parametrize("name", KERNEL_FAULTS)
def test_a_fault_in_a_kernel(name, tmp_path, monkeypatch):
    (spoil, words), kernel = KERNEL_FAULTS[name], KERNELS[f"ttnn.{name}"]

    def faulty(*operands, **attributes):
        return spoil(kernel.function(*operands, **attributes))

    faulty.__signature__ = kernel.signature
    monkeypatch.setitem(KERNELS, f"ttnn.{name}", dataclasses.replace(kernel, function=faulty))
    text, command = diagnosis(tmp_path, optimize=False)
    assert re.search(rf"first op to diverge is ttir.{name} at .*layer.py:{line_with(words)}:", text)
    assert f"the fault is in running it: ttnn.{name}\n" in text
    assert cli(*command, "--reproducer", tmp_path).status == 1
    monkeypatch.undo()
    assert cli(*command).status == 0


@dataclasses.dataclass(frozen=True)
class Replace(ModulePass):
    name = "my-pass"
    old: str
    new: str

    def apply(self, ctx, module):
        for op in [op for op in module.walk() if op.name == self.old]:
            new = ctx.get_op(self.new).create(operands=op.operands, result_types=op.result_types)
            Rewriter.replace_op(op, new)


@pytest.mark.parametrize(
    "passes",
    [[Replace("ttir.tanh", "ttir.erf")], {"ttnn-layout": Replace("ttnn.tanh", "ttnn.erf")}],
)
def test_a_users_pass_is_checked_like_ours(passes, tmp_path):
    text, _ = diagnosis(tmp_path, passes=passes)
    assert "the first pass to change the result is my-pass" in text
    assert "the first op to diverge is ttir.tanh" in text


LOOP = """func.func @main(%x: T) -> T {
%zero = stablehlo.constant dense<0> : N
%r:2 = stablehlo.while(%i = %zero, %h = %x) : N, T cond {
  %n = stablehlo.constant dense<7> : N
  %c = stablehlo.compare LT, %i, %n : (N, N) -> tensor<i1>
  stablehlo.return %c : tensor<i1>
} do {
  %one = stablehlo.constant dense<1> : N
  %j = stablehlo.add %i, %one : N
  %a = stablehlo.abs %h : T
  %s = stablehlo.sine %a : T
  %less = stablehlo.constant dense<0.2> : T
  %next = stablehlo.subtract %s, %less : T
  stablehlo.return %j, %next : N, T
}
return %r#1 : T
}"""


@pytest.fixture
def loop():
    text = re.sub(r"\bN\b", "tensor<i32>", re.sub(r"\bT\b", "tensor<4xf32>", LOOP))
    return tcomp.parse(text, name="loop")


def test_a_fault_that_shows_on_a_late_turn_of_a_loop(loop, tmp_path):
    passes, x = [Replace("ttir.abs", "ttir.relu")], np.ones(4, np.float32)
    text = str(tcomp.check(loop, x, passes=passes, reproducer=tmp_path))
    assert "diverge is ttir.abs at loop:10:3\n    inside host.while at loop:3:1\n" in text
    (small,) = np.load(next(tmp_path.glob("*.npz"))).values()
    assert not tcomp.check(next(tmp_path.glob("*.mlir")), small, passes=passes)


def test_a_users_pass_that_is_right_passes():
    report = tcomp.check(layer(), each_pass=True, passes=[Replace("ttir.tanh", "ttir.tanh")])
    assert report.ok
    assert re.search(r"my-pass +ok", str(report))


def test_two_faults_that_cancel_show_with_each_pass():
    passes = {
        "canonicalize": Replace("ttir.sin", "ttir.cos"),
        "ttnn-layout": Replace("ttnn.cos", "ttnn.sin"),
    }
    graph = graph_of(lambda x: x.sin(), (4,))
    assert tcomp.check(graph, passes=passes)
    assert not tcomp.check(graph, passes=passes, each_pass=True)


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ([Replace("ttir.tanh", "ttir.add")], "pass my-pass made invalid IR: ttir.add: takes 2"),
        ({"ttnn-layuot": Replace("", "")}, "no pass 'ttnn-layuot' ran"),
        ([Replace], "must be an instance"),
    ],
)
def test_refusals(passes, words):
    assert words in refusal(tcomp.compile, layer(), passes=passes)
