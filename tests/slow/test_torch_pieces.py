"""A program is decomposed a piece at a time, and comes out as if it had been traced whole."""

import pytest
import torch
from torch.nn import functional as F

from tcomp.core.errors import Location
from tcomp.frontend.text import to_text
from tcomp.frontend.torch import piecewise
from tcomp.frontend.torch.decompositions import decompositions
from tcomp.frontend.torch.importer import RULES, to_ttir
from tcomp.frontend.torch.program import functional
from tests.slow.eager import assert_as_eager, channels_last, exported, imported, randn

WHOLE = frozenset(RULES)
X = randn(4, 4)


def layer(x):
    a, b = x.transpose(0, 1).reshape(2, 8).split(1)
    y = F.softplus(torch.cat([b, a])).view(4, 4) @ x
    y += x
    return y.relu_()


@torch.no_grad()
def in_regions(x):
    with torch.autocast("cpu"):
        rough = x @ x
    return rough + x @ x


def through_a_view(x):
    y = x * 2
    row, before = y[1], y + 1
    y[:, 2] = 0
    return row * 3, before


@pytest.mark.parametrize("function", [lambda x: layer(layer(x)), in_regions, through_a_view])
def test_pieces_give_what_a_trace_of_the_whole_does(function):
    program = exported(function, X)
    piecewise.piecewise(program.graph_module, WHOLE)  # It does not raise.
    both = functional(program, RULES), program.run_decompositions(decompositions(WHOLE))
    ours, theirs = (to_text(to_ttir(each, Location("x"))) for each in both)
    assert ours == theirs


def test_more_layers_take_no_more_traces(monkeypatch):
    traced, decomposed = [], piecewise._decomposed
    monkeypatch.setattr(piecewise, "_decomposed", lambda *x: traced.append(x) or decomposed(*x))
    imported(layer, X)
    once = len(traced)
    imported(lambda x: layer(layer(layer(x))), X)
    assert len(traced) == 2 * once > 0


def test_ops_that_are_nearly_alike_are_traced_apart():
    def cases(x, n):
        return {
            "one and one point zero": (n + 1, n + 1.0),
            "the two zeros": (1 / torch.full_like(x, 0.0), 1 / torch.full_like(x, -0.0)),
            "one operand twice": (torch.rsub(x, x), torch.rsub(x, x * 2), torch.rsub(x * 2, x)),
            "strides": (x.flatten(1), channels_last(x).flatten(1)),
        }

    assert_as_eager(cases, randn(2, 3, 4, 5), torch.arange(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.add_(1),
        lambda x: torch.einsum("ij->ji", x).relu_(),
        lambda x: F.batch_norm(x, x[0], x[1], training=True),
        lambda x: x * x[0, 0].item(),
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),
    ],
    ids=["a write", "a write to an undeclared view", "an undeclared write", "a symbol", "a branch"],
)
def test_what_pieces_cannot_follow_is_left_to_a_trace_of_the_whole(function):
    with pytest.raises(piecewise.Entangled):
        piecewise.piecewise(exported(function, X.clone()).graph_module, WHOLE)
