"""What a source can say and TTIR cannot. These ops run on the host, inside the same binary.

None has a region. A loop or a branch names private functions, and a body on scalars is a `Formula`.
"""

from xdsl.ir import Dialect

from tcomp.dialects.collect import ops_named
from tcomp.dialects.host.formula import FormulaAttr
from tcomp.dialects.host.ops import *

Host = Dialect("host", ops_named("host", globals()), [FormulaAttr])
