"""What the ops of every dialect share."""

from xdsl.irdl import traits_def
from xdsl.traits import Pure

from tcomp.core.errors import Error
from tcomp.ir.definition import BaseOp
from tcomp.ir.verify import error_at


class DialectOp(BaseOp):
    def error(self, message: str) -> Error:
        """Names the op, and is located at it."""
        return error_at(self, message)


class PureOp(DialectOp):
    traits = traits_def(Pure())
