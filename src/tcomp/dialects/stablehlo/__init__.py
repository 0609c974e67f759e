"""StableHLO, and the dialects that come with it: CHLO, its tests' checks, Shardy's annotations."""

from xdsl.ir import Dialect

from tcomp.dialects.collect import ops_named
from tcomp.dialects.stablehlo import attributes
from tcomp.dialects.stablehlo.annotations import *
from tcomp.dialects.stablehlo.attributes import *
from tcomp.dialects.stablehlo.base import *
from tcomp.dialects.stablehlo.chlo import *
from tcomp.dialects.stablehlo.contraction import *
from tcomp.dialects.stablehlo.control import *
from tcomp.dialects.stablehlo.custom_call import *
from tcomp.dialects.stablehlo.elementwise import *
from tcomp.dialects.stablehlo.indexing import *
from tcomp.dialects.stablehlo.movement import *
from tcomp.dialects.stablehlo.numerics import *
from tcomp.dialects.stablehlo.reduction import *

StableHLO = Dialect("stablehlo", ops_named("stablehlo", globals()), attributes.OF_STABLEHLO)
CHLO = Dialect("chlo", ops_named("chlo", globals()), attributes.OF_CHLO)
Check = Dialect("check", ops_named("check", globals()))
Shardy = Dialect("sdy", ops_named("sdy", globals()))
