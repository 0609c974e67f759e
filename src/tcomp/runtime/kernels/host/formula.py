"""Applying a function on scalars to whole arrays, one numpy call for each of its steps."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from tcomp import scalar
from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, DType, Shape, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.runtime.kernels.kernel import Kernels, stored_as
from tcomp.scalar.arrays import ordinal
from tcomp.scalar.function import Accuracy, Definition, Function

kernels = Kernels("host")

Arrays = Sequence[Array]
Body = Callable[..., list[Array]]
Bodies = Sequence[Mapping[str, Any]]


def _on_working_types(name: str, parameters: Shape, source: DType, target: DType) -> Definition:
    if name == "bitcast_convert":
        return lambda x: convert(x, source).view(target.numpy)
    if (function := scalar.BY_NAME.get(name.removeprefix("total_"))) is None:
        raise Error(f"this tcomp has no kernel for the function {name}")
    if name.startswith("total_"):
        return lambda a, b: function(ordinal(a), ordinal(b))
    if function.on_bits:
        return lambda *xs: function(*(convert(x, source) for x in xs), *parameters)
    if function.accuracy is Accuracy.APPROXIMATE and source.is_float:
        return partial(_in_f64, function)
    return function.on_arrays


def _in_f64(function: Function, *operands: Array) -> Any:
    try:
        return function(*(x.astype(np.float64) for x in operands))
    except ImportError:
        raise Error(f"{function.name} needs scipy: pip install 'tcomp[special]'") from None


class Formula:
    def __init__(self, written: Mapping[str, Any], operands: Sequence[Array]) -> None:
        """`operands` are those of the op, which the formula may read."""
        self.arguments = [DType(name) for name in written["arguments"]]
        self.results: Sequence[int] = written["results"]
        self.steps: list[tuple[Definition, Sequence[int], DType]] = []
        dtypes = list(self.arguments)
        for name, inputs, result, parameters in written["steps"]:
            dtypes.append(dtype := DType(result))
            function: Definition
            if name == "constant":
                bits = np.array(parameters[0]).astype(f"i{dtype.itemsize}")
                function = partial(np.asarray, bits.view(dtype.numpy))
            elif name == "operand":
                function = partial(np.asarray, operands[parameters[0]])
            else:
                function = _on_working_types(name, parameters, dtypes[inputs[0]], dtype)
            self.steps.append((function, inputs, dtype))

    def __call__(self, *arrays: Array) -> list[Array]:
        """The results, in the shape that the arrays broadcast to. They may be views of them."""
        values = list(map(stored_as, arrays, self.arguments))
        for function, inputs, dtype in self.steps:
            values.append(stored_as(function(*(values[i] for i in inputs)), dtype))
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        results = (values[i] for i in self.results)
        return [x if x.shape == shape else np.broadcast_to(x, shape) for x in results]

    def as_ufunc(self, working: np.dtype[Any]) -> np.ufunc | None:
        """numpy's function that does the same to two arrays of type `working`, if it has one."""
        if len(self.steps) != 1 or self.results != (2,):
            return None
        function, inputs, dtype = self.steps[0]
        fits = inputs == (0, 1) and dtype.numpy == working
        return function if fits and isinstance(function, np.ufunc) else None


def with_formulas(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a kernel its op's bodies as functions, which is how a script has them too."""

    @wraps(kernel)
    def run(*operands: Array, bodies: Bodies, **attributes: Any) -> Any:
        return kernel(*operands, bodies=[Formula(body, operands) for body in bodies], **attributes)

    return run


@kernels.add("map")
def map_(*operands: Array, bodies: Bodies, result: TensorSpec) -> Array:
    formula = Formula(bodies[0], operands)
    return np.array(np.broadcast_to(formula(*operands[: len(formula.arguments)])[0], result.shape))


@kernels.add("bitcast", binds=True)
def bitcast(op: Op, program: Program) -> Callable[[Array], Array]:
    source, target = (program.tensors[number].spec for number in (*op.operands, *op.results))

    def run(x: Array) -> Array:
        raw = convert(x, source.dtype).flatten().view(np.uint8)
        if source.dtype is DType.BOOL:
            raw = np.packbits(raw, bitorder="little")
        if target.dtype is DType.BOOL:
            raw = np.unpackbits(raw, bitorder="little")
        return raw.view(target.dtype.numpy).reshape(target.shape)

    return run
