"""Generated kernels, forced on: every op, many ragged shapes, and other processors."""

import platform
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext

import pytest

import tcomp
from tcomp.runtime.native import jit
from tcomp.runtime.native.processors import AVX2, AVX512, NEON
from tests.fuzz.differential import trial
from tests.harness import assert_checks, graph_of, normal
from tests.ops.table import each_case
from tests.runtime.native.launching import (
    SHAPES,
    guarded,
    launches,
    needs_vectors,
    shaped_for,
    under_qemu,
)
from tests.runtime.native.ragged import ALL_KINDS, Case
from tests.runtime.native.test_safety import survives

pytestmark = needs_vectors


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")


@each_case
def test_every_row_in_every_type(case):
    for dtype in case.dtypes:
        with guarded():
            assert_checks(case.source(dtype), *case.arrays(dtype), target="cpu", device="native")


@pytest.mark.parametrize("first", range(0, 128, 16))
def test_fuzzed_graphs(first):
    for number in range(first, first + 16):
        for name, report in trial(number, quick=True, device="native"):
            assert "FAILED" not in str(report), f"{number} {name}: {report}"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_ragged(kind, shape):
    first = 100 + 12 * list(SHAPES).index(shape)
    with shaped_for(SHAPES[shape]) if SHAPES[shape] else nullcontext(), guarded():
        assert sum(Case(kind, number).check() for number in range(first, first + 12)) >= 10


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_damaged_programs(kind):
    assert sum(survives(kind, number, 40) for number in range(2, 6)) > 20


@needs("qemu-aarch64", "aarch64-linux-gnu-ld")
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_neon_gives_the_right_values(kind):
    with under_qemu():
        assert sum(Case(kind, number).check() for number in range(200, 204)) >= 3


@needs("qemu-aarch64", "aarch64-linux-gnu-ld")
def test_neon_has_the_elementary_functions():
    graph = graph_of(lambda x: (x.exp(), x.log(), x.tanh(), x.erf(), x.gelu(), x.floor()), (333,))
    with under_qemu():
        assert_checks(graph, target="cpu", device="native")


@pytest.mark.parametrize(
    ("vectors", "instruction"),
    [(AVX2, r"vfmadd\w+\t%ymm"), (AVX512, r"vfmadd\w+\t%zmm"), (NEON, r"fmla\tv")],
)
def test_a_matmuls_inner_loop_keeps_its_sums_in_registers(vectors, instruction):
    graph = graph_of(lambda x: (x @ normal(768, 768)).relu(), (126, 768))
    with shaped_for(vectors):
        (binary := tcomp.compile(graph, target="cpu")).run(normal(126, 768))
    (launch,) = launches(binary)
    machine = jit._machine(jit.Processor.any_with(vectors))
    module = jit.llvm.parse_assembly(launch.kernel.text())
    module.triple = machine.triple
    blocks = re.split(r"\n\.LBB\w+:|\tj\w+\t|\tb\.\w+\t", machine.emit_assembly(module))
    inner = max(blocks, key=lambda block: len(re.findall(instruction, block)))
    assert len(re.findall(instruction, inner)) % (vectors.registers * 3 // 4) == 0
    assert re.search(instruction, inner) and not re.search(r"%rsp|\bsp\b", inner)


@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates this Python")
@pytest.mark.parametrize(("processor", "found"), [("Nehalem", ""), ("Haswell", "avx2")])
def test_an_older_processor_runs_what_it_has(processor, found, tmp_path):
    graph = graph_of(lambda x: (x @ x).relu(), (256, 256))
    tcomp.compile(graph, target="cpu").save(tmp_path / "a.tcb")
    script = (
        "import numpy as np, tcomp; from tcomp.runtime.native import jit;"
        "assert (tcomp.load('a.tcb').run(np.ones((256, 256), np.float32))[0] == 256).all();"
        "print(*(each.name for each in jit.supported()))"
    )
    command = ["qemu-x86_64", "-cpu", processor, sys.executable, "-c", script]
    ran = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert ran.stdout.strip() == found
