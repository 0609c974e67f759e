"""linalg as people write it: its meaning, its faults, and its fusion."""

import numpy as np
import pytest

import tcomp
from tcomp.dialects.linalg import SCALAR_OPS
from tests.harness import assert_checks, ops_of, refusal
from tests.pipelines.gpu.sources import function, generic, opt, run, tensor, whole

FLOATS = np.array([np.nan, -np.inf, -2.5, -0.5, 0, 0.49999997, 0.5, 1.5, 3, np.inf], np.float32)
INTEGERS = np.array([-128, -7, -2, -1, 1, 2, 3, 7, 100, 127], np.int8)
PAIRS = ["(i, j) -> (i)", "(i, j) -> (j)", "(i, j) -> (i, j)"]

CASTS = {
    **{"extf": "f32 to f64", "truncf": "f32 to bf16", "bitcast": "f32 to i32"},
    **{"fptosi": "f32 to i8", "fptoui": "f32 to i8", "sitofp": "i8 to f32", "uitofp": "i8 to f32"},
    **{"extsi": "i8 to i32", "extui": "i8 to i32", "trunci": "i8 to i1"},
}
RELATIONS = {
    "cmpf": ("f32", "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"),
    "cmpi": ("i8", "eq ne slt sle sgt sge ult ule ugt uge"),
}
SPECIAL = {*CASTS, *RELATIONS, "constant", "select", "index_cast", "fma", "fpowi"}


def scalar_ops():
    """Each with its operands' type, its text, and its result's type."""
    for name, op in SCALAR_OPS.items():
        short = name.partition(".")[2]
        if short not in SPECIAL:
            element = "i8" if short.endswith("i") else "f32"
            operands = ", ".join(["%x0", "%x1"][: len(op.get_irdl_definition().operands)])
            yield element, f"{name} {operands} : {element}", element
    for name, types in CASTS.items():
        yield types.split()[0], f"arith.{name} %x0 : {types}", types.split()[-1]
    for name, (element, predicates) in RELATIONS.items():
        for how in predicates.split():
            yield element, f"arith.{name} {how}, %x0, %x1 : {element}", "i1"
    yield "f32", "math.fma %x0, %x1, %x0 : f32", "f32"


def every_scalar_op(element):
    ops = [(text, result) for operand, text, result in scalar_ops() if operand == element]
    body = "".join(f"%y{i} = {text}\n" for i, (text, _) in enumerate(ops))
    body += f"linalg.yield {', '.join(f'%y{i}' for i in range(len(ops)))}"
    outputs = [tensor((10, 10), result) for _, result in ops]
    return generic([tensor([10], element)] * 2, outputs, PAIRS[:2] + PAIRS[2:] * len(ops), body)


@pytest.mark.parametrize(("element", "values"), [("f32", FLOATS), ("i8", INTEGERS)])
def test_every_scalar_op_agrees_with_the_reference(element, values):
    assert_checks(tcomp.parse(every_scalar_op(element)), values, values)


def both(source, *arrays):
    """The reference's results, which the runtime's must equal."""
    expected = tcomp.interpret(tcomp.parse(source), *arrays)
    for result, value in zip(run(source, *arrays), expected, strict=True):
        np.testing.assert_array_equal(result, value)
    return expected


def test_a_map_may_compute_its_index():
    indexing = [f"(i, j) -> ({index})" for index in ("2 * i + j", "2 - j", "j", "i")]
    body = "%p = arith.mulf %x0, %x1 : f32\n%y = arith.addf %o0, %p : f32\nlinalg.yield %y"
    inputs = [tensor([9]), tensor([3]), tensor([3])]
    source = generic(inputs, [tensor([4])], indexing, body, ["parallel", "reduction"])
    x, w = (whole(np.random.default_rng(n), n) for n in (9, 3))
    np.testing.assert_array_equal(both(source, x, w, w)[0], np.convolve(x, w, "valid")[::2])


def test_a_reduction_may_have_any_body():
    body = """
        %j = linalg.index 1 : index
        %n = arith.index_cast %j : index to i32
        %more = arith.cmpf ogt, %x0, %o0 : f32
        %best = arith.select %more, %x0, %o0 : f32
        %where = arith.select %more, %n, %o1 : i32
        linalg.yield %best, %where"""
    indexing = ["(i, j) -> (i, j)", "(i, j) -> (i)", "(i, j) -> (i)"]
    outputs = [tensor([4]), tensor([4], "i32")]
    source = generic([tensor((4, 6))], outputs, indexing, body, ["parallel", "reduction"])
    x = np.random.default_rng(0).uniform(1, 2, (4, 6)).astype("f")
    np.testing.assert_array_equal(both(source, x), [x.max(1), x.argmax(1)])


A, B = tensor((2, 3)), tensor((3, 2))
SUBTRACT = "(%x: f32, %sum: f32) { %0 = arith.subf %sum, %x : f32  linalg.yield %0 : f32 }"


