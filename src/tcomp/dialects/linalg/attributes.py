"""linalg's enumerations."""

from functools import lru_cache
from typing import ClassVar

from xdsl.dialects.builtin import ArrayAttr
from xdsl.irdl import irdl_attr_definition

from tcomp.dialects.syntax import Keyword


@irdl_attr_definition
class IteratorTypeAttr(Keyword[str]):
    name = "linalg.iterator_type"
    CHOICES: ClassVar = ("parallel", "reduction")


@irdl_attr_definition
class TypeFnAttr(Keyword[str]):
    name = "linalg.type_fn"
    CHOICES: ClassVar = ("cast_signed", "cast_unsigned")


@lru_cache(maxsize=4096)
def iterators_attribute(loops: int, reduced: tuple[int, ...]) -> ArrayAttr[IteratorTypeAttr]:
    kinds = ("reduction" if loop in reduced else "parallel" for loop in range(loops))
    return ArrayAttr(map(IteratorTypeAttr, kinds))


def reductions_in(iterators: ArrayAttr[IteratorTypeAttr]) -> tuple[int, ...]:
    return tuple(loop for loop, kind in enumerate(iterators) if kind.data == "reduction")
