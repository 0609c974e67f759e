"""Building a program from a formula, and asking what is left of it."""

import numpy as np

import tcomp
from tcomp.core.dtypes import DType, convert
from tests.harness import assert_checks

_PLUMBING = {"deallocate", "get_device", "to_layout", "to_device", "from_device", "load_cached"}


def graph(formula, *shapes, dtype="f32"):
    g = tcomp.Graph()
    results = formula(*(g.input(shape, dtype) for shape in shapes))
    g.output(*(results if isinstance(results, tuple) else [results]))
    return g


def work(source, **options):
    """How often each op that does more than carry a tensor stands in the program."""
    return _work_in(tcomp.compile(source, **options))


def _work_in(binary):
    counts = {name.split(".")[1]: n for name, n in binary.summary()["programs"][0]["ops"].items()}
    return {name: n for name, n in counts.items() if name not in _PLUMBING}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def left_of(formula, *shapes, dtype="f32"):
    """The ops left, once they are seen to agree with the reference, also on NaN and infinities."""
    g = graph(formula, *shapes, dtype=dtype)
    arrays = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    assert_checks(g, *(convert(array, DType.of(dtype)) for array in arrays))
    spoilt = arrays[0].reshape(-1)
    spoilt[0], spoilt[len(spoilt) // 2], spoilt[-1] = np.inf, -np.inf, np.nan
    arrays = [convert(array, DType.of(dtype)) for array in arrays]
    binary = tcomp.compile(g)
    for got, wanted in zip(binary.run(*arrays), tcomp.interpret(g, *arrays), strict=True):
        for test in (np.isnan, np.isposinf, np.isneginf):
            np.testing.assert_array_equal(test(got.astype(float)), test(wanted.astype(float)))
    return _work_in(binary)
