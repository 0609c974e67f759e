"""Binaries whose weights stay in a framework's memory, and are packed once for all of them.

Nothing tells us of a write to that memory: PyTorch counts none that goes through `.data` or through
numpy. So whoever runs such a binary first asks whether the weights are still what they were.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module

import numpy as np

from tcomp.backend.globals import Numbering
from tcomp.binary.model import Program
from tcomp.core.dtypes import Array
from tcomp.core.errors import Error
from tcomp.core.options import Options
from tcomp.frontend.source import Source
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.runtime.binary import Binary
from tcomp.runtime.engine import required_vectors
from tcomp.runtime.weights import Shared, Stored

_GENERATION = 256
"""So many binaries share their work. It is then let go, since some is for one size alone."""


@cache
def can_borrow() -> bool:
    """Without generated kernels nothing is packed, and there is no fast digest."""
    try:
        return bool(required_vectors())
    except Error:
        return False


class Loan:
    """Weights as they were when it was made. `spans` are all their bytes, in flat arrays."""

    def __init__(self, spans: Sequence[Array]) -> None:
        self._spans, self._compiled = spans, 0
        self._digest = self._read()
        self._table: dict[Hashable, int] = {}
        self._shared = _Everything()

    def _read(self) -> bytes:
        found: bytes = import_module("tcomp.runtime.native.digest").digest(self._spans)
        return found

    def is_intact(self) -> bool:
        return self._read() == self._digest

    def compile(self, source: Source, options: Options) -> Binary:
        """Its constants may lie in the spans. It may run only while the loan is intact."""
        self._compiled += 1
        if self._compiled % _GENERATION == 0:
            self._table, self._shared = {}, _Everything()
        package = lower(load_ttir(source), options)
        programs = tuple(_renumbered(program, self._table) for program in package.programs)
        return Binary(replace(package, programs=programs), shared=self._shared)


class _Everything(Shared):
    """Keeps every form of every weight, for binaries that are yet to be compiled.

    Setting one up again costs nothing: what is large is deferred until a form needs it.
    """

    def number(self, program: Program, tensor: int) -> int | None:
        return program.globals.get(tensor)

    def take(self, program: Program, tensor: int, own: Stored | None) -> Stored | None:
        return own


def _renumbered(program: Program, table: dict[Hashable, int]) -> Program:
    """With the numbers that equal weights have in the programs that used `table` before."""
    numbering = Numbering(table)
    for op in (*program.setup, *program.ops):
        if op.results and program.globals.keys() >= set(op.results):
            arrays = (x for x in op.attributes.values() if isinstance(x, np.ndarray))
            numbering.add(op, [DenseAttr(Elements(x)) for x in arrays], program.tensors)
    return replace(program, globals=numbering.numbers)
