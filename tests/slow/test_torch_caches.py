"""PyTorch's ways to write a KV cache and attend to it, against eager mode."""

import numpy as np
import pytest

import tcomp

torch = pytest.importorskip("torch")

USERS, HEADS, LENGTH, WIDTH = CACHE = (3, 2, 16, 4)


def by_user(cache, at, x):
    cache[torch.arange(USERS), :, at] = x[:, :, 0]


def by_user_and_head(cache, at, x):
    cache[torch.arange(USERS)[:, None], torch.arange(HEADS), at[:, None]] = x[:, :, 0]


def two_by_user(cache, at, x):
    entries = torch.cat([x, -x], 2).transpose(1, 2)
    cache[torch.arange(USERS)[:, None], :, torch.stack([at, at - 1], 1)] = entries


def copied(cache, at, x):
    cache.index_copy_(2, at[:1] + torch.arange(2), torch.cat([x, -x], 2))


def from_a_clamped_start(cache, at, x):
    positions = at[:1].clamp(min=0) + torch.arange(2)
    cache[:, :, positions] = (x := torch.cat([x, -x], 2))
    mask = torch.arange(LENGTH) <= positions[:, None]
    return torch.nn.functional.scaled_dot_product_attention(x, cache, cache, mask)


def looked_up(cache, at, x):
    cache[:, :, at[:1]] = x
    mask = torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril()[None, None, at[:1]]
    keys = cache.repeat_interleave(2, 1)
    return torch.nn.functional.scaled_dot_product_attention(torch.cat([x, -x], 1), keys, keys, mask)


def filled(cache, at, x):
    by_user(cache, at, x)
    hidden = torch.arange(LENGTH) > at.view(USERS, 1, 1, 1)
    return (x @ cache.mT / 2).masked_fill(hidden, -torch.inf).softmax(-1) @ cache


@pytest.mark.parametrize(
    ("step", "op"),
    [
        (by_user, "update_cache"),
        (by_user_and_head, "update_cache"),
        (two_by_user, "scatter"),
        (copied, "fill_cache"),
        (from_a_clamped_start, "prefill_attention"),
        (looked_up, "scaled_dot_product_attention_decode"),
        (filled, "scaled_dot_product_attention_decode"),
    ],
)
def test_a_cache_op_means_what_pytorch_does(step, op):
    class Model(torch.nn.Module):
        def forward(self, cache, at, x):
            attended = step(cache := cache.clone(), at, x)
            return (cache,) if attended is None else (cache, attended)

    torch.manual_seed(0)
    cache, x = torch.randn(CACHE), torch.randn(USERS, HEADS, 1, WIDTH)
    program = torch.export.export(Model(), (cache, torch.tensor([1, 2, 3]), x))
    binary = tcomp.compile(program, target="cpu")
    assert binary.summary()["programs"][0]["ops"][f"ttir.{op}"] == 1
    for positions in ([1, 5, 15], [-1, -15, 0], [16, 0, 0], [-17, 0, 0]):
        inputs = cache, torch.tensor(positions), x
        try:
            wanted = Model()(*inputs)
        except (IndexError, RuntimeError):
            with pytest.raises(tcomp.Error, match="is outside the 16"):
                binary.run(*inputs)
            continue
        for got, right in zip(binary.run(*inputs), wanted, strict=True):
            np.testing.assert_allclose(got, right, atol=1e-5)
