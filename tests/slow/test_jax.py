"""JAX's programs, against JAX itself."""
# ruff: noqa: E501  (A case is one line of a table.)

import inspect

import numpy as np
import pytest

import tcomp
from tests.harness import assert_checks, refusal

jax = pytest.importorskip("jax")
jnp, lax, special = jax.numpy, jax.lax, pytest.importorskip("jax.scipy.special")

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def whole(low, high, *shape, dtype=np.int32):
    return RANDOM.integers(low, high, shape).astype(dtype)


def agrees(function, *args, source=None, tolerance=2e-5):
    """Both the binary and the reference give JAX's results. Returns the binary's summary."""
    jitted = jax.jit(function)
    source = source or jitted.lower(*args)
    arrays, binary = jax.tree.leaves(args), tcomp.compile(source)
    expected = list(map(np.asarray, jax.tree.leaves(jitted(*args))))
    for results in (binary.run(*arrays), tcomp.interpret(source, *arrays)):
        for actual, wanted in zip(results, expected, strict=True):
            assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, wanted)
            else:
                actual, wanted = actual.astype(float), wanted.astype(float)
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * scale)
    return binary.summary()["programs"][0]


def mlp(layers, x):
    for w, b in layers:
        x = jax.nn.gelu(x @ w + b, approximate=False)
    return jax.nn.log_softmax(x)


