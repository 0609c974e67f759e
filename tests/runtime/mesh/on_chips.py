"""Programs for each chip of a mesh, made with no help from the partitioner."""

from dataclasses import replace

import numpy as np

import tcomp
from tcomp.binary.globals import stateless
from tcomp.binary.model import ABSENT, Op, Package, Port, Program, TensorType
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.core.errors import Location
from tcomp.layout.mesh import Mesh
from tcomp.layout.placement import ON_HOST
from tcomp.runtime.binary import Binary

HERE = Location("mesh.mlir", 1, 1)


class Writer:
    """Of a program, op by op. All its tensors are on the host."""

    def __init__(self, name="main"):
        self.name, self.tensors, self.inputs, self.setup, self.ops = name, [], [], [], []

    def tensor(self, shape, dtype="f32"):
        self.tensors.append(TensorType(TensorSpec(shape, DType.of(dtype)), ON_HOST))
        return len(self.tensors) - 1

    def input(self, shape, dtype="f32", **port):
        self.inputs.append(Port(f"arg{len(self.inputs)}", self.tensor(shape, dtype), HERE, **port))
        return self.inputs[-1].tensor

    def op(self, name, *operands, gives=None, **attributes):
        """By default, it gives its first operand's type."""
        shape, dtype = gives or self.tensors[operands[0]].spec
        operands = tuple(ABSENT if each is None else each for each in operands)
        op = Op(f"ttnn.{name}", operands, (self.tensor(shape, dtype),), attributes, HERE)
        self.ops.append(op)
        return op.results[0]

    def full(self, number, dtype="f32"):
        return self.op("full", gives=((), dtype), shape=(), fill_value=number)

    def control(self, name, operands, like, **attributes):
        results = tuple(self.tensor(*self.tensors[each].spec) for each in like)
        self.ops.append(Op(f"host.{name}", tuple(operands), results, attributes, HERE))
        return results

    def program(self, *outputs, **port):
        """An output is a tensor, or a whole port."""
        ports = [x if isinstance(x, Port) else Port("out", x, HERE, **port) for x in outputs]
        parts = self.tensors, self.inputs, ports, self.setup, self.ops
        return Program(self.name, *map(tuple, parts), HERE)


def presharded(program, mesh):
    inputs, outputs = (
        tuple(replace(port, presharded=mesh) for port in ports)
        for ports in (program.inputs, program.outputs)
    )
    return replace(program, inputs=inputs, outputs=outputs)


def assert_as_on_one_chip(source, arrays, device="numpy", strict=False, chips=None):
    """On 2x3 chips, with arguments that vary along all axes, and then as `chips` say, or at random.

    A chip's argument is the given one, rolled by a step for each chip.
    """
    random, mesh = np.random.default_rng(0), Mesh(2, 3)
    package: Package = stateless(tcomp.compile(source)._package)
    (program,) = package.programs
    alone = Binary(package, "numpy")
    together = Binary(replace(package, programs=(presharded(program, mesh),), mesh=mesh), device)
    some = [[(1, 1), (1, 1), (2, 1), (1, 3)][i] for i in random.integers(0, 4, len(arrays))]
    for sizes in ([mesh] * len(arrays), chips or some):
        stacks = [
            np.stack([np.roll(x, i) for i in range(r * c)]).reshape(r, c, *x.shape)
            for x, (r, c) in zip(arrays, sizes, strict=True)
        ]
        results = together.run(*stacks, strict=strict)
        for row, column in np.ndindex(mesh):
            own = [x[row % len(x), column % x.shape[1]] for x in stacks]
            for result, expected in zip(results, alone.run(*own), strict=True):
                assert result.dtype == expected.dtype
                actual, expected = result[row, column].astype(float), expected.astype(float)
                size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                step = DType.of(result.dtype).epsilon if DType.of(result.dtype).is_float else 0
                np.testing.assert_allclose(actual, expected, 0, max(step, 1e-5 * bool(step)) * size)
