"""The optimizer's passes in their order."""

from collections.abc import Iterator

from xdsl.passes import ModulePass

from tcomp.transforms.common.cse import CommonSubexpressions


def optimizing() -> Iterator[ModulePass]:
    """On decomposed TTIR, which it leaves decomposed."""
    yield CommonSubexpressions()


PASSES: tuple[type[ModulePass], ...] = ()
