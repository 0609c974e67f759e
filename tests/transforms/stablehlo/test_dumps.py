"""StableHLO as tt-xla writes it: marks, layout hints, Shardy, Tenstorrent's calls, and VHLO."""
# ruff: noqa: E501  (A case is one line of a table.)

import math

import numpy as np
import pytest

import tcomp
from tcomp.dialects.ttcore import role_of
from tcomp.ir.functions import programs
from tcomp.pipelines.driver import load_ttir
from tests.harness import cli, normal, refusal
from tests.transforms.stablehlo.programs import (
    applying,
    assert_gives,
    parse,
    program,
    types_of,
)

X, W, B = normal(2, 4, 6), normal(6, seed=1), normal(6, seed=2)


def as_ttir(source, tmp_path):
    (path := tmp_path / "source.mlir").write_text(str(source))
    status, out, err = cli("opt", path, "--stablehlo-to-ttir-pipeline")
    assert status == 0, err
    return out


def marked(value, type_, target="tt.mark_argument", **settings):
    said = ", ".join(f'{key.replace("_", ".", 1)} = "{text}"' for key, text in settings.items())
    return f"stablehlo.custom_call @{target}({value}) {{api_version = 0 : i32, mhlo.frontend_attributes = {{{said}}}}} : ({type_}) -> {type_}"


def test_marks_name_arguments_and_give_their_roles(tmp_path):
    source = parse(f"""
        func.func @main(%p0: <6x3xf32>, %p1: <4x6xf32>) -> <4x3xf32> {{
          %x = {marked("%p1", "<4x6xf32>", ttcore_argument_type="input", ttir_name="pixels")}
          %0 = stablehlo.reshape %p0 : (<6x3xf32>) -> <1x6x3xf32>
          %1 = {marked("%0", "<1x6x3xf32>", ttcore_argument_type="parameter", ttir_name="head.weight")}
          %2 = {marked("%1", "<1x6x3xf32>", "tt.weight_dtype_override", ttcore_weight_dtype="bf16")}
          %w = stablehlo.reshape %2 : (<1x6x3xf32>) -> <6x3xf32>
          %y = stablehlo.dot %x, %w : (<4x6xf32>, <6x3xf32>) -> <4x3xf32>
          return %y : <4x3xf32>
        }}""")
    weight, pixels = as_ttir(source, tmp_path).split("@main(")[1].split("\n")[0].split("}, ")
    assert (
        "<parameter>" in weight and '"head.weight"' in weight and 'weight_dtype = "bf16"' in weight
    )
    assert "<input>" in pixels and '"pixels"' in pixels
    w = np.arange(18, dtype=np.float32).reshape(6, 3)
    assert_gives(source, [w, X[0]], [X[0] @ w], rtol=1e-4)


def test_a_mark_on_a_sum_describes_neither_term(tmp_path):
    source = parse(f"""
        func.func @main(%a: <6xf32>, %b: <6xf32>) -> <6xf32> {{
          %0 = stablehlo.add %a, %b : <6xf32>
          %1 = {marked("%0", "<6xf32>", ttcore_argument_type="constant", ttir_name="sum")}
          return %1 : <6xf32>
        }}""")
    assert "constant" not in as_ttir(source, tmp_path)


@pytest.mark.parametrize("role", ['ttcore.argument_type = "parameter"', 'tt.input_role = "weight"'])
def test_jax_marks_a_weight_by_a_call(role):
    source = parse(f"""
        func.func private @tt.mark_6(%x: <6xf32>) -> <6xf32> {{ return %x : <6xf32> }}
        func.func @main(%a: <6xf32>, %b: <6xf32>) -> <6xf32> {{
          %0 = func.call @tt.mark_6(%b) {{{role}}} : (<6xf32>) -> <6xf32>
          %1 = stablehlo.add %a, %0 : <6xf32>
          return %1 : <6xf32>
        }}""")
    (main,) = programs(load_ttir(source))
    assert [role_of(main, i) for i in range(2)] == ["default", "parameter"]
    assert_gives(source, [W, B], [W + B])


