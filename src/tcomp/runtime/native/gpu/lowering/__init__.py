"""Each op of the device, by its name."""

from tcomp.runtime.native.gpu.lowering import generic, matmul, movement
from tcomp.runtime.native.gpu.lowering.rule import Rule

RULES: dict[str, Rule] = generic.rules | matmul.rules | movement.rules
