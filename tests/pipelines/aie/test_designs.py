"""Designs written by hand: what they compute, and each rule that they can break."""

import numpy as np
import pytest

import tcomp
from tcomp.runtime.devices.aie.array import processes
from tests.harness import assert_checks, refusal

OBJECT = "memref<8xi32>"
SUBVIEW = f"!aie.objectfifosubview<{OBJECT}>"
X = np.arange(32, dtype=np.int32)


def fifo(name, producer, consumers, depth=2, element=OBJECT, attributes=""):
    ends = f"{producer}, {{{consumers}}}, {depth}"
    return f"aie.objectfifo @{name}({ends}) {attributes} : !aie.objectfifo<{element}>\n"


def acquire(name, port, count=1):
    text = f"%{name} = aie.objectfifo.acquire @{name}({port}, {count}) : {SUBVIEW}\n"
    access = f"aie.objectfifo.subview.access %{name}"
    return text + "".join(
        f"%{name}{i} = {access}[{i}] : {SUBVIEW} -> {OBJECT}\n" for i in range(count)
    )


def release(name, port, count=1):
    return f"aie.objectfifo.release @{name}({port}, {count})\n"


def core(tile, body, trips=2**63 - 1):
    return f"""aie.core({tile}) {{
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %eight = arith.constant 8 : index
        %trips = arith.constant {trips} : index
        scf.for %turn = %zero to %trips step %one {{ {body} }}
        aie.end }}\n"""


def stage(source, sink, work=None):
    work = work or f"memref.copy %{source}0, %{sink}0 : {OBJECT} to {OBJECT}"
    taken = acquire(source, "Consume") + acquire(sink, "Produce")
    return f"{taken}{work}\n{release(source, 'Consume')}{release(sink, 'Produce')}"


def memcpy(buffer, name, id, count=32, walk=None, type_="memref<32xi32>"):
    walk = walk or f"[0, 0, 0, 0][1, 1, 1, {count}][0, 0, 0, 1]"
    attributes = f"{{id = {id} : i64, metadata = @{name}}}"
    return f"aiex.npu.dma_memcpy_nd({buffer}{walk}) {attributes} : {type_}\n"


IN, OUT = fifo("in", "%shim", "%a"), fifo("out", "%a", "%shim")
COPY = core("%a", stage("in", "out"))
SEND, TAKE, WAIT = (
    memcpy("%x", "in", 0),
    memcpy("%y", "out", 1),
    "aiex.npu.dma_wait {symbol = @out}\n",
)
THROUGH_MEMORY = fifo("in", "%shim", "%memory") + fifo("out", "%memory", "%shim")
LINK = "aie.objectfifo.link [@in] -> [@out]([] [])\n"


def design(body=IN + OUT + COPY, sequence=SEND + TAKE + WAIT, type_="memref<32xi32>"):
    return f"""aie.device(npu1_2col) {{
        %shim = aie.tile(0, 0)
        %memory = aie.tile(0, 1)
        %a = aie.tile(0, 2)
        %b = aie.tile(0, 3)
        %far = aie.tile(1, 5)
        {body}
        aie.runtime_sequence(%x: {type_}, %y: memref<32xi32>) {{ {sequence} }}
    }}"""


def run(text):
    binary = tcomp.compile(tcomp.parse(text))
    return binary.run(X, np.zeros_like(X))[1]


def elementwise(formula):
    return f"""scf.for %i = %zero to %eight step %one {{
        %v = memref.load %in0[%i] : {OBJECT}
        {formula}
        memref.store %r, %out0[%i] : {OBJECT} }}"""


