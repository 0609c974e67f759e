"""What `torch.compile` keeps from one size to the next: its export, and its packed weights."""

import copy
import gc
import weakref
from collections import Counter

import pytest

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture
def counts(monkeypatch):
    """Of exports, of weights packed, and of binaries compiled with stored weights."""
    from tcomp.borrowing import Loan, can_borrow
    from tcomp.runtime.native.packing import Packer

    if not can_borrow():
        pytest.skip("no generated code here")
    counted = Counter()

    def count(owner, name):
        def counting(*args, **keywords):
            counted[name] += 1
            return function(*args, **keywords)

        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, counting)

    count(torch.export, "export"), count(Packer, "_pack"), count(Loan, "compile")
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield counted


def compiled(model, dynamic=True):
    return torch.compile(model, backend="tcomp", dynamic=dynamic, options={"target": "cpu"})


def mlp():
    return nn.Sequential(nn.Linear(256, 1027), nn.GELU(), nn.Linear(1027, 256)).eval()


def agree(fast, model, *arguments):
    torch.testing.assert_close(fast(*arguments), model(*arguments), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("dynamic", "exports"), [(True, 1), (None, 1), (False, 3)])
def test_a_new_length_neither_exports_nor_packs(counts, dynamic, exports):
    fast = compiled(model := mlp(), dynamic)
    for length in (64, 80, 96, 80):
        agree(fast, model, torch.randn(length, 256))
    assert counts == {"export": exports, "_pack": 2, "compile": 3}


def test_weights_that_are_read_once_as_they_lie_stay_arguments(counts):
    fast = compiled(model := mlp())
    agree(fast, model, torch.randn(2, 256))
    assert not counts["compile"]
    x = torch.randn(2, 256).bfloat16()
    torch.testing.assert_close(compiled(model.bfloat16())(x), model(x), atol=0.01, rtol=0.02)
    assert counts["compile"] == 1


def test_a_language_model_is_exported_once(counts):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, vocab_size=600)
    fast = compiled(model := transformers.LlamaForCausalLM(config).eval(), dynamic=None)
    for length in (5, 9, 3):
        ids = torch.randint(600, (1, length))
        torch.testing.assert_close(fast(ids).logits, model(ids).logits)
    assert counts["export"] == 1


def stepped(model, _):
    model[0].weight.grad = torch.ones_like(model[0].weight)
    torch.optim.SGD(model.parameters(), lr=0.01).step()


def last_element(_, shared):
    shared[-1, -1] = 50


CHANGES = {
    "in place": lambda model, _: model[0].weight.neg_(),
    "through data": lambda model, _: model[2].weight.data[7, 1000:1002].add_(9),
    "new data": lambda model, _: setattr(model[0].weight, "data", model[0].weight * 2),
    "a new parameter": lambda model, _: setattr(model[2], "weight", mlp()[2].weight),
    "a bias": lambda model, _: model[0].bias.data.add_(1),
    "a checkpoint": lambda model, _: model.load_state_dict(mlp().state_dict()),
    "an optimizer": stepped,
    "through numpy": last_element,
}


def test_every_change_to_a_weight_counts(counts):
    x = torch.randn(64, 256)
    for change in CHANGES.values():
        torch.compiler.reset()
        fast, shared = compiled(model := mlp(), False), model[0].weight.detach().numpy()
        agree(fast, model, x)
        before = model(x)
        change(model, shared)
        assert not torch.allclose(before, model(x), atol=1e-3)
        agree(fast, model, x)
    assert counts["compile"] == len(CHANGES)


def test_weights_are_stored_again_once_they_stay_the_same(counts):
    fast, x = compiled(model := mlp()), torch.randn(64, 256)
    for _ in range(10):
        agree(fast, model, x)
        model[0].weight.data.mul_(0.9)
    assert counts["compile"] == 1
    for _ in range(10):
        agree(fast, model, x)
    assert (counts["compile"], counts["_pack"]) == (2, 4)


def test_models_that_share_a_graph_keep_their_own_weights(counts):
    models, x = [mlp(), mlp()], torch.randn(64, 256)
    models.append(swapped := copy.deepcopy(models[0]))
    swapped[0].weight = models[1][0].weight
    for _ in range(10):
        for model in models:
            agree(compiled(model), model, x)
    assert (counts["export"], counts["compile"]) == (1, 3)


def test_a_model_that_is_dropped_takes_its_weights_along(counts):
    from tcomp.frontend.torch.parameters import Parameters

    compiled(first := mlp())(x := torch.randn(64, 256))
    weights = [first[0].weight, first[2].weight]
    loan = weakref.ref(Parameters.of(weights).loan(weights))
    compiled(mlp())(x)
    del first, weights
    gc.collect()
    assert loan() is None


def in_place(cache, x):
    cache[: len(x)] += x
    return cache.sum(0), x.T, x[1:]


@pytest.mark.parametrize(
    ("function", "exports"),
    [
        (lambda cache, x: (x.view(-1)[1::2] / len(x), x.split(4, 1), len(x) * 2), 1),
        (lambda cache, x: (x * torch.tensor([2.0]), x.max(0), x.T.contiguous()), 1),
        (in_place, 1),
        (lambda cache, x: x.long() // (cache.long() + 1)[0], 3),
    ],
)
def test_sizes_strides_and_writes_follow_each_length(counts, function, exports):
    fast = compiled(function)
    for length in (3, 5, 6):
        x, caches = torch.randn(length, 8), [torch.ones(9, 8), torch.ones(9, 8)]
        results = fast(caches[0], x), function(caches[1], x)
        torch.testing.assert_close(*zip(results, caches, strict=True), check_stride=True)
    assert counts["export"] == exports


def test_input_shapes_are_refused(counts):
    fast = torch.compile(torch.sin, backend="tcomp", options={"input_shapes": {"x": (2,)}})
    with pytest.raises(Exception, match="has no input_shapes"):
        fast(torch.ones(2))