HINTS = {
    "layout": ('stablehlo.transpose %0, dims = [0] {result_layout = dense<[0]> : tensor<1xindex>, xla_shape = "f32[6]{0}"} : TYPE', ""),
    "layouts of a call": ('"stablehlo.custom_call"(%0) <{call_target_name = "Sharding", operand_layouts = [dense<0> : tensor<1xindex>], result_layouts = [dense<0> : tensor<1xindex>]}> : TYPE', ""),
    "constraint": ("stablehlo.custom_call @tt.sharding_constraint(%0) : TYPE", ""),
    "whole shard": ("stablehlo.custom_call @SPMDFullToShardShape(%0) : TYPE", ""),
    "barrier": ("sdy.propagation_barrier %0 allowed_direction=BACKWARD : <6xf32>", "sdy.sharding_group %0 group_id=3 : <6xf32>"),
    "constant": ("stablehlo.multiply %0, %c : <6xf32>", "%c = sdy.constant {sdy.sharding = #sdy.sharding_per_value<[<mesh<[]>, [{}]>]>} dense<1.0> : <6xf32>"),
    "named": ('sdy.named_computation<"f">(%0) (%x: <6xf32>) { sdy.return %x : <6xf32> } : TYPE', ""),
    "lone all-reduce": (f'"stablehlo.all_reduce"(%0) <{{replica_groups = dense<0> : <1x1xi64>, use_global_device_ids}}> ({applying("add", "f32")}) : TYPE', ""),
}  # fmt: skip


@pytest.mark.parametrize("name", HINTS)
def test_hints_change_no_value(name):
    op, before = HINTS[name]
    assert_gives(program(op, [W], [W], before), [W], [W])


def on_mesh(axes, local):
    return parse(f"""
        module {{
          sdy.mesh @mesh = <[{axes}]>
          func.func @main(%a: <6xf32>) -> <6xf32> {{
            %r = sdy.manual_computation(%a) in_shardings=[<@mesh, [{{"x"}}]>] out_shardings=[<@mesh, [{{"x"}}]>] manual_axes={{"x", "y"}} (%part: {local}) {{
              %n = stablehlo.negate %part : {local}
              sdy.return %n : {local}
            }} : (<6xf32>) -> <6xf32>
            return %r : <6xf32>
          }}
        }}""")


def test_a_manual_computation_on_one_device_is_its_body():
    assert_gives(on_mesh('"x"=1, "y"=1', "<6xf32>"), [W], [-W])


def normalized(x, axes, centre=True):
    x = x - centre * x.mean(axes, keepdims=True)
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + np.float32(0.25))


def attended(q, k, v, bias, scale=None):
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).astype(np.float32)


def hiding(seen):
    return np.where(seen, 0, -np.inf).astype(np.float32)


Q, K, V = normal(2, 2, 4, 6, seed=3), normal(2, 1, 4, 6, seed=4), abs(normal(2, 1, 4, 6, seed=5))
PAST, BIAS, INDEX = np.tri(4, dtype=bool), normal(2, 1, 4, 4), np.argsort(X, 1)[:, :2]
NORM = "normalized_shape = dense<6> : <1xi64>, epsilon = 0.25 : f32"
LEAST = "k = 2 : i64, dim = 1 : i64, largest = false, sorted = true"

COMPOSITES = {
    "gelu": ("gelu", "", [X], [np.float32(X * (1 + np.vectorize(math.erf)(X / 2**0.5)) / 2)]),
    "gelu_tanh": ("gelu", "", [X], [X * (1 + np.tanh((2 / math.pi) ** 0.5 * (X + 0.044715 * X**3))) / 2]),
    "rms_norm": ("rms_norm", NORM, [X, W], [normalized(X, 2, centre=False) * W]),
    "layer_norm": ("layer_norm", NORM, [X, W, B], [normalized(X, 2) * W + B]),
    "group_norm": ("group_norm", "num_groups = 2 : i64, channel_dim = 1 : i64, epsilon = 0.25 : f32", [X], [normalized(X.reshape(2, 2, 12), 2).reshape(X.shape)]),
    "topk": ("topk", LEAST, [X], [np.sort(X, 1)[:, :2], INDEX]),
    "topk_values": ("topk", LEAST, [X], [np.sort(X, 1)[:, :2]]),
    "topk_indices": ("topk", LEAST, [X], [INDEX]),
    "argmax": ("argmax", "dim = 1 : i64, keepdim = true", [X], [X.argmax(1, keepdims=True)]),
    "gather": ("gather", "dim = 1 : i64, sparse_grad = false", [X, INDEX], [np.sort(X, 1)[:, :2]]),
    "scaled_dot_product_attention": ("scaled_dot_product_attention", "is_causal = false, scale = 0.5 : f32", [Q[:, 0], K[:, 0], V[:, 0], PAST], [attended(Q[:, 0], K[:, 0], V[:, 0], hiding(PAST), 0.5)]),
}  # fmt: skip


