"""JAX's `Lowered` and `Exported`, by way of their StableHLO text.

The program takes the function's arguments and gives its results, each flattened as
`jax.tree.leaves` does. Every op is placed at the line of the user's Python that made it.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from tcomp.core.dtypes import Array, DType, TensorSpec
from tcomp.core.errors import Error, Location
from tcomp.core.input_shapes import InputShapes
from tcomp.frontend import text
from tcomp.frontend.oracle import CannotRun, Oracle
from tcomp.ir.functions import NAME, programs, siblings
from tcomp.ir.locations import location_of
from tcomp.ir.parser import Piece
from tcomp.ir.types import tensor_type

_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_PART = re.compile(r'(#loc\d*)|"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_USE = re.compile(r"loc\((#loc\d*)\)$")
_SYMBOL = re.compile(r'@([\w$.-]+|"[^"]*")')
_WRAPPED = "_wrapped_jax_export_main"
"""In a symbolic export, the user's function. It takes the symbols' values, and then the arrays."""


def load(source: Any, shapes: InputShapes) -> ModuleOp:
    if isinstance(source, jax.stages.Lowered):
        written, arguments = source.as_text(debug_info=True), jax.tree.leaves(source.in_avals)
        kept = source._lowering.compile_args["kept_var_idx"]  # JAX has no public name for it.
    elif isinstance(source, jax.export.Exported):
        if len(source.platforms) > 1:
            raise Error(f"export for one platform, not for {', '.join(source.platforms)}")
        written, arguments, kept = source.mlir_module(), source.in_avals, source.module_kept_var_idx
    else:
        raise Error(
            "from JAX, pass jax.jit(f).lower(*args) or jax.export.export(jax.jit(f))(*args), "
            f"got {type(source).__name__}"
        )
    module = text.parse([_Traced(written, "<jax>")], dynamic=True)
    _restore_arguments(programs(module)[0], arguments, kept)
    text.specialize(module, shapes)
    return module


def oracle(source: Any) -> Oracle:
    def run(arrays: Sequence[Array]) -> list[Array]:
        if jax.default_backend() != "cpu":
            raise CannotRun(f"its default device is a {jax.default_backend()}, which rounds more")
        if isinstance(source, jax.export.Exported) and source.platforms != ("cpu",):
            raise CannotRun(f"the program is exported for {source.platforms[0]}")
        if (count := _device_count(source)) > jax.device_count():
            raise CannotRun(
                f"the program is for {count} devices, and JAX has {jax.device_count()}; before it "
                f"starts, set XLA_FLAGS=--xla_force_host_platform_device_count={count}"
            )
        avals = jax.tree.leaves(source.in_avals)
        with jax.enable_x64(any(x.dtype.itemsize == 8 for x in arrays) or jax.config.x64_enabled):
            leaves = map(_as_argument, arrays, avals)
            args, kwargs = jax.tree.unflatten(source.in_tree, leaves)
            with _unless_unsupported():
                return list(map(_as_array, jax.tree.leaves(compiled()(*args, **kwargs))))

    @cache
    def compiled() -> Any:
        devices = tuple(jax.devices()[: _device_count(source)])
        if isinstance(source, jax.export.Exported):
            return source.call if len(devices) == 1 else _on_devices(source, devices)
        # One that was lowered for an abstract mesh has no devices, and JAX no public name for that.
        is_placed = len(devices) == 1 or getattr(source._lowering, "_device_list", True)
        return source.compile() if is_placed else source.compile(device_assignment=devices)

    return Oracle(f"JAX {jax.__version__}", run)


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:  # As for an argument that is unreduced.
        raise CannotRun(str(error).partition(". ")[0]) from None
    except jax.errors.JaxRuntimeError as error:
        if "xla.sdy." not in str(error):
            raise
        raise CannotRun("its mesh is abstract, and no argument is sharded over it") from None


def _device_count(source: Any) -> int:
    if isinstance(source, jax.export.Exported):
        return int(source.nr_devices)
    return int(source.compiler_ir().operation.attributes["mhlo.num_partitions"])


def _on_devices(source: Any, devices: Sequence[Any]) -> Callable[..., Any]:
    """An export runs on any mesh of its size, unless its types name the axes of one."""
    meshes = (aval.sharding.mesh for aval in (*source.in_avals, *source.out_avals))
    own = next(
        (x for x in meshes if not x.empty), jax.sharding.AbstractMesh((len(devices),), ("x",))
    )
    mesh = jax.sharding.Mesh(np.reshape(devices, own.axis_sizes), own.axis_names, own.axis_types)
    shardings = [jax.NamedSharding(mesh, aval.sharding.spec) for aval in source.in_avals]

    def call(*args: Any, **kwargs: Any) -> Any:
        placed = jax.device_put((args, kwargs), jax.tree.unflatten(source.in_tree, shardings))
        with jax.set_mesh(mesh):
            return source.call(*placed[0], **placed[1])

    return call


def _is_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def _as_argument(array: Array, aval: Any) -> Any:
    if not _is_key(aval):
        return array
    return jax.random.wrap_key_data(array, impl=aval.dtype._impl)  # It has no public name.


def _as_array(result: Any) -> Array:
    sharding = getattr(result, "sharding", None)
    if isinstance(sharding, jax.NamedSharding) and getattr(sharding.spec, "unreduced", None):
        result = jax.reshard(result, jax.NamedSharding(sharding.mesh, jax.P()))
    return np.asarray(jax.random.key_data(result) if _is_key(result) else result)


def _restore_arguments(main: FuncOp, arguments: Sequence[Any], kept: Collection[int]) -> None:
    """Name the arguments, and put back those that JAX left out because nothing reads them."""
    if len(main.args) != len(kept):
        raise Error(
            f"the function takes {len(kept)} arrays, but JAX's program takes {len(main.args)}: "
            "pass the arrays that it closes over as arguments",
            location_of(main),
        )
    for index, argument in enumerate(arguments):
        if index not in kept:
            is_key = _is_key(argument)
            stored = jax.eval_shape(jax.random.key_data, argument) if is_key else argument
            spec = TensorSpec(tuple(stored.shape), DType.of(stored.dtype))
            main.body.block.insert_arg(tensor_type(spec), index)
    if (wrapped := siblings(main).get(_WRAPPED)) is not None:
        for argument, own in zip(reversed(main.args), reversed(wrapped.args), strict=False):
            argument.location = own.location
    places = map(location_of, main.args)
    names = (place.origin.partition(" at ")[0] if place else "" for place in places)
    marks = dict(zip(sorted(kept), main.arg_attrs or (), strict=False))
    main.arg_attrs = ArrayAttr(
        DictionaryAttr({**(marks[index].data if index in marks else {}), NAME: StringAttr(name)})
        for index, name in enumerate(names)
    )
    main.update_function_type()


@dataclass(frozen=True)
class _Traced(Piece):
    """Text that nobody sees, so that its places are those in the Python that it was traced from."""

    def locate(self, offset: int) -> Location:
        return self._places[super().locate(offset).line - 1]

    @cached_property
    def _places(self) -> list[Location]:
        """For each line of the text. JAX's own functions have none, and take their caller's."""
        aliases, library = dict(_ALIAS.findall(self.text)), f"{Path(jax.__file__).parent}{os.sep}"
        found: dict[str, Location | None] = {}

        def innermost(alias: str) -> Location | None:
            if alias not in found:
                parts = (
                    innermost(inner) if inner else Location(file, int(line), int(column) + 1)
                    for inner, file, line, column in _PART.findall(aliases.get(alias, ""))
                    if not file.startswith(library)
                )
                found[alias] = next(filter(None, parts), None)
            return found[alias]

        lines = self.text.split("\n")
        own = [(use := _USE.search(line[-40:])) and innermost(use[1]) for line in lines]
        caller = next(filter(None, own), Location(self.file))
        callers: dict[str, Location] = {}
        places, closing = [], _closing_lines(lines)
        for number, line in enumerate(lines):
            symbols = _SYMBOL.findall(line[:2000])
            if line.lstrip().startswith("func.func"):
                caller = callers.get(symbols[0], caller)
            places.append(own[closing.get(number, number)] or caller)
            for symbol in symbols:
                callers.setdefault(symbol, places[-1])
        return places


def _closing_lines(lines: Sequence[str]) -> dict[int, int]:
    """An op with regions has its `loc` on its last line: the next at its depth that has one."""
    closing: dict[int, int] = {}
    next_at_depth: dict[int, int] = {}
    for number in reversed(range(len(lines))):
        start = lines[number][:200]
        depth = len(start) - len(start.lstrip())
        if _USE.search(lines[number][-40:]):
            next_at_depth[depth] = number
        elif start.lstrip().startswith("%"):
            closing[number] = next_at_depth.get(depth, number)
    return closing
