"""Rules for linalg, and for the dialects that it is written with.

A scalar is a numpy scalar or a Python number. A memref is a view that the rules write into.
"""

from tcomp.checker.reference.linalg import arith, encodings, structured, tiles
from tcomp.checker.reference.rule import Rule

rules: dict[type, Rule] = {
    **arith.rules,
    **{
        op: encodings.seeing_through_layouts(rule)
        for family in (encodings, structured, tiles)
        for op, rule in family.rules.items()
    },
}
