"""Rules for the `host` dialect, as StableHLO's specification states them."""

from tcomp.checker.reference.host import control, formula, indexing, numerics, reduction

rules = {
    op: rule
    for family in (control, formula, indexing, numerics, reduction)
    for op, rule in family.rules.items()
}
