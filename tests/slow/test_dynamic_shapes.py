"""Exports with dynamic shapes, specialised, against the frameworks that made them."""

import numpy as np
import pytest

import tcomp
from tests.harness import assert_checks, normal, refusal

jax, torch = pytest.importorskip("jax"), pytest.importorskip("torch")
jnp, lax, Dim = jax.numpy, jax.lax, torch.export.Dim


def symbolic(function, *shapes, constraints=()):
    scope = jax.export.SymbolicScope(constraints)
    sizes = (jax.export.symbolic_shape(shape, scope=scope) for shape in shapes)
    return jax.export.export(jax.jit(function))(*(jax.ShapeDtypeStruct(s, "f4") for s in sizes))


JAX = {
    "sizes": lambda x: (x.ravel()[1::2], jnp.arange(x.shape[0]) / x.shape[1], x.mean(0)),
    "padding": lambda x: jnp.pad(x, ((1, x.shape[0]), (0, 1))),
    "scan": lambda x: lax.scan(lambda carry, row: (carry + row, carry * row), x[0], x),
    "cond": lambda x: lax.cond(x.sum() > 0, jnp.tril, lambda x: jax.nn.gelu(x[::-1], False), x),
    "order": lambda x: (lax.top_k(x, x.shape[1] // 2), jnp.argsort(x), x.argmax(1)),
    "windows": lambda x: (x.cumsum(1), lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), "SAME")),
    "threefry": lambda x: x + jax.random.uniform(jax.random.key(0), x.shape),
    "philox": lambda x: x + jax.random.uniform(jax.random.key(0, impl="rbg"), x.shape),
    "conv": lambda x: lax.conv(x[None, None], jnp.ones((1, 1, 3, 3)), (2, 2), "SAME"),
    "rows": lambda x: lax.dynamic_slice(x, (x.argmax(0)[0], 0), (1, x.shape[1])),
    "scatter": lambda x: x.at[jnp.array([0, 0])].add(x[-1]),
    "cholesky": lambda x: jnp.linalg.cholesky(x @ x.T + jnp.eye(x.shape[0])),
    "gradient": jax.grad(lambda x: jax.nn.softmax(x @ x.T)[0].max()),
}


@pytest.mark.parametrize("name", JAX)
def test_symbolic_exports_give_what_jax_does(name):
    exported, x = symbolic(JAX[name], "b, 2*s"), normal(3, 6)
    source = tcomp.parse(exported.mlir_module())
    results = tcomp.compile(source, target="cpu", input_shapes={"arg0": x.shape}).run(x)
    for result, wanted in zip(results, jax.tree.leaves(exported.call(x)), strict=True):
        np.testing.assert_allclose(result, np.asarray(wanted), atol=1e-5, strict=True)


def test_jax_constraints_hold():
    source = symbolic(lambda x, y: x.sum(1) + y, "b, 2*s", "b", constraints=["b <= 8"])
    report = tcomp.check(source, normal(3, 4), normal(3))
    assert report.ok and "JAX" in str(report)
    for x, y, message in (
        ((9, 4), (9,), "constraint b <= 8"),
        ((3, 5), (3,), "Division had remainder 1"),
        ((3, 4), (2,), "args[1].shape[0] (= 2)"),
        ((0, 4), (0,), "Expected value >= 1"),
    ):
        assert message in refusal(tcomp.compile, source, input_shapes={"x": x, "y": y})
    assert "input 'y' has the dynamic" in refusal(tcomp.compile, source, input_shapes={"x": (3, 4)})


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def without_gradients(x):
    with torch.no_grad():
        return x.reshape(-1).repeat(x.shape[0])


def in_place(x):
    y = x.clone()
    y[:, 1:] += x.shape[0]
    return y.T.reshape(-1)


TORCH = {
    "sizes": lambda x: (x.view(-1)[1::2] / x.shape[1], torch.arange(x.shape[0] * 2), x.shape[0]),
    "floats": lambda x: x * x.shape[1] ** -0.5,
    "mask": lambda x: torch.ones(x.shape[0], x.shape[0]).tril() @ x,
    "clipped": lambda x: x[:2] + 1,
    "region": without_gradients,
    "in place": in_place,
    "cond on data": lambda x: torch.cond(x.sum() > 0, lambda x: x / x.shape[0], torch.cos, (x,)),
    "cond on a size": lambda x: torch.cond(x.shape[0] > 2, lambda x: x.sin(), torch.cos, (x,)),
    "item": lambda x: x * x.argmax().item(),
}


