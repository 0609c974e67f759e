"""MLIR's linalg, with the parts of tensor, arith and math that it is written with."""

from xdsl.ir import Dialect

from tcomp.dialects.collect import ops_named
from tcomp.dialects.linalg.attributes import *
from tcomp.dialects.linalg.attributes import IteratorTypeAttr, TypeFnAttr
from tcomp.dialects.linalg.contraction import *
from tcomp.dialects.linalg.elementwise import *
from tcomp.dialects.linalg.elementwise import KindAttr
from tcomp.dialects.linalg.generic import *
from tcomp.dialects.linalg.named import *
from tcomp.dialects.linalg.packing import *
from tcomp.dialects.linalg.scalar import *
from tcomp.dialects.linalg.structured import *
from tcomp.dialects.linalg.tensor import *

LINALG = Dialect("linalg", ops_named("linalg", globals()), [IteratorTypeAttr, KindAttr, TypeFnAttr])
TENSOR = Dialect("tensor", ops_named("tensor", globals()))
