"""MLIR's linalg, with the parts of tensor, arith and math that it is written with."""

from tcomp.dialects.collect import gather
from tcomp.dialects.linalg.attributes import *
from tcomp.dialects.linalg.contraction import *
from tcomp.dialects.linalg.elementwise import *
from tcomp.dialects.linalg.generic import *
from tcomp.dialects.linalg.named import *
from tcomp.dialects.linalg.packing import *
from tcomp.dialects.linalg.scalar import *
from tcomp.dialects.linalg.slicing import *
from tcomp.dialects.linalg.structured import *
from tcomp.dialects.linalg.tensor import *

LINALG = gather("linalg", globals())
TENSOR = gather("tensor", globals())
