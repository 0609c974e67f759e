"""Layouts against IREE: those that were recorded from it, and `iree-opt` itself."""

import itertools
import json
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, convert
from tcomp.targets.gpu import GPU, GPUS
from tests.harness import assert_checks, cli
from tests.pipelines.gpu.sources import (
    MATERIALIZE,
    Layout,
    encoding,
    function,
    matmul,
    opt,
    run,
    set_encoding,
    tensor,
    whole,
)

OPERANDS = ("lhs", "rhs", "acc")
FIELDS = ("inner_dims_pos", "inner_tiles", "outer_dims_perm", "expand_shape", "permutation")
UNKNOWN = 75
"""Shapes must be static, so this stands for a `?` in one. Those in `iteration_sizes` stay."""

STOCK_NVIDIA = """attributes {hal.executable.target = #hal.executable.target<"cuda", "ptx",
  {iree_codegen.target_info = #iree_gpu.target<arch = "sm_80", features = "", wgp = <
     mma = [<NV_MMA_SYNC_F32_16x8x16_F16>], max_workgroup_memory_bytes = 166912>>}>}"""
"""As IREE describes it: with no figures for loads or registers."""
AMPERE = GPU("sm_80", GPUS["sm_80"].intrinsics, register_bits=8192)
CUSTOM_NVIDIA = f"""attributes {{hal.executable.target = #hal.executable.target<"cuda", "ptx",
  {{iree_codegen.target_info = #iree_gpu.target<arch = "sm_80", features = "", wgp = <
     mma = [{", ".join(f"<{name}>" for name in AMPERE.intrinsics)}], simds_per_wgp = 4,
     max_workgroup_memory_bytes = 65536, max_load_instruction_bits = 128, vgpr_space_bits = 8192
  >>}}>}}"""
"""With them, a source gets IREE's tiles in place of ours."""


def without_ones(shape):
    return [size for size in shape if size != 1]


def test_recorded_layouts(corpus, tmp_path):
    lines = (corpus / "data-tiling/swizzle-cases.jsonl").read_text().splitlines()
    assert lines
    for row in map(json.loads, lines):
        operand, types = OPERANDS.index(row["operand"]), row["element_types"]
        target, sizes = row["target"].removesuffix("+custom"), row["iteration_sizes"]
        shape = [UNKNOWN if size == "?" else size for size in row["shape"]]
        encoded = encoding(operand, types, row["indexing_maps"], sizes)
        is_nvidia = target.startswith("sm_")
        described = (CUSTOM_NVIDIA if row["mma"] else STOCK_NVIDIA) * is_nvidia
        source = set_encoding(shape, types[operand], encoded, described)
        # Each byte of the index in turn: every type holds those exactly.
        for shift in (0, 7, 14):
            x = (np.arange(np.prod(shape)).reshape(shape) >> shift) % 127 + 1
            x = convert(x, DType.of(types[operand]))
            (result,) = run(source, x, target=target, strict=shift == 7)
            expected = Layout(*map(row.get, FIELDS)).pack(x) if row["mma"] else x
            assert without_ones(result.shape) == without_ones(expected.shape), row
            assert np.array_equal(result.ravel(), expected.ravel()), row
        if row["mma"]:
            rows, columns = (None if n == "?" else n for n in (sizes or "???")[-3:-1])
            fields = (
                (AMPERE if is_nvidia else GPUS[target]).tiled_mma(types, rows, columns).fields()
            )
            assert fields == dict.fromkeys(fields, 1) | row["mma"], row
            text = opt(tmp_path, source, MATERIALIZE, f"--iree-gpu-test-target={target}")
            for name in FIELDS[:3]:
                assert f"{name} = {row[name]}" in text, row


