"""A program with state is followed through a session, and each way to lose the state is FAILED."""

import copy
import dataclasses

import numpy as np
import pytest
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.passes import ModulePass

import tcomp
from tcomp.checker.compare.arrays import Tolerance
from tcomp.checker.compilation import Compilation
from tcomp.checker.stateful.following import Examiner
from tcomp.core.options import Options
from tcomp.ir.functions import programs, return_of
from tcomp.ir.state import STATE, states
from tcomp.runtime.execute import Executable
from tcomp.runtime.session import Session
from tests.harness import cli, normal, refusal

CONTEXT, CHUNK, WIDTH, VOCABULARY = 40, 8, 4, 50


def total(name="main"):
    g = tcomp.Graph(name)
    old = g.state(np.float32([1, 2, 3, 4]), name="total")
    g.assign(old, new := old + g.input((4,), name="x"))
    g.output(new, name="sum")
    return g


def model(name):
    """A program of one attention layer, as `tcomp.pretrained` gives them."""
    g, rows = tcomp.Graph(name), CHUNK if name == "prefill" else 1
    x = g.input((1, rows), "i32", name="ids").embedding(normal(VOCABULARY, WIDTH))
    x = x.reshape(1, 1, rows, WIDTH)
    cache = g.state(np.zeros((1, 1, CONTEXT, WIDTH), np.float32), name="cache")
    position = g.state(np.zeros(1, np.int32), name="position")
    if name == "prefill":
        start, length = (g.input((1,), "i32", name=each) for each in ("start", "length"))
        g.assign(cache, new := cache.fill_cache(x, start))
        g.assign(position, length.minimum(start + CHUNK))
        g.output(x.prefill_attention(new, new, start))
    else:
        g.assign(cache, new := cache.update_cache(x, position))
        g.assign(position, position + 1)
        g.output(x.scaled_dot_product_attention_decode(new, new, position))
    return g


def both():
    return {name: model(name) for name in ("prefill", "decode")}


def checked(source, *arrays, **options):
    return tcomp.check(source, *arrays, **{"target": "cpu", **options})


def failure(source, *arrays, **options):
    text = str(checked(source, *arrays, **options))
    assert " FAILED\n" in text, text
    return text


@dataclasses.dataclass(frozen=True)
class InDecode(ModulePass):
    name = "my-pass"
    change: object

    def apply(self, ctx, module):
        for function in programs(module):
            if function.sym_name.data == "decode":
                self.change(function)


def test_drawn_steps_follow_on_and_stay_in_range():
    compilation = Compilation(both(), Options("cpu"), Tolerance())
    record = Examiner(compilation)._in_turn
    assert record.taken == ["prefill", "decode", "prefill", "prefill", "decode", "decode"]
    assert not record.refusals
    assert [step.inputs[1].item() for step in record.steps[0]] == [0, 8, 16]
    (_, _, first), (_, _, second), (_, cache, third) = (s.inputs for s in record.steps[1])
    assert 0 < first < 8 and 16 < second < 24 and third == second + 1
    assert cache[0, 0, : third.item()].all()


def test_a_right_model_is_ok():
    report = checked(both(), target="wormhole", function="decode")
    assert report.ok, report
    assert "a session for 6 steps (prefill, decode, prefill, prefill, decode, decode)" in str(
        report
    )


def test_a_dropped_update_names_the_state_the_step_and_the_pass():
    def drop(function):
        for state in (state for state in states(function) if state.name == "position"):
            return_of(function).operands[state.result] = state.argument

    text = failure(both(), function="decode", passes=[InDecode(drop)])
    assert "state 'position' (1xi32) FAILED" in text
    assert "this is step 2 of a session (prefill, decode)" in text
    assert "the first pass to change the result is my-pass" in text


def test_a_program_with_its_own_copy_fails():
    def rename(function):
        def renamed(entries):
            own = {STATE: StringAttr("other")}
            return ArrayAttr(
                DictionaryAttr({**e.data, **own}) if e.data.get(STATE) == StringAttr("cache") else e
                for e in entries
            )

        function.arg_attrs, function.res_attrs = map(
            renamed, (function.arg_attrs, function.res_attrs)
        )

    text = failure(both(), function="decode", passes=[InDecode(rename)])
    assert "at step 1 of a session (prefill), state 'cache', of which a program has its own" in text