def named(op, *types, suffix=None):
    *inputs, output = types
    names = ", ".join(f"%arg{i}" for i in range(len(inputs)))
    text = f"{op} ins({names} : {', '.join(inputs)}) outs(%arg{len(inputs)} : {output})"
    return function(types, f"%r0 = linalg.{text} {suffix or f'-> {output}'}", [output])


@pytest.mark.parametrize(
    ("source", "formula"),
    [
        (named("matmul", A, B, tensor((2, 2))), lambda a, b, c: a @ b + c),
        (named("matmul_transpose_b", A, A, tensor((2, 2))), lambda a, b, c: a @ b.T + c),
        (named("matvec", A, tensor([3]), tensor([2])), lambda a, b, c: a @ b + c),
        (named("dot", tensor([3]), tensor([3]), tensor([])), lambda a, b, c: a @ b + c),
        (named("sub", A, A, A), lambda a, b, _: a - b),
        (named("elementwise <max_signed>", A, A, A), lambda a, b, _: np.maximum(a, b)),
        (named("elementwise kind=#linalg.elementwise_kind<negf>", A, A), lambda a, _: -a),
        (named("map { arith.subf }", A, A, A, suffix=" "), lambda a, b, _: a - b),
        (
            named("reduce { arith.maximumf }", A, tensor([3]), suffix="dimensions = [0]"),
            lambda a, b: np.maximum(a.max(0), b),
        ),
        (
            named("reduce", A, tensor([2]), suffix=f"dimensions = [1] {SUBTRACT}"),
            lambda a, b: b - a.sum(1),
        ),
        (named("copy", A, tensor((2, 3), "i32")), lambda a, _: a),
        (named("transpose", A, B, suffix="permutation = [1, 0]"), lambda a, _: a.T),
        (
            named("broadcast", tensor([2]), A, suffix="dimensions = [1]"),
            lambda a, b: a[:, None] + 0 * b,
        ),
    ],
    ids=range(13),
)
def test_named_ops(source, formula, tmp_path):
    (program,) = tcomp.compile(tcomp.parse(source)).summary()["programs"]
    random = np.random.default_rng(0)
    arrays = [whole(random, p["shape"], f"{p['dtype'][0]}4") for p in program["inputs"]]
    np.testing.assert_array_equal(both(opt(tmp_path, source), *arrays)[0], formula(*arrays))


def test_an_unsigned_product_does_not_take_a_signed_instruction():
    types = tensor((2, 3), "i8"), tensor((3, 2), "i8"), tensor((2, 2), "i32")
    source = named("matmul {cast = #linalg.type_fn<cast_unsigned>}", *types)
    arrays = np.full((2, 3), -1, "i1"), np.ones((3, 2), "i1"), np.zeros((2, 2), "i4")
    np.testing.assert_array_equal(both(source, *arrays)[0], 3 * 255)


def test_an_unsigned_fill_stays_unsigned_once_it_is_packed():
    square = tensor((4, 4))
    body = f"""%c = arith.constant -1 : i8
        %e = tensor.empty() : {square}
        %f = linalg.fill {{cast = #linalg.type_fn<cast_unsigned>}} ins(%c : i8)
            outs(%e : {square}) -> {square}
        %r0 = linalg.matmul ins(%arg0, %arg0 : {square}, {square})
            outs(%f : {square}) -> {square}"""
    (result,) = both(function([square], body, [square]), np.ones((4, 4), "f"))
    np.testing.assert_array_equal(result, 255 + 4)


def pack(shape, options, padding=""):
    body = f"""%pad = arith.constant 9.0 : f32
        %r0 = linalg.pack %arg0 {padding} {options} into %arg1 : {A} -> {tensor(shape)}"""
    return function([A, tensor(shape)], body, [tensor(shape)])


def test_pack_pads_with_its_value():
    options = "outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2]"
    source, x = pack((2, 2, 2), options, "padding_value(%pad : f32)"), np.arange(6, dtype="f")
    (result,) = both(source, x.reshape(2, 3), np.zeros((2, 2, 2), "f"))
    assert result.tolist() == [[[0, 1], [3, 4]], [[2, 9], [5, 9]]]


