"""A value in a `Graph`, with a method for each op. Names and defaults follow TTIR, then PyTorch."""

from tcomp.frontend.graph.tensor.contraction import Contractions
from tcomp.frontend.graph.tensor.reduction import Reductions
from tcomp.frontend.graph.tensor.window import Windows


class Tensor(Reductions, Contractions, Windows):
    """Operands may be tensors, numpy arrays or Python numbers; types that differ are promoted."""
