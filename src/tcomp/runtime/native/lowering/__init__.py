"""How each op is generated, by its name. One that is not here, or that refuses, is numpy's."""

from tcomp.runtime.native.lowering import contraction, elementwise, movement, reduction, window
from tcomp.runtime.native.lowering.rule import Rule

RULES: dict[str, Rule] = {
    name: rule
    for family in (contraction, elementwise, movement, reduction, window)
    for name, rule in family.rules.items()
}
