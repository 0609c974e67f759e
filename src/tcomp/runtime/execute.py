"""Running a program: its weights set up, its ops bound to kernels, and its results handed over."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from tcomp.binary.conversions import with_conversions
from tcomp.binary.model import Program
from tcomp.core.dtypes import Array, convert
from tcomp.core.errors import Error
from tcomp.runtime import kernels, weights
from tcomp.runtime.engine import NUMPY, Engine
from tcomp.runtime.kernels import bfp, host
from tcomp.runtime.kernels.kernel import Kernel, working_type
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.setup import for_numpy, set_up
from tcomp.runtime.steps import Values, computing, follow, plan, read_only
from tcomp.runtime.watcher import WATCHER

KERNELS = ChainMap(kernels.KERNELS, host.KERNELS, bfp.kernels)
"""Those that every target has, for its ops on the host."""


def require_kernels(
    program: Program, known: Mapping[str, Kernel] = KERNELS, collectives: Collection[str] = ()
) -> None:
    """The `collectives` need none, and a sharded constant has that of any other."""
    for op in computing(list(program.walk())):
        if op.name in collectives and op.version == 1:
            continue
        kernel = known.get(op.name)
        if kernel is None or kernel.version != op.version:
            message = f"this tcomp has no kernel for version {op.version} of {op.name}"
            raise Error(message, op.location)
        given = dict.fromkeys(kernel.signature.parameters.keys() & {"result", "results"})
        keywords = op.keywords
        if collectives and op.name.endswith(".constant"):
            keywords.pop("chips", None)
        try:
            if not kernel.binds:
                kernel.signature.bind(*op.operands, **keywords, **given)
        except TypeError as error:
            raise Error(f"{op.name} does not match its kernel: {error}", op.location) from None


class Executable:
    """A program whose weights are ready. Runs share nothing that they write."""

    def __init__(
        self, program: Program, known: Mapping[str, Kernel] = KERNELS, engine: Engine = NUMPY
    ) -> None:
        _keep_freed_memory()
        self._program = program = with_conversions(program)
        ops, outputs = computing(program.ops), {port.tensor for port in program.outputs}
        shared = weights.Shared() if WATCHER.get() else engine.shared
        loaded = loaded_weights(program, known, shared)
        callees = partial(Executable, known=known, engine=engine)
        self._on_gpu = None
        if engine.gpu:
            from tcomp.runtime.native.gpu.segment import Segments

            self._on_gpu = Segments(program, ops, loaded, engine.gpu, engine.chip, shared)
            ops, known = self._on_gpu.ops, {**known, SEGMENT: self._on_gpu.kernel}
        elif vectors := engine.vectors_for(program):
            from tcomp.runtime.native.partition import partition
            from tcomp.runtime.native.segment import segment_kernel

            ops = partition(program, ops, loaded, known, vectors, engine.smallest, shared)
            known = {**known, SEGMENT: segment_kernel(ops)}
        self._loaded = for_numpy(program, loaded, ops, known, shared)
        self._steps = plan(program, ops, outputs, known, callees)
        self._inputs = [(p.tensor, working_type(program.spec(p).dtype)) for p in program.inputs]
        self._state = frozenset(i for i, port in enumerate(program.inputs) if port.state)

    def __call__(self, *inputs: Array, spare: int = 0) -> list[Array]:
        """Results in their working types. Those that are not read-only are new, and distinct.

        The first `spare` inputs are results of another call, and may be overwritten.
        """
        pairs = zip(self._results(inputs, range(spare)), self._program.outputs, strict=True)
        return [np.asarray(x, working_type(self._program.spec(port).dtype)) for x, port in pairs]

    def _results(self, inputs: Sequence[Array], owned: Collection[int]) -> list[Array]:
        """The inputs at the `owned` positions may be overwritten."""
        program, values, gpu = self._program, list(self._loaded), self._on_gpu
        for i, ((tensor, wide), array) in enumerate(zip(self._inputs, inputs, strict=True)):
            if gpu and tensor in gpu.unseen:
                continue
            working = np.asarray(array, wide if not gpu or tensor in gpu.for_numpy else None)
            is_lent = i not in owned and np.may_share_memory(working, array)
            values[tensor] = read_only(working) if is_lent else working
        if watcher := WATCHER.get():
            watcher.entered(program)
        with gpu.running(inputs, owned) if gpu else nullcontext(dict[str, Any]()) as resident:
            follow(program, self._steps, values)
        given: Values = [resident.get(port.state, values[port.tensor]) for port in program.outputs]
        results = _distinct(given)
        if watcher:
            watcher.left(program, results)
        return results

    def run(self, inputs: Sequence[Any], *, in_place: bool = False) -> list[Any]:
        program, owned = self._program, self._state if in_place else ()
        results: list[Any] = []
        for x, port in zip(self._results(inputs, owned), program.outputs, strict=True):
            if not (in_place and port.state):
                x = convert(np.asarray(x), program.spec(port).dtype)
            elif self._on_gpu:
                results.append(x)
                continue
            results.append(x if _stands_alone(x) else np.array(x, order="C"))
        return results


def loaded_weights(
    program: Program, known: Mapping[str, Kernel], shared: weights.Shared | None = None
) -> Values:
    """By tensor. numpy's kernels do all the work on them."""
    return set_up(program, known, partial(Executable, known=known), shared or weights.Shared())


def _distinct(arrays: Sequence[Array]) -> list[Array]:
    """With a copy of each that may share memory with one before it."""
    if len(set(map(id, map(_owner, arrays)))) == len(arrays):
        return list(arrays)
    by_owner = defaultdict[int, list[Array]](list)
    distinct = []
    for array in arrays:
        related = by_owner[id(_owner(array))]
        is_shared = any(np.may_share_memory(array, other) for other in related)
        distinct.append(array.copy() if is_shared else array)
        related.append(array)
    return distinct


def _owner(x: Any) -> object:
    return x if getattr(x, "base", None) is None else _owner(x.base)


def _stands_alone(x: Array) -> bool:
    """Not if it is lent or out of order, nor if it would keep a larger array alive."""
    flags, base = x.flags, x.base
    is_part = isinstance(base, np.ndarray) and base.nbytes > x.nbytes
    return flags.writeable and flags.c_contiguous and not is_part


def _keep_freed_memory() -> None:
    """Once a block this large has been freed, glibc keeps smaller ones for reuse.

    Otherwise each run may fault in fresh pages for every activation, a third of its time.
    """
    np.empty(31 << 20, np.uint8)
