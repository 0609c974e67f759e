"""What an exported program changes in place is state, and a session follows eager mode."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import tcomp
from tcomp.frontend.source import load, oracles_of
from tcomp.ir.functions import programs
from tcomp.ir.state import states
from tests.slow.eager import randn

STEPS = [randn(3, 4) * step for step in (1, -2, 3)]


class Holder(nn.Module):
    """Calls `step` on itself, with a tensor of each kind."""

    def __init__(self, step):
        super().__init__()
        self.step, values = step, torch.arange(12.0).view(3, 4)
        self.register_buffer("a", values + 1)
        self.register_buffer("b", -values, persistent=False)
        self.register_buffer("also_a", self.a)
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("turned", values.clone().t())
        self.attribute, self.weight = values * 2, nn.Parameter(values * 3)

    def forward(self, x):
        return self.step(self, x)


def held_by(model):
    return {**dict(model.named_buffers()), **dict(model.named_parameters()), **vars(model)}


def assert_follows(model, source=lambda program: program, **options):
    """A session and the oracle give what a copy of the model does, and the model is untouched."""
    eager, before = copy.deepcopy(model), copy.deepcopy(model)
    source = source(torch.export.export(model, (STEPS[0],)))
    session, module = tcomp.compile(source, **options).session(), load(source)
    oracle = oracles_of(source, module)["main"]
    state = [each.initial.array for each in states(programs(module)[0])]
    for x in STEPS:
        with torch.no_grad():
            wanted = [y.clone().numpy() for y in torch.utils._pytree.tree_leaves(eager(x))]
        given = oracle.run([x.numpy(), *state])
        state = given[len(wanted) :]
        for results in (session.run(x.numpy()), given[: len(wanted)]):
            for result, expected in zip(results, wanted, strict=True):
                np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)
    for ours, theirs in zip(session.state().values(), state, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
    for name, tensor in held_by(before).items():
        assert not isinstance(tensor, torch.Tensor) or tensor.equal(held_by(model)[name])
    return session


def read_before_and_after(self, x):
    before = self.a * 2
    self.a.add_(x)
    return before, self.a * 2


def through_views(self, x):
    row, (_, column, *_) = self.a[1], self.a.unbind(1)
    self.a.t()[1:3].mul_(x[:, :2].t())
    row += 1
    return row, column


def through_a_reshape(self, x):
    self.a.reshape(-1)[2] = x.sum()
    self.turned.reshape(-1)[2] = x.sum()  # A copy.
    return self.a + 0, self.turned + 0


def beside_a_copy(self, x):
    same, other = self.a.to(torch.float32), self.a.to(torch.float64)
    same.add_(x)
    other.mul_(2)
    return self.a, other


def reassigned(self, x):
    old = self.a
    self.a = self.a + x
    return old * 1, self.a


def swapped(self, x):
    self.a, self.b = self.b + x, self.a * 1
    return self.a - self.b * 2


def by_two_names(self, x):
    self.also_a.add_(x)
    self.a.mul_(2)
    return self.also_a + 1


def at_a_position(self, x):
    self.b.index_copy_(0, self.count[None], x[:1])
    self.count.add_(1)
    return self.b.sum(0), self.count


def of_each_kind(self, x):
    with torch.no_grad():
        self.weight.sub_(x)
    self.attribute.add_(self.weight.detach())
    return self.attribute * self.weight


@torch.no_grad()
def as_out(self, x):
    torch.add(self.a, x, out=self.b)
    self.a.copy_(self.b[0])
    return self.b


def only_written(self, x):
    self.a.copy_(x)
    self.b.zero_()
    return x + 1


def beside_autocast(self, x):
    self.a.add_(x)
    with torch.autocast("cpu", enabled=False):
        return self.a * 2


def inside_autocast(self, x):
    row = self.attribute[0]
    with torch.autocast("cpu", enabled=False):
        self.attribute.add_(x)
    return row * 2


def at_an_item(self, x):
    row = self.a[self.count.item()]
    self.count += 1
    self.a += x
    return row * 2


def before_a_branch(self, x):
    self.a.add_(x)
    with torch.no_grad():
        self.weight.mul_(2)
    return torch.cond(x[0, 0] > 0, torch.sin, torch.cos, (self.a,)) + self.weight


def by_an_undeclared_view(self, x):
    torch.einsum("ij->ji", self.a).add_(x.t())
    return self.a * 2


@torch.no_grad()
def several_at_once(self, x):
    torch.aminmax(x + self.a, dim=0, out=(self.a[0], self.b[1]))
    return self.a * self.b


PIECEWISE = [
    read_before_and_after,
    through_views,
    through_a_reshape,
    beside_a_copy,
    reassigned,
    swapped,
    by_two_names,
    at_a_position,
    of_each_kind,
    as_out,
    only_written,
    beside_autocast,
]
WHOLE = [inside_autocast, at_an_item, before_a_branch, by_an_undeclared_view, several_at_once]


@pytest.mark.parametrize("step", PIECEWISE)
def test_writes_need_no_trace_of_the_whole(step, monkeypatch):
    monkeypatch.delattr(torch.export.ExportedProgram, "run_decompositions")
    assert_follows(Holder(step), target="cpu")


@pytest.mark.parametrize("step", WHOLE)
def test_writes_that_only_a_trace_of_the_whole_follows(step):
    assert_follows(Holder(step), target="cpu")


def test_only_what_is_changed_is_state():
    assert list(assert_follows(Holder(through_a_reshape)).state()) in (["a"], ["also_a"])


def test_a_program_that_is_functional_already():
    assert_follows(Holder(at_a_position), lambda program: program.run_decompositions())


@pytest.mark.parametrize("step", [by_two_names, of_each_kind])
def test_a_file(step, tmp_path):
    def saved(program):
        torch.export.save(program, tmp_path / "model.pt2")
        return tmp_path / "model.pt2"

    assert_follows(Holder(step), saved)


def test_batch_norm_in_training_keeps_its_statistics():
    model = nn.BatchNorm1d(4)
    state = assert_follows(model).state()
    for x in STEPS:
        model(x)
    for name, buffer in model.named_buffers():
        np.testing.assert_allclose(state[name], buffer, rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
def test_hugging_faces_own_export(target, llama):
    model, program = llama
    ids, session = torch.tensor([[5, 17, 3, 42]]), tcomp.compile(program, target=target).session()
    wanted = model(ids, use_cache=False).logits.detach()
    for i in range(4):
        (logits,) = session.run(ids[:, i : i + 1].numpy(), np.array([i]))
        np.testing.assert_allclose(logits[:, 0], wanted[:, i], atol=1e-5)


@pytest.fixture(scope="module")
def llama():
    from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM
    from transformers.integrations.executorch import convert_and_export_with_cache

    sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 2}
    config = LlamaConfig(**sizes, num_attention_heads=2, num_key_value_heads=1)
    torch.manual_seed(0)
    model = LlamaForCausalLM(config).eval()
    model.generation_config = GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 32},
    )
    return model, convert_and_export_with_cache(model)


class Entry(nn.Module):
    """One way into a model that others share, which it holds under `name`."""

    def __init__(self, model, step, name="model"):
        super().__init__()
        self.step, self.name = step, name
        self.add_module(name, model)

    def forward(self, x):
        return self.step(getattr(self, self.name), x)


def entry(*arguments):
    return torch.export.export(Entry(*arguments), (STEPS[0],))


def add(self, x):
    return self.b.add_(x).sum()


def read(self, x):
    return self.b * x


@pytest.mark.parametrize("by", ["name", "memory"])
def test_what_one_program_changes_is_state_in_another(by):
    model, x = Holder(None), STEPS[0]
    reader = entry(Holder(None), read) if by == "name" else entry(model, read, "other")
    binary = tcomp.compile({"read": reader, "add": entry(model, add)})
    session = binary.session()
    session.run(x.numpy(), function="add")
    np.testing.assert_allclose(session.run(x.numpy(), function="read")[0], (model.b + x) * x)
    np.testing.assert_allclose(binary.run(x.numpy(), function="read")[0], model.b * x)
    assert list(session.state()) == ["model.b"]
