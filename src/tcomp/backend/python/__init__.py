"""Finished TTNN as a Python script for Tenstorrent's `ttnn` library.

The rows of `targets.ttnn`, and `host`, say how each op is spelt. `function` strings the calls
together, `mesh_function` does so for several chips, and `script` adds the weights and whatever
they use from `support`.
"""

from tcomp.backend.python.script import Script, generate

__all__ = ["Script", "generate"]
