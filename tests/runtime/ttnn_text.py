"""Finished TTNN, written by hand."""

import math

import tcomp
from tests.harness import function


def tensor(rows, columns, space="dram", *, tiled=True, sharding=None, grid=(1, 1), more=""):
    unit = 32 if tiled else 1
    shard = [
        math.ceil(size / unit / count) for size, count in zip((rows, columns), grid, strict=True)
    ]
    cell = "!ttcore.tile<32x32, f32>" if tiled else "f32"
    memref = f"memref<{shard[0]}x{shard[1]}x{cell}, #ttnn.buffer_type<{space}>>"
    spread = "" if space == "system_memory" else f", <{sharding or 'interleaved'}>{more}"
    layout = f"(d0, d1) -> (d0, d1), <{grid[0]}x{grid[1]}>, {memref}{spread}"
    return f"tensor<{rows}x{columns}xf32, #ttnn.ttnn_layout<{layout}>>"


def unary(result, op, operand, before, after=None, attributes=""):
    return f'{result} = "ttnn.{op}"({operand}) {attributes} : ({before}) -> {after or before}'


def free(value, type_, force="false"):
    return f'"ttnn.deallocate"({value}) <{{force = {force}}}> : ({type_}) -> ()'


def program(argument, *lines):
    return tcomp.parse(function(f"%a: {argument}", *lines))
