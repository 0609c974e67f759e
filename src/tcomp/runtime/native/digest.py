"""Telling whether memory has changed, in one read of it and with no copy.

A digest is NH, the hash of UMAC (RFC 4418), of each block under two random keys. With 32-bit
words, it is the sum of `(x[2i] + k[2i]) * (x[2i+1] + k[2i+1])`. Whatever changes in a block, each
key misses it with a chance of at most 2^-32, so both do with 2^-64.
"""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.runtime.native import jit, threads
from tcomp.runtime.native.ir import ENTRY

_BLOCK = 4096
_AHEAD = 1024
"""Bytes, by which a prefetch leads the reads."""
_EACH = 4 << 20
"""The fewest bytes that are worth a thread."""

_KEYS = np.random.default_rng().integers(2**32, size=(2, _BLOCK // 4), dtype=np.uint32)

_STEP = """
  %key{n}.at = getelementptr i8, ptr %key, i64 {offset}
  %key{n} = load <16 x i32>, ptr %key{n}.at, align 4
  %keyed{n} = add <16 x i32> %words, %key{n}
  %pairs{n} = bitcast <16 x i32> %keyed{n} to <8 x i64>
  %low{n} = and <8 x i64> %pairs{n}, splat (i64 4294967295)
  %high{n} = lshr <8 x i64> %pairs{n}, splat (i64 32)
  %product{n} = mul <8 x i64> %low{n}, %high{n}
  %sum{n}.next = add <8 x i64> %sum{n}, %product{n}"""

_TEXT = f"""
define void @{ENTRY}(ptr %data, i64 %count, ptr %keys, ptr %digests) {{
entry:
  br label %block
block:
  %b = phi i64 [0, %entry], [%b.next, %done]
  %first = getelementptr [{_BLOCK} x i8], ptr %data, i64 %b
  br label %line
line:
  %i = phi i64 [0, %block], [%i.next, %line]
  %sum0 = phi <8 x i64> [zeroinitializer, %block], [%sum0.next, %line]
  %sum1 = phi <8 x i64> [zeroinitializer, %block], [%sum1.next, %line]
  %at = getelementptr i8, ptr %first, i64 %i
  %ahead = getelementptr i8, ptr %at, i64 {_AHEAD}
  call void @llvm.prefetch(ptr %ahead, i32 0, i32 3, i32 1)
  %words = load <16 x i32>, ptr %at, align 1
  %key = getelementptr i8, ptr %keys, i64 %i
  {_STEP.format(n=0, offset=0)}
  {_STEP.format(n=1, offset=_BLOCK)}
  %i.next = add i64 %i, 64
  %goes.on = icmp ult i64 %i.next, {_BLOCK}
  br i1 %goes.on, label %line, label %done
done:
  %total0 = call i64 @llvm.vector.reduce.add(<8 x i64> %sum0.next)
  %total1 = call i64 @llvm.vector.reduce.add(<8 x i64> %sum1.next)
  %to0 = getelementptr [2 x i64], ptr %digests, i64 %b, i64 0
  %to1 = getelementptr [2 x i64], ptr %digests, i64 %b, i64 1
  store i64 %total0, ptr %to0
  store i64 %total1, ptr %to1
  %b.next = add i64 %b, 1
  %more = icmp ult i64 %b.next, %count
  br i1 %more, label %block, label %exit
exit:
  ret void
}}
"""


@cache
def _compiled() -> tuple[Callable[[int, int, int, int], None], jit.Code]:
    """A call through ctypes lets go of the GIL."""
    code = jit.compiled("digest", lambda: _TEXT, jit.supported()[0])
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(code.address), code


def digest(spans: Sequence[Array]) -> bytes:
    """Of flat arrays of bytes. It means something only in this process, whose keys it has."""
    function, counts = _compiled()[0], [len(span) // _BLOCK for span in spans]
    digests, starts = np.empty((sum(counts), 2), np.uint64), np.cumsum([0, *counts]).tolist()
    keys, into = _KEYS.ctypes.data, digests.ctypes.data

    def hash_blocks(bounds: tuple[int, int]) -> None:
        for span, (start, end) in zip(spans, pairwise(starts), strict=True):
            if (first := max(start, bounds[0])) < (last := min(end, bounds[1])):
                data = span.ctypes.data + (first - start) * _BLOCK
                function(data, last - first, keys, into + first * digests.strides[0])

    parts = max(min(threads.count(), len(digests) * _BLOCK // _EACH), 1)
    own, *others = pairwise(len(digests) * part // parts for part in range(parts + 1))
    with ThreadPoolExecutor(parts) as pool:
        waited = pool.map(hash_blocks, others)
        hash_blocks(own)
        list(waited)
    tails = (span[count * _BLOCK :] for span, count in zip(spans, counts, strict=True))
    return b"".join(part.tobytes() for part in (digests, *tails))
