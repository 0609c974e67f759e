"""PyTorch's exported programs, read from ATen into TTIR.

`program`, `writes` and `piecewise` bring a program into functional form, `sharing` finds its state,
`importer` walks it, and the other modules hold the rules, one family of ATen ops to each.
"""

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
        sharing = Sharing(programs, state)
    return {name: to_ttir(programs[name], places[name], sharing) for name in sources}


def oracles(sources: Mapping[str, Any], state: Mapping[str, Sequence[str]]) -> dict[str, Oracle]:
    """Each takes, after its arguments, the state that is named for it, and gives it back last."""
    from tcomp.frontend.torch.archive import obtain
    from tcomp.frontend.torch.eager import eager
    from tcomp.frontend.torch.sharing import groups_in

    obtained = {name: obtain(source) for name, source in sources.items()}
    groups = groups_in({name: program for name, (program, _) in obtained.items()})
    aliases = {held.name: {each.name for each in group} for group in groups for held in group}
    return {name: eager(*obtained[name], [aliases[x] for x in state[name]]) for name in sources}
