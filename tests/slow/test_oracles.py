"""A fault in the import is FAILED, since the framework's own result is compared too."""

import numpy as np
import pytest

import tcomp
from tests.harness import cli, normal, verdict_of

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

from tcomp.dialects import stablehlo, ttir  # noqa: E402
from tcomp.frontend.torch.importer import RULES  # noqa: E402
from tcomp.transforms.stablehlo import rules  # noqa: E402
from tests.slow.eager import exported, randn  # noqa: E402


def network(dtype=torch.float32):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(32, 32), torch.nn.Tanh(), torch.nn.Linear(32, 8)]
    return torch.export.export(torch.nn.Sequential(*layers).to(dtype), (randn(16, 32).to(dtype),))


@pytest.fixture
def misread_tanh(monkeypatch):
    def plant(factor):
        rule = RULES["aten.tanh.default"]
        monkeypatch.setitem(RULES, "aten.tanh.default", lambda *given: rule(*given) * factor)

    return plant


@pytest.mark.parametrize("options", [{}, {"dtype": "bf16"}, {"weight_dtype": "bfp8"}])
def test_a_misread_op_of_pytorch(options, misread_tanh):
    report = tcomp.check(program := network(), **options)
    assert report.ok
    assert f"oracles: the float64 reference and PyTorch {torch.__version__}" in str(report)
    misread_tanh(1.001)
    text = str(tcomp.check(program, **options))
    assert "FAILED: PyTorch" in text
    assert "the first op to diverge is aten.tanh.default at 1 (<torch.export>)" in text


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_misread_op_in_a_model_of_16_bits(dtype, misread_tanh):
    assert verdict_of(network(dtype)) == "ok"
    misread_tanh(1.1)
    assert verdict_of(network(dtype)) == "FAILED"


def test_a_file_runs_itself_too(tmp_path, misread_tanh):
    torch.export.save(network(), tmp_path / "net.pt2")
    assert cli("check", tmp_path / "net.pt2").status == 0
    misread_tanh(1.001)
    assert cli("check", tmp_path / "net.pt2").status == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a // b,
        lambda a, b: torch.nn.functional.one_hot(a, 5) + b[..., None],
        lambda a, b: a.topk(4)[1],
    ],
    ids=["divisor", "classes", "tied indices"],
)
def test_drawn_arguments_suit_what_eager_asks(function):
    ones = torch.ones(4, 32, dtype=torch.int64)
    assert verdict_of(exported(function, ones, ones.clone())) == "ok"


@pytest.mark.parametrize("export", [False, True])
def test_a_misread_op_of_jax(export, monkeypatch):
    def model(layer, *, x):
        return {"y": jax.numpy.tanh(x @ layer["w"] + layer["b"])}

    jitted, layer, x = jax.jit(model), {"w": normal(8, 8), "b": normal(8)}, normal(4, 8)
    source = (jax.export.export(jitted) if export else jitted.lower)(layer, x=x)
    assert f"and JAX {jax.__version__}" in str(report := tcomp.check(source))
    assert report.ok
    lower = rules.lower

    def misread(op, emit):
        is_tanh = isinstance(op, stablehlo.TanhOp)
        return emit(ttir.ErfOp(*op.operands)) if is_tanh else lower(op, emit)

    monkeypatch.setattr(rules, "lower", misread)
    assert verdict_of(source) == "FAILED"


def test_an_export_for_another_platform_has_one_oracle():
    source = jax.export.export(jax.jit(jax.numpy.tanh), platforms=["tpu"])(normal(4))
    report = tcomp.check(source)
    assert report.ok
    assert "oracles: the float64 reference\n" in str(report)
    assert "is no oracle here: the program is exported for tpu" in str(report)


@pytest.mark.parametrize("draw", [jax.random.uniform, jax.random.normal])
@pytest.mark.parametrize("key", [jax.random.key, jax.random.PRNGKey])
def test_jaxs_random_numbers_under_bf16(draw, key):
    source = jax.jit(lambda key: draw(key, (50,))).lower(key(7))
    data = np.asarray(jax.random.key_data(key(7)))
    (result,) = tcomp.compile(source, dtype="bf16").run(data)
    np.testing.assert_allclose(result, draw(key(7), (50,)), rtol=1e-6, atol=1e-7)
    assert verdict_of(source, data, dtype="bf16") == "ok"


def test_a_scan_multiplies_in_bf16():
    def layers(x, weights):
        return jax.lax.scan(lambda h, w: (jax.numpy.tanh(h @ w), None), x, weights)[0]

    arrays = normal(4, 32), normal(3, 32, 32) / 6
    (program,) = tcomp.compile(
        source := jax.jit(layers).lower(*arrays), dtype="bf16"
    )._package.programs
    bodies = [body for op in program.ops for body in op.programs]
    matmuls = [(body, op) for body in bodies for op in body.ops if op.name == "ttnn.matmul"]
    assert [body.tensors[op.operands[1]].spec.dtype for body, op in matmuls] == ["bf16"]
    assert verdict_of(source, *arrays, dtype="bf16") == "ok"


def test_pytorchs_spelling_of_what_bf16_cannot_carry():
    def function(positions, ones, p):
        angles = positions.float()[:, None] * torch.tensor([1, 0.3])
        return angles.cos(), positions.float().long(), ones.cumsum(-1).long(), p.logit(1e-4)

    inputs = torch.tensor([257, 1001, 2001, 50257]), torch.ones(1003), torch.tensor([0.3, 1])
    results = tcomp.compile(exported(function, *inputs), dtype="bf16").run(*inputs)
    torch.testing.assert_close(list(map(torch.from_numpy, results)), list(function(*inputs)))


def test_an_image_in_bytes_under_bf16():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 3, 3), torch.nn.Sigmoid()
    model, x = torch.nn.Sequential(*layers).requires_grad_(False), randn(1, 3, 24, 24)
    program = exported(lambda x: (model(x) * 255).round().to(torch.uint8), x)
    assert verdict_of(program, x, dtype="bf16") == "ok"


def test_a_loop_is_given_arguments_on_which_it_converges():
    def root(a):
        return jax.lax.while_loop(
            lambda x: abs(x * x - a).max() > 1e-4, lambda x: (x + a / x) / 2, a
        )

    assert verdict_of(jax.jit(root).lower(normal(16))) == "ok"
