"""A function means the same on arrays, by its formula, traced, in a script and to the reference."""

import inspect

import numpy as np
import pytest

import tcomp
from tcomp import scalar
from tcomp.backend.python.excerpt import excerpt_for
from tcomp.checker.reference import scalar as reference
from tcomp.core.dtypes import DType, convert
from tcomp.dialects import ttir
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import Accuracy, formula
from tcomp.scalar.tracing import Tracer
from tcomp.transforms.ttir import decompose
from tests.harness import graph_of

EDGES = np.array([-np.inf, -40, -3, -2.5, -1, -1e-3, -0.0, 0, 0.5, 1, 3, 6, 7, 40, np.inf, np.nan])
COMPOSITE = [f for f in scalar.BY_NAME.values() if f.formula and f is not formulas.not_]


def operands_of(function):
    """Every combination of the edges, and a number for each attribute."""
    parameters = inspect.signature(function.formula).parameters.values()
    attributes = {p.name: 0.25 for p in parameters if p.annotation is float}
    return np.meshgrid(*[EDGES] * (len(parameters) - len(attributes))), attributes


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("function", COMPOSITE, ids=lambda function: function.name)
def test_a_formula_is_the_references_function_at_every_edge(function):
    operands, attributes = operands_of(function)
    given = function.formula(*operands, **attributes)
    np.testing.assert_allclose(function(*operands, **attributes), given, 1e-12)
    if function.name not in ("clip", "normal_cdf"):  # Parts of other formulas.
        expected = reference.evaluate(function.name, *operands, **attributes)
        np.testing.assert_allclose(given, expected, 1e-12)


@pytest.mark.parametrize("function", COMPOSITE, ids=lambda function: function.name)
def test_a_script_has_all_that_a_formula_calls(function):
    imports, definitions = excerpt_for(f"run = {function.in_scripts}")
    exec("\n".join([imports, *definitions, f"run = {function.in_scripts}"]), defined := {})
    operands, attributes = operands_of(function)
    np.testing.assert_array_equal(
        defined["run"](*operands, *attributes.values()), function(*operands, **attributes)
    )


def test_a_script_with_an_undefined_helper_is_a_bug():
    with pytest.raises(AssertionError, match="would use swish undefined"):
        excerpt_for("def run(x):\n    return silu(swish(x))")


IDIOMS = {
    "numbers on the left": lambda x: 2 - 3 / (1 + 2**x),
    "a truth value as a factor": lambda x: x * (x > 0) + (x < -1) * 0.5,
    "a choice of numbers": lambda x: m.select((x > -1) & ~(x > 1), 2, -0.5) * x,
    "a number as a condition": lambda x: m.select(m.floor(x), x, 1),
    "a constant that is computed": lambda x: m.log(2.0) * abs(-x) ** 1.5,
    "a formula with attributes": lambda x: formulas.leaky_relu(formulas.selu(x, 2, 3), 0.5),
    "a formula of formulas": lambda x: formulas.frac(formulas.sign(x) * formulas.gelu(x)),
}


@pytest.mark.parametrize("idiom", IDIOMS)
@pytest.mark.parametrize(("op", "target"), [("softsign", "wormhole"), ("mish", "gfx942")])
def test_a_traced_formula_gives_what_it_gives_on_arrays(op, target, idiom, monkeypatch):
    """Traced to TTIR, for an op with no twin; and to a generic's body."""
    monkeypatch.setitem(scalar.BY_OP, op, formula()(IDIOMS[idiom]))
    x = np.float32([-2.25, -1, -0.5, 0, 0.75, 1, 2.5])
    graph = graph_of(lambda x: getattr(x, op)(), x.shape)
    (result,) = tcomp.compile(graph, target=target, fallback=False).run(x)
    np.testing.assert_allclose(result, IDIOMS[idiom](x.astype(np.float64)), 1e-5, 1e-6)


def test_a_formula_cannot_branch(monkeypatch):
    monkeypatch.setitem(scalar.BY_OP, "softsign", formula()(lambda x: x if x > 0 else -x))
    with pytest.raises(TypeError, match=r"use m\.select"):
        tcomp.compile(graph_of(lambda x: x.softsign(), (4,)))


class Numbers(Tracer):
    """Collects the numbers that a formula uses."""

    def __init__(self):
        self.seen = []

    def dtype(self, value):
        return DType.F32

    def typed_as(self, like, given):
        self.seen += [] if given is None else [given]

    def builder(self, function, dtype):
        return None if function.formula else lambda *operands: None


@pytest.mark.parametrize("function", COMPOSITE, ids=lambda function: function.name)
def test_a_formula_that_runs_in_narrow_floats_has_only_numbers_that_they_hold(function):
    operands, attributes = operands_of(function)
    (numbers := Numbers()).trace(function.formula, *[None] * len(operands), **attributes)
    lost = [n for n in numbers.seen for t in (DType.BF16, DType.F16) if float(convert(n, t)) != n]
    assert function.needs_f32(attributes) or not lost, "declare it with a plain @formula()"


@pytest.mark.parametrize("target", ["wormhole", "gfx942"])
def test_an_exact_formulas_attribute_is_not_rounded(target, monkeypatch):
    shrink = formula(Accuracy.EXACT)(lambda x, scale, alpha: m.select(x > alpha, x, 0))
    monkeypatch.setitem(scalar.BY_OP, "selu", shrink)
    x = convert(np.float32([0.297, 0.3, 0.303]), DType.BF16)  # The second rounds up.
    graph = graph_of(lambda x: x.selu(alpha=0.3), x.shape, dtype="bf16")
    (result,) = tcomp.compile(graph, target=target).run(x)
    np.testing.assert_array_equal(result, [0, x[1], x[2]])


def test_an_op_with_neither_twin_nor_formula_says_so(monkeypatch):
    for rules in (decompose._RULES, decompose.elementwise.RULES):
        monkeypatch.delitem(rules, ttir.SoftsignOp)
    with pytest.raises(tcomp.Error, match=r"ttir\.softsign.*no TTNN twin, and no formula"):
        tcomp.compile(graph_of(lambda x: x.softsign(), (4,)))
