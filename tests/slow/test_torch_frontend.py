"""What surrounds the ops: files, names, places, refusals, and torch.compile."""

import subprocess
import sys

import numpy as np
import pytest

import tcomp
from tcomp.dialects import ttir
from tcomp.frontend.source import load
from tcomp.ir.locations import location_of
from tests.harness import assert_checks, cli, graph_of, refusal

torch = pytest.importorskip("torch")
nn = torch.nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm = nn.Linear(8, 8), nn.LayerNorm(8)

    def forward(self, tokens, gain=2):
        hidden = self.norm(self.project(tokens))
        return {"scores": nn.functional.gelu(hidden) * gain, "nothing": None, "all": [hidden]}


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


X = torch.linspace(-2, 2, 24).reshape(3, 8)


def export(function, x=X, **settings):
    return torch.export.export(Calls(function), (x,), **settings)


def line_in(function, offset):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}:1"


def ops_in(program):
    return [op for op in load(program).walk() if op.dialect_name() == "ttir"]


def python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_weights_are_shared_and_named():
    model = Block()
    constants = {
        location_of(op).origin: op.value.data.array
        for op in ops_in(torch.export.export(model, (X,)))
        if isinstance(op, ttir.ConstantOp)
    }
    assert constants.keys() >= dict(model.named_parameters()).keys()
    assert np.shares_memory(constants["project.weight"], model.project.weight.detach().numpy())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("small", [1, 2**20], ids=["mapped", "in memory"])
def test_a_binary_keeps_the_weights_that_it_was_compiled_with(dtype, small, monkeypatch, tmp_path):
    monkeypatch.setattr("tcomp.binary.pages.SMALL", small)
    model, x = Block().to(dtype), X.to(dtype)
    program = torch.export.export(model, (x,))
    used, fresh = tcomp.compile(program), tcomp.compile(program)
    expected = used.run(x)
    used.save(tmp_path / "before.tcb")
    model.load_state_dict({name: weight + 1 for name, weight in model.state_dict().items()})
    fresh.save(tmp_path / "after.tcb")
    assert (tmp_path / "after.tcb").read_bytes() == (tmp_path / "before.tcb").read_bytes()
    np.testing.assert_equal([used.run(x), fresh.run(x)], [expected] * 2)


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
@pytest.mark.filterwarnings("error")
def test_tensors_and_jax_arrays_go_wherever_arrays_do(dtype):
    jnp = pytest.importorskip("jax.numpy")
    graph, values = graph_of(lambda x: -x, (2, 2), dtype=dtype), [[1.5, -2], [2.0**100, 0]]
    tensor = torch.tensor(values, dtype=torch.bfloat16)
    transposed = nn.Parameter(tensor.T.contiguous()).T
    for given in (tensor, transposed, jnp.array(values, jnp.bfloat16)):
        for (result,) in (tcomp.compile(graph).run(given), tcomp.interpret(graph, given)):
            assert (-result).tolist() == values
        assert_checks(graph, given)
        assert graph.constant(given).shape == (2, 2)
        tcomp.testing.assert_close(given, tensor)
    with pytest.raises(AssertionError, match="differ"):
        tcomp.testing.assert_close(X.clone().requires_grad_(), -X)
    assert "needs an array" in refusal(tcomp.compile(graph).run, tensor.to("meta"))


def test_ops_stay_whole_and_know_their_line_and_module():
    places = {op.name: location_of(op) for op in ops_in(torch.export.export(Block(), (X,)))}
    assert places.keys() == {
        f"ttir.{name}" for name in ("constant", "linear", "layer_norm", "gelu", "multiply")
    }
    assert places["ttir.linear"].position == line_in(Block.forward, 1)
    assert (places["ttir.linear"].origin, places["ttir.layer_norm"].origin) == ("project", "norm")


def test_gelu_with_tanh_stays_whole():
    assert [op.name for op in ops_in(export(nn.GELU("tanh")))] == [ttir.GeluTanhOp.name]