PAIRS = "[<size = 2, stride = 1>, <size = 4, stride = 2>]"
PART = "memref<2xi32, strided<[4], offset: ?>>"
WORKING = {
    "neighbours share memory": (
        design(
            IN
            + fifo("mid", "%a", "%b", 1)
            + fifo("out", "%b", "%shim")
            + core("%a", stage("in", "mid"))
            + core("%b", stage("mid", "out"))
        ),
        X,
    ),
    "distant cores use DMAs": (
        design(
            IN
            + fifo("mid", "%a", "%far", "[1, 3]")
            + fifo("out", "%far", "%shim")
            + core("%a", stage("in", "mid"))
            + core("%far", stage("mid", "out"))
        ),
        X,
    ),
    "to stream": (
        design(
            fifo("in", "%shim", "%memory")
            + fifo("out", f"%memory dimensionsToStream {PAIRS}", "%shim")
            + LINK
        ),
        X.reshape(4, 4, 2).transpose(0, 2, 1).ravel(),
    ),
    "from stream": (
        design(fifo("in", "%shim", f"%a dimensionsFromStream {PAIRS}") + OUT + COPY),
        X.reshape(4, 2, 4).transpose(0, 2, 1).ravel(),
    ),
    "a link of unequal objects": (
        design(
            fifo("in", "%shim", "%memory", element="memref<16xi32>")
            + fifo("m", "%memory", "%a")
            + "aie.objectfifo.link [@in] -> [@m]([] [])\n"
            + OUT
            + core("%a", stage("m", "out"))
        ),
        X,
    ),
    "distribute, and join the other way round": (
        design(
            fifo("in", "%shim", "%memory", element="memref<16xi32>")
            + fifo("out", "%memory", "%shim", element="memref<16xi32>")
            + "".join(
                fifo(f"to_{t}", "%memory", f"%{t}")
                + fifo(f"of_{t}", f"%{t}", "%memory")
                + core(f"%{t}", stage(f"to_{t}", f"of_{t}"))
                for t in "ab"
            )
            + "aie.objectfifo.link [@in] -> [@to_a, @to_b]([] [0, 8])\n"
            + "aie.objectfifo.link [@of_b, @of_a] -> [@out]()\n"
        ),
        X.reshape(2, 2, 8)[:, ::-1].ravel(),
    ),
    "repeat_count": (
        design(
            fifo("in", "%shim", "%memory")
            + fifo("out", "%memory", "%shim", attributes="{repeat_count = 2 : i32}")
            + LINK,
            memcpy("%x", "in", 0, 16) + TAKE + WAIT,
        ),
        X[:16].reshape(2, 8).repeat(2, 0).ravel(),
    ),
    "a sliding window": (
        design(
            IN
            + OUT
            + core(
                "%a",
                acquire("in", "Consume", 2)
                + acquire("out", "Produce")
                + f"linalg.add ins(%in0, %in1 : {OBJECT}, {OBJECT}) outs(%out0 : {OBJECT})\n"
                + release("in", "Consume")
                + release("out", "Produce"),
            ),
            SEND + memcpy("%y", "out", 1, 24) + WAIT,
        ),
        np.pad(X[:24] + X[8:], (0, 8)),
    ),
    "a buffer, a branch and a call": (
        design(
            IN
            + OUT
            + "%total = aie.buffer(%b) : memref<i32> = dense<100>\n"
            + """func.func @bump(%t: memref<i32>, %v: i32) -> i32 {
                %old = memref.load %t[] : memref<i32>
                %new = arith.addi %old, %v : i32
                memref.store %new, %t[] : memref<i32>
                return %new : i32 }"""
            + core(
                "%a",
                stage(
                    "in",
                    "out",
                    elementwise("""
                %first = arith.cmpi eq, %i, %zero : index
                %r = scf.if %first -> (i32) {
                  %s = func.call @bump(%total, %v) : (memref<i32>, i32) -> i32
                  scf.yield %s : i32
                } else { scf.yield %v : i32 }"""),
                ),
            )
        ),
        np.where(X % 8, X, 100 + np.cumsum(X[::8]).repeat(8)),
    ),
    "a moving subview": (
        design(
            IN
            + OUT
            + core(
                "%a",
                stage(
                    "in",
                    "out",
                    f"""
            memref.copy %in0, %out0 : {OBJECT} to {OBJECT}
            %part = memref.subview %out0[%turn] [2] [4] : {OBJECT} to {PART}
            %minus = arith.constant -1 : i32
            linalg.fill ins(%minus : i32) outs(%part : {PART})""",
                ),
            )
        ),
        np.where(X % 4 == X // 8, -1, X),
    ),
    "the spelling of 2024": (
        design(
            'memref.global "public" @in : memref<8xi32>\n' + IN + OUT + COPY,
            "%n = arith.constant 32 : i64\n" + memcpy("0, 0, %x", "in", 0, "%n") + TAKE + WAIT,
        ).replace("aie.runtime_sequence", "aiex.runtime_sequence"),
        X,
    ),
    "a function as the sequence": (
        design(sequence=SEND + TAKE + WAIT + "return").replace(
            "aie.runtime_sequence", "func.func @s"
        ),
        X,
    ),
    "a second transfer reads the first's result": (
        design(
            IN + OUT + core("%a", stage("in", "out", elementwise("%r = arith.addi %v, %v : i32"))),
            SEND + TAKE + WAIT + memcpy("%y", "in", 0) + TAKE + WAIT,
        ),
        4 * X,
    ),
}


@pytest.mark.parametrize("name", WORKING)
def test_designs(name):
    text, expected = WORKING[name]
    np.testing.assert_array_equal(run(text), expected)
    printed = str(tcomp.parse(text))
    assert str(tcomp.parse(printed)) == printed
    assert_checks(tcomp.parse(printed))


def sent(walk, type_):
    return design(
        sequence=memcpy("%x", "in", 0, walk=f"[0, 0, 0, 0]{walk}", type_=type_), type_=type_
    )


REFUSED = {
    "word alignment": sent("[1, 1, 8, 8][0, 0, 1, 8]", "memref<64xi8>"),
    "a size of 1024 exceeds the limit of 1023": sent(
        "[1, 1, 1024, 2][0, 0, 4, 1]", "memref<4096xi32>"
    ),
    "has a stride of 0": sent("[1, 1, 2, 8][0, 0, 0, 1]", "memref<8xi32>"),
    "at most 4 bytes": sent("[1, 1, 1, 8][0, 0, 0, 1]", "memref<8xi64>"),
    "reaches element 32, but 32xi32 has 32": design(sequence=memcpy("%x", "in", 0, 33)),
    "has descriptors 0 to 15, but this transfer has id 16": design(sequence=memcpy("%x", "in", 16)),
    "core (0, 2) has 16 descriptors, but with @out it needs 17": design(
        fifo("in", "%shim", "%a", 15) + OUT
    ),
    "core (0, 2) has 2 input channels": design(
        IN + OUT + fifo("p", "%memory", "%a") + fifo("q", "%far", "%a")
    ),
    "needs 65.1 KiB of L1": design(IN + OUT + "%big = aie.buffer(%a) : memref<65536xi8>\n" + COPY),
    "needs 768.0 KiB of L2": design(fifo("big", "%shim", "%memory", 3, "memref<65536xi32>"), ""),
    "a size of 256 exceeds the limit of 255": design(
        fifo("in", "%shim", "%a fromStream [<2, 1>, <256, 2>]", 1, "memref<512xi32>"), ""
    ),
    "one visit for each of 8 elements": design(fifo("in", "%shim", "%a fromStream [<4, 2>]"), ""),
    "cannot use a buffer on core (1, 5)": design(
        f"%t = aie.buffer(%far) : {OBJECT}\n"
        + core("%a", f"memref.copy %t, %t : {OBJECT} to {OBJECT}"),
        "",
    ),
    "has columns 0 to 1 and rows 0 to 5": design("%t = aie.tile(2, 0)"),
    "cores are in rows 2 to 5": design(core("%memory", "")),
    "has a core already": design(IN + OUT + COPY + COPY),
    "cannot consume its objects": design(IN + OUT + core("%b", stage("in", "out"))),
    "no aie.objectfifo called @out": design(IN),
    "is defined twice": design(IN + IN + OUT),
    "is linked twice": design(THROUGH_MEMORY + LINK + LINK),
    "needs one tile that consumes each input": design(IN + fifo("out", "%b", "%shim") + LINK),
    "padDimensions is not supported": design(
        fifo("in", "%shim", "%a", attributes="{padDimensions = []}")
    ),
    "@kernel is machine code": design(
        "func.func private @kernel()\n" + core("%a", "func.call @kernel() : () -> ()")
    ),
    "xcvc1902 is not supported": "aie.device(xcvc1902) {}",
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_rule_and_the_line(message):
    refused = refusal(lambda: tcomp.compile(tcomp.parse(REFUSED[message])))
    assert message in refused
    assert refused.startswith("<text>:")


SPIN = "scf.for %i = %zero to %trips step %one {}"
FAILING = {
    "descriptor 0 of shim (0, 0) is rewritten": design(
        sequence=SEND + memcpy("%y", "out", 0) + WAIT
    ),
    "each needs an aiex.npu.dma_wait": design(sequence=SEND + TAKE),
    "needs issue_token": design(sequence=SEND + "aiex.npu.dma_wait {symbol = @in}"),
    "from core (0, 2), which has ended": design(IN + OUT + core("%a", stage("in", "out"), 3)),
    "from nothing in the design": design(THROUGH_MEMORY),
    "3 objects of @in at once, and its depth there is 2": design(
        IN + OUT + core("%a", acquire("in", "Consume", 3) + acquire("out", "Produce"))
    ),
    "releases 1 object of @out, but holds 0": design(
        IN + OUT + core("%a", release("out", "Produce"))
    ),
    "[8] is out of bounds for 8": design(
        IN + OUT + core("%a", stage("in", "out", f"%v = memref.load %in0[%eight] : {OBJECT}"))
    ),
    "may run 1,048,576 iterations": design(IN + OUT + core("%a", stage("in", "out", SPIN))),
}


@pytest.mark.parametrize("message", FAILING)
def test_faults_at_run_time(message):
    assert message in refusal(run, FAILING[message])


def waits(text):
    return [line.split(": ", 1)[1] for line in refusal(run, text).splitlines()[1:]]


def test_a_deadlock_says_who_waits_for_what():
    assert waits(design(sequence=memcpy("%x", "in", 0, 24) + TAKE + WAIT)) == [
        "the host waits for a token of @out from the DMA of @out",
        "the DMA of @out waits for an object of @out from core (0, 2)",
        "core (0, 2) waits for an object of @in from the DMA of @in",
        "the DMA of @in waits for a transfer from the host",
    ]


def test_fifos_are_bounded():
    """The second core takes nothing until the first has sent it three objects."""

    def text(depth):
        first = core("%a", stage("in", "mid"), 3).replace(
            "aie.end", acquire("go", "Produce") + release("go", "Produce") + "aie.end"
        )
        second = core("%b", acquire("go", "Consume") + stage("mid", "out"))
        fifos = (
            IN
            + fifo("mid", "%a", "%b", depth)
            + fifo("go", "%a", "%b")
            + fifo("out", "%b", "%shim")
        )
        return design(fifos + first + second, SEND + memcpy("%y", "out", 1, 24) + WAIT)

    np.testing.assert_array_equal(run(text(3))[:24], X[:24])
    assert waits(text(2))[-1] == "core (0, 2) waits for room for an object of @mid from core (0, 3)"


def test_cores_that_only_serve_each_other_are_stopped(monkeypatch):
    monkeypatch.setattr(processes, "MAX_TURNS", 100)
    busy = core("%a", acquire("p", "Consume") + release("p", "Consume")).replace(
        "aie.end", acquire("out", "Produce") + "aie.end"
    )
    text = design(
        OUT
        + fifo("p", "%b", "%a")
        + busy
        + core("%b", acquire("p", "Produce") + release("p", "Produce")),
        TAKE + WAIT,
    )
    assert "moved nothing for the host" in refusal(run, text)


def test_check_fails_a_core_that_leaves_its_output_unwritten():
    assert not tcomp.check(tcomp.parse(design(IN + OUT + core("%a", stage("in", "out", " "))))).ok


def test_check_says_when_the_reference_cannot_judge():
    shared = f"%t = aie.buffer(%a) : {OBJECT}\n"
    write, read = (
        f"memref.copy {pair} : {OBJECT} to {OBJECT}" for pair in ("%in0, %t", "%t, %out0")
    )
    fifos = IN + fifo("mid", "%a", "%b", 1) + fifo("out", "%b", "%shim")
    text = design(
        shared
        + fifos
        + core("%a", stage("in", "mid", write))
        + core("%b", stage("mid", "out", read))
    )
    np.testing.assert_array_equal(run(text), X)
    assert "the reference cannot judge this design" in refusal(tcomp.check, tcomp.parse(text))


def test_a_design_is_for_its_own_target():
    assert "is for npu1, not npu2" in refusal(tcomp.compile, tcomp.parse(design()), target="npu2")


def test_the_builder_refuses_at_the_callers_line():
    built = tcomp.Design("npu1_1col")
    assert refusal(built.object_fifo, "in", (0, 0), [(1, 2)], (8,), "i32").count("harness.py:") == 1
    built.object_fifo("in", (0, 0), [(0, 2)], (8,), "i32")
    program = built.core((0, 2))
    with program.holding("in") as (x,):
        assert "must be elementwise" in refusal(program.map, lambda x: x.cumsum(0), x, out=x)
        assert "another core" in refusal(built.core((0, 3)).fill, 0, out=x)
    assert "a tile is a (column, row)" in refusal(
        built.object_fifo, "f", (0, 0), (0, 2), (8,), "i32"
    )
    tile = tcomp.tiling.TensorTile((4, 4), 0, [16], [1])
    assert "reaches element 15" in refusal(
        built.dma_memcpy_nd, "in", built.argument((8,), "i32"), tile, id=0
    )


def test_a_stack_cannot_give_memory_back():
    source = """aie.device(npu1) {
        %a = aie.tile(0, 2)
        aie.core(%a) { aie.end } {stack_size = -70000 : i32} }"""
    assert "stack_size must be positive, got -70000" in refusal(tcomp.parse, source)
