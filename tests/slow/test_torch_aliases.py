"""Aliases and strides are eager mode's, in an export and under `torch.compile`."""

import math

import pytest
import torch
from torch.nn import functional as F

import tcomp
from tests.harness import ops_of, refusal
from tests.slow.eager import FAMILIES, assert_as_eager, channels_last, exported, randn

IMAGE = channels_last(torch.arange(120.0).view(2, 3, 4, 5) - 50)

ALIASES_OR_COPIES = {
    **{
        name: lambda x, name=name: getattr(F, name)(x, 0.5, training=False)
        for name in ("dropout", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
    },
    "dropout of nothing": lambda x: F.dropout(x, 0.0, training=True),
    "dropout in place": lambda x: F.dropout(x, 0.5, training=False, inplace=True),
    "dropout in a region": torch.no_grad()(lambda x: F.dropout(x, 0.5, training=False)),
    "conversions": lambda x: x.float().to(x.dtype).type_as(x).cpu().detach(),
    "a forced copy": lambda x: x.to(copy=True),
    "idle ops": lambda x: (+x).conj().resolve_conj().real.expand_as(x).squeeze(),
    "contiguous": lambda x: x.contiguous(),
    "channels last": channels_last,
    "flatten": lambda x: x.flatten(1),
    "flatten by pixels": lambda x: x.movedim(1, -1).flatten(1),
    "empty padding": lambda x: F.pad(x, (0, 0)),
    "idle interpolation": lambda x: F.interpolate(x, scale_factor=1.0),
}


def test_a_write_reaches_the_operand_where_it_does_in_eager_mode():
    def cases(x):
        def written(function, y):
            function(y).relu_()
            return y

        results = {name: written(function, x * 2) for name, function in ALIASES_OR_COPIES.items()}
        # The trace takes this for contiguous, so that to it `flatten` gives a view.
        return results | {"rolled": written(ALIASES_OR_COPIES["flatten"], x.roll(1, 0))}

    assert_as_eager(cases, IMAGE)


def test_an_activation_in_place_after_an_idle_dropout():
    linear, drop = torch.nn.Linear(4, 4).requires_grad_(False), torch.nn.Dropout(0.1).eval()

    def cases(x):
        hidden = linear(x)
        return {"sum": drop(hidden).relu_() + hidden, "itself": drop(x)}

    assert_as_eager(cases, randn(3, 4), targets=FAMILIES, atol=1e-6)


PRODUCERS = {
    "input": lambda x: x,
    "slice": lambda x: (x + 1)[1:, 1:],
    "roll": lambda x: x.roll(1, 0),
    "pad": lambda x: F.pad(x, (1, 1, 0, 0), "reflect"),
    "shuffle": lambda x: F.channel_shuffle(x, 3),
    "quotient": lambda x: x // 3,
    "interpolate": lambda x: F.interpolate(x, scale_factor=2),
    "written": lambda x: (x + 1).cumsum_(1).tril_(),
    "second result": lambda x: F.max_pool2d(x, 2, 1, return_indices=True)[1],
}


def test_as_strided_counts_in_eager_memory():
    def cases(x):
        def windows(y):
            return y.as_strided((3, 4), (4, 1)) + 0, y.as_strided((2, 3), (1, 7), 5) + 0

        written = x.roll(1, 2)
        written[1].as_strided((2, 2), (9, 2), 3).mul_(10)
        return {name: windows(f(x)) for name, f in PRODUCERS.items()} | {"writes": written}

    assert_as_eager(cases, IMAGE)


def test_pinned_strides_cost_no_op():
    def cases(x):
        y, steps = x * 2, torch.arange(12) * 2
        y.flatten().relu_(), steps.reshape(3, 4).add_(1)
        return {"sum": y + steps.view(3, 4)}

    ops = ops_of(assert_as_eager(cases, randn(3, 4)))
    assert ops.keys() & {"ttnn.gather", "ttnn.concat", "ttnn.permute", "ttnn.typecast"} == set()
    assert ops["ttnn.add"] == ops["ttnn.multiply"] == 1


def test_as_strided_is_refused_where_the_memory_is_not_known():
    outside = exported(lambda x: x.as_strided((4,), (1,), 0) + 0, torch.arange(8.0)[2:])
    assert "outside the tensor" in refusal(tcomp.compile, outside)

    class Dropped(torch.nn.Module):
        def forward(self, x):
            return x.roll(1, 0).contiguous().as_strided((4,), (1,))

    assert "may have dropped a contiguous()" in refusal(tcomp.compile, exported(Dropped(), IMAGE))


def test_views_as_other_types():
    def cases(x, mask):
        y = x * 3
        y.view(torch.int16)[0].add_(1)
        return {
            "narrower": [x.view(torch.uint8), x.bfloat16().view(torch.int8)],
            "wider": [x.view(torch.int64), x.half().view(torch.int32)],
            "masks": [mask.view(torch.uint8), mask.view(torch.int32), mask.char().view(torch.bool)],
            "written": y,
        }

    assert_as_eager(cases, randn(3, 4), randn(3, 4) > 0, targets=FAMILIES)


@pytest.fixture
def compiled():
    torch.compiler.reset()
    yield lambda function, **settings: torch.compile(function, backend="tcomp", **settings)
    torch.set_grad_enabled(True)


def test_compile_gives_eager_strides(compiled):
    def results(x):
        made = [f(x) for f in PRODUCERS.values()]
        return *made, x.relu(), x.roll(1, 0).contiguous(), x.sum(0).T, (x + 1)[0].expand(2, 3, 4, 5)

    torch.testing.assert_close(compiled(results)(IMAGE), results(IMAGE), check_stride=True)

    def pixels(x):
        y = x.relu()
        torch._dynamo.graph_break()
        return y.movedim(1, -1).view(-1, 3) + 1

    torch.testing.assert_close(compiled(pixels)(IMAGE), pixels(IMAGE))


def test_compile_follows_data_dropout_and_views_as_other_types(compiled):
    def step(x):
        y, halves = x * 2, x.view(torch.int32) * 3
        y.data.add_(1)
        x.data[:, 1:3] = 7
        return y, halves.add_(5).view(torch.int64), x[1].view(torch.int16), F.dropout(y, 0.5, False)

    results = []
    for function in (step, compiled(step, fullgraph=True)):
        x = torch.arange(-8, 8).view(4, 4)[1:]
        y, joined, parts, same = function(x)
        parts.add_(1), same.add_(1)
        results.append((x, y, joined))
    torch.testing.assert_close(*results)


def test_compile_lets_as_strided_reach_the_whole_storage(compiled):
    def step(x):
        x.as_strided((2,), (3,), 1).neg_()
        return x.as_strided((2, 2), (1, 3), 2) + 0, x.as_strided((3,), (2,)) + 0

    fast = compiled(step)
    for start in (2, 5):
        mine, theirs = torch.arange(12.0), torch.arange(12.0)
        torch.testing.assert_close(fast(mine[start:][:4]), step(theirs[start:][:4]))
        torch.testing.assert_close(mine, theirs)


@pytest.mark.parametrize("dynamic", [None, True])
def test_compile_tells_the_two_zeros_apart(compiled, dynamic):
    quotient = compiled(lambda x, divisor: x / divisor, dynamic=dynamic)
    results = [quotient(torch.ones(()), divisor).item() for divisor in (0.0, -0.0, 2.0, 0.0, -0.0)]
    assert results == [math.inf, -math.inf, 0.5, math.inf, -math.inf]


@pytest.mark.parametrize("before", [True, False])
def test_compile_leaves_the_grad_mode_as_eager_does(compiled, before):
    def switch(x):
        y = x * 2
        torch.set_grad_enabled(not before)
        return y, x * 3

    fast, x = compiled(switch), torch.ones(2, requires_grad=True)
    for _ in range(2):
        torch.set_grad_enabled(before)
        assert [y.requires_grad for y in fast(x)] == [before, not before]
        assert torch.is_grad_enabled() is not before


def test_compile_gives_the_row_that_a_tensor_names(compiled):
    row = compiled(lambda x, i: (x[i.item()], (x * 2)[i.item()][1:]), fullgraph=True)
    x = randn(3, 4)
    torch.testing.assert_close(row(x, torch.tensor(2)), (x[2], x[2, 1:] * 2))


def test_compile_refuses_a_change_of_the_default_type(compiled):
    def thirds(x):
        torch.set_default_dtype(torch.float64)
        y = x + torch.ones(2) / 3
        torch.set_default_dtype(torch.float32)
        return y

    with pytest.raises(Exception, match="set_default_dtype changes the types"):
        compiled(thirds)(torch.ones(2))


def test_compile_with_one_graph_runs_in_tcomp_or_raises(compiled):
    model, x = torch.nn.GRU(2, 2).eval(), randn(2, 2)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        compiled(model, fullgraph=True)(x)
    with torch._dynamo.config.patch(allow_rnn=True):
        torch.testing.assert_close(compiled(model, fullgraph=True)(x), model(x))


def test_compile_runs_a_graph_that_only_asserts(compiled):
    check = compiled(lambda x: torch._assert_async(x.sum() > 0, "too low"))
    assert check(torch.ones(2)) is None
    assert "too low" in refusal(check, -torch.ones(2))


def test_compile_names_a_custom_op_that_writes(compiled):
    @torch.library.custom_op("tests::reverse_into", mutates_args=["target"])
    def reverse_into(source: torch.Tensor, target: torch.Tensor) -> None:
        target.copy_(source.flip(0))

    def step(x):
        reverse_into(x + 1, x)
        return x * 2

    assert "tests.reverse_into" in refusal(compiled(step), torch.arange(4.0))