def conv_net(params, x):
    x = lax.conv_general_dilated(
        x, params["a"], (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
    )
    x = lax.reduce_window(jax.nn.relu(x), -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    x = lax.conv_general_dilated(
        x, params["b"], (2, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"), 2
    )
    x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID") / 4
    return x.mean((1, 2))


def attention(params, tokens):
    x = params["table"][tokens]
    x = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = jnp.einsum("btd,dnhk->nbthk", x, params["qkv"])
    return jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)


def rnn(w, xs):
    return lax.scan(lambda h, x: (jnp.tanh(h @ w + x),) * 2, jnp.zeros_like(xs[0]), xs)[1]


MODELS = {
    "mlp": (mlp, [(normal(8, 16), normal(16)), (normal(16, 4) / 4, normal(4))], normal(5, 8)),
    "conv": (conv_net, {"a": normal(3, 3, 2, 4), "b": normal(2, 2, 2, 6)}, normal(2, 9, 9, 2)),
    "attention": (
        attention,
        {"table": normal(11, 8), "qkv": normal(8, 3, 2, 4) / 3},
        whole(0, 11, 2, 5),
    ),
    "rnn": (rnn, normal(4, 4) / 2, normal(6, 2, 4)),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_and_their_gradients(name):
    model, *args = MODELS[name]
    agrees(model, *args)
    gradient = jax.value_and_grad(lambda *args: jnp.sum(jnp.sin(model(*args))))
    agrees(gradient, *args, tolerance=1e-4)
    assert_checks(jax.jit(gradient).lower(*args), *jax.tree.leaves(args))


@pytest.mark.parametrize("name", ["mlp", "conv", "attention"])
def test_models_land_on_the_device(name):
    model, *args = MODELS[name]
    assert_checks(jax.jit(model).lower(*args), *jax.tree.leaves(args), narrow=True, fallback=False)


@pytest.mark.parametrize("name", MODELS)
def test_every_form_of_a_program(name):
    model, *args = MODELS[name]
    lowered = jax.jit(model).lower(*args)
    exported = jax.export.export(jax.jit(model))(*args)
    generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    agrees(model, *args, source=exported)
    for text in (
        lowered.as_text(),
        lowered.as_text(debug_info=True),
        exported.mlir_module(),
        generic,
    ):
        agrees(model, *args, source=tcomp.parse(text))


def collatz(n):
    def step(state):
        n, count = state
        return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))


def conv(x, w, strides, padding, **options):
    return lax.conv_general_dilated(x, w, strides, padding, **options)


def keyed(function):
    return lambda seed: function(jax.random.wrap_key_data(seed))


X, Y, AT = normal(4, 6), normal(4, 6), whole(-8, 8, 5)
ODD = np.array(
    [[0.0, np.nan, -0.0, np.inf, 1, -1], [2, -np.inf, 2, -2.5, 0.5, -np.inf]], np.float32
)
BITS = np.array([0, 1, -1, 7, -128, 127, 8, -9], np.int8)
SEED = np.array([1, 42], np.uint32)
POSITIVE = np.abs(X) + 0.5

CASES = {
    "while and cond": (collatz, np.int32(27)),
    "while of no steps": (lambda n: collatz(n)[0] + n, np.int32(1)),
    "switch": (lambda i, x: [lax.switch(k, [jnp.sin, jnp.cos, jnp.abs], x) for k in i], AT, X),
    "nested loops": (lambda x: lax.fori_loop(0, 3, lambda i, y: rnn(x[:, :4], y) + i, x.T[None, :, :]), X),
    "loop that swaps and updates": (lambda x: lax.fori_loop(0, 5, lambda i, s: (s[1], lax.dynamic_update_slice(s[0], s[2][:1] + 1, (i, 0)), s[0][::-1], s[1]), (x, x, x, x)), X),
    "associative scan": (lambda x: lax.associative_scan(jnp.add, x, axis=1), X),
    "cumulative": (lambda x: [f(x, 0, reverse=r) for f in (lax.cumsum, lax.cummax, lax.cumlogsumexp) for r in (False, True)], normal(70, 2)),
    "cumprod": (lambda x: jnp.cumprod(x), whole(1, 3, 20)),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x), jnp.argsort(x, 0, descending=True)), ODD),
    "sort by two keys": (lambda a, b: lax.sort((a, b, a + b), num_keys=2), whole(0, 3, 2, 37), whole(0, 9, 2, 37)),
    "sort with values": (lambda a, b: lax.sort_key_val(a, b), whole(0, 3, 9), normal(9)),
    "top_k": (lambda x: lax.top_k(x, 3), X.round()),
    "argmax and argmin": (lambda x, n: [f(v, -1) for f in (jnp.argmax, jnp.argmin) for v in (x, n, n > 0)], ODD, BITS),
    "median and unique": (lambda x: (jnp.median(x, 1), jnp.unique(x.round(), size=5)), X),
    "searchsorted": (lambda x, y: jnp.searchsorted(jnp.sort(x.ravel()), y), X, Y),
    "take": (lambda x, i: (x[i], x[:, i], x[i, i], jnp.take(x, i, 1), x[1:3, i]), X, AT),
    "take along an axis": (lambda x, i: jnp.take_along_axis(x, i, 1), X, whole(0, 6, 4, 2)),
    "slices by vmap": (jax.vmap(lambda row, i: lax.dynamic_slice(row, (i,), (3,))), X, AT[:4]),
    "updates by vmap": (jax.vmap(lambda row, i: lax.dynamic_update_slice(row, -row[:2], (i,))), X, AT[:4]),
    "constant starts": (lambda x: lax.dynamic_update_slice(x, lax.dynamic_slice(x, (9, -4), (2, 3)), (1, 1)), X),
    "scatter": (lambda x, i: (x.at[i].add(1), x.at[:, i].mul(2), x.at[i, i].max(0), x.at[i].set(3)), X, AT),
    "scatter by any function": (lambda x, i: x.at[i].apply(jnp.sin), X, whole(0, 3, 7)),
    "segment sum": (lambda x, i: jax.ops.segment_sum(x, i, 3), normal(50, 2), whole(0, 3, 50)),
    "pad": (lambda x, v: (lax.pad(x, v, [(1, -2, 1), (-1, 2, 2)]), lax.pad(x, 1.5, [(0, 0, 2), (3, 0, 0)])), X, np.float32(7)),
    "pad with a large integer": (lambda x: lax.pad(x, 2**24 + 1, [(1, 1, 1)]), AT),
    "conv 1d": (lambda x, w: conv(x, w, (2,), [(2, 1)], rhs_dilation=(2,)), normal(2, 3, 9), normal(4, 3, 3)),
    "conv 3d": (lambda x, w: conv(x, w, (2, 1, 1), "SAME", feature_group_count=2), normal(2, 4, 5, 4, 3), normal(6, 2, 3, 2, 2)),
    "conv transposed": (lambda x, w: conv(x, w, (1, 1), [(2, -1), (0, 3)], lhs_dilation=(2, 3)), normal(1, 2, 4, 3), normal(3, 2, 2, 3)),
    "conv of batch groups": (lambda x, w: conv(x, w, (1, 1), "VALID", batch_group_count=2), normal(4, 3, 5, 5), normal(6, 3, 2, 2)),
    "conv of integers": (lambda x, w: conv(x, w, (1,), "SAME", preferred_element_type=np.int32), BITS[None, None], BITS[None, None, 3:]),
    "dot to a wider type": (lambda a: jnp.dot(a, a, preferred_element_type=np.int32), BITS),
    "dilated window": (lambda x: lax.reduce_window(x, np.inf, lax.min, (2, 3), (1, 2), [(1, 0), (2, 2)], (2, 1), (1, 2)), X),
    "large window": (lambda x: lax.reduce_window(x, 0, lax.add, (7, 13), (2, 3), [(1, 0), (2, 2)], (1, 2), (2, 1)), whole(0, 9, 20, 11)),
    "windows side by side": (lambda x: lax.reduce_window(x, 0.0, lax.add, (1, 5, 4), (1, 5, 4), "VALID"), normal(2, 11, 8)),
    "pooling's tangent": (lambda x, y: jax.jvp(lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (1, 1), "SAME"), (x,), (y,)), X, Y),
    "reduce by any body": (lambda x: lax.reduce(x, np.int32(0), lambda a, b: a + b + a * b, (0, 2)), whole(0, 9, 15, 2, 11)),
    "reduce by xor": (lambda x: jnp.bitwise_xor.reduce(x), BITS),
    "bits": (lambda x: (lax.clz(x), lax.population_count(x), ~x, lax.rem(x, x[::-1]), lax.div(x, x[::-1])), BITS),
    "shifts": (lambda x: [f(v[:, None], v[None]) for f in (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic) for v in (x, x.astype(np.uint8))], BITS),
    "bitcast": (lambda x: [lax.bitcast_convert_type(v, t) for v, t in ((x, np.int32), (x, np.uint8), (x.astype(np.float16).reshape(-1, 2), np.uint32))], X),
    "rounding": (lambda x: (jnp.round(x), lax.round(x), jnp.nextafter(x + 3, 1), jnp.isinf(x), jnp.signbit(x)), ODD),
    "special": (lambda x: [f(x) for f in (special.gammaln, special.digamma, special.i1e, special.erfc, jnp.sinh, jnp.cosh, jnp.arcsinh)], POSITIVE),
    "zeta and polygamma": (lambda x: (special.zeta(x + 1, x), special.polygamma(2, x), special.erfinv(1 / (1 + x))), POSITIVE),
    "empty": (lambda x: (x.sum(0), x.T @ x, jnp.concatenate([x, x + 1]), jnp.sort(x), jnp.pad(x, 1)), normal(0, 3)),
    "barrier and remat": (jax.grad(lambda x: jax.checkpoint(jnp.sin)(lax.optimization_barrier(x)).sum()), X),
    "uniform": (keyed(lambda key: jax.random.uniform(jax.random.split(key)[1], (3, 5))), SEED),
    "normal": (keyed(lambda key: jax.random.normal(key, (7,))), SEED),
    "permutation": (keyed(lambda key: (jax.random.permutation(key, 9), jax.random.randint(key, (9,), 0, 100))), SEED),
    "cholesky": (lambda x: (jnp.linalg.cholesky(jnp.stack([x @ x.T, x @ x.T - 9]))), X),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_ops(name):
    agrees(*CASES[name])


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_triangular_solve(left, lower, transposed):
    def solve(a, b):
        flags = {"left_side": left, "lower": lower, "transpose_a": transposed}
        return [
            lax.linalg.triangular_solve(a, b, unit_diagonal=unit, **flags) for unit in (False, True)
        ]

    args = normal(2, 4, 4) + 4 * np.eye(4, dtype=np.float32), normal(2, 4, 4)
    agrees(solve, *args)
    agrees(solve, *args, source=jax.export.export(jax.jit(solve), platforms=["tpu"])(*args))


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_random_bits_are_xlas(algorithm):
    def draw(key):
        return [
            lax.rng_bit_generator(key, shape, dtype, algorithm)
            for shape, dtype in [
                ((), "u4"),
                ((3, 4, 2), "u4"),
                ((3, 5, 1), "u2"),
                ((3, 3), "u8"),
                ((7,), "u1"),
            ]
        ]

    with jax.enable_x64():
        agrees(draw, np.array([12345678901234, 2**64 - 2], np.uint64))


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32])
def test_reduce_precision(dtype):
    values = np.concatenate(
        [normal(300) * 10.0 ** whole(-4, 4, 300), [0, 1.5, 3, 6, np.inf, 240, 248]]
    )
    formats = [(5, 2), (4, 3), (8, 7), (3, 0), (11, 52), (5, 10)]
    agrees(
        lambda x: [lax.reduce_precision(x, *f) for f in formats], values.astype(dtype), tolerance=0
    )


