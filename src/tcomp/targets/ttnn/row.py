"""A row: what one op needs, how a script spells it, and whether a matmul can fuse it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tcomp import scalar
from tcomp.core.dtypes import TensorSpec
from tcomp.layout.placement import Placement
from tcomp.targets.ttnn.needs import Attributes, Needs, Shapes


class Code(str):
    """Text that is already Python."""


class Call:
    """A call in a script. Its arguments are values, `Code` or calls; a None keyword is left out."""

    def __init__(self, function: str, *arguments: object, **keywords: object) -> None:
        self.function, self.arguments = function, arguments
        self.keywords = {name: value for name, value in keywords.items() if value is not None}


class Site(NamedTuple):
    """One use of an op."""

    function: str
    operands: Sequence[Code | Call | None]
    """An optional operand that is absent is None."""
    shapes: Shapes
    attributes: Attributes
    result: TensorSpec
    placement: Placement

    def get(self, attribute: str) -> Any:
        return self.attributes.get(attribute)

    def named(self, *attributes: str) -> dict[str, Any]:
        """These attributes, as keywords of the same names."""
        return {name: self.get(name) for name in attributes}

    def call(self, *arguments: object, **keywords: object) -> Call:
        return Call(self.function, *arguments, **keywords)


Spell = Callable[[Site], Call]


def passing(*attributes: str, **keywords: str) -> Spell:
    """The commonest spelling: all the operands, then attributes by position or by keyword."""
    return lambda op: op.call(
        *op.operands,
        *map(op.get, attributes),
        **{keyword: op.get(attribute) for keyword, attribute in keywords.items()},
    )


class Row(NamedTuple):
    """A script calls the library for an op on the device, and the runtime's kernel on the host.

    >>> from tcomp.core.dtypes import DType
    >>> from tcomp.targets.tenstorrent import IN_DRAM
    >>> row = Row("sum", Needs((DType.F32,)), passing(dim="dim_arg", keepdim="keep_dim"))
    >>> total = TensorSpec((1, 1), DType.F32)
    >>> site = Site(row.on_device, [Code("x")], [(4, 8)], {"keep_dim": True}, total, IN_DRAM)
    >>> vars(row.spell(site))
    {'function': 'ttnn.sum', 'arguments': ('x',), 'keywords': {'keepdim': True}}
    """

    name: str
    needs: Needs
    spell: Spell = lambda op: op.call(*op.operands, **op.attributes)
    library: str | None = None
    """If not `ttnn.NAME`: another of its functions, or one of the scripts' `support.device`."""
    numpy: str | None = None
    """For the host, a function that takes the same arguments. An elementwise op has its own."""
    device_only: Mapping[str, object] = {}
    """More keywords, which are the same in every call."""
    names_memory: bool = False
    """Whether the library must be told the result's memory, even where all is in DRAM."""
    copies: bool = False
    """Whether numpy can take bf16 and f16 as they are, because it does no arithmetic on them."""
    in_place: bool = False
    """Whether the result takes over the buffer of the first operand."""
    activation: bool = False
    """Whether a matmul can apply the op to its result."""

    @property
    def on_device(self) -> str:
        return self.library or f"ttnn.{self.name}"

    @property
    def on_host(self) -> str | None:
        """A function that takes the library's arguments, where that is plainer than the kernel."""
        function = scalar.BY_TTNN_OP.get(self.name)
        return self.numpy or (function.in_scripts if function else None)


PRECISE = {"compute_kernel_config": Code("PRECISE")}
"""A script defines the configs that it names."""
