"""StableHLO with `?` in its types, specialised to the shapes that the user gives."""

from importlib import import_module

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp

from tcomp.core.errors import located
from tcomp.core.input_shapes import Declared, InputShapes
from tcomp.dialects.ttcore import is_cache
from tcomp.ir import types
from tcomp.ir.functions import functions, functions_named_by, input_names, programs
from tcomp.ir.locations import location_of
from tcomp.ir.verify import verify_definition
from tcomp.ir.walk import walk


def is_dynamic(module: ModuleOp) -> bool:
    ops = walk(module)
    blocks = (block for op in ops for region in op.regions for block in region.blocks)
    values = (*(x for block in blocks for x in block.args), *(x for op in ops for x in op.results))
    return any(map(types.is_dynamic, {id(x.type): x.type for x in values}.values()))


def inputs_of(program: FuncOp) -> list[Declared]:
    """By the names that its binary will have for them, which tt-xla gives in marks."""
    if any(op.name == "stablehlo.custom_call" for op in program.body.ops):
        import_module("tcomp.transforms.stablehlo.marks").mark_arguments(program)
    inputs = []
    for name, argument in zip(input_names(program), program.args, strict=True):
        with located(place := location_of(argument)):
            shape = ["?" if n == DYNAMIC_INDEX else n for n in types.passed_spec(argument).shape]
        inputs.append(Declared(name, shape, place, is_cache(program, argument.index)))
    return inputs


def make_static(module: ModuleOp, shapes: InputShapes) -> None:
    for op in (op for function in functions(module) for op in walk(function)):
        if type(op) is not CallOp:  # xDSL would search the whole module for each callee.
            verify_definition(op)
        if op.name == "stablehlo.custom_call":
            for body in functions_named_by(op):  # JAX leaves the body of a reduction public.
                body.sym_visibility = StringAttr("private")
    chosen = {}
    for index, program in enumerate(programs(module)):
        with located(location_of(program)):
            chosen[program] = shapes.within(program.sym_name.data, index).fix(inputs_of(program))
    import_module("tcomp.transforms.stablehlo.refine").refine(module, chosen)