@pytest.mark.parametrize(("lhs", "rhs", "sizes", "contracted", "batch", "ragged", "groups"), [
    ((7, 3), (3, 3, 2), [2, 0, 4], ([1], [1]), ([], []), 0, [0]),
    ((2, 7, 3), (2, 2, 3, 4), [[2, 5], [6, 1]], ([2], [2]), ([0], [1]), 1, [0]),
    ((2, 3, 7), (2, 7, 4), [[2, 5], [6, 1]], ([2], [1]), ([0], [0]), 2, []),
    ((4, 3, 5), (4, 5, 2), [1, 3], ([2], [1]), ([0], [0]), 0, []),
])  # fmt: skip
def test_chlo_ragged_dot(lhs, rhs, sizes, contracted, batch, ragged, groups):
    def product(*args):
        numbers = lax.RaggedDotDimensionNumbers((contracted, batch), [ragged], groups)
        return lax.ragged_dot_general(*args, numbers)

    args = normal(*lhs), normal(*rhs), np.array(sizes, np.int32)
    source = jax.jit(product).trace(*args).lower(lowering_platforms=("tpu",))
    assert "chlo.ragged_dot" in source.as_text()
    agrees(product, *args, source=source)


def test_sharding_is_ignored():
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("rows",))
    rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    agrees(lambda x: lax.with_sharding_constraint(x * 2, rows) + 1, X)


