"""A source that was read only to be sized has no results to check."""

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.errors import Error
from tcomp.ir.locations import location_of
from tcomp.pipelines.driver import has_weights


def require_weights(module: ModuleOp) -> ModuleOp:
    if not has_weights(module):
        message = "this source has no weights, so it can be sized but not run; load it with them"
        raise Error(message, location_of(module))
    return module
