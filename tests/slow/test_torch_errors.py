"""What raises in eager mode is an error, and what cannot raise is not checked."""

import pytest
import torch
from torch.nn import functional as F

import tcomp
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tests.backend.python.running import forward_of
from tests.harness import assert_checks, refusal
from tests.slow.eager import FAMILIES, exported, imported, on_tensors, randn

T = torch.tensor
X = randn(3, 4)


def unused_quotient(n):
    7 // n
    return n + 1


def asserting(n):
    torch._assert_async(n[1] > 0, "n must be positive")
    return n + 1


def asserting_with_no_message(n):
    with torch.no_grad():
        torch._assert_async(n[1])
    return n + 1


def checking_a_number(n):
    torch._check(n[1].item() % 4 + n[0].item() < 4)
    return n + 1


def checking_a_count(n):
    torch._check(X[:2][n > 0].numel() == 8)
    return n + 1


def assigned(n):
    x = X.flatten()[:3].clone()
    x[torch.cat([n, n[:1] - 1]) > 0] = T([5.0, 6.0])
    return x


GOOD = T([1, 2])
FAULTS = [
    (lambda n: 7 // n, [1, 0], "integer division by zero at [1]"),
    (lambda n: n.int().div(n[1].int(), rounding_mode="trunc"), [1, 0], "division by zero"),
    (lambda n: n % n.flip(0), [1, 0], "division by zero at [0]"),
    (lambda n: n.byte().fmod(n.byte()), [1, 256], "division by zero"),
    (unused_quotient, [0, 1], "division by zero"),
    (lambda n: F.one_hot(n, 3), [1, 3], "classes from 0 to 2, got 3 at [1]"),
    (lambda n: F.one_hot(n.clamp(max=2), 3), [-1, 2], "got -1 at [0]"),
    (asserting, [1, 0], "assertion failed: n must be positive"),
    (asserting_with_no_message, [1, 0], "assertion failed"),
    (checking_a_number, [1, -1], "assertion failed"),
    (checking_a_count, [1, 0], "assertion failed"),
    (lambda n: X.index_add(0, n, X[:2]), [1, -1], "index -1 is outside"),
    (lambda n: X.index_copy(0, n, X[:2]), [1, -1], "index -1 is outside"),
    (lambda n: F.max_unpool1d(X[:2, None, :1], n.view(2, 1, 1), 3), [3, 2], "index 3 is outside"),
    (assigned, [1, 0], "as there are values, 2, got 1"),
    (lambda n: X[0, :2].masked_scatter(n > 1, X[0, :1]), [2, 2], "at most 1, got 2"),
    (lambda n: F.embedding_bag(GOOD, X, n - 1), [2, 2], "offset must be 0, got 1"),
    (lambda n: F.binary_cross_entropy(T([0.3, 0.6]), n / 2), [1, 3], "0 to 1, got 1.5 at [1]"),
    (lambda n: X.quantile(n / 2), [1, 3], "a quantile must be from 0 to 1"),
    (lambda n: X.half().masked_fill(X > 0, n[0] * 1e4), [7, 2], "fit f16, got 70000.0"),
]


def test_each_fault_is_an_error_wherever_the_program_runs(tmp_path):
    def everything(*inputs):
        return [function(n) for (function, _, _), n in zip(FAULTS, inputs, strict=True)]

    good = [GOOD.clone() for _ in FAULTS]
    source = imported(everything, *good)
    runs = [tcomp.compile(source, target=target).run for target in FAMILIES]
    runs += [tcomp.compile(source, optimize=False).run, lambda *x: tcomp.interpret(source, *x)]
    runs = list(map(on_tensors, runs))
    script = on_tensors(forward_of(tmp_path, lower(load_ttir(source), Options())))
    for run in (*runs, script):
        torch.testing.assert_close(run(*good), everything(*good))
    for i, (function, values, message) in enumerate(FAULTS):
        with pytest.raises((RuntimeError, IndexError)):
            function(T(values))
        inputs = [*good[:i], T(values), *good[i + 1 :]]
        for run in runs:
            assert message in refusal(run, *inputs)
        with pytest.raises(ValueError):
            script(*inputs)


def test_what_would_always_raise_is_refused():
    def hopeless(n, half):
        return (
            n**-1,
            torch.arange(2) // torch.arange(2),
            half.masked_fill(half > 0, -1e9),
            n.byte().clamp(max=300),
            F.pad(half, (1, 1), value=1e5),
        )

    said = refusal(tcomp.compile, exported(hopeless, GOOD, X.half()))
    for reason in (
        "no negative powers, got -1",
        "ZeroDivisionError",
        "-1000000000.0 is out of range for f16",
        "300 is out of range for ui8",
        "100000.0 is out of range for f16",
    ):
        assert reason in said


class Safe(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", T([2, -3], dtype=torch.int32))

    def forward(self, n, x):
        torch._assert_async((torch.arange(4) < 4).all())
        torch._assert_async((self.steps.abs() > 1).all())
        torch._check(torch.arange(4).sum().item() == 6)
        return (
            [n // 3, n % self.steps[:, None], n // n.clamp(min=1), n.fmod(torch.arange(1, 3))],
            [n / n, x // x, F.one_hot(x.argmax(1), 4), F.one_hot(x.topk(2).indices, 4)],
        )


def test_what_cannot_fail_is_not_checked():
    source = imported(Safe(), GOOD.int(), X)
    assert "host.assert" not in str(source)
    tcomp.compile(source, narrow=True, fallback=False)


def test_a_check_knows_its_line_and_needs_the_host():
    class Shares(torch.nn.Module):
        def forward(self, n):
            return 7 // n

    source, line = imported(Shares(), GOOD), Shares.forward.__code__.co_firstlineno + 1
    assert refusal(tcomp.compile(source).run, [0, 1]).startswith(f"{__file__}:{line}:1: error: ")
    assert "host.assert" in refusal(tcomp.compile, source, narrow=True, fallback=False)
    assert_checks(tcomp.parse(str(source)), GOOD.numpy())


class Guarded(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(4, 4)

    def forward(self, x, i):
        def row(x, i):
            return self.project(x.index_select(0, i)), i + 1

        def other(x, i):
            quotient = torch.cond(i[0] != 3, lambda: 12 // (i - 3), lambda: i * 0)
            return x[:1] * torch.arange(4), quotient

        return {"both": torch.cond(i[0] < 3, row, other, (x, i))}


def test_cond_runs_only_the_branch_that_is_taken(tmp_path):
    model = Guarded()
    source = imported(model, X, T([0]))
    assert_checks(tcomp.parse(str(source)), X.numpy(), T([5]).numpy(), strict=True)
    runs = [tcomp.compile(source, target=target).run for target in FAMILIES]
    runs.append(forward_of(tmp_path, lower(load_ttir(source), Options())))
    expected = {1: (model.project(X[1:2]), T([2])), 3: (X[:1] * torch.arange(4), T([0]))}
    for i, wanted in (expected | {7: (expected[3][0], T([3]))}).items():
        for run in runs:
            torch.testing.assert_close(on_tensors(run)(X, T([i])), wanted)
    assert "index -1" in refusal(on_tensors(runs[0]), X, T([-1]))