def test_masks_and_positions_are_computed_at_import():
    def shifted(x):
        positions = torch.arange(8)
        return x + torch.where(positions.cumsum(0) > 5, positions.float().cos(), 0)

    assert [op.name for op in ops_in(export(shifted))] == ["ttir.constant", "ttir.add"]


def test_inputs_and_results_are_named():
    (program,) = tcomp.compile(torch.export.export(Block(), (X, 3))).summary()["programs"]
    assert [port["name"] for port in program["inputs"]] == ["tokens"]
    assert [port["name"] for port in program["outputs"]] == ["scores", "all.0"]


def test_a_saved_program_works_on_the_command_line_and_its_binary_needs_no_torch(tmp_path):
    model = Block()
    torch.export.save(torch.export.export(model, (X,)), tmp_path / "block.pt2")
    assert cli("check", tmp_path / "block.pt2").status == 0
    assert cli("compile", tmp_path / "block.pt2", "-o", tmp_path / "block.tcb").status == 0
    np.save(tmp_path / "x.npy", X.numpy())
    python(
        "import sys; sys.modules['torch'] = None; import numpy as np, tcomp;"
        "np.save('y.npy', tcomp.load('block.tcb').run(np.load('x.npy'))[0])",
        tmp_path,
    )
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), model(X)["scores"].detach(), atol=1e-5)


def test_opt_takes_a_saved_program(tmp_path):
    torch.export.save(export(Block()), tmp_path / "block.pt2")
    status, printed, _ = cli("opt", tmp_path / "block.pt2", "--cse")
    assert status == 0
    assert_checks(tcomp.parse(printed))


def test_its_ttir_reads_back():
    assert_checks(tcomp.parse(str(tcomp.frontend.text.to_text(load(export(Block()))))))


def test_without_torch_the_error_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['torch'] = None; sys.stderr = sys.stdout;"
    code += "from tcomp.cli import main; print(main(['compile', 'model.pt2']))"
    assert python(code, tmp_path).endswith("pip install 'tcomp[torch]'\n2\n")


def test_files_that_hold_no_program_are_refused(tmp_path):
    (tmp_path / "text.pt2").write_text("module {}")
    torch.save({"w": X}, tmp_path / "weights.pt2")
    for name, reason in (("gone", "cannot read"), ("text", "not an archive"), ("weights", "load")):
        status, _, error = cli("compile", tmp_path / f"{name}.pt2")
        assert status == 2
        assert error.startswith(f"{tmp_path / name}.pt2: error: ")
        assert reason in error


