"""A weight as the bytes that stand for it: row-major, or one element for a splat."""

from dataclasses import replace
from typing import IO, Any

import numpy as np

from tcomp.binary.header import padding
from tcomp.binary.model import Op, Package, Program
from tcomp.binary.pages import snapshot
from tcomp.core.dtypes import Array, TensorSpec
from tcomp.core.limits import within_memory


def to_bytes(array: Array) -> memoryview:
    stored = array.flat[:1] if not any(array.strides) else array
    return np.ascontiguousarray(stored).reshape(-1).view(np.uint8).data


def from_bytes(data: memoryview, spec: TensorSpec) -> Array:
    """A view of `data`."""
    values = np.frombuffer(data, spec.dtype.numpy)
    if values.size == spec.size:
        return values.reshape(spec.shape)
    return np.broadcast_to(values[0], spec.shape)


@within_memory()
def detached(package: Package) -> Package:
    """A copy whose weights lie in a snapshot, as a loaded binary's do, and not in a model."""
    ops = (op for program in package.programs for op in program.walk())
    weights = {id(x): x for op in ops for x in op.attributes.values() if isinstance(x, np.ndarray)}
    places: dict[int, slice] = {}

    def write(file: IO[bytes]) -> None:
        for key, weight in weights.items():
            data = to_bytes(weight)
            places[key] = slice(file.tell(), file.tell() + len(data))
            file.write(data)
            file.write(bytes(padding(len(data))))

    held = snapshot(write, sum(x.nbytes for x in weights.values() if any(x.strides)))
    views = {key: from_bytes(held[places[key]], TensorSpec.of(x)) for key, x in weights.items()}

    def moved(item: Any) -> Any:
        match item:
            case Program():
                return replace(item, setup=moved(item.setup), ops=moved(item.ops))
            case Op() if item.attributes:
                return replace(item, attributes={k: moved(v) for k, v in item.attributes.items()})
            case _ if type(item) is tuple:
                return tuple(map(moved, item))
        return views.get(id(item), item)

    return replace(package, programs=moved(package.programs))