def test_arguments_keep_their_places_and_names():
    def function(unused, params, x):
        return params["w"] * x

    args = AT, {"b": X, "w": Y}, X
    for source in (None, jax.export.export(jax.jit(function))(*args)):
        inputs = agrees(function, *args, source=source)["inputs"]
        assert [port["name"] for port in inputs] == ["arg0", "arg1", "params['w']", "x"]


def test_errors_point_at_the_users_line():
    def spectrum(x):
        doubled = x * 2
        return jnp.abs(jnp.fft.fft(doubled))

    def factored(x):
        return jnp.linalg.qr(x)

    def pooled(x):
        return lax.reduce_window(x, np.int32(0), lambda a, b: a + b * a, (2,), (1,), "VALID")

    for function, offset, x, words in [
        (spectrum, 2, X, "complex<f32>"),
        (factored, 1, X, "@lapack_sgeqrf"),
        (pooled, 1, AT, "host.reduce_window"),
    ]:
        message = refusal(tcomp.compile, jax.jit(function).lower(x), fallback=False)
        assert message.startswith(f"{__file__}:{inspect.getsourcelines(function)[1] + offset}:")
        assert words in message


def test_what_is_no_program():
    assert "jax.jit(f).lower" in refusal(tcomp.compile, jax.jit(jnp.sin).lower(X).compile())
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    assert "static" in refusal(tcomp.compile, jax.export.export(jax.jit(jnp.sin))(symbolic))