def composite(name, settings, inputs, outputs, body):
    """`body` is the decomposition's, from `%0`, `%1`, ... to `%r0`, `%r1`, ..."""
    op = f'stablehlo.composite "tenstorrent.{name}" {", ".join(f"%{i}" for i in range(len(inputs)))} {{composite_attributes = {{{settings}}}, decomposition = @impl}} : TYPE'
    arguments = ", ".join(f"%{i}: {types_of([x])}" for i, x in enumerate(inputs))
    results = ", ".join(f"%r{i}" for i in range(len(outputs)))
    impl = f"func.func private @impl({arguments}) -> ({types_of(outputs)}) {{ {body}\n return {results} : {types_of(outputs)} }}"
    return tcomp.parse(str(program(op, inputs, outputs, after=impl)))


@pytest.mark.parametrize("name", COMPOSITES)
def test_a_composite_becomes_the_op_that_it_names(name, tmp_path):
    fused, settings, inputs, outputs = COMPOSITES[name]
    zeros = (
        f"%r{i} = stablehlo.constant dense<0> : {types_of([y])}" for i, y in enumerate(outputs)
    )
    source = composite(name, settings, inputs, outputs, " ".join(zeros))
    assert f'"ttir.{fused}' in as_ttir(source, tmp_path)
    assert_gives(source, inputs, outputs, rtol=1e-4)


@pytest.mark.parametrize("name", ["rms_norm", "topk", "scaled_dot_product_attention"])
def test_a_composite_may_have_become_a_custom_call(name):
    _, settings, inputs, outputs = COMPOSITES[name]
    operands = ", ".join(f"%{i}" for i in range(len(inputs)))
    op = f"stablehlo.custom_call @tenstorrent.{name}({operands}) {{tt.composite_attributes = {{{settings}}}, tt.has_custom_sharding}} : TYPE"
    assert_gives(program(op, inputs, outputs), inputs, outputs, rtol=1e-4)


def test_the_decomposition_tells_a_lone_bias_from_a_weight():
    body = "%b = stablehlo.broadcast_in_dim %1, dims = [2] : (<6xf32>) -> <2x4x6xf32>  %r0 = stablehlo.add %0, %b : <2x4x6xf32>"
    assert_gives(
        composite("layer_norm", NORM, [X, B], [X], body), [X, B], [normalized(X, 2) + B], 1e-4
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [("rms_norm", "normalized_shape = [6]"), ("uniform", ""), ("topk", "k = 99")],
)
def test_what_the_attributes_leave_open_the_decomposition_decides(name, settings):
    assert_gives(
        composite(name, settings, [X], [X], "%r0 = stablehlo.negate %0 : <2x4x6xf32>"), [X], [-X]
    )


def written(cache, where, update):
    cache = cache.copy()
    cache[where] = update
    return cache


STEP, AT = Q[:, :, :1].transpose(2, 0, 1, 3), np.array([1, 3], np.int32)
UP_TO = hiding(np.arange(4) <= AT[:, None, None, None])
SCORES = (np.maximum(Q @ K.swapaxes(2, 3), 0) * Q[..., :1]).sum(1, keepdims=True)
CAUSAL = 'is_causal = "True"'

