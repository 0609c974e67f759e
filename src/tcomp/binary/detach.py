"""Giving a package its own copy of weights that lie in a model, which may change."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from threading import Event
from typing import IO, Any

import numpy as np

from tcomp.binary.header import padding
from tcomp.binary.model import Op, Package, Program
from tcomp.binary.pages import snapshot
from tcomp.binary.weights import from_bytes, to_bytes
from tcomp.core.dtypes import Array, TensorSpec
from tcomp.core.limits import within_memory

_EARLY = range(1 << 20, 2 << 30)
"""The bytes of one weight, and of all, that are worth copying before it is known that they fit."""

Copies = Mapping[tuple[object, ...], memoryview]


def _identity(weight: Array) -> tuple[object, ...]:
    """What two arrays share if `to_bytes` gives the same for both, for as long as both live."""
    order = () if weight.flags.c_contiguous else (weight.shape, weight.strides)
    return weight.ctypes.data, weight.nbytes, weight.itemsize, order


def _copied(weights: Iterable[Array], is_wanted: Callable[[], bool] = lambda: True) -> Copies:
    distinct, places = {_identity(x): x for x in weights}, dict[tuple[object, ...], slice]()

    def write(file: IO[bytes]) -> None:
        for key, weight in takewhile(lambda _: is_wanted(), distinct.items()):
            data = to_bytes(weight)
            places[key] = slice(file.tell(), file.tell() + len(data))
            file.write(data)
            file.write(bytes(padding(len(data))))

    held = snapshot(write, sum(x.nbytes for x in distinct.values() if any(x.strides)))
    return {key: held[place] for key, place in places.items()}


@contextmanager
def copying(likely: Sequence[Array]) -> Iterator[Callable[[], Copies]]:
    """Copies them on another thread, which takes about as long as compiling them does."""
    large = [x for x in likely if x.nbytes >= _EARLY.start and x.flags.c_contiguous]
    if sum(x.nbytes for x in large) not in _EARLY:
        yield dict
        return
    is_over = Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(_copied, large, lambda: not is_over.is_set()).result
        finally:
            is_over.set()


@within_memory()
def detached(package: Package, ready: Callable[[], Copies] = dict) -> Package:
    """A copy whose weights lie in a snapshot, as a loaded binary's do, and not in a model."""
    if not package.has_weights:
        return package
    ops = (op for program in package.programs for op in program.walk())
    weights = [x for op in ops for x in op.attributes.values() if isinstance(x, np.ndarray)]
    weights += package.state.values()
    early = ready()
    copies = {**early, **_copied(x for x in weights if _identity(x) not in early)}
    views = {id(x): from_bytes(copies[_identity(x)], TensorSpec.of(x)) for x in weights}

    def moved(item: Any) -> Any:
        match item:
            case Program():
                return replace(item, setup=moved(item.setup), ops=moved(item.ops))
            case Op() if item.attributes:
                return replace(item, attributes={k: moved(v) for k, v in item.attributes.items()})
            case _ if type(item) is tuple:
                return tuple(map(moved, item))
        return views.get(id(item), item)

    state = {name: moved(initial) for name, initial in package.state.items()}
    return replace(package, programs=moved(package.programs), state=state)
