"""What the library takes beyond an op's `Needs`, which are what our compiler chooses to give it.

Each entry was observed by calling ttnn 0.81.1 on a mock Blackhole, with every type in both layouts,
but for the collectives', which are as its documentation says.
An op with no entry takes just what it needs. Passing the library's checks does not show that its
values are right, which is why the compiler keeps to less.
"""

from enum import Enum, auto
from typing import NamedTuple

from tcomp.core.dtypes import DType
from tcomp.layout.placement import Layout
from tcomp.targets.tenstorrent import STORABLE
from tcomp.targets.ttnn.needs import FLOATS, SIGNED, WORDS


class Mixing(Enum):
    """Which types may meet in one op's operands."""

    NONE = auto()
    FLOATS = auto()
    FLOAT_WITH_INTEGER = auto()
    ANY = auto()

    def allows(self, dtypes: set[DType]) -> bool:
        integers = sum(not dtype.is_float for dtype in dtypes)
        most = {Mixing.NONE: -1, Mixing.FLOATS: 0, Mixing.FLOAT_WITH_INTEGER: 1}
        return len(dtypes) < 2 or integers <= most.get(self, integers)


class Accepted(NamedTuple):
    dtypes: tuple[DType, ...] = ()
    either_layout: bool = False
    mixing: Mixing = Mixing.NONE
    converts: bool = False
    """Whether it can be asked for a result of any type."""
    gives: Layout | None = None
    """A layout that its result has, though no operand may."""
    index_dtypes: tuple[DType, ...] = ()
    weights_in_rows: bool = False
    """Whether operands after the first may be row major, in rows of 32."""
    on_host: bool = False
    """Whether it also takes a tensor in host memory."""


_WIDE = (*WORDS, DType.U16)
_INTEGERS = (DType.I32, DType.U32, DType.U16, DType.U8)
_EITHER = Accepted(either_layout=True)
_PAIR = Accepted(either_layout=True, converts=True)
_ARITHMETIC = _PAIR._replace(dtypes=_WIDE, mixing=Mixing.FLOATS)
_NORM = Accepted(mixing=Mixing.FLOATS, weights_in_rows=True)
_REDUCTION = Accepted(WORDS, either_layout=True, gives=Layout.TILE)

_BY_NAMES = {
    """gelu gelu_tanh silu mish sigmoid hardsigmoid tanh leaky_relu neg sign floor ceil isfinite exp
    expm1 log log1p sqrt rsqrt cbrt reciprocal sin cos tan asin acos atan asinh erf erfc
    clamp_scalar mean""": _EITHER,
    "relu relu6 abs repeat repeat_interleave concat slice_static": _EITHER._replace(
        dtypes=STORABLE
    ),
    "logical_not": _EITHER._replace(dtypes=_WIDE),
    "pad": _EITHER._replace(dtypes=_WIDE, on_host=True),
    "bitwise_not clamp_tensor": _EITHER._replace(dtypes=WORDS),
    "add subtract logical_and logical_or logical_xor": _ARITHMETIC,
    "eq ne lt le gt ge": _ARITHMETIC._replace(dtypes=STORABLE),
    "multiply": _ARITHMETIC._replace(mixing=Mixing.FLOAT_WITH_INTEGER),
    "divide": _PAIR._replace(dtypes=SIGNED, mixing=Mixing.FLOAT_WITH_INTEGER),
    "maximum minimum atan2 pow_tensor remainder bitwise_and bitwise_or bitwise_xor": _PAIR,
    "logical_left_shift logical_right_shift": _PAIR._replace(dtypes=(DType.U16,)),
    "where": Accepted(STORABLE, mixing=Mixing.ANY),
    "reshape": Accepted(on_host=True),
    "matmul linear batch_norm_inference": Accepted(mixing=Mixing.FLOATS),
    "sum max min": _REDUCTION,
    "prod softmax": _REDUCTION._replace(dtypes=FLOATS),
    "argmax": Accepted(_WIDE, either_layout=True, gives=Layout.ROW_MAJOR),
    "cumsum cumprod": Accepted(STORABLE),
    "sort": _EITHER._replace(dtypes=FLOATS),
    "topk": Accepted(FLOATS),
    "layer_norm": _NORM._replace(either_layout=True),
    "rms_norm group_norm": _NORM,
    "embedding": _EITHER._replace(index_dtypes=(DType.BF16,), gives=Layout.ROW_MAJOR),
    "gather": Accepted(STORABLE, either_layout=True, index_dtypes=(DType.U16,)),
    "scatter": Accepted(STORABLE, either_layout=True, index_dtypes=_INTEGERS),
    "conv2d conv_transpose2d": _PAIR._replace(mixing=Mixing.FLOATS, gives=Layout.ROW_MAJOR),
    "max_pool2d avg_pool2d": _EITHER._replace(gives=Layout.ROW_MAJOR),
    "all_reduce all_reduce_async reduce_scatter": _EITHER,
    "mesh_partition": Accepted(STORABLE),
    "upsample": Accepted(STORABLE, either_layout=True, gives=Layout.ROW_MAJOR),
}

ACCEPTED = {f"ttnn.{name}": each for names, each in _BY_NAMES.items() for name in names.split()}

ALWAYS_STRICT = ("ttnn.matmul", "ttnn.linear")
"""The ops whose rules have held in every release. What the others take has changed over time."""