CALLS = {
    "causal": ("scaled_dot_product_attention", CAUSAL + ', scale = "0.3"', [Q, K, V], attended(Q, K, V, hiding(PAST), 0.3)),
    "windowed": ("scaled_dot_product_attention", CAUSAL + ', sliding_window_size = "2"', [Q, K, V], attended(Q, K, V, hiding(PAST & ~np.tri(4, k=-2, dtype=bool)))),
    "masked": ("scaled_dot_product_attention", 'is_causal = "False"', [Q, K, V, BIAS], attended(Q, K, V, BIAS)),
    "decode": ("scaled_dot_product_attention_decode", CAUSAL + ', has_attention_mask = "False"', [STEP, K, V, AT], attended(Q[:, :, :1], K, V, UP_TO).transpose(2, 0, 1, 3)),
    "decode, seeing all": ("scaled_dot_product_attention_decode", 'is_causal = "False"', [STEP, K, V, AT], attended(Q[:, :, :1], K, V, 0).transpose(2, 0, 1, 3)),
    "latent": ("flash_mla_prefill", CAUSAL + ', head_dim_v = "2"', [Q, K], attended(Q, K, K[..., :2], hiding(PAST))),
    "latent, with values": ("flash_mla_prefill", CAUSAL + ', head_dim_v = "6", has_value = "True"', [Q[..., :3], K[..., :3], V], attended(Q[..., :3], K[..., :3], V, hiding(PAST))),
    "indexer": ("indexer_score_dsa", 'chunk_start_idx = "1"', [Q, K, Q[..., :1]], SCORES + hiding(np.tri(4, k=1))),
    "fill": ("fill_cache", 'batch_offset = "0"', [K, V[:, :, :3]], written(K, np.s_[:, :, :3], V[:, :, :3])),
    "update": ("update_cache", 'batch_offset = "0"', [K, V[:, :, :1], AT[:1]], written(K, np.s_[:, :, 1:2], V[:, :, :1])),
}  # fmt: skip


def call(target, settings, inputs, output):
    operands = ", ".join(f"%{i}" for i in range(len(inputs)))
    op = f"stablehlo.custom_call @tt.{target}({operands}) {{mhlo.frontend_attributes = {{{settings}}}}} : TYPE"
    return program(op, inputs, [output])


@pytest.mark.parametrize("name", CALLS)
def test_tenstorrents_custom_calls(name):
    *_, inputs, output = CALLS[name]
    assert_gives(call(*CALLS[name]), inputs, [output], rtol=1e-3)


REFUSED = [
    ("paged_update_cache", "", [K], "@tt.paged_update_cache is not supported: it is a paged-attention op"),
    ("sparse_matmul", "", [K], "@tt.sparse_matmul is not supported: it is a mixture-of-experts op"),
    ("fill_cache", "", [K, V], "@tt.fill_cache: needs the setting 'batch_offset'"),
    ("fill_cache", 'batch_offset = "x"', [K, V], "batch_offset must be of type int, got 'x'"),
    ("fill_cache", 'batch_offset = "0"', [K], "takes 2 operands, got 1"),
    ("fill_cache", 'batch_offset = "0"', [Q, Q], "the result must be 2x2x4x6xf32, but is declared 2x1x4x6xf32"),
    ("mark_argument", 'ttcore.argument_type = "bias"', [K], "a role is one of input, parameter"),
]  # fmt: skip


@pytest.mark.parametrize(("target", "settings", "inputs", "words"), REFUSED)
def test_refused_calls(target, settings, inputs, words):
    message = refusal(lambda: tcomp.compile(call(target, settings, inputs, K)))
    assert words in message and "<text>:2:" in message


@pytest.mark.parametrize(
    "content",
    [
        b'#loc = loc("x")\nmodule @m {\n  vhlo.func_v1 @main() -> () {\n "vhlo.return_v1"() : () -> ()\n }\n}',
        b'"builtin.module"() ({ "vhlo.func_v1"() <{sym_name = #vhlo.string_v1<"main">}> ({}) : () -> () }) : () -> ()',
        b"ML\xefR\rStableHLO_v1.9.3\0\x01",
    ],
)
def test_vhlo_is_told_which_dump_to_use(content, tmp_path):
    (path := tmp_path / "vhlo.mlir").write_bytes(content)
    status, _, err = cli("inspect", path)
    assert status == 2 and "this is VHLO" in err and "shlo_*.mlir" in err
