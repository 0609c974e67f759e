"""Drawing with matplotlib, which nothing outside this package imports."""

from importlib.util import find_spec

from tcomp.tiling.checks import TilingError

if not find_spec("matplotlib"):
    raise TilingError("pictures need matplotlib, which comes with tcomp's `plot` extra")
