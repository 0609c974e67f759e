"""A value in a `Graph`, with a method for each op. Names and defaults follow TTIR, then PyTorch."""

from tcomp.frontend.tensor.contraction import Contractions
from tcomp.frontend.tensor.elementwise import Elementwise
from tcomp.frontend.tensor.movement import Movements
from tcomp.frontend.tensor.reduction import Reductions
from tcomp.frontend.tensor.window import Windows


class Tensor(Elementwise, Reductions, Contractions, Windows, Movements):
    """Operands may be tensors, numpy arrays or Python numbers; types that differ are promoted."""
