"""What a source can say and TTIR cannot. These ops run on the host, inside the same binary.

None has a region. A loop or a branch names private functions, and a body on scalars is a `Formula`.
"""

from tcomp.dialects.collect import gather
from tcomp.dialects.host.formula import *
from tcomp.dialects.host.lowered import *
from tcomp.dialects.host.ops import *

Host = gather("host", globals())
