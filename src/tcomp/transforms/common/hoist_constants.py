"""Move work on weights alone into a function that runs once, when the binary is loaded.

Needs: layouts, or materialized encodings. Guarantees: the weights are on the device, in the form
their users take, before a run starts.

    %w = constant; %t = permute(%w)       func private @main_const_eval() { ...; return %t }
    matmul(%x, %t)                  ->    %t = ttcore.load_cached(@main_const_eval, [])
                                          matmul(%x, %t)
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import ConstantLike

from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.ir.definition import copied
from tcomp.ir.functions import add_function, functions, programs
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused, is_pure, users
from tcomp.ir.types import is_tensor, spec_of
from tcomp.ir.walk import ops_in


class HoistConstants(Pass):
    name = "const-eval-hoist-transform"

    expand: bool = False
    """Whether to move all the device's work that needs no argument, such as packing into padded
    tiles, but for mere copying. If not, all ops that would expand a weight stay behind: the result
    would be kept for good."""

    def run(self, module: ModuleOp) -> None:
        for function in _running(module) if self.expand else programs(module):
            block = function.body.block
            _hoist(function, _argument_free(block) if self.expand else _weight_only(block))


def _running(module: ModuleOp) -> list[FuncOp]:
    """With the bodies of loops and branches, and without what runs at load already."""
    ops = (op for function in functions(module) for op in function.body.block.ops)
    at_load = {op.function() for op in ops if isinstance(op, LoadCachedOp)}
    return [function for function in functions(module) if function not in at_load]


def _weight_only(block: Block) -> set[object]:
    found: set[object] = set()
    for op in block.ops:
        if isinstance(op, ttnn.CONSTANTS):
            found.add(op)
        elif isinstance(op, TensorOp):
            weights = [value for value in op.operands if value.owner in found]
            rest = [value for value in op.operands if value.owner not in found]
            expands = op.spec.size > sum(spec_of(weight).size for weight in weights)
            if weights and not expands and all(_is_free(value.owner) for value in rest):
                found.add(op)
    return found


def _argument_free(block: Block) -> set[object]:
    from tcomp.transforms.common.copies import without_copies  # Few targets need linalg.

    found: set[object] = set()
    for op in block.ops:
        if isinstance(op, LoadCachedOp | ttnn.GetDeviceOp) or ttnn.ON_HOST_BECAUSE in op.attributes:
            continue
        sources = (value.owner for inner in op.walk() for value in inner.operands)
        if is_pure(op) and all(source in found or op.is_ancestor(source) for source in sources):
            found.add(op)
    return without_copies(block, found)


def _is_free(op: object) -> bool:
    """Whether `op` takes no tensors, and so can be repeated wherever it is needed."""
    return isinstance(op, ttnn.FullOp | ttnn.GetDeviceOp)


def _hoist(function: FuncOp, hoisted: set[object]) -> None:
    block = function.body.block
    ops: list[Operation] = [op for op in block.ops if op in hoisted or _is_free(op)]
    cached = [
        result
        for op in ops
        if op in hoisted
        for result in op.results
        if not hoisted.issuperset(users(result))
    ]
    if not cached:
        return
    copies: dict[SSAValue, SSAValue] = {}
    body = Block([copied(op, copies) for op in ops])
    body.add_op(ReturnOp(*(copies[value] for value in cached)))
    erase_unused(body.ops)
    setup = add_function(function, "const_eval", body, function.location)

    first = next(op for op in block.ops if not isinstance(op, ttnn.GetDeviceOp))
    Emitter(InsertPoint.before(first), function.location).insert(load := LoadCachedOp(setup))
    for value, loaded in zip(cached, load.results, strict=True):
        # A linalg body that names a scalar constant has it compiled in, so there it stays.
        stays = value.op.has_trait(ConstantLike) and not is_tensor(value)
        for use in list(value.uses):
            if use.operation.parent is block or not stays:
                use.operation.operands[use.index] = loaded
    erase_unused(ops_in(block))
