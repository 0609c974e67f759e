"""A binary that contradicts itself is refused, or runs inside its buffers."""

import random
from dataclasses import replace

import numpy as np
import pytest

import tcomp
from tcomp.runtime.binary import Binary
from tcomp.runtime.native import cache, jit
from tcomp.runtime.native.kernels import matmul
from tests.harness import graph_of, normal, refusal, verdict_of
from tests.runtime.native.launching import guarded, needs_vectors
from tests.runtime.native.ragged import KINDS, Case

pytestmark = needs_vectors


def spoilt(value, pick):
    if type(value) is tuple and value:
        at = pick(range(len(value)))
        return pick([(*value[:at], spoilt(value[at], pick), *value[at + 1 :])] * 5 + [value[1:]])
    if type(value) is int:
        return pick([value + 1, value - 1, value * 2, value + 17, -value, 0, 2**40, 1.5, "1\n"])
    if isinstance(value, np.ndarray) and value.ndim:
        return value[1:]
    return pick([not value, None, 7])


def mutant(program, pick):
    """With one attribute, operand or declared shape changed."""
    field = pick(["ops", "ops", "ops", "setup", "tensors", "tensors"])
    items = list(getattr(program, field) or ())
    if not items:
        return program
    item = items[at := pick(range(len(items)))]
    if field == "tensors":
        shape = tuple(pick([size, size, size + 1, 1, size * 2]) for size in item.spec.shape)
        items[at] = item._replace(spec=item.spec._replace(shape=shape))
    elif item.attributes and pick([True, True, False]):
        name = pick(sorted(item.attributes))
        changed = {**item.attributes, name: spoilt(item.attributes[name], pick)}
        items[at] = replace(item, attributes=changed)
    else:
        others = range(len(program.tensors))
        items[at] = replace(item, operands=tuple(pick([t, pick(others)]) for t in item.operands))
    return replace(program, **{field: tuple(items)})


def survives(kind, number, mutants):
    """How many were refused."""
    case, pick, refused = Case(kind, number), random.Random(number).choice, 0
    package = tcomp.compile(case.graph, target="cpu", **case.options)._package
    for _ in range(mutants):
        program = mutant(package.programs[0], pick)
        inputs = [
            np.ones((spec := program.spec(p)).shape, spec.dtype.numpy) for p in program.inputs
        ]
        try:
            with guarded():
                Binary(replace(package, programs=(program,), file="a.tcb"), "native").run(*inputs)
        except tcomp.Error:
            refused += 1
    return refused


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_program_ends_in_a_result_or_an_error(kind):
    assert survives(kind, 1, 20) > 0


def test_an_index_from_data_is_checked():
    graph = tcomp.Graph()
    graph.output(((graph.input((9,), "i32") * 2).embedding(normal(10, 40)) + 1).relu())
    binary = tcomp.compile(graph, target="cpu").to("native")
    assert "index 10 is outside the 10 rows" in refusal(binary.run, np.arange(9, dtype=np.int32))


def test_check_sees_a_fault_that_only_the_fused_kernel_has(monkeypatch, tmp_path):
    def faulty(fn, epilogue, lanes, known):
        value = evaluate(fn, epilogue, lanes, known)
        return value.op("fmul", 1.001) if len(epilogue.steps) > 4 else value

    evaluate = matmul.evaluate
    graph = graph_of(lambda x: ((x @ normal(21, 21)).relu() + x * 1.25) @ normal(21, 5), (11, 21))
    monkeypatch.setattr(matmul, "evaluate", faulty)
    monkeypatch.setattr(cache, "version", lambda: "with a planted fault")
    jit.compiled_kernel.cache_clear()
    report = tcomp.check(graph, target="cpu", device="native", reproducer=tmp_path)
    monkeypatch.undo()
    jit.compiled_kernel.cache_clear()
    assert "FAILED" in str(report)
    assert verdict_of(graph, target="cpu", device="native") == "ok"
