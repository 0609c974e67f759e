import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tcomp
from tests.harness import refusal

TARGETS = ["cpu", "wormhole", "sm_80", "npu2"]


def running_total(dtype="f32"):
    g = tcomp.Graph()
    total = g.state(np.arange(4), dtype, name="total")
    g.assign(total, new := total + g.input((4,), dtype, name="x"))
    g.output(new)
    return g


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("strict", [False, True])
def test_sessions_are_independent_and_a_binary_starts_afresh(target, strict, tmp_path):
    tcomp.compile(running_total(), target=target).save(tmp_path / "a.tcb")
    binary, x = tcomp.load(tmp_path / "a.tcb"), np.ones(4, np.float32)
    first, second = binary.session(), binary.session()
    results = [each.run(x, strict=strict)[0] for each in (first, first, second, binary, first)]
    assert [result[1] for result in results] == [2, 3, 2, 2, 4]
    assert first.state()["total"].tolist() == [3, 4, 5, 6]
    first.reset()
    assert first.run(x)[0].tolist() == [1, 2, 3, 4]


def test_state_may_be_swapped_returned_or_taken_from_an_argument():
    g = tcomp.Graph()
    a, b, last = (g.state(np.full(3, start, np.float32)) for start in (1, 2, 0))
    x = g.input((3,))
    for state, value in ((a, b), (b, a), (last, x)):
        g.assign(state, value)
    g.output(a, last)
    session, given = tcomp.compile(g, target="cpu").session(), np.full(3, 7, np.float32)
    first = session.run(given)
    assert [x[0] for x in first] == [1, 0]
    for array in (*first, given):
        array[...] = -1
    assert [x[0] for x in session.run(given)] == [2, 7]
    assert [x[0] for x in session.run(given)] == [1, -1]


def logging():
    g = tcomp.Graph()
    cache = g.state(np.zeros((1, 1, 4, 2), np.float32), name="log")
    g.assign(cache, new := cache.update_cache(g.input((1, 1, 1, 2)), g.input((1,), "i32")))
    g.output(new.sum())
    return tcomp.compile(g, target="cpu")


def test_refused_arguments_leave_the_state_and_a_failed_run_spoils_it():
    session, row = logging().session(), np.ones((1, 1, 1, 2), np.float32)
    session.run(row, np.int32([0]))
    assert "takes 2 arrays" in refusal(session.run, row)
    assert session.run(row, np.int32([1]))[0] == 4
    assert "index 4 is outside the 4 positions" in refusal(session.run, row, np.int32([4]))
    for use in (session.state, lambda: session.run(row, np.int32([2]))):
        assert "state is lost, since a run of @main failed (index 4" in refusal(use)
    session.reset()
    assert session.run(row, np.int32([2]))[0] == 2


def test_threads_that_share_a_session_lose_no_update():
    session, x = tcomp.compile(running_total(), target="cpu").session(), np.ones(4, np.float32)
    with ThreadPoolExecutor(4) as pool:
        seen = [result[0][0] for result in pool.map(session.run, [x] * 100)]
    assert sorted(seen) == list(range(1, 101))


CACHE = "tensor<1x1x32x32xbf16>"
MARKED = f"%cache: {CACHE} {{ttcore.argument_type = #ttcore.argument_type<kv_cache>}}"
DONATED = f"%cache: {CACHE} {{ttcore.kv_cache, tf.aliasing_output = 0 : i32}}"
TEXT = f"""
func.func @write({MARKED}, %x: tensor<1x1x1x32xbf16>, %i: tensor<1xi32>) -> tensor<1xi32> {{
  "ttir.update_cache"(%cache, %x, %i) <{{batch_offset = 0 : i32}}>
      : ({CACHE}, tensor<1x1x1x32xbf16>, tensor<1xi32>) -> ()
  return %i : tensor<1xi32>
}}
func.func @double({DONATED}, %y: tensor<f32>) -> ({CACHE}, tensor<f32>) {{
  %0 = "ttir.add"(%cache, %cache) : ({CACHE}, {CACHE}) -> {CACHE}
  return %0, %y : {CACHE}, tensor<f32>
}}
func.func @read({MARKED}) -> {CACHE} {{
  %0 = "ttir.neg"(%cache) : ({CACHE}) -> {CACHE}
  return %0 : {CACHE}
}}"""


