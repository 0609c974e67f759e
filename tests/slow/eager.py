"""Functions of tensors, run by tcomp and by PyTorch's eager mode."""

import torch
from torch.utils._pytree import tree_leaves

import tcomp
from tcomp.frontend.source import Module, load
from tcomp.frontend.torch.arrays import from_numpy, to_numpy

FAMILIES = ("wormhole", "npu2", "gfx942")


class _Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(function, *inputs):
    return torch.export.export(_Calls(function), inputs)


def imported(function, *inputs):
    """As TTIR, which compiles any number of times with no more work for PyTorch."""
    return Module(load(exported(function, *inputs)))


def on_tensors(run):
    return lambda *inputs: list(map(from_numpy, run(*map(to_numpy, inputs))))


def assert_as_eager(function, *inputs, targets=FAMILIES[:1], rtol=0, atol=0):
    """`function` gives a dict, whose keys name the cases. Gives the program's TTIR."""
    source, expected = imported(function, *inputs), function(*inputs)
    names = [name for name, results in expected.items() for _ in tree_leaves(results)]
    for target in targets:
        results = on_tensors(tcomp.compile(source, target=target).run)(*inputs)
        for name, result, wanted in zip(names, results, tree_leaves(expected), strict=True):
            torch.testing.assert_close(
                result,
                wanted,
                rtol=rtol,
                atol=atol,
                equal_nan=True,
                msg=lambda text, name=name, target=target: f"{name} on {target}: {text}",
            )
    return source


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)
