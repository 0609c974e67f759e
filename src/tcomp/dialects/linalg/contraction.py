"""linalg's contractions, and how to tell that a structured op is one."""

from abc import ABC
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import opt_prop_def

from tcomp.dialects.linalg import syntax
from tcomp.dialects.linalg.named import Named
from tcomp.dialects.linalg.scalar import Scalars
from tcomp.dialects.linalg.structured import Axes, Structured, axes_of, map_of
from tcomp.dialects.ops.base import Precision


class Contraction(Named, ABC):
    """`out += a * b`, in the output's type."""

    PRECISION: ClassVar = Precision.ROUNDS
    EINSUM: ClassVar[str | None] = None
    """The maps, unless `indexing_maps` is given. The loops are in the order b, m, n, k."""

    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])

    @classmethod
    @cache
    def default_maps(cls) -> list[AffineMap]:
        operands = cls.EINSUM.split(",") if cls.EINSUM else []
        loops = [loop for loop in "bmnk" if loop in "".join(operands)]
        return [map_of(len(loops), map(loops.index, operand)) for operand in operands]

    def arity(self) -> int:
        return 2

    def maps(self) -> list[AffineMap]:
        if self.indexing_maps is not None:
            return [affine.data for affine in self.indexing_maps]
        if self.EINSUM is None:
            raise self.error("needs indexing_maps")
        return self.default_maps()

    def reduced(self) -> tuple[int, ...]:
        output = self.maps()[-1]
        return tuple(loop for loop in range(output.num_dims) if loop not in (axes_of(output) or ()))

    def compute(self, scalars: Scalars, *elements: SSAValue) -> SSAValue:
        a, b, total = (self.converted(scalars, element) for element in elements)
        if total.type == i1:
            return scalars("arith.ori", total, scalars("arith.andi", a, b))
        term = scalars.by_type("arith.mulf", "arith.muli", a, b)
        return scalars.by_type("arith.addf", "arith.addi", total, term)


class MatmulOp(Contraction):
    name = "linalg.matmul"
    EINSUM: ClassVar = "mk,kn,mn"


class BatchMatmulOp(Contraction):
    name = "linalg.batch_matmul"
    EINSUM: ClassVar = "bmk,bkn,bmn"


class MatmulTransposeAOp(Contraction):
    name = "linalg.matmul_transpose_a"
    EINSUM: ClassVar = "km,kn,mn"


class MatmulTransposeBOp(Contraction):
    name = "linalg.matmul_transpose_b"
    EINSUM: ClassVar = "mk,nk,mn"


class BatchMatmulTransposeBOp(Contraction):
    name = "linalg.batch_matmul_transpose_b"
    EINSUM: ClassVar = "bmk,bnk,bmn"


class MatvecOp(Contraction):
    name = "linalg.matvec"
    EINSUM: ClassVar = "mk,k,m"


class VecmatOp(Contraction):
    name = "linalg.vecmat"
    EINSUM: ClassVar = "k,kn,n"


class DotOp(Contraction):
    name = "linalg.dot"
    EINSUM: ClassVar = "k,k,"


class ContractOp(Contraction):
    name = "linalg.contract"


def contraction_of(
    a: SSAValue, b: SSAValue, total: SSAValue, maps: Sequence[AffineMap]
) -> Contraction:
    """The contraction with these maps, by its most familiar name."""
    for named in (MatmulOp, BatchMatmulOp):
        if named.default_maps() == list(maps):
            return named([a, b], [total])
    return ContractOp([a, b], [total], indexing_maps=syntax.maps_attribute(maps))


class Roles(NamedTuple):
    """A contraction's loops, by the operands that they index."""

    batch: tuple[int, ...]
    m: tuple[int, ...]
    n: tuple[int, ...]
    k: tuple[int, ...]

    @staticmethod
    def of(maps: Sequence[AffineMap]) -> "Roles | None":
        """None if these are not the maps of a contraction's left, right and result."""
        operands: list[Axes] = [axes for each in maps if (axes := axes_of(each)) is not None]
        return _roles(maps[0].num_dims, *operands) if len(maps) == len(operands) == 3 else None


@lru_cache(maxsize=1024)
def _roles(count: int, *operands: Axes) -> Roles | None:
    uses = ["".join("01"[loop in axes] for axes in operands) for loop in range(count)]
    patterns = ("111", "101", "011", "110")
    roles = Roles(*(tuple(i for i, use in enumerate(uses) if use == each) for each in patterns))
    return roles if sum(map(len, roles)) == count else None


def roles_of(op: Operation) -> Roles | None:
    """For an op that computes `out += a * b` on signed numbers, named or generic; else None."""
    if not isinstance(op, Structured) or len(op.inputs) != 2 or len(op.outputs) != 1:
        return None
    if (roles := Roles.of(op.maps())) is None or not roles.k:
        return None
    body = op.body()
    assert body.last_op is not None
    a, b, total = body.args
    addends = _operands(body.last_op.operands[0], "arith.addf", "arith.addi")
    terms = [value for value in addends if value is not total]
    if len(terms) != 1:
        return None
    factors = _operands(terms[0], "arith.mulf", "arith.muli")
    narrow = {(*_operands(value, "arith.extf", "arith.extsi"), value)[0] for value in factors}
    return roles if narrow == {a, b} else None


def _operands(value: SSAValue, *names: str) -> Sequence[SSAValue]:
    op = value.owner
    return op.operands if isinstance(op, Operation) and op.name in names else ()
