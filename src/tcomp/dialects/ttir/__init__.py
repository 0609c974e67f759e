"""TTIR: tt-mlir's dialect of tensor ops, which knows nothing of any target."""

from xdsl.ir import Dialect

from tcomp.dialects.collect import ops_named
from tcomp.dialects.ttir.attention import *
from tcomp.dialects.ttir.bitwise import *
from tcomp.dialects.ttir.contraction import *
from tcomp.dialects.ttir.convolution import *
from tcomp.dialects.ttir.creation import *
from tcomp.dialects.ttir.elementwise import *
from tcomp.dialects.ttir.indexing import *
from tcomp.dialects.ttir.layout import *
from tcomp.dialects.ttir.movement import *
from tcomp.dialects.ttir.reduction import *
from tcomp.dialects.ttir.sorting import *
from tcomp.dialects.ttir.unary import *
from tcomp.dialects.ttir.window import *
from tcomp.dialects.ttir.window import FlattenedAttr

TTIR = Dialect("ttir", ops_named("ttir", globals()), [FlattenedAttr])
