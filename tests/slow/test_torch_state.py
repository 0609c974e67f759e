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
from tests.harness import refusal
from tests.slow.eager import exported, randn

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
    return old, old[0], self.a


def swapped(self, x):
    self.a, self.b = self.b[:], self.a[:]
    return self.a - self.b * x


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


def reassigned_by_an_item(self, x):
    old = self.b
    self.b = self.b + x[0, 0].item()
    return old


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
WHOLE = [
    reassigned_by_an_item,
    inside_autocast,
    at_an_item,
    before_a_branch,
    by_an_undeclared_view,
    several_at_once,
]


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


@pytest.mark.parametrize("step", [by_two_names, of_each_kind, reassigned])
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


def test_the_oracles_of_a_dict_share_its_state():
    model, x = Holder(None), STEPS[0].numpy()
    source = {"add": entry(model, add), "read": entry(model, read, "other")}
    oracles, start = oracles_of(source, load(source)), np.ones((3, 4), np.float32)
    np.testing.assert_array_equal(oracles["add"].run([x, start])[1], start + x)
    np.testing.assert_array_equal(oracles["read"].run([x, start * 2]), [x * 2, start * 2])


def test_a_graph_and_a_model_share_state_by_name():
    model, x = Holder(None), STEPS[0].numpy()
    graph = tcomp.Graph()
    graph.assign(state := graph.state(model.b.numpy(), name="model.b"), state * 2)
    session = tcomp.compile({"read": entry(model, read), "double": graph}).session()
    session.run(function="double")
    np.testing.assert_array_equal(session.run(x, function="read")[0], model.b.numpy() * 2 * x)


def test_each_program_of_a_dict_keeps_its_own_branches():
    def choosing(yes, no):
        return exported(lambda x: torch.cond(x[0, 0] > 0, yes, no, (x,)), STEPS[0])

    source = {"f": choosing(torch.sin, torch.cos), "main_branch_0": choosing(torch.exp, torch.abs)}
    binary, x = tcomp.compile(source, target="cpu"), np.ones((3, 4), np.float32)
    for name, wanted in zip(source, (np.sin(x), np.exp(x)), strict=True):
        np.testing.assert_allclose(binary.run(x, function=name)[0], wanted, rtol=1e-6)


def with_b(tensor):
    model = Holder(None)
    model.b = tensor(model)
    return model


def test_state_that_cannot_be_followed_is_refused():
    def beside(tensor):
        return {"add": entry(Holder(None), add), "read": entry(with_b(tensor), read)}

    def grows(self, x):
        self.b.unsqueeze_(0)
        return x + 1

    def appends(self, x):
        self.b = torch.cat([self.b, x])
        return x + 1

    def crossed(model):
        model.a, model.b = model.b, model.a
        return {"add": adding, "read": entry(model, read)}

    both = "'model.b' of add and 'model.b' of read are one state, but"
    part, adding = with_b(lambda model: model.turned[1:]), entry(model := Holder(None), add)
    for source, reason in (
        (beside(lambda model: model.b + 1), f"{both} start from different values"),
        (beside(lambda model: model.b[0]), f"{both} are 3x4xf32 and 4xf32"),
        (crossed(model), "are two tensors, but another program's names make one state"),
        (entry(part, lambda self, x: self.b.zero_()), "'model.b', a view of another tensor"),
        (
            entry(with_b(lambda model: model.a[0]), lambda self, x: self.b.zero_() + self.a),
            r"'model.b' of main is changed, and overlaps 'model.(also_)?a'",
        ),
        (
            torch.export.export(Holder(appends), (STEPS[0],)),
            "makes 'b' 6x4xf32, but it was 3x4xf32",
        ),
        (entry(Holder(None), grows), r"the shape of 'model.b' from \[3, 4\] to \[1, 3, 4\]"),
    ):
        with pytest.raises(tcomp.Error, match=reason):
            tcomp.compile(source)


def test_parts_of_one_tensor_that_do_not_overlap_are_state_apart():
    model = Holder(lambda self, x: self.a.add_(x) * self.b.sub_(x) * x[0, 0].item())
    model.a, model.b = randn(2, 3, 4)
    model.also_a = None
    assert list(assert_follows(model, target="cpu").state()) == ["a", "b"]


def test_state_starts_from_its_value_at_compile_and_zeros_take_no_room(tmp_path):
    def step(self, x):
        return self.a.add_(x) + self.b[7, :4].add_(x[0])

    model, x = with_b(lambda model: torch.zeros(1024, 1024)), STEPS[0]
    binary, wanted = tcomp.compile(entry(model, step), target="cpu"), model.a + x + x[0]
    model.a.zero_(), model.b.fill_(5)
    np.testing.assert_array_equal(binary.run(x.numpy())[0], wanted)
    binary.save(tmp_path / "model.tcb")
    assert (tmp_path / "model.tcb").stat().st_size < 20_000


def test_check_leaves_the_model_as_it_was():
    model = Holder(of_each_kind)
    before = copy.deepcopy(model)
    assert tcomp.check(torch.export.export(model, (STEPS[0],)), target="cpu").ok
    assert model.weight.equal(before.weight)
    assert model.attribute.equal(before.attribute)


class InAList(nn.Module):
    def __init__(self, tensors, index):
        super().__init__()
        self.tensors, self.index = tensors, index

    def forward(self, x):
        return (
            x + torch.tensor([0.0]) if self.index is None else self.tensors[self.index].add_(x) + 0
        )


def test_tensors_with_no_name_are_shared_by_memory_alone(tmp_path):
    tensors, x = [torch.zeros(1), torch.zeros(1)], torch.ones(1)
    indices = {"a": 0, "b": 1, "also_a": 0, "literal": None}
    programs = {name: torch.export.export(InAList(tensors, i), (x,)) for name, i in indices.items()}
    session = tcomp.compile(programs).session()
    assert [session.run(x, function=name)[0][0] for name in programs] == [1, 1, 2, 1]
    assert tcomp.check(programs).ok
    torch.export.save(programs["a"], file := tmp_path / "a.pt2")
    assert "register it as a buffer" in refusal(tcomp.compile, {"a": file, "b": file})
