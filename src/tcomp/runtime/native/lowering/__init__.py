"""How each op is generated, by its name. One that is not here, or that refuses, is numpy's."""

from tcomp.runtime.native.lowering import (
    caches,
    contraction,
    elementwise,
    linalg,
    movement,
    reduction,
    stacks,
    window,
)
from tcomp.runtime.native.lowering.rule import Rule

RULES: dict[str, Rule] = {
    name: rule
    for family in (caches, contraction, elementwise, linalg, movement, reduction, stacks, window)
    for name, rule in family.rules.items()
}
