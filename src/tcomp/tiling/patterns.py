"""An access pattern, and a sequence of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, overload

from numpy.typing import DTypeLike

from tcomp.core.dtypes import DType, Shape, format_shape
from tcomp.core.errors import plural
from tcomp.core.files import PathLike
from tcomp.layout.access import Access
from tcomp.layout.legalization import legalize
from tcomp.targets.aie import npu
from tcomp.tiling import checks
from tcomp.tiling.chaining import chain, invert
from tcomp.tiling.checks import TilingError
from tcomp.tiling.visits import Map, order_and_count

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation


class _Walk(ABC):
    """Visits to the elements of one tensor: all that a pattern and a sequence have in common."""

    def __init__(self, tensor_dims: Sequence[int]) -> None:
        self._tensor_dims = checks.dims("tensor_dims", tensor_dims)

    @property
    @abstractmethod
    def _parts(self) -> list[Access]:
        """One access for each pattern."""

    @property
    def _shape(self) -> Shape:
        return tuple(self._tensor_dims)

    @property
    def tensor_dims(self) -> Sequence[int]:
        return self._tensor_dims[:]

    def accesses(self) -> tuple[Map, Map]:
        """`access_order()` and `access_count()`."""
        return order_and_count(self._shape, self._parts)

    access_tensors = accesses

    def access_order(self) -> Map:
        """For each element, the number of the last visit to it, from 0; or -1 if it has none."""
        return self.accesses()[0]

    def access_count(self) -> Map:
        """For each element, how often it is visited."""
        return self.accesses()[1]

    def access_generator(self) -> Iterator[int]:
        """The row-major index of the element at each visit."""
        for access in self._parts:
            yield from access

    def compare_access_orders(self, other: Self) -> bool:
        """Whether both make the same visits, pattern for pattern, however they are written."""
        if not isinstance(other, _Walk):
            raise TilingError(f"an access order cannot be compared with {type(other).__name__}")
        mine, theirs = ([access.coalesced() for access in walk._parts] for walk in (self, other))
        return mine == theirs

    def legalize(
        self, target: str = "npu1", tile: str = "shim", dtype: DTypeLike = "bf16"
    ) -> "TensorTileSequence":
        """The same visits, as patterns that each fit one DMA descriptor of that kind of tile.

        >>> TensorTile((1024, 64), 0, [1024, 32], [64, 1]).legalize("npu1", "shim", "i32")[0]
        TensorTile((1024, 64), offset=0, sizes=[1, 2, 512, 32], strides=[0, 32768, 64, 1])
        """
        with checks.as_tiling_error():
            limits, element = npu(target).tile(tile).limits, DType.of(dtype)
            return self._sequence(
                part for access in self._parts for part in legalize(access, limits, element)
            )

    def then(self, reader: "TensorTile | TensorTileSequence") -> "TensorTileSequence":
        """The visits to this tensor when the stream passes through a buffer that `reader` reads.

        The buffer is `reader`'s tensor. As in an object FIFO, the stream fills it in row-major
        order as many times as it takes, and `reader` runs once on each fill.

        >>> right_half = TensorTile((2, 4), 2, [2, 2], [4, 1])
        >>> list(right_half.then(TensorTile((2, 2), 0, [2, 2], [1, 2])).access_generator())
        [2, 6, 3, 7]
        """
        if not isinstance(reader, _Walk):
            raise TilingError(f"only patterns can be chained, not {type(reader).__name__}")
        return self._sequence(chain(self._parts, reader._parts, math.prod(reader._shape)))

    def _draw(
        self, title: str, file_path: PathLike | None, show: bool, arrows: bool | None, counts: bool
    ) -> None:
        from tcomp.tiling.pictures import figures, subject, walks

        with figures.picture(file_path, show) as figure:
            walks.draw(figure, subject.Subject(self._shape, self._parts), title, arrows, counts)

    def _pattern(self, access: Access) -> "TensorTile":
        return TensorTile(self._tensor_dims, access.offset, [*access.sizes], [*access.strides])

    def _sequence(self, accesses: Iterable[Access]) -> "TensorTileSequence":
        found = list(islice(accesses, checks.MAX_PATTERNS + 1))
        checks.pattern_count(len(found))
        sequence = TensorTileSequence(self._tensor_dims, 0)
        sequence.extend(map(self._pattern, found))
        return sequence


class TensorTile(_Walk):
    """A walk over a row-major tensor: `offset + sum(i[d] * strides[d])`, the last index fastest.

    >>> TensorTile((2, 4), offset=1, sizes=[2, 2], strides=[1, 4]).access_order()
    array([[-1,  0,  2, -1],
           [-1,  1,  3, -1]], dtype=int32)
    """

    def __init__(
        self, tensor_dims: Sequence[int], offset: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> None:
        super().__init__(tensor_dims)
        self._sizes, self._strides = checks.loops(sizes, strides)
        offset = checks.offset_in(self._shape, offset)
        self._access = Access(offset, tuple(self._sizes), tuple(self._strides))
        if self._access.end > math.prod(self._shape):
            raise TilingError(
                f"a pattern must stay inside its tensor, but {self._access} reaches element "
                f"{self._access.end - 1} and {format_shape(self._shape)} ends at "
                f"{math.prod(self._shape) - 1}"
            )

    @property
    def _parts(self) -> list[Access]:
        return [self._access]

    @property
    def offset(self) -> int:
        return self._access.offset

    @property
    def sizes(self) -> Sequence[int]:
        return self._sizes[:]

    @property
    def strides(self) -> Sequence[int]:
        return self._strides[:]

    @property
    def transformation_dims(self) -> list[tuple[int, int]]:
        """A size and a stride for each dimension, as an object FIFO takes them."""
        return self._access.dims

    def inverse(self) -> "TensorTile":
        """The reading pattern that reorders a stream as writing a buffer by this one does."""
        return self._pattern(invert(self._access, math.prod(self._shape)))

    def visualize(
        self,
        show_arrows: bool | None = None,
        title: str | None = None,
        file_path: PathLike | None = None,
        show_plot: bool = True,
        plot_access_count: bool = False,
    ) -> None:
        """Draw the order of visits. By default there are arrows wherever they can be read."""
        title = f"{format_shape(self._shape)}: {self._access}" if title is None else title
        self._draw(title, file_path, show_plot, show_arrows, plot_access_count)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorTile):
            return NotImplemented
        return (self._shape, self._access) == (other._shape, other._access)

    def __hash__(self) -> int:
        return hash((self._shape, self._access))

    def __repr__(self) -> str:
        return (
            f"TensorTile({self._shape}, offset={self.offset}, "
            f"sizes={list(self._sizes)}, strides={list(self._strides)})"
        )


class TensorTileSequence(_Walk, MutableSequence[TensorTile]):
    """A list of patterns over one tensor, which run one after another.

    The constructor makes `num_steps` of them. Each of the offset, sizes and strides is a constant,
    or comes from a function of the step's number and the value at the step before:

    >>> rows = TensorTileSequence((3, 4), 3, None, [4], [1], offset_fn=lambda step, _: 4 * step)
    >>> [row.offset for row in rows]
    [0, 4, 8]
    """

    def __init__(
        self,
        tensor_dims: Sequence[int],
        num_steps: int,
        offset: int | None = None,
        sizes: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        offset_fn: Callable[[int, int], int] | None = None,
        sizes_fn: Callable[[int, Sequence[int]], Sequence[int]] | None = None,
        strides_fn: Callable[[int, Sequence[int]], Sequence[int]] | None = None,
    ) -> None:
        super().__init__(tensor_dims)
        num_steps = checks.pattern_count(checks.integer("num_steps", num_steps, 0))
        if sizes is not None and strides is not None:
            sizes, strides = checks.loops(sizes, strides)
        fields: dict[str, Any] = {
            "offset": None if offset is None else checks.offset_in(self._shape, offset),
            "sizes": None if sizes is None else checks.integers("sizes", sizes, 1),
            "strides": None if strides is None else checks.integers("strides", strides, 0),
        }
        rules = {"offset": offset_fn, "sizes": sizes_fn, "strides": strides_fn}
        for name, rule in rules.items():
            if (fields[name] is not None or rule is not None) != (num_steps > 0):
                wanted = "needs {} or {}" if num_steps else "takes neither {} nor {}"
                raise TilingError(f"num_steps={num_steps} {wanted.format(name, f'{name}_fn')}")
        self._patterns: list[TensorTile] = []
        for step in range(num_steps):
            fields |= {name: rule(step, fields[name]) for name, rule in rules.items() if rule}
            self._patterns.append(TensorTile(self._tensor_dims, **fields))

    @classmethod
    def from_tiles(cls, tiles: Iterable[TensorTile]) -> Self:
        """The sequence of these patterns, of which there must be at least one."""
        patterns = [_require_pattern(tile) for tile in tiles]
        if not patterns:
            raise TilingError("a sequence takes its tensor from its patterns, but there are none")
        sequence = cls(patterns[0].tensor_dims, 0)
        sequence.extend(patterns)
        return sequence

    @classmethod
    def from_taps(cls, taps: Iterable[TensorTile]) -> Self:
        """The later name of `from_tiles`."""
        return cls.from_tiles(taps)

    def visualize(
        self,
        title: str | None = None,
        file_path: PathLike | None = None,
        show_plot: bool = True,
        plot_access_count: bool = False,
        show_arrows: bool | None = None,
    ) -> None:
        """Draw the order of all the patterns' visits, with each pattern outlined."""
        title = self._title if title is None else title
        self._draw(title, file_path, show_plot, show_arrows, plot_access_count)

    def animate(
        self, title: str | None = None, animate_access_count: bool = False
    ) -> "FuncAnimation":
        """The patterns in turn. The result plays in a notebook, and has `save("name.gif")`."""
        from tcomp.tiling.pictures import animation, subject

        title = self._title if title is None else title
        return animation.animate(
            subject.Subject(self._shape, self._parts), title, animate_access_count
        )

    @property
    def _title(self) -> str:
        return f"{plural(len(self), 'pattern')} over {format_shape(self._shape)}"

    @property
    def _parts(self) -> list[Access]:
        return [pattern._access for pattern in self._patterns]

    def _member(self, pattern: TensorTile) -> TensorTile:
        if _require_pattern(pattern)._shape != self._shape:
            raise TilingError(
                f"a sequence's patterns share one tensor, but this sequence is over "
                f"{format_shape(self._shape)} and the pattern over {format_shape(pattern._shape)}"
            )
        return pattern

    def insert(self, index: int, value: TensorTile) -> None:
        self._patterns.insert(index, self._member(value))

    @overload
    def __getitem__(self, index: int) -> TensorTile: ...
    @overload
    def __getitem__(self, index: slice) -> list[TensorTile]: ...
    def __getitem__(self, index: int | slice) -> TensorTile | list[TensorTile]:
        return self._patterns[index]

    def __setitem__(self, index: int | slice, value: Any) -> None:
        if isinstance(index, slice):
            self._patterns[index] = [self._member(pattern) for pattern in value]
        else:
            self._patterns[index] = self._member(value)

    def __delitem__(self, index: int | slice) -> None:
        del self._patterns[index]

    def __len__(self) -> int:
        return len(self._patterns)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorTileSequence):
            return NotImplemented
        return self._patterns == other._patterns

    def __repr__(self) -> str:
        shown = [*map(repr, self._patterns[:8]), *["..."] * (len(self) > 8)]
        return "\n  ".join([f"TensorTileSequence of {self._title}", *shown])


def _require_pattern(value: object) -> TensorTile:
    if not isinstance(value, TensorTile):
        raise TilingError(f"a sequence holds patterns, not {type(value).__name__}")
    return value
