"""The optimizer's passes on TTIR, in their order."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tcomp.pipelines.common import Pipeline, simplifying
from tcomp.transforms.common.cse import CommonSubexpressions
from tcomp.transforms.ttir.erase_inverse import EraseInverseOps
from tcomp.transforms.ttir.fold_literals import FoldLiterals
from tcomp.transforms.ttir.fusion import Fuse


def optimizing() -> Iterator[ModulePass]:
    """On decomposed TTIR, which it leaves decomposed."""
    yield CommonSubexpressions()
    yield Fuse()
    yield EraseInverseOps()
    yield Fuse()  # For the formulas that had permutes in them.


@dataclass(frozen=True)
class _FuseAny(Pipeline):
    """Decompose, then recognise softmax, norms, activations, linear and attention."""

    name = Fuse.name

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield FoldLiterals()
        yield from simplifying()
        yield CommonSubexpressions()
        yield Fuse()


@dataclass(frozen=True)
class _EraseInverseAny(Pipeline):
    """Decompose, then move permutes and reshapes to where they cancel."""

    name = EraseInverseOps.name

    def passes(self, module: ModuleOp) -> Iterator[ModulePass]:
        yield from simplifying()
        yield EraseInverseOps()


PASSES: tuple[type[ModulePass], ...] = (_FuseAny, _EraseInverseAny)
"""For `tcomp opt`, which may be given any TTIR."""