def test_a_checkpoint_or_a_misnamed_program_is_told_for_what_it_is(tmp_path):
    torch.save(Block().state_dict(), tmp_path / "new.pt")
    torch.save({"w": X}, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    for name, module in (("weighty.pt", Block()), ("bare.pt", nn.ReLU())):
        with (tmp_path / name).open("wb") as file:
            torch.export.save(export(module), file)
    for name in ("new.pt", "old.pth"):
        assert "PyTorch checkpoint" in refusal(tcomp.compile, tmp_path / name)
    for name in ("weighty.pt", "bare.pt"):
        assert "must end in .pt2" in refusal(tcomp.compile, tmp_path / name)


def test_one_error_lists_every_unsupported_op():
    class Awkward(nn.Module):
        def forward(self, x):
            y = x.lgamma() + x.abs().lgamma()
            y = torch.fft.fft(y).abs().digamma()
            return nn.functional.dropout(y, training=True), x.nonzero().relu().erfinv()

    lines = refusal(tcomp.compile, export(Awkward())).splitlines()
    assert lines[0] == f"{line_in(Awkward.forward, 1)}: error: the program has 6 unsupported ops:"
    listed = {line.split()[0].split(".")[1]: line for line in lines[1:]}
    assert listed.keys() == {"lgamma", "_fft_r2c", "digamma", "native_dropout", "nonzero", "erfinv"}
    assert ": 2 uses, first at " in listed["lgamma"]
    assert "eval mode" in listed["native_dropout"]
    assert "depends on the data" in listed["nonzero"]


def test_what_a_binary_cannot_do_is_refused():
    dynamic = export(torch.relu, dynamic_shapes=({0: torch.export.Dim("batch")},))
    for source, reason in (
        (Block(), "pass torch.export.export("),
        (dynamic, "input 'x' has the dynamic shape"),
        (export(lambda x: x.add_(1) * 2, X.clone()), "changes its input 'x'"),
        (export(torch.abs, X.cfloat()), "'x': element type complex64 is not supported"),
        (export(lambda x: x.clamp(max=x.sum().item())), "turns a tensor into a Python number"),
        (export(lambda x: 3), "returns no tensor"),
    ):
        assert reason in refusal(tcomp.compile, source)


def test_an_index_out_of_range_is_an_error():
    binary = tcomp.compile(export(lambda i: X[i[:1], i[1:]], torch.tensor([0, 0])))
    for index in ([3, 0], [-4, 0], [0, 8], [1, -9]):
        assert "index" in refusal(binary.run, np.array(index))


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda function, **settings: torch.compile(function, backend="tcomp", **settings)


@pytest.mark.parametrize("dynamic", [None, True])
def test_compile_follows_sizes_numbers_and_weights(compiled, dynamic):
    model = Block()
    fast = compiled(model, dynamic=dynamic)
    for rows, gain in ((3, 2), (2, 0.5), (3, 0.25), (3, 0.75), (2, 3)):
        torch.testing.assert_close(fast(X[:rows], gain), model(X[:rows], gain))
        model.project.weight.data.mul_(-1.5)  # Which leaves no trace on the parameter.


def test_compile_changes_inputs_and_returns_views_as_eager_does(compiled):
    def step(cache, x):
        cache[1] = x[0]
        doubled = x * 2
        return cache[1:, 2], doubled, doubled.T, cache.clone(), doubled.clone(), x.shape[0]

    results = []
    for function in (step, compiled(step, dynamic=True)):
        cache = torch.zeros(4, 8)[1:]
        column, doubled, *others = function(cache, X)
        column.add_(1), doubled.add_(1)
        results.append((cache, column, doubled, *others))
    torch.testing.assert_close(*results)
    assert "overlaps" in refusal(compiled(step), cache, cache[:2])


def test_compile_keeps_a_clone_apart_from_its_original(compiled):
    x = X.clone()
    first, second = compiled(lambda x: (x.clone(), x.clone()))(x)
    first.zero_()
    assert x.equal(X) and second.equal(X)


def test_compile_spans_graph_breaks_and_autocast(compiled):
    def broken(x):
        y = nn.functional.linear(x, X)
        torch._dynamo.graph_break()
        return y.softmax(-1) if y.sum() > 0 else y

    torch.testing.assert_close(compiled(broken)(X), broken(X))
    with torch.autocast("cpu"):
        torch.testing.assert_close(compiled(broken)(X), broken(X))


@pytest.mark.parametrize("settings", [{}, {"norm_first": True, "activation": "gelu"}])
def test_compile_takes_the_fast_path_of_an_encoder_layer(compiled, settings):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **settings).eval()
    x, future = torch.randn(2, 3, 8), torch.ones(3, 3, dtype=torch.bool).triu(1)
    padding = torch.tensor([[False, False, False], [False, True, False]])
    fast = compiled(layer, fullgraph=True)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_(std=0.5)
        for masks in ((None, None), (future, None), (None, padding), (future, padding)):
            torch.testing.assert_close(fast(x, *masks), layer(x, *masks))


def test_compile_takes_options(compiled):
    def wide(x):
        return x.double().exp()

    assert "host" in refusal(compiled(wide, options={"fallback": False}), X)
    narrowed = compiled(wide, options={"fallback": False, "narrow": True})
    torch.testing.assert_close(narrowed(X), wide(X), rtol=1e-6, atol=0)
    with pytest.raises(Exception, match="unknown option 'fast'"):
        compiled(wide, options={"fast": True})(X)


def test_compile_refuses_at_the_users_line_and_gives_no_gradient(compiled):
    def awkward(x):
        return x.lgamma()

    assert refusal(compiled(awkward), X).startswith(line_in(awkward, 1))
    assert "inference" in refusal(compiled(Block())(X)["scores"].sum().backward)
