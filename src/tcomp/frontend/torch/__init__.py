"""PyTorch's exported programs, read from ATen into TTIR.

`program`, `writes` and `piecewise` bring a program into functional form, `sharing` finds its state,
`importer` walks it, and the other modules hold the rules, one family of ATen ops to each.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from tcomp.core.errors import Error, located
from tcomp.core.input_shapes import InputShapes
from tcomp.frontend.oracle import Oracle


def load(source: Any, shapes: InputShapes) -> ModuleOp:
    """`source` is an `ExportedProgram`, or the path of one that `torch.export.save` wrote."""
    return load_together({"main": source}, {"main": shapes})["main"]


def load_together(
    sources: Mapping[str, Any], shapes: Mapping[str, InputShapes], state: Collection[str] = ()
) -> dict[str, ModuleOp]:
    """A module for each. `state` names what programs of other kinds keep, which these may share."""
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise Error(
            f"reading a PyTorch program needs torch ({error}): pip install 'tcomp[torch]'"
        ) from None
    from tcomp.frontend.torch.archive import obtain
    from tcomp.frontend.torch.importer import RULES, to_ttir
    from tcomp.frontend.torch.program import functional, require_pure
    from tcomp.frontend.torch.sharing import Sharing
    from tcomp.frontend.torch.static import specialized

    programs, places = {}, {}
    for name, source in sources.items():
        program, places[name] = obtain(source)
        with located(places[name]):
            program = specialized(program, shapes[name], places[name])
            programs[name] = functional(program, RULES)
            require_pure(programs[name], places[name])
    with located(next(iter(places.values()))):
        files = [name for name in sources if isinstance(sources[name], str | os.PathLike)]
        sharing = Sharing(programs, state, files)
    return {name: to_ttir(programs[name], places[name], sharing, name) for name in sources}


def oracles(sources: Mapping[str, Any], state: Mapping[str, Sequence[str]]) -> dict[str, Oracle]:
    """Each takes, after its arguments, the state that is named for it, and gives it back last."""
    from tcomp.frontend.torch.archive import obtain
    from tcomp.frontend.torch.eager import eager
    from tcomp.frontend.torch.sharing import groups_in

    obtained = {name: obtain(source) for name, source in sources.items()}
    groups = groups_in({name: program for name, (program, _) in obtained.items()})
    group_of = {held.label: group for group in groups for held in group}

    def aliases(program: str) -> list[set[str]]:
        return [{x.name for x in group_of[each] if x.program == program} for each in state[program]]

    return {name: eager(*obtained[name], aliases(name)) for name in sources}
