"""A published timing of one op, as a program of that op in TTNN, with its layouts and fidelity."""

import math
from typing import Any, NamedTuple

Row = dict[str, Any]

_ELEMENTS = {"bf16": "bf16", "f32": "f32", "u32": "ui32", "bfp8": "bfp_bf8", "bfp4": "bfp_bf4"}
_BINARY = {"sub": "subtract", "mul": "multiply", "logical_and": "logical_and"}
_TURNS = {"WH": (0, 1, 3, 2), "HC": (0, 2, 1, 3), "CN": (1, 0, 2, 3)}
_GRIDS = {20: (4, 5), 64: (8, 8), 110: (10, 11), 130: (10, 13)}


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    layout: str
    memory: str

    @staticmethod
    def of(entry: Row) -> "Tensor":
        shape = tuple(entry.get("logical", entry["shape"]))
        return Tensor(shape, entry["dtype"], entry["layout"], entry["mem"] or "dram_interleaved")


class Call(NamedTuple):
    op: str
    operands: list[Tensor]
    result: Tensor
    properties: str = ""


def up(size: int, unit: int) -> int:
    return -(-size // unit)


def device(row: Row) -> str:
    """The text of a .toml file."""
    base = "p100" if "p100" in row["run"] else row["device"]
    return f'base = "{base}"\ngrid = {list(_GRIDS[row["grid_cores"]])}\n'


def _shards(row: Row, kind: str, rows: int, columns: int) -> tuple[int, int]:
    """A row gives only the number of cores. Of the grids with so many, this pads the least."""
    (down, across), cores = _GRIDS[row["grid_cores"]], row["cores"]
    if kind == "block":
        grids = [(y, x) for y in range(1, down + 1) for x in range(1, across + 1) if y * x <= cores]
        return min(grids, key=lambda grid: up(rows, grid[0]) * up(columns, grid[1]))
    size = rows if kind == "height" else columns
    count = up(size, up(size, cores))
    return (count, 1) if kind == "height" else (1, count)


def _type(row: Row, tensor: Tensor) -> str:
    is_tiled, (space, kind, *_) = tensor.layout == "tile", tensor.memory.split("_")
    unit, shape = 32 if is_tiled else 1, (1, *tensor.shape)
    padded = [*shape[1:-2], up(shape[-2], unit) * unit]
    rows, columns = math.prod(padded) // unit, up(shape[-1], unit)
    terms = [f"d{i} * {math.prod(padded[i + 1 :])}" for i in range(len(shape) - 2)] or ["0"]
    dims = [f"d{i}" for i in range(len(tensor.shape))]
    linear = f"({', '.join(dims)}) -> ({' + '.join(terms)}, {dims[-1]})"
    if kind in ("interleaved", "nd"):
        grid, sharding = (1, 1), "interleaved"
    else:
        channels = 12 if row["device"] == "wormhole" else 8
        grid = (1, channels) if space == "dram" else _shards(row, kind, rows, columns)
        sharding = f"{kind}_sharded"
    element = _ELEMENTS[tensor.dtype]
    element = f"!ttcore.tile<32x32, {element}>" if is_tiled else element
    shard = f"{up(rows, grid[0])}x{up(columns, grid[1])}x{element}"
    layout = (
        f"#ttnn.ttnn_layout<{linear}, <{grid[0]}x{grid[1]}>, "
        f"memref<{shard}, #ttnn.buffer_type<{space}>>, <{sharding}>>"
    )
    scalar = element if "bfp" in tensor.dtype else _ELEMENTS[tensor.dtype]
    return f"tensor<{'x'.join(map(str, tensor.shape))}x{scalar}, {layout}>"


def _fidelity(row: Row) -> str:
    fidelity = row["fidelity"].lower()
    return f"compute_config = #ttnn.device_compute_kernel_config<math_fidelity = {fidelity}>"


def _integers(values: Any) -> str:
    return f"[{', '.join(f'{value} : i32' for value in values)}]"


def _array(values: Any, bits: int = 32) -> str:
    return f"array<i{bits}: {', '.join(map(str, values))}>"


def _window(row: Row, x: Tensor, y: Tensor, integer: str) -> tuple[Tensor, Tensor, str]:
    """A row has the input with its halo, and no padding. This pads to the nearest result."""
    given = row["attrs"]
    keys = "input_hw", "window_hw", "stride_hw", "dilation_hw"
    axes = list(zip(*(given[key] for key in keys), strict=True))

    def pixels(padding: tuple[int, ...]) -> int:
        pairs = zip(axes, padding, strict=True)
        return math.prod((n + 2 * p - d * (k - 1) - 1) // s + 1 for (n, k, s, d), p in pairs)

    same = [d * (k - 1) // 2 for _, k, _, d in axes]
    paddings = [(down, across) for down in (0, same[0]) for across in (0, same[1])]
    padding = min(paddings, key=lambda each: abs(pixels(each) - y.shape[-2]))
    height, width = given["input_hw"]
    properties = (
        f"batch_size = 1 : {integer}, input_height = {height} : {integer}, "
        f"input_width = {width} : {integer}, kernel_size = {_array(given['window_hw'])}, "
        f"stride = {_array(given['stride_hw'])}, dilation = {_array(given['dilation_hw'])}, "
        f"padding = {_array(padding)}"
    )
    x = x._replace(shape=(1, 1, height * width, x.shape[-1]))
    return x, y._replace(shape=(1, 1, pixels(padding), y.shape[-1])), properties


def _collective(row: Row, x: Tensor, y: Tensor) -> Call:
    given = row["attrs"]
    (dim,) = (i for i, (a, b) in enumerate(zip(x.shape, y.shape, strict=True)) if a != b)
    properties = "cluster_axis = 1 : ui32"
    if "num_links" in given:
        properties += f", num_links = {given['num_links']} : ui32"
    if "topology" in given:
        properties += f", topology = #ttcore.topology<{given['topology']}>"
    if y.shape[dim] > x.shape[dim]:
        return Call("all_gather", [x], y, f"{properties}, all_gather_dim = {dim} : si32")
    summed = "reduce_type = #ttcore.reduce_type<sum>"
    return Call("reduce_scatter", [x], y, f"{properties}, scatter_dim = {dim} : si32, {summed}")


def call(row: Row) -> Call | None:
    """None for a step inside one of TTNN's ops, such as a halo, or for an op that tcomp lacks."""
    (x, *others), y = map(Tensor.of, row["inputs"]), Tensor.of(row["outputs"][-1])
    given = row["attrs"]
    match row["op"]:
        case "Matmul" | "MinimalMatmulOp":
            op = "linear" if others[1:] else "matmul"
            flags = "transpose_a = false, transpose_b = false"
            biases = [bias._replace(shape=y.shape[-1:]) for bias in others[1:]]
            return Call(op, [x, others[0], *biases], y, f"{flags}, {_fidelity(row)}")
        case "Conv2d" | "OptimizedConvNew":
            x, y, properties = _window(row, x, y, "i32")
            channels = x.shape[-1], y.shape[-1]
            weight = Tensor(
                (*channels[::-1], *given["window_hw"]), "bf16", "row_major", "dram_interleaved"
            )
            properties += (
                ", in_channels = {} : i32, out_channels = {} : i32".format(*channels)
                + f", groups = 1 : i32, {_fidelity(row)}, conv2d_config = "
                f"#ttnn.conv2d_config<weights_dtype = {_ELEMENTS[others[0].dtype]}>"
            )
            return Call("conv2d", [x, weight], y, properties)
        case "Pool2D":
            x, y, properties = _window(row, x, y, "si32")
            properties += f", channels = {x.shape[-1]} : si32, ceil_mode = false"
            return Call("max_pool2d", [x], y, properties)
        case "Unary":
            return Call(given["fn"], [x], y)
        case "Binary" | "BinaryNg":
            second = others[0] if others else x._replace(shape=(1,) * len(x.shape))
            if second.shape[-2] < x.shape[-2]:
                second = second._replace(shape=(*second.shape[:-2], 1, second.shape[-1]))
            return Call(_BINARY.get(given.get("fn"), "add"), [x, second], y)
        case "Ternary":
            return Call("where", [x, *others], y)
        case "Typecast":
            return Call("typecast", [x], y)
        case "LayerNorm":
            vectors = [each._replace(shape=x.shape[-1:]) for each in others]
            segments = _array([1, *[int(bool(vectors))] * 2])
            properties = f"epsilon = 1.0e-5 : f32, operandSegmentSizes = {segments}"
            return Call("layer_norm", [x, *vectors], y, properties)
        case "GroupNorm":
            properties = "num_groups = 16 : i64, epsilon = 1.0e-5 : f32, operandSegmentSizes = "
            return Call("group_norm", [x], y, properties + _array([1, 0, 0, 0]))
        case "Softmax":
            return Call("softmax", [x], y, "dimension = -1 : si32")
        case "FastReduceNC":
            return Call("sum", [x], y, f"dim_arg = {_integers([given['dim']])}, keep_dim = true")
        case "Reshape" if math.prod(x.shape) == math.prod(y.shape):
            return Call("reshape", [x], y, f"shape = {_integers(y.shape)}")
        case "Transpose" | "Permute":
            order = given.get("dims") or _TURNS[given["dim"]]
            y = y._replace(shape=tuple(x.shape[axis] for axis in order))
            return Call("permute", [x], y, f"permutation = {_array(order, 64)}")
        case "Slice":
            bounds = [0] * len(x.shape), y.shape, [1] * len(x.shape)
            properties = "begins = {}, ends = {}, step = {}".format(*map(_integers, bounds))
            return Call("slice_static", [x], y, properties)
        case "Concat":
            return Call("concat", [x, *others], y, f"dim = {given['dim']} : si32")
        case "Embeddings":
            indices = x._replace(shape=x.shape[-2:], layout="row_major")
            table = others[0]._replace(shape=others[0].shape[-2:])
            return Call("embedding", [indices, table], y._replace(shape=y.shape[1:]))
        case "Move" | "Copy":
            return Call("assign", [x], y)
        case "InterleavedToSharded" | "ShardedToInterleaved" | "Reshard":
            return Call("to_memory_config", [x], y._replace(shape=x.shape, dtype=x.dtype))
        case "Tilize" | "TilizeWithValPadding":
            return Call("to_layout", [x], y._replace(shape=x.shape))
        case "Untilize" | "UntilizeWithUnpadding":
            return Call("to_layout", [x._replace(shape=y.shape)], y)
        case _ if row["family"] == "ccl":
            return _collective(row, x, y)
    return None


def text(row: Row, call: Call) -> str:
    types, result = [_type(row, each) for each in call.operands], _type(row, call.result)
    names = [f"%x{i}" for i in range(len(types))]
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
    if call.op == "conv2d":
        names, types = [*names, "%device"], [*types, "!ttnn.device"]
    mesh = f'#ttcore.meshes<[<"mesh" = 1x{row["attrs"].get("ring_size", 1)}>]>'
    return f"""module attributes {{ttcore.meshes = {mesh}}} {{
  func.func @f({arguments}) -> {result} {{
    %device = "ttnn.get_device"() : () -> !ttnn.device
    %y = "ttnn.{call.op}"({", ".join(names)}) <{{{call.properties}}}>
      : ({", ".join(types)}) -> {result}
    return %y : {result}
  }}
}}
"""