def iree_opt(text, target, *options):
    if not shutil.which("iree-opt"):
        pytest.skip("iree-base-compiler is not installed")
    resolver = "{test-gpu-encoding-resolver=gpu_data_tiling}"
    flags = [
        f"--pass-pipeline=builtin.module(func.func({MATERIALIZE[2:]}{resolver}))",
        f"--iree-gpu-test-target={target}",
        *("--split-input-file", "--mlir-print-local-scope", *options),
    ]
    done = subprocess.run(["iree-opt", *flags], input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def essentials(text):
    """The functions, less names, constants and empties, whose order is free."""
    text = re.sub(r"(?s)attributes \{.*?>\} \{", "{", text).replace("func.return", "return")
    text = re.sub(r"%[\w#:]*\w(, %[\w#]+)*", "%", text)
    kept = r"func\.func|linalg\.|tensor\.\w+_shape|inner_tiled|return"
    return [line.strip() for line in text.splitlines() if re.search(kept, line)]


LEFT_OUT = {
    "missing_user_indexing_maps": "op 'hal.interface.binding.subspan' is not supported",
    "batch_matmul_lowering_MFMA_F32_16x16x32_F8E4M3FNUZ": "f8E4M3FNUZ is not supported",
}


@pytest.fixture(scope="module")
def upstream_cases(corpus):
    """By name, with static shapes."""
    text = (corpus / "data-tiling/materialize_encoding_gfx942.mlir").read_text()
    text = re.sub(r"//(?! -----\n).*", "", text)
    text = re.sub(r"\{%d0, %d1\}", "", text.replace("?x", f"{UNKNOWN}x"))
    return {re.search(r"func @(\w+)", case)[1]: case for case in text.split("// -----\n")}


def test_upstream_cases_give_irees_ops_types_and_maps(upstream_cases, tmp_path):
    taken = "// -----\n".join(case for name, case in upstream_cases.items() if name not in LEFT_OUT)
    flags = "--split-input-file", "--mlir-print-local-scope", "--iree-gpu-test-target=gfx942"
    ours = opt(tmp_path, taken, MATERIALIZE, *flags)
    assert ours.count("func.func") == len(upstream_cases) - len(LEFT_OUT)
    assert essentials(ours) == essentials(iree_opt(taken, "gfx942"))


def test_upstreams_own_command_refuses_only_dynamic_shapes_and_hal(corpus):
    text = (path := corpus / "data-tiling/materialize_encoding_gfx942.mlir").read_text()
    command = " ".join(re.findall(r"RUN: (.*?)\\?$", text, re.MULTILINE)).partition("%s")[0]
    outcome = cli("opt", *shlex.split(command)[1:], path)
    cases = re.sub(r"//(?! -----\n).*", "", text).split("// -----\n")
    taken = [case for case in cases if "?x" not in case and "hal.interface" not in case]
    names = re.compile(r"func @(\w+)").findall
    assert names(outcome.out) == names("".join(taken))
    assert outcome.err.count("has a dynamic shape") == len(cases) - len(taken) - 1


def test_upstream_cases_that_are_left_out_say_why(upstream_cases, tmp_path):
    for name, reason in LEFT_OUT.items():
        (path := tmp_path / "case.mlir").write_text(upstream_cases[name])
        assert reason in cli("opt", path, MATERIALIZE).err


def test_upstream_cases_run(upstream_cases):
    for name, case in upstream_cases.items():
        if name not in LEFT_OUT and "524288" not in case:  # Those two take 64 MiB an array.
            assert_checks(tcomp.parse(case), strict=True)


@pytest.mark.parametrize("target", [name for name in GPUS if name.startswith("gfx")])
def test_products_of_every_type_and_size_are_tiled_as_in_iree(target, tmp_path):
    types = [("f32",) * 3, ("f64",) * 3, ("f16",) * 3, ("bf16",) * 3, ("i8", "i8", "i32")]
    types += [("f16", "f16", "f32"), ("bf16", "bf16", "f32")]
    sizes = [("?", "?"), (1, 4096), (17, "?"), ("?", 40), (700, 3000), (4096, 4096), (50000, 48)]
    cases = []
    for elements, (m, n) in itertools.product(filter(GPUS[target].tiled_mma, types), sizes):
        rows, columns = (UNKNOWN if size == "?" else size for size in (m, n))
        operands = (
            tensor(shape, elements[i], encoding(i, elements, sizes=[m, n, 300]))
            for i, shape in enumerate([(rows, 300), (300, columns), (rows, columns)])
        )
        cases.append(matmul(*operands))
    text = "// -----\n".join(cases)
    ours = opt(
        tmp_path,
        text,
        "--split-input-file",
        "--mlir-print-local-scope",
        MATERIALIZE,
        f"--iree-gpu-test-target={target}",
    )
    theirs = iree_opt(text, target)
    ours, theirs = (re.sub(r"(?<=[x<])1x", "", each) for each in (ours, theirs))
    assert essentials(ours) == essentials(theirs)


@pytest.mark.parametrize(("target", "generic"), [("gfx942", "true"), ("gfx1100", "false")])
def test_what_iree_materializes_runs_lane_by_lane(target, generic):
    types, shapes = ("f16", "f16", "f32"), ((70, 50), (50, 90), (70, 90))
    plain = list(map(tensor, shapes, types))
    a, b, c = (tensor(shapes[i], types[i], encoding(i, types)) for i in range(3))
    body = "".join(
        f"%{i} = iree_encoding.set_encoding %arg{i} : {plain[i]} -> {packed}\n"
        for i, packed in enumerate((a, b, c))
    )
    body += f"%3 = linalg.matmul ins(%0, %1 : {a}, {b}) outs(%2 : {c}) -> {c}\n"
    body += f"%r0 = iree_encoding.unset_encoding %3 : {c} -> {plain[2]}"
    lowered = iree_opt(
        function(plain, body, plain[2:]), target, f"--mlir-print-op-generic={generic}"
    )
    x, y, z = (
        whole(np.random.default_rng(s), s, DType.of(t).numpy)
        for s, t in zip(shapes, types, strict=True)
    )
    (result,) = run(lowered, x, y, z, target=target, strict=True)
    np.testing.assert_array_equal(result, x.astype("f") @ y.astype("f") + z)
