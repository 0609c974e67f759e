"""A function means the same on arrays, by its formula, traced, in a script and to the reference."""

import inspect

import numpy as np
import pytest

import tcomp
from tcomp import scalar
from tcomp.backend.python.excerpt import excerpt_for
from tcomp.checker.reference import scalar as reference
from tcomp.scalar import formulas
from tcomp.scalar import primitives as m
from tcomp.scalar.function import formula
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
