"""A weight stays as small as it can until a kernel needs it: narrow, in blocks, or not yet made."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.binary.pages import release
from tcomp.core.blockfloat import Blocks
from tcomp.core.dtypes import Array, DType, TensorSpec, convert, unbroadcast
from tcomp.runtime.kernels import movement
from tcomp.runtime.kernels.elementwise import typecast
from tcomp.runtime.kernels.kernel import Kernel, widened

_LARGE = 1 << 14
_LONGEST = 32
"""Ops in a chain of deferred ones, each of which will be a few frames of the stack."""


class Deferred:
    """Worked out when it is first needed. Weights that are then packed never all exist at once."""

    def __init__(self, spec: TensorSpec, make: Callable[[], Any], operands: list[Any]) -> None:
        self.shape, self.dtype = spec
        self.chain: int = 1 + max(getattr(x, "chain", 0) for x in operands)
        self._source: Any = make

    @staticmethod
    def suits(result: TensorSpec, kernel: Kernel, operands: list[Any]) -> bool:
        chain = max((getattr(x, "chain", 0) for x in operands), default=_LONGEST)
        is_free = kernel.view and kernel.function is not typecast and not chain
        return result.size >= _LARGE and chain < _LONGEST and not is_free

    def values(self) -> Array:
        if callable(self._source):
            self._source = np.asarray(self._source(), self.dtype.numpy)
        values: Array = self._source
        return values


Stored = Array | Blocks | Deferred
Form = TypeVar("Form")


class Shared:
    """The weights that several programs of a binary read, so that each is set up once."""

    def __init__(self, programs: Sequence[Program] = ()) -> None:
        readers = Counter(
            program.globals[tensor]
            for program in programs
            for tensor in {t for op in program.ops for t in op.operands} & program.globals.keys()
        )
        self._waiting = {number: count for number, count in readers.items() if count > 1}
        self._stored: dict[int, Stored] = {}
        self._forms: dict[Hashable, Any] = {}

    def number(self, program: Program, tensor: int) -> int | None:
        """None unless another program reads it too."""
        number = program.globals.get(tensor)
        return number if number in self._waiting else None

    def has(self, program: Program, tensor: int) -> bool:
        return program.globals.get(tensor) in self._stored

    def take(self, program: Program, tensor: int, own: Stored | None) -> Stored | None:
        """The first reader's, which is forgotten once the last has taken it."""
        if (number := self.number(program, tensor)) is None:
            return own
        stored = self._stored.pop(number, own)
        self._waiting[number] -= 1
        if self._waiting[number] > 0 and stored is not None:
            self._stored[number] = stored
        return stored

    def form(self, number: int | None, how: Hashable, make: Callable[[], Form]) -> Form:
        """What kernels want of the weight with that number, such as panels: made once, and kept."""
        return make() if number is None else self.once((number, how), make)

    def once(self, key: Hashable, make: Callable[[], Form]) -> Form:
        """Anything else that the programs have one of between them, such as a GPU's workspace."""
        if key not in self._forms:
            self._forms[key] = make()
        form: Form = self._forms[key]
        return form


def _dtype(weight: Stored) -> DType:
    return DType.BF16 if isinstance(weight, Blocks) else DType.of(weight.dtype)


def _is_narrow(weight: Stored) -> bool:
    return widened(_dtype(weight)) is not _dtype(weight)


def passed_on(
    op: Op, kernel: Kernel, call: Callable[..., Any], operands: list[Any], result: TensorSpec
) -> Stored | None:
    """The op's result as it is stored, if the op does no work on it."""
    if op.name == "bfp.constant":
        return Blocks(op.attributes["data"], result.shape, op.attributes["format"])
    if kernel.function is movement.constant and _is_narrow(op.attributes["value"]):
        weight: Stored = op.attributes["value"]
    elif kernel.function in (movement.transfer, typecast):
        (weight,) = operands
    elif (
        kernel.view
        and not kernel.binds
        and isinstance(operands[0], np.ndarray)
        and _is_narrow(operands[0])
    ):
        weight = np.asarray(call(operands[0], *map(working, operands[1:])))
    else:
        return None
    stored = _dtype(weight)
    is_same = widened(stored) is widened(result.dtype) and result.dtype.holds(stored)
    return weight if is_same and weight.shape == result.shape else None


def _elementwise(change: Callable[[Array], Array], x: Array) -> Array:
    """A broadcast stays one."""
    if all(x.strides):
        return change(x)
    compact = unbroadcast(x)
    return np.broadcast_to(change(compact), x.shape)


def as_array(weight: Stored) -> Array:
    return weight if isinstance(weight, np.ndarray) else weight.values()


def working(weight: Stored | None) -> Any:
    """In the type that numpy's kernels take."""
    if weight is None:
        return None
    array = as_array(weight)
    return _elementwise(lambda x: x.astype(np.float32), array) if _is_narrow(array) else array


def narrowed(computed: Array, dtype: DType) -> Array:
    """A small mask stays wide, as `stored_as` left it."""
    if widened(dtype) is dtype or (computed.size < _LARGE and (computed == (computed != 0)).all()):
        return computed
    return _elementwise(lambda x: convert(x, dtype), computed)


def let_go(weight: Stored | None) -> None:
    if isinstance(weight, np.ndarray | Blocks):
        release(weight.data if isinstance(weight, Blocks) else weight)
