"""Print or draw a tiling, its descriptors for an NPU, or a tensor's shards on a grid of cores.

Numbers are joined by x or by commas: tcomp tile 64x64 --tile 8x8 --group 2x2 --target npu1
"""

import argparse
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcomp.cli.status import Status
from tcomp.core.dtypes import format_shape
from tcomp.core.errors import Error, plural

if TYPE_CHECKING:
    from tcomp.tiling import TensorTileSequence

_TILER = {
    "tile": "tile_dims",
    "group": "tile_group_repeats",
    "step": "tile_group_steps",
    "overlap": "overlap",
    "repeat": "pattern_repeat",
    "ragged": "ragged",
    "partial": "allow_partial",
    "tile_order": "tile_order",
    "group_order": "tile_group_order",
    "iter_order": "iter_order",
}
"""The keyword of `TensorTiler.step_tiler` that each flag sets."""
_PATTERN = ("sizes", "strides", "offset")
_DEVICE = ("target", "dma", "dtype")
_SHARDS = ("grid", "strategy", "row_major")


def _numbers(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,18}([x,]\d{1,18})*", text):
        raise argparse.ArgumentTypeError(f"expected numbers such as 64x32 or 1,0, not {text!r}")
    return tuple(map(int, re.split("[x,]", text)))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shape", metavar="SHAPE", type=_numbers, help="the tensor, such as 64x64")
    dims: dict[str, Any] = {"type": _numbers, "metavar": "DIMS"}
    switch: dict[str, Any] = {"action": "store_true", "default": None}

    add = parser.add_argument_group("a tiling").add_argument
    add("--tile", **dims, help="the elements of a tile (default: the whole tensor)")
    add("--group", **dims, help="the tiles of one pattern (default: one)")
    add("--step", **dims, help="how many tiles apart those are (default: adjacent)")
    add("--overlap", **dims, help="the elements that neighbouring tiles share")
    add("--repeat", type=int, metavar="N", help="run each pattern N times")
    add("--ragged", **switch, help="allow smaller tiles at the edges")
    add("--partial", **switch, help="allow smaller groups at the edges")
    for level, walked in (("tile", "a tile"), ("group", "a group's tiles"), ("iter", "the groups")):
        about = f"the axes of {walked}, slowest first; 1,0 is column major"
        add(f"--{level}-order", type=_numbers, metavar="AXES", help=about)

    add = parser.add_argument_group("or one pattern").add_argument
    add("--sizes", **dims, help="outermost first")
    add("--strides", **dims, help="in elements")
    add("--offset", type=int, metavar="N", help="in elements (default: 0)")

    add = parser.add_argument_group("its descriptors, if any of these is given").add_argument
    add("--target", help="npu1 (default) or npu2")
    add("--dma", metavar="KIND", help="the kind of tile: shim (default), mem or core")
    add("--dtype", help="the element type (default: bf16)")

    add = parser.add_argument_group("or shards on a Tenstorrent grid").add_argument
    add("--grid", **dims, help="the rows and columns of cores")
    add("--strategy", help="height, width or block (default: shards as even as can be)")
    add("--row-major", **switch, help="store shards without 32x32 tiles")

    add = parser.add_argument_group("output").add_argument
    add("-o", dest="output", metavar="FILE", help="draw a .png, .svg or .pdf, or animate a .gif")
    add("--count", **switch, help="also draw how often each element is visited")
    add("--json", **switch, help="print the patterns as JSON")


def run(args: argparse.Namespace) -> int:
    if _given(args, _SHARDS):
        _exclude(args, _SHARDS, (*_TILER, *_PATTERN, *_DEVICE, "count", "json"))
        _show_shards(args)
        return Status.DONE
    if args.count and not args.output:
        raise Error("--count adds to a picture, so it needs -o")
    patterns = _patterns(args)
    summary = f"{plural(len(patterns), 'pattern')} over {format_shape(args.shape)}"
    if _given(args, _DEVICE):
        target, dma, dtype = args.target or "npu1", args.dma or "shim", args.dtype or "bf16"
        patterns = patterns.legalize(target, dma, dtype)
        summary += f", as {plural(len(patterns), 'descriptor')} of {dtype} on {target}'s {dma} tile"
    if args.output:
        _draw(patterns, summary, args)
    rows = [
        {"offset": each.offset, "sizes": each.sizes, "strides": each.strides} for each in patterns
    ]
    if args.json:
        print(json.dumps({"tensor_dims": args.shape, "patterns": rows}))
    else:
        print(summary, *([] if args.output else _table(rows)), sep="\n")
    return Status.DONE


def _given(args: argparse.Namespace, names: Iterable[str]) -> list[str]:
    return [name for name in names if getattr(args, name) is not None]


def _exclude(args: argparse.Namespace, these: Iterable[str], those: Iterable[str]) -> None:
    if clash := _given(args, those):
        first, second = (name.replace("_", "-") for name in (_given(args, these)[0], clash[0]))
        raise Error(f"--{first} does not go with --{second}")


def _patterns(args: argparse.Namespace) -> "TensorTileSequence":
    from tcomp.tiling import TensorTiler, TensorTileSequence

    if not _given(args, _PATTERN):
        chosen = {_TILER[name]: getattr(args, name) for name in _given(args, _TILER)}
        defaults: dict[str, Any] = {"tile_dims": args.shape, "tile_group_repeats": None}
        return TensorTiler.step_tiler(args.shape, **defaults | chosen)
    _exclude(args, _PATTERN, _TILER)
    if not (args.sizes and args.strides):
        raise Error("a pattern needs both --sizes and --strides")
    return TensorTileSequence(args.shape, 1, args.offset or 0, args.sizes, args.strides)


def _table(rows: list[dict[str, Any]]) -> list[str]:
    cells = [["", *rows[0]]]
    for index, row in enumerate(rows):
        cells.append(
            [str(index), str(row["offset"]), *(str(list(row[key])) for key in ("sizes", "strides"))]
        )
    number, offset, sizes, _ = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [f"{a:>{number}}  {b:>{offset}}  {c:<{sizes}}  {d}" for a, b, c, d in cells]


def _draw(patterns: "TensorTileSequence", title: str, args: argparse.Namespace) -> None:
    if Path(args.output).suffix.lower() == ".gif":
        from tcomp.tiling.pictures.animation import save_gif

        save_gif(patterns.animate(title, bool(args.count)), args.output)
    else:
        patterns.visualize(title, args.output, show_plot=False, plot_access_count=bool(args.count))


def _show_shards(args: argparse.Namespace) -> None:
    from tcomp.tiling import visualize_shards
    from tcomp.tiling.sharding import Sharding

    if not args.grid:
        raise Error("shards need a --grid")
    layout: dict[str, Any] = {"tiled": not args.row_major, "strategy": args.strategy}
    if args.output:
        visualize_shards(args.shape, args.grid, **layout, file_path=args.output, show_plot=False)
    print(Sharding.of(args.shape, args.grid, **layout))
