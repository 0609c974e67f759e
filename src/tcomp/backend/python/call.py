"""A row of the table: how one op is spelt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tcomp.backend.python import spelling
from tcomp.backend.python.spelling import Code, call, literal
from tcomp.binary.model import TensorType
from tcomp.core.dtypes import TensorSpec
from tcomp.core.errors import Error

Values = Mapping[str, Any]


class Site(NamedTuple):
    """One use of an op."""

    attributes: Values
    operands: Sequence[TensorSpec]
    results: Sequence[TensorType]

    @property
    def result(self) -> TensorSpec:
        return self.results[0].spec

    @property
    def on_device(self) -> bool:
        return any(placement.on_device for _, placement in self.results)


@dataclass(frozen=True)
class Call:
    """A call into the library, and one into numpy with the same arguments, for the host.

    Arguments are templates. `{0}` is an operand and `{operands}` all of them. `{count}` is the
    number of results, and `{result_shape}`, `{dtype}`, `{layout}` and `{memory}` describe the
    first. Any other name is an attribute, or comes from `derive`. A keyword with no value
    is left out.
    """

    library: str | None
    """One of the library's functions or of `support.device`'s, if the device has the op."""
    numpy: str
    """One of numpy's functions, or of the others in `support`."""
    arguments: str
    device_only: str = ""
    """More arguments, which mean nothing to numpy."""
    derive: Callable[[Site], Values] | None = None
    copies: bool = False
    """Whether numpy can take bf16 and f16 as they are, because it does no arithmetic on them."""
    scales: tuple[int, ...] = ()
    """Operands that the library multiplies by `scale` and the op does not, so they are divided."""

    def spell(self, site: Site, operands: Sequence[Code | None]) -> list[str]:
        values = {**site.attributes, "operands": operands, "count": len(site.results)}
        values.update({str(position): operand for position, operand in enumerate(operands)})
        if site.results:
            (shape, dtype), placement = site.results[0]
            values["result_shape"], values["dtype"] = shape, spelling.numpy_type(dtype)
            if site.on_device:
                values["dtype"] = spelling.library_type(site.results[0])
                values["layout"] = spelling.layout(placement)
                values["memory"] = spelling.memory_config(placement)
        values.update(self.derive(site) if self.derive else {})
        for position in self.scales if site.on_device else ():
            if operand := operands[position]:
                if not values["scale"]:
                    raise Error(f"the library would multiply operand {position} by the scale, 0")
                values[str(position)] = call("ttnn.multiply", operand, literal(1 / values["scale"]))

        template = f"{self.arguments}, {self.device_only if site.on_device else ''}"
        arguments = []
        for argument in filter(None, template.split(", ")):
            keyword, brace, field = argument.removesuffix("}").partition("{")
            if not brace:
                arguments.append(argument)
            elif not keyword:
                arguments.append(literal(values[field]))
            elif values.get(field) is not None:
                arguments.append(keyword + literal(values[field]))
        return arguments
