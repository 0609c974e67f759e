"""The compile options, shared by the command line and the Python functions."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tcomp.core.blockfloat import FORMATS
from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error
from tcomp.core.input_shapes import InputShapes

EVERY_WEIGHT = "*"
_DIM = r" *(?:-|(-?\d{1,9})) *"

Axes = tuple[int | None, int | None]
"""For each axis of the mesh, the dimension that it cuts, or None for a copy."""


@dataclass(frozen=True)
class Options:
    target: str | None = None
    """A name, or a path to a Tenstorrent system's description. None leaves it to the source."""
    optimize: bool = True
    """False lowers op by op, with default layouts."""
    narrow: bool = False
    """Allow the lossy type changes that put more ops on the device."""
    fallback: bool = True
    """False refuses to place any op on the host."""
    dtype: str | None = None
    """The type to compute in, where it can carry the values. It implies `narrow`."""
    weight_dtype: str | Mapping[str, str] | None = None
    """How to store the weights of matmuls: all alike, or by name or pattern."""
    passes: Sequence[Any] | Mapping[str, Any] = ()
    """The user's own xDSL passes: to run first, or each after the pass that its key names."""
    keep_f32: str | Sequence[str] = ()
    """Under `dtype`, patterns for the ops to leave in f32."""
    input_shapes: InputShapes = field(default_factory=InputShapes)
    """Users give a dict of shapes. They count as the source is read, and no later."""
    mesh: Shape | None = None
    """Rows and columns of chips. Users may also give them as "2x4"."""
    shard: Mapping[str, Axes] = field(default_factory=dict)
    """By pattern, how to cut weights and arguments. Users may also give one dimension, text such
    as "0,-", or a list of "PATTERN=DIM"."""

    def __post_init__(self) -> None:
        if isinstance(self.target, os.PathLike):
            object.__setattr__(self, "target", os.fsdecode(self.target))
        if not isinstance(self.target, str | None):
            raise Error(f"target takes a name or a path, got {self.target!r}")
        if self.dtype not in (None, "bf16"):
            raise Error(f"dtype can only be bf16, got {self.dtype!r}")
        for choice in self.weight_dtypes.values():
            if choice not in (*FORMATS, "bf16", "f32"):
                raise Error(f"a weight is {', '.join(FORMATS)}, bf16 or f32, got {choice!r}")
        if not isinstance(self.passes, Sequence | Mapping):
            raise Error(f"passes takes a list or a dict, got {type(self.passes).__name__}")
        patterns = [self.keep_f32] if isinstance(self.keep_f32, str) else self.keep_f32 or ()
        if not isinstance(patterns, Collection) or not all(isinstance(p, str) for p in patterns):
            raise Error(f"keep_f32 takes a pattern or a list of them, got {self.keep_f32!r}")
        if patterns and not self.dtype:
            raise Error("--keep-f32 makes exceptions to --dtype bf16, which is not given")
        object.__setattr__(self, "keep_f32", tuple(patterns))
        object.__setattr__(self, "input_shapes", InputShapes.of(self.input_shapes))
        object.__setattr__(self, "mesh", None if self.mesh is None else _mesh(self.mesh))
        object.__setattr__(self, "shard", _cuts(self.shard))
        object.__setattr__(self, "narrow", self.narrow or self.dtype is not None)

    @property
    def weight_dtypes(self) -> Mapping[str, str]:
        given = self.weight_dtype
        return given if isinstance(given, Mapping) else {EVERY_WEIGHT: given} if given else {}

    @staticmethod
    def of(keywords: dict[str, Any]) -> "Options":
        names = [option.name for option in fields(Options)]
        for name in keywords.keys() - names:
            raise Error(f"unknown option {name!r}; the options are {', '.join(names)}")
        return Options(**keywords)

    def as_flags(self) -> list[str]:
        switches = {"-O0": not self.optimize, "--narrow": self.narrow and not self.dtype}
        switches["--no-fallback"] = not self.fallback
        values = {"--target": self.target, "--dtype": self.dtype}
        values["--mesh"] = format_shape(self.mesh) if self.mesh else None
        return [
            *(flag for flag, given in switches.items() if given),
            *(f"{flag}={value}" for flag, value in values.items() if value),
            *(f"--weight-dtype={name}={choice}" for name, choice in self.weight_dtypes.items()),
            *(f"--keep-f32={pattern}" for pattern in self.keep_f32),
            *(f"--shard={pattern}={_as_text(cut)}" for pattern, cut in self.shard.items()),
        ]


def _as_text(items: Any) -> str:
    """Numbers as the command line has them, so that one rule reads both."""
    listed = items if isinstance(items, list | tuple) else [items]
    return ",".join("-" if item is None else str(item) for item in listed)


def _mesh(given: Any) -> Shape:
    """
    >>> _mesh("2x4"), _mesh([2, 4]), _mesh(8)
    ((2, 4), (2, 4), (1, 8))
    """
    if not (match := re.fullmatch(r" *(?:(\d{1,9}) *[xX,] *)?(\d{1,9}) *", _as_text(given))):
        raise Error(f"a mesh is rows and columns, as in 2x4, got {given!r}")
    return int(match[1] or 1), int(match[2])


def _cuts(given: Any) -> dict[str, Axes]:
    """
    >>> _cuts(["w1=0", "x=0,-"]), _cuts({"w2": -1, "y": (0, 1)})
    ({'w1': (None, 0), 'x': (0, None)}, {'w2': (None, -1), 'y': (0, 1)})
    """
    if isinstance(given, Mapping):
        given = [f"{pattern}={_as_text(cut)}" for pattern, cut in given.items()]
    cuts: dict[str, Axes] = {}
    for text in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        if not (match := re.fullmatch(rf"([^=]+)=(?:{_DIM},)?{_DIM}", str(text))):
            raise Error(
                f"each --shard takes one PATTERN=DIM, or DIM0,DIM1 with - for a copy, got {text!r}"
            )
        first, last = (int(dim) if dim else None for dim in match.groups()[1:])
        if cuts.setdefault(pattern := match[1].strip(), (first, last)) != (first, last):
            raise Error(f"--shard cuts {pattern!r} in two ways; for both axes, give DIM0,DIM1")
    return cuts