@pytest.mark.parametrize("target", TARGETS)
def test_programs_share_a_cache_argument_which_may_still_be_passed(target):
    binary = tcomp.compile(tcomp.parse(TEXT), target=target)
    session, row, y = binary.session(), np.ones((1, 1, 1, 32), bfloat16), np.float32(5)
    for position in (3, 4):
        session.run(row, np.int32([position]), function="write")
        assert session.run(y, function="double") == [5]
    session.run(function="read")
    cache = -session.run(function="read")[0]
    assert cache.dtype == bfloat16 and cache[0, 0, 2:6, 0].tolist() == [0, 4, 2, 0]

    doubled, _ = binary.run(cache, y, function="double")
    assert (doubled[0, 0, 3, 0], cache[0, 0, 3, 0]) == (8, 4)
    assert [port["name"] for port in binary.summary()["programs"][1]["inputs"]] == ["arg1"]


def test_a_cache_follows_its_own_update_whatever_xla_pairs_it_with():
    def cache(name, alias):
        return f"%{name}: tensor<2xf32> {{ttcore.kv_cache, tf.aliasing_output = {alias} : i32}}"

    update = "(tensor<2xf32>, tensor<1xf32>, tensor<i32>) -> tensor<2xf32>"
    text = f"""func.func @f({cache("k", 0)}, {cache("v", 1)}, %x: tensor<1xf32>, %i: tensor<i32>)
        -> (tensor<2xf32>, tensor<2xf32>) {{
      %y = stablehlo.negate %x : tensor<1xf32>
      %0 = stablehlo.dynamic_update_slice %k, %x, %i : {update}
      %1 = stablehlo.dynamic_update_slice %v, %y, %i : {update}
      return %1, %0 : tensor<2xf32>, tensor<2xf32>
    }}"""
    session = tcomp.compile(tcomp.parse(text)).session()
    for i in range(2):
        session.run(np.float32([i + 1]), np.int32(i))
    assert [x.tolist() for x in session.state().values()] == [[1, 2], [-1, -2]]


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_session_goes_on_by_itself(copied):
    session, x = tcomp.compile(running_total()).session(), np.ones(4, np.float32)
    session.run(x)
    other = copied(session)
    assert [each.run(x)[0][0] for each in (other, other, session)] == [2, 3, 2]


@pytest.mark.parametrize("reads_old", [False, True])
def test_a_cache_counts_once_unless_it_is_read_after_its_update(reads_old):
    g = tcomp.Graph()
    cache = g.state(np.zeros((1, 1, 1024, 8), np.float32))
    g.assign(cache, new := cache.update_cache(g.input((1, 1, 1, 8)), g.input((1,), "i32")))
    g.output(new.sum(), *[cache.max()] * reads_old)
    summary = tcomp.inspect(g, target="cpu")
    assert summary["activation_bytes"] // summary["state_bytes"] == reads_old


def test_state_reads_back_from_text():
    session = tcomp.compile(tcomp.parse(str(running_total()))).session()
    assert [session.run(np.ones(4, np.float32))[0][3] for _ in range(2)] == [4, 5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('tcomp.state = "total"', 'tcomp.state = "other"', "needs one argument, and one result"),
        ('tcomp.state = "total"', "tcomp.state = 3", "needs a name of its own"),
        ("tcomp.initial = dense", "tcomp.initial = 1, x = dense", "must be a constant of 4xf32"),
    ],
)
def test_state_that_is_written_wrongly_is_refused(old, new, message):
    text = str(running_total()).replace(old, new, 1)
    assert message in refusal(tcomp.compile, tcomp.parse(text))


def test_only_state_takes_an_assignment_of_its_own_type():
    g = tcomp.Graph()
    state, x = g.state(np.zeros(2, np.float32), name="s"), g.input((3,))
    assert "state 's' is 2xf32, and cannot take 3xf32" in refusal(g.assign, state, x)
    assert "only what Graph.state gave" in refusal(g.assign, x, x)
    assert "already a state named 's'" in refusal(lambda: g.state(0.0, name="s"))