COPY = "linalg.yield %x0"
C = tensor((6, 1))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            named("matmul", A, A, A),
            "axis 0 of operand 1 (2x3) must have the size of loop d2, which is 3",
        ),
        (named("add", A, A), "takes 2 inputs and 1 output, got 1 and 1"),
        (named("exp", *[tensor([2], "i32")] * 2), "is not defined on the element types [i32, i32]"),
        (named("reciprocal", *[tensor([2], "i32")] * 2), "is not defined on the element types"),
        (named("transpose", A, B, suffix="permutation = [1, 1]"), "[1, 1] is not a permutation"),
        (named("sub", *[tensor([2], "i1")] * 3), "is not defined on i1"),
        (
            function([A], f"%r0 = tensor.collapse_shape %arg0 [[0, 1], []] : {A} into {C}", [C]),
            "the groups [[0, 1], []] of 2x3",
        ),
        (named("contract", A, B, tensor((2, 2))), "needs indexing_maps"),
        (named("elementwise <hypot>", A, A, A), "hypot"),
        (generic([A], [A], ["(i, j) -> (i, j)"], COPY), "has 2 operands but 1 map"),
        (
            generic([A], [A], ["(i, j) -> (i)", "(i, j) -> (i, j)"], COPY),
            "has rank 2, but is indexed by",
        ),
        (generic([A], [A], ["(i, j) -> (i, j + 1)", "(i, j) -> (i, j)"], COPY), "runs from 1 to 3"),
        (generic([A], [A], ["(i, j) -> (i, j mod 0)", "(i, j) -> (i, j)"], COPY), "a divisor must"),
        (
            generic([A], [tensor([2])], ["(i, j) -> (i, j)", "(i, j) -> (i)"], COPY),
            "each parallel loop once",
        ),
        (generic([A], [A], ["(i, j, k) -> (i, j)"] * 2, COPY), "loop d2 has no bound"),
        (
            pack((2, 2, 2), "inner_dims_pos = [1] inner_tiles = [2]"),
            "2 does not divide the tensor size 3",
        ),
        (
            pack((2, 2, 3), "inner_dims_pos = [1] inner_tiles = [3]"),
            "is 2x1x3, but the packed operand is 2x2x3",
        ),
        (pack((2, 1, 3), "inner_dims_pos = [1] inner_tiles = [0]"), "needs one positive tile size"),
    ],
    ids=range(18),
)
def test_a_fault_is_refused_at_its_place(source, message):
    refused = refusal(tcomp.parse, source)
    assert message in refused
    assert refused.split(":")[1] in ("2", "3")


def test_a_chain_with_broadcasts_and_transposes_is_one_generic():
    graph = tcomp.Graph()
    x, y, bias = (graph.input(shape, "f32") for shape in ((4, 6), (6, 4), (4,)))
    shared = x + (y * bias.reshape((1, 4))).permute((1, 0))
    graph.output(shared * shared.tanh() + 1)
    assert_checks(graph, target="gfx942")
    assert ops_of(graph, target="gfx942") == {"linalg.generic": 1}


def test_a_value_that_is_read_two_ways_is_computed_once():
    graph = tcomp.Graph()
    y = graph.input((4, 4), "f32").exp()
    graph.output(y - y.permute((1, 0)))
    assert_checks(graph, target="gfx942")
    assert ops_of(graph, target="gfx942") == {"linalg.generic": 2}


def test_fusion_keeps_each_rounding():
    graph = tcomp.Graph()
    x = graph.input((1,), "f16")
    graph.output(x + 2048 - 2048)
    assert tcomp.compile(graph, target="gfx942").run(np.array([0.75], "f2"))[0] == 0


def test_fusion_may_be_limited(tmp_path):
    graph = tcomp.Graph()
    a, b, c = (graph.input((4,), "f32") for _ in range(3))
    graph.output((a * b).exp() + c)
    flags = "--convert-ttir-to-linalg", "--linalg-fuse-elementwise-ops=max-inputs=2"
    assert opt(tmp_path, str(graph), *flags).count("linalg.generic") == 2


@pytest.mark.parametrize(
    ("element", "op", "result", "message"),
    [
        ("f64", "arith.extf %x0 : f64 to f32", "f32", "f32 is not the wider"),
        ("ui8", "arith.divsi %x0, %x0 : ui8", "ui8", "takes signless integers"),
        ("f32", '"arith.cmpf"(%x0, %x0) <{predicate = 99}> : (f32, f32) -> i1', "i1", "0 to 15"),
    ],
)
def test_a_faulty_scalar_op_is_refused(element, op, result, message):
    types = [tensor([3], element)], [tensor([3], result)]
    source = generic(*types, ["(i) -> (i)"] * 2, f"%y = {op}\nlinalg.yield %y")
    assert message in refusal(tcomp.parse, source)


def test_signed_integers_run_on_the_device():
    vector = tensor([3], "si32")
    body = f'%r0 = "ttir.add"(%arg0, %arg0) : ({vector}, {vector}) -> {vector}'
    assert_checks(tcomp.parse(function([vector], body, [vector])), target="gfx942", fallback=False)


def test_masks_add_as_in_mlir_without_a_carry():
    source = tcomp.parse(named("add", *[tensor([4], "i1")] * 3))
    arrays = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], bool)
    compiled = tcomp.compile(source, target="gfx942")
    for (result,) in (compiled.run(*arrays), tcomp.interpret(source, *arrays)):
        assert result.tolist() == [False, True, True, True]