@pytest.mark.parametrize("name", TORCH)
def test_dynamic_exports_give_what_pytorch_does(name, tmp_path):
    dynamic = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)
    program = torch.export.export(Calling(TORCH[name]), (torch.ones(4, 6),), dynamic_shapes=dynamic)
    torch.export.save(program, saved := tmp_path / "model.pt2")
    for source, x in ((program, normal(3, 5)), (saved, normal(7, 3)), (program, normal(1, 4))):
        results = tcomp.compile(source, target="cpu", input_shapes={"x": x.shape}).run(x)
        expected = torch.utils._pytree.tree_leaves(TORCH[name](torch.from_numpy(x)))
        expected = [each for each in expected if isinstance(each, torch.Tensor)]
        torch.testing.assert_close(list(map(torch.from_numpy, results)), expected)


class Joining(torch.nn.Module):
    def forward(self, x, more):
        return x[1::2] + more["Rows"] if x.shape[1] % 2 == 0 else x


@pytest.mark.parametrize("is_saved", [False, True])
def test_pytorch_constraints_hold(is_saved, tmp_path):
    half = Dim("half", min=3, max=8)
    dynamic = {"x": {0: 2 * half + 1, 1: Dim.AUTO}, "more": {"Rows": {0: half, 1: Dim.AUTO}}}
    examples = torch.ones(9, 6), {"Rows": torch.ones(4, 6)}
    source = torch.export.export(Joining(), examples, dynamic_shapes=dynamic)
    if is_saved:
        torch.export.save(source, source := tmp_path / "model.pt2")
    report = tcomp.check(source, normal(7, 4), normal(3, 4))
    assert report.ok and "PyTorch" in str(report)
    for x, rows, message in (
        (
            (19, 4),
            (9, 4),
            "is given as 9, but the program is exported for sizes from 3 to 8",
        ),
        ((5, 4), (2, 4), "given as 2"),
        ((8, 4), (3, 4), "dimension 0 of 'x' is given as 8, but must be 7"),
        ((7, 4), (3, 2), "is given as 2, but must be 4"),
        ((7, 5), (3, 5), "holds only if"),
    ):
        assert message in refusal(tcomp.compile, source, input_shapes={"x": x, "more_rows": rows})


def test_a_size_may_be_1_unless_the_user_said_otherwise():
    first = Calling(lambda x: x + torch.arange(8)[: x.shape[0]])
    auto, bounded = (
        torch.export.export(first, (torch.ones(3),), dynamic_shapes=({0: size},))
        for size in (Dim.AUTO, Dim("rows", min=2, max=7))
    )
    assert tcomp.interpret(auto, x := normal(1))[0] == x
    assert "sizes from 2 to 7" in refusal(tcomp.interpret, bounded, x)


def test_an_input_has_the_name_that_forward_gives_it():
    dynamic = {"input": {0: Dim("rows")}}
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(2),), dynamic_shapes=dynamic)
    (summary,) = tcomp.inspect(program, input_shapes={"input": (5,)})["programs"]
    assert [(port["name"], port["shape"]) for port in summary["inputs"]] == [("input", [5])]


def test_an_assertion_on_sizes_is_settled_as_it_compiles():
    dynamic, deferred = ({0: Dim("rows")},), {"prefer_deferred_runtime_asserts_over_guards": True}
    thirds = Calling(lambda x: x * 2 if x.shape[0] % 3 == 0 else x)
    program = torch.export.export(thirds, (torch.ones(6),), dynamic_shapes=dynamic, **deferred)
    assert_checks(program, normal(9), fallback=False)
    assert "Mod(s" in refusal(tcomp.compile, program, input_shapes={"x": (8,)})


def test_one_export_with_a_cache_gives_prefill_and_decode():
    transformers = pytest.importorskip("transformers")
    from transformers.integrations.executorch import convert_and_export_with_cache

    from tests.slow.language_models import SMALL

    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL)).eval()
    model.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 16},
    )
    length, ids = Dim("length", max=15), torch.arange(6)[None] * 7
    dynamic = {"input_ids": {1: length}, "cache_position": {0: length}}
    program = convert_and_export_with_cache(model, ids[:, :3], torch.arange(3), dynamic, False)
    shapes = {"prefill.input_ids": (1, 5), "prefill.cache_position": (5,)}
    shapes |= {"input_ids": (1, 1), "cache_position": (1,)}
    both = {"prefill": program, "decode": program}
    session = tcomp.compile(both, target="cpu", input_shapes=shapes).session()
    (first,) = session.run(ids[:, :5], np.arange(5), function="prefill")
    (last,) = session.run(ids[:, 5:], np.array([5]), function="decode")
    with torch.no_grad():
        expected = model(ids, use_cache=False).logits
    np.testing.assert_allclose(np.concatenate([first, last], 1), expected, atol=1e-5)
