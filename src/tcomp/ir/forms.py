"""Telling cheaply that two ops are alike, so that work on one need not be done again.

A model repeats its layers. Types and attributes are compared by identity, since hashing them takes
longer than the work that this saves. So ops with one form are alike, but ops that are alike have
one form only if they share those objects.
"""

from collections.abc import Hashable

from xdsl.ir import Operation, SSAValue

from tcomp.ir.definition import operands_of


def form_of(op: Operation) -> tuple[Hashable, ...]:
    """All of it and its regions, but for locations, and whose values it takes.

    It holds only as long as the op is alive and unchanged.
    """
    form: list[Hashable] = []
    numbers: dict[SSAValue, int] = {}

    def add(op: Operation) -> None:
        operands = operands_of(op)
        form.extend((type(op), len(operands), len(op.results), len(op.properties)))
        for name, held in (*op.properties.items(), *op.attributes.items()):
            form.extend((name, id(held)))
        for value in (*operands, *op.results):
            form.extend((numbers.setdefault(value, len(numbers)), id(value.type)))
        for region in op.regions:
            for block in region.blocks:
                for value in block.args:
                    form.extend((numbers.setdefault(value, len(numbers)), id(value.type)))
                for inner in block.ops:
                    add(inner)
                form.append("end of block")
            form.append("end of region")

    add(op)
    return tuple(form)