def forgetful(step):
    def faulty(self, *given):
        before, results = copy.deepcopy(self._values), step(self, *given)
        self._values = before or self._values
        return results

    return faulty


def aliasing(step):
    def faulty(self, *given):
        _, *others = step(self, *given)
        return [self._values["total"], *others]

    return faulty


def sharing(step):
    values = {}

    def faulty(self, *given):
        self._values = values
        return step(self, *given)

    return faulty


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (forgetful, "at step 2 of a session, state 'total' FAILED: 4 of 4 values differ"),
        (aliasing, "at step 1 of a session, once the caller overwrites its arrays, state 'total'"),
        (sharing, "result sum of another session FAILED"),
    ],
)
def test_a_faulty_session_fails(monkeypatch, spoil, said):
    monkeypatch.setattr(Session, "_step", spoil(Session._step))
    assert said in failure(total())


def test_an_update_in_place_that_comes_too_soon_fails(monkeypatch):
    run = Executable.run

    def hasty(self, inputs, in_place=False):
        if in_place:
            inputs[1] += 1
        return run(self, inputs, in_place=in_place)

    monkeypatch.setattr(Executable, "run", hasty)
    assert "at step 1 of a session, state 'total' FAILED" in failure(total(), normal(4))


def test_a_users_arrays_are_the_visible_arguments(tmp_path):
    x = np.float32([1, 1, 1, 1])
    assert checked(total(), x, each_pass=True).ok
    assert [each.tolist() for each in tcomp.interpret(total(), x)] == [[2, 3, 4, 5]]
    assert "takes 1 array (x: 4xf32), got 2" in refusal(checked, total(), x, x)

    (source := tmp_path / "a.mlir").write_text(str(total()))
    np.savez(given := tmp_path / "x.npz", x=x)
    np.savez(golden := tmp_path / "golden.npz", sum=x + np.float32([1, 2, 3, 4]))
    flags = ["--input", given, "--golden", golden, "-o", tmp_path / "out.npz"]
    more = ["--against", source, "--html", tmp_path / "a.html"]
    for words in (["run", source, *flags], ["check", source, *flags, *more]):
        status, out, _ = cli(*words)
        assert (status, "sum golden ok" in out) == (0, True), out
        assert {k: v.tolist() for k, v in np.load(tmp_path / "out.npz").items()} == {
            "sum": [2, 3, 4, 5]
        }


MARKED = """
!C = tensor<1x1x8x4xf32>
func.func @main(%c: !C {ttcore.argument_type = #ttcore.argument_type<kv_cache>},
                %x: tensor<1x1x1x4xf32>, %i: tensor<1xi32>) -> tensor<1x1x4x8xf32> {
  "ttir.update_cache"(%c, %x, %i) <{batch_offset = 0 : i32}>
      : (!C, tensor<1x1x1x4xf32>, tensor<1xi32>) -> ()
  %0 = "ttir.reshape"(%c) <{shape = [1 : i32, 1 : i32, 4 : i32, 8 : i32]}>
      : (!C) -> tensor<1x1x4x8xf32>
  return %0 : tensor<1x1x4x8xf32>
}
"""


@pytest.mark.parametrize("is_passed", [True, False])
def test_a_marked_cache_may_be_passed_or_left_out(is_passed, tmp_path):
    (source := tmp_path / "a.mlir").write_text(MARKED)
    cache, x = normal(1, 1, 8, 4) * is_passed, normal(1, 1, 1, 4, seed=1)
    arrays = [cache] * is_passed + [x, np.int32([5])]
    expected = cache.copy()
    expected[:, :, 5] = x[0]
    expected = expected.reshape(1, 1, 4, 8)
    np.testing.assert_array_equal(tcomp.interpret(source, *arrays)[0], expected)
    assert checked(source, *arrays).ok
    np.savez(given := tmp_path / "given.npz", *arrays)
    np.save(golden := tmp_path / "golden.npy", expected)
    assert cli("check", source, "--input", given, "--golden", golden).status == 0


def test_a_step_that_the_source_refuses_ends_the_session_and_not_the_check():
    g = tcomp.Graph()
    position = g.state(np.zeros(1, np.int32))
    g.assign(position, position + 1)
    g.output(position.embedding(normal(2, 4)) + g.input((1, 4)))
    assert "followed a session for 2 steps" in str(report := checked(g))
    assert report.ok
