"""The shapes at which a dynamic source is compiled: given by name, or taken from its arguments."""

import operator
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error, Location, located, plural
from tcomp.core.interop import as_array
from tcomp.core.limits import check_shape

_LISTED = 8


class Declared(NamedTuple):
    """An input as its source has it. A dynamic size is a `str`: its symbol, or `?`."""

    name: str
    shape: Sequence[int | str]
    location: Location | None = None
    is_cache: bool = False
    """A session holds it, so a caller may leave it out."""

    @property
    def is_dynamic(self) -> bool:
        return any(isinstance(size, str) for size in self.shape)

    @property
    def written(self) -> str:
        """
        >>> Declared("x", ("batch", 4)).written
        '[batch, 4]'
        """
        return f"[{', '.join(map(str, self.shape))}]"

    def require_fit(self, shape: Shape) -> None:
        stated = f"input '{self.name}' has the shape {self.written}, and is given {list(shape)}"
        if len(shape) != len(self.shape):
            raise Error(f"{stated}: its rank is {len(self.shape)}", self.location)
        for axis, (own, given) in enumerate(zip(self.shape, shape, strict=True)):
            if isinstance(own, int) and own != given:
                raise Error(f"{stated}: dimension {axis} is static, and {own}", self.location)
        with located(self.location):
            check_shape(shape)


@dataclass(frozen=True)
class InputShapes:
    """An input's name applies to each program that has it, and `program.name` to one.

    As in files of arrays, `arg0` also names the first input.
    """

    named: Mapping[str, Shape] = field(default_factory=dict)
    arrays: Callable[[Sequence[str]], Sequence[Any]] | None = None
    """From the names of a program's inputs, the arrays that it is about to run on."""
    function: str | int | None = None
    """The program that those are for. None stands for each."""
    program: str | None = None
    """The one that is being read."""
    is_running: bool = True
    """Whether the arrays are for that one. If not, it takes their shapes only if they fit it."""

    @staticmethod
    def of(given: Any) -> "InputShapes":
        """From the option `input_shapes`."""
        if isinstance(given, InputShapes):
            return given
        if not isinstance(given, Mapping | None):
            raise Error(f'input_shapes takes a dict such as {{"x": (1, 128)}}, got {given!r}')
        return InputShapes({name: _shape(name, sizes) for name, sizes in (given or {}).items()})

    def seeing(self, arrays: Sequence[Any], function: str | int | None) -> "InputShapes":
        """With the arrays that `function` is to run on, if there are any."""
        return replace(self, arrays=lambda _: arrays, function=function) if arrays else self

    def within(self, program: str, index: int = 0) -> "InputShapes":
        """For one program. The outermost name holds, as a dict's key does over `main`."""
        if self.program is not None:
            return self
        return replace(self, program=program, is_running=self.function in (None, program, index))

    def fix(self, inputs: Sequence[Declared]) -> list[Shape]:
        """The shape of each input of the program that is being read."""
        keys = self._keys(inputs)
        shapes = {x.name: self.named[found[0]] for x, found in keys if found}
        if self.arrays and any(x.is_dynamic and x.name not in shapes for x in inputs):
            with nullcontext() if self.is_running else suppress(Error):
                shapes = self._from_arrays(inputs) | shapes
        if missing := [x for x in inputs if x.is_dynamic and x.name not in shapes]:
            raise self._unsized(missing, self.named.keys() - {k for _, ks in keys for k in ks})
        for x in inputs:
            if x.name in shapes:
                x.require_fit(shapes[x.name])
        return [shapes.get(x.name, tuple(x.shape)) for x in inputs]  # type: ignore[arg-type]

    def require_used(self, programs: Sequence[tuple[str, Sequence[Declared]]]) -> None:
        """Once a source is static: each name is an input's, and the shape is that input's."""
        unused = dict(self.named)
        for program, inputs in programs:
            for x, found in replace(self, program=program)._keys(inputs):
                if found:
                    x.require_fit(self.named[found[0]])
                for key in found:
                    unused.pop(key, None)
        if unused:
            prefix = "{}." if len(programs) > 1 else ""
            names = (prefix.format(program) + x.name for program, xs in programs for x in xs)
            raise Error(
                f"a shape is given for {_quoted(unused)}, but there is no such input; "
                f"the inputs are {_quoted(names) or 'none'}"
            )

    def _keys(self, inputs: Sequence[Declared]) -> list[tuple[Declared, list[str]]]:
        """Each input with the names in `named` that mean it, from the most specific."""
        own, keys = {x.name for x in inputs}, []
        for i, x in enumerate(inputs):
            names = [x.name] if f"arg{i}" in own else [x.name, f"arg{i}"]
            qualified = [f"{self.program}.{name}" for name in names]
            for twins in (qualified, names):
                if len({self.named[key] for key in twins if key in self.named}) > 1:
                    raise Error(f"{_quoted(twins)} are one input, and are given two shapes")
            keys.append((x, [key for key in (*qualified, *names) if key in self.named]))
        return keys

    def _from_arrays(self, inputs: Sequence[Declared]) -> dict[str, Shape]:
        if any(x.is_cache for x in inputs):
            with suppress(Error):
                return self._from_arrays([x for x in inputs if not x.is_cache])
        assert self.arrays is not None
        arrays = self.arrays(names := [x.name for x in inputs])
        if len(arrays) != len(inputs):
            takes = f"{plural(len(inputs), 'array')} ({_quoted(names)})"
            raise Error(f"the program takes {takes}, got {len(arrays)}")
        pairs = zip(inputs, arrays, strict=True)
        return {x.name: _shape_of(x, array) for x, array in pairs if x.is_dynamic}

    def _unsized(self, missing: Sequence[Declared], unknown: Iterable[str]) -> Error:
        prefix = "" if self.program in (None, "main") else f"{self.program}."
        stated = [f"input '{prefix}{x.name}' has the dynamic shape {x.written}" for x in missing]
        name = prefix + missing[0].name
        example = tuple(8 if isinstance(size, str) else size for size in missing[0].shape)
        flag = f"{name}={format_shape(example)}"
        return Error(
            f"{_listed(stated)}; shapes must be static, so give the sizes to compile for, as in "
            f"--input-shape {shlex.quote(flag)} or input_shapes={{{name!r}: {example}}}"
            + (
                f"; this program has no input {names}"
                if (names := _quoted(sorted(unknown)))
                else ""
            ),
            missing[0].location,
        )


NO_SHAPES = InputShapes()


def _shape(name: Any, sizes: Any) -> Shape:
    with suppress(TypeError):
        shape = tuple(map(operator.index, sizes))
        if isinstance(name, str) and min(shape, default=0) >= 0:
            return shape
    raise Error(
        "input_shapes takes names, each with a tuple of sizes that are not negative, "
        f"got {name!r}: {sizes!r}"
    )


def _shape_of(wanted: Declared, given: Any) -> Shape:
    try:
        shape: Shape = as_array(given).shape
    except Error as error:
        raise Error(f"'{wanted.name}' needs an array: {error}", wanted.location) from None
    wanted.require_fit(shape)
    return shape


def _quoted(names: Iterable[str]) -> str:
    return _listed([f"'{name}'" for name in names])


def _listed(parts: Sequence[str]) -> str:
    more = [f"and {len(parts) - _LISTED} more"] * (len(parts) > _LISTED)
    return ", ".join([*parts[:_LISTED], *more])
