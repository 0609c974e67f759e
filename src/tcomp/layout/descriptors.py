"""What one DMA descriptor can express."""

import math
from dataclasses import dataclass

from tcomp.core.dtypes import DType, Shape
from tcomp.core.errors import Error
from tcomp.layout.access import Access


def visits_nothing_twice(access: Access) -> bool:
    """Whether each stride clears all that the shorter ones cover, as in any view of a buffer.

    >>> [visits_nothing_twice(Access(0, (3, 4), (stride, 1))) for stride in (4, 3)]
    [True, False]
    """
    covered = 0
    for size, stride in sorted(access.dims, key=lambda dim: dim[1]):
        if size > 1 and stride <= covered:
            return False
        covered += (size - 1) * stride
    return True


@dataclass(frozen=True)
class DescriptorLimits:
    """The fields of a descriptor on a DMA engine that moves whole words.

    An access fills the slots from the innermost. They are the address dimensions and, if
    `max_iterations` exceeds 1, an outermost one that runs them again: the only place where a
    stride may be 0. A lone contiguous run is bounded by `max_length` only.
    """

    max_sizes: Shape
    """For each address dimension, outermost first. The last counts words, the others steps."""
    max_stride: int
    """In words."""
    max_length: int
    """The words that one iteration may move."""
    max_iterations: int = 1
    word_bytes: int = 4

    @property
    def slots(self) -> int:
        return len(self.max_sizes) + (self.max_iterations > 1)

    def per_word(self, dtype: DType) -> int:
        """How many elements make a word."""
        if dtype.itemsize > self.word_bytes:
            raise Error(
                f"a descriptor moves elements of at most {self.word_bytes} bytes, "
                f"but {dtype} has {dtype.itemsize}"
            )
        return self.word_bytes // dtype.itemsize

    def misalignment(self, access: Access, dtype: DType) -> str | None:
        """Why `access` does not move whole words, if it does not. No splitting mends that."""
        per_word = self.per_word(dtype)
        if per_word == 1:
            return None
        *outer, (run, step) = access.dims or [(1, 1)]
        rule = f"word alignment: a DMA moves {self.word_bytes}-byte words of {per_word} {dtype}"
        if access.offset % per_word:
            return f"{rule}, but the offset is {access.offset}"
        if step != 1:
            return f"{rule}, so the innermost stride must be 1, but it is {step}"
        if run % per_word:
            return f"{rule}, but the innermost size is {run}"
        for size, stride in outer:
            if size > 1 and stride % per_word:
                return f"{rule}, but a stride is {stride}"
        return None

    def violation(self, access: Access, dtype: DType) -> str | None:
        """The rule by which `access`, as it is written, does not fit one descriptor, if any.

        >>> limits = DescriptorLimits((255, 255), max_stride=8192, max_length=16383)
        >>> limits.violation(Access(0, (300, 8), (16, 1)), DType.I32)
        'a size of 300 exceeds the limit of 255'
        """
        if len(access.sizes) > self.slots:
            return f"{len(access.sizes)} dimensions exceed the limit of {self.slots}"
        if not access.count:
            return "a size is 0"
        if problem := self.misalignment(access, dtype):
            return problem
        per_word = self.per_word(dtype)
        dims = [(1, 0)] * (len(self.max_sizes) + 1 - len(access.sizes)) + access.dims
        (iterations, _), *addressed = dims
        if iterations > self.max_iterations:
            return f"{iterations} iterations exceed the limit of {self.max_iterations}"
        if any(size > 1 and stride == 0 for size, stride in addressed):
            return "an address dimension has a stride of 0"
        stride = max((stride for size, stride in dims if size > 1), default=0) // per_word
        if stride > self.max_stride:
            return f"a stride of {stride} words exceeds the limit of {self.max_stride}"
        sizes = [size for size, _ in addressed]
        sizes[-1] //= per_word
        if (length := math.prod(sizes)) > self.max_length:
            return f"a length of {length} words exceeds the limit of {self.max_length}"
        if length == sizes[-1] and addressed[-1][1] == 1:
            return None
        for size, limit in zip(sizes, self.max_sizes, strict=True):
            if size > limit:
                return f"a size of {size} exceeds the limit of {limit}"
        return None
