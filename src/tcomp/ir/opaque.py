"""Ops of unknown dialects, which `tcomp opt` can carry through its passes."""

from xdsl.dialects.builtin import IntAttr, StringAttr, UnregisteredOp
from xdsl.traits import OpTrait

_NAME = "op_name__"
"""Where xDSL's printer looks for it."""
_WRITTEN = "tcomp.written_operands"


class OpaqueOp(UnregisteredOp):
    """It has no trait, so it may have any effect and is never dead.

    Passes take an op's operands for all that it reads. So while they run, the outer values that its
    regions use are operands too, after those that were written.
    """

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.op_name.data if _NAME in self.attributes else UnregisteredOp.name

    @classmethod
    def dialect_name(cls) -> str:
        return "unregistered"

    @classmethod
    def has_trait(cls, trait: type[OpTrait] | OpTrait, **_: bool) -> bool:
        return False  # xDSL's class claims every trait, Pure among them.

    def set_name(self, name: str) -> None:
        self.attributes[_NAME] = StringAttr(name)

    def add_captures(self) -> None:
        used = dict.fromkeys(value for op in self.walk() if op is not self for value in op.operands)
        self.attributes[_WRITTEN] = IntAttr(len(self.operands))
        self.operands = [*self.operands, *(v for v in used if not self.is_ancestor(v.owner))]

    def drop_captures(self) -> None:
        if isinstance(written := self.attributes.pop(_WRITTEN, None), IntAttr):
            self.operands = self.operands[: written.data]
