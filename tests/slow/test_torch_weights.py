"""Each weight counts once, however many programs use it, and also if it has no values."""

import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

import tcomp
from tcomp.frontend.source import Module, load

WORDS, WIDTH = 2048, 64


class Tied(nn.Module):
    def __init__(self, words=WORDS, width=WIDTH):
        super().__init__()
        self.table, self.head = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
        self.head.weight = self.table.weight
        self.left, self.right = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.register_buffer("total", torch.zeros(width))

    def forward(self, ids):
        x = self.table(ids)
        return self.head(self.left(x) * self.right(x) + self.total.add_(x[0]))


@functools.cache
def two_programs(kind, *sizes):
    with {"real": torch.device("cpu"), "meta": torch.device("meta"), "fake": FakeTensorMode()}[
        kind
    ]:
        model, ids = Tied(*sizes), {f"of{n}": torch.zeros(n, dtype=torch.int64) for n in (1, 8)}
    return Module(load({name: torch.export.export(model, (x,)) for name, x in ids.items()}))


@pytest.mark.parametrize("target", ["cpu", "wormhole", "gfx942"])
@pytest.mark.parametrize(("dtype", "size"), [(None, 4), ("bf16", 2)])
def test_a_tied_weight_is_stored_once(target, dtype, size, tmp_path):
    tcomp.compile(two_programs("real"), target=target, dtype=dtype).save(tmp_path / "tied.tcb")
    weights = (WORDS + 2 * WIDTH) * WIDTH * size
    assert weights < (tmp_path / "tied.tcb").stat().st_size < weights * 1.25


@pytest.mark.parametrize("kind", ["meta", "fake"])
@pytest.mark.parametrize("target", ["cpu", "wormhole"])
@pytest.mark.parametrize("options", [{}, {"dtype": "bf16"}, {"weight_dtype": "bfp8"}], ids=str)
def test_sizes_need_no_values(kind, target, options):
    ours, real = (tcomp.inspect(two_programs(x), target=target, **options) for x in (kind, "real"))
    for key in ("weight_bytes", "state_bytes", "peak_bytes"):
        assert ours[key] == real[key]


@pytest.mark.parametrize("target", ["cpu", "wormhole"])
@pytest.mark.parametrize("options", [{"dtype": "bf16"}, {"weight_dtype": "bfp8"}], ids=str)
def test_weights_with_no_values_are_never_expanded(target, options):
    """Each is 64 GiB or more."""
    summary = tcomp.inspect(two_programs("meta", 2**18, 2**17), target=target, **options)
    assert summary["weight_bytes"] >= 2 * 2**36


def test_nothing_gives_numbers_without_weights():
    model, ids = Tied(), torch.zeros(1, dtype=torch.int64)
    model.total = model.total.to("meta")
    model.forward = lambda ids: (model.total.add_(1), ids + 1)
    for source in (two_programs("meta"), two_programs("fake"), torch.export.export(model, (ids,))):
        for attempt in (
            tcomp.compile(source).run,
            functools.partial(tcomp.interpret, source),
            functools.partial(tcomp.check, source),
        ):
            with pytest.raises(tcomp.Error, match=r"no weights|without weights"):
                attempt(np.zeros(1, np.int64), function=0)
