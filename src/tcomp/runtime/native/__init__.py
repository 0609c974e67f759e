"""Machine code for a program's ops, generated when it is first run.

    lowering   each op, as expressions on strided views; most cost nothing until a value is stored
    schedule   which expressions are stored, and by which kernel
    in_place   which writes to a cache need no copy of it
    kernels    loops, matmuls and attention, as LLVM IR for static shapes
    jit        that IR as machine code, by way of the cache
    segment    consecutive ops as one table of kernels, with their buffers planned
    threads    the pool that works through such a table
    gpu        the same for a GPU, on these expressions, scalar functions and IR

The CPU's kernels reach memory only through views, each of which is held to its buffer before it is
launched. The one address that depends on data is a position in a KV cache, which numpy checks
first. Any other op that indexes by data, such as a gather, is numpy's.
"""

SEGMENT = "native.segment"
"""The name of the op that stands for one, in a program that is ready to run."""


def comment(marker: str, text: str) -> str:
    """A line of a listing. A name may hold a line break."""
    return f"{marker} {text.encode('unicode_escape').decode()}"
