"""StableHLO, and the dialects that come with it: CHLO, its tests' checks, Shardy's annotations."""

from tcomp.dialects.collect import gather
from tcomp.dialects.stablehlo.annotations import *
from tcomp.dialects.stablehlo.attributes import *
from tcomp.dialects.stablehlo.base import *
from tcomp.dialects.stablehlo.chlo import *
from tcomp.dialects.stablehlo.collectives import *
from tcomp.dialects.stablehlo.contraction import *
from tcomp.dialects.stablehlo.control import *
from tcomp.dialects.stablehlo.custom_call import *
from tcomp.dialects.stablehlo.elementwise import *
from tcomp.dialects.stablehlo.indexing import *
from tcomp.dialects.stablehlo.movement import *
from tcomp.dialects.stablehlo.numerics import *
from tcomp.dialects.stablehlo.reduction import *
from tcomp.dialects.stablehlo.shardings import *
from tcomp.dialects.stablehlo.shardy import *

StableHLO = gather("stablehlo", globals())
CHLO = gather("chlo", globals())
Check = gather("check", globals())
Shardy = gather("sdy", globals())
