"""Seeded programs of one op each, whose sizes are near what a Tenstorrent core's L1 can take."""

import math
from collections.abc import Callable, Sequence
from random import Random

Shape = Sequence[int]
Family = Callable[[Random], str]
L1 = 1_400_000
SIZES = {"bf16": 2, "f32": 4, "i32": 4}


def tensor(shape: Shape, dtype: str) -> str:
    return f"tensor<{'x'.join(map(str, [*shape, dtype]))}>"


def program(op: str, operands: Sequence[str], results: Sequence[str], properties: str = "") -> str:
    names = [f"%a{i}" for i in range(len(operands))]
    arguments = ", ".join(map("{}: {}".format, names, operands))
    values, types = ", ".join(f"%r{i}" for i in range(len(results))), ", ".join(results)
    call = f'"ttir.{op}"({", ".join(names)}) <{{{properties}}}> : ({", ".join(operands)})'
    return (
        f"func.func @main({arguments}) -> ({types}) {{\n"
        f"  {values} = {call} -> ({types})\n  return {values} : {types}\n}}\n"
    )


def array(values: Sequence[int], dtype: str = "i32") -> str:
    return f"array<{dtype}: {', '.join(map(str, values))}>"


def listed(values: Sequence[int]) -> str:
    return f"[{', '.join(f'{value} : i32' for value in values)}]"


def near(random: Random, size: float) -> int:
    """From half of it to twice it, and as often as not in whole tiles."""
    drawn = max(int(size * 2 ** random.uniform(-1, 1)), 1)
    return -(-drawn // 32) * 32 if random.random() < 0.5 else drawn


def wide(random: Random, rows: float) -> tuple[list[int], str]:
    """A shape and a type, of whose rows about so many fill a core."""
    dtype = random.choice(["bf16", "f32", "f32", "i32"])
    leading = random.choice([[], [1], [1], [3], [32], [2, 5], [1, 2, 3], [2, 1, 1, 2]])
    return [*leading, near(random, L1 / rows / SIZES[dtype])], dtype


def pad(random: Random) -> str:
    shape, dtype = wide(random, 3)
    sides = [random.choice([0, 0, 1, 2]) for _ in range(2 * len(shape) - 2)]
    sides += random.choice([[0, 32], [200, 200], [3, 0], [0, 0 if any(sides) else 5]])
    result = [size + sum(sides[2 * i : 2 * i + 2]) for i, size in enumerate(shape)]
    properties = f"padding = {array(sides)}, value = 0.0 : f32"
    return program("pad", [tensor(shape, dtype)], [tensor(result, dtype)], properties)


def slice_static(random: Random) -> str:
    shape, dtype = wide(random, 2)
    ranges = [range(random.randrange(n), n, random.choice([1, 1, 2])) for n in shape[:-1]]
    ranges.append(range(random.choice([0, 1, 64]), shape[-1] - 1, random.choice([1, 1, 2, 3])))
    begins, ends, steps = zip(*((r.start, r.stop, r.step) for r in ranges), strict=True)
    properties = f"begins = {listed(begins)}, ends = {listed(ends)}, step = {listed(steps)}"
    result = tensor(list(map(len, ranges)), dtype)
    return program("slice_static", [tensor(shape, dtype)], [result], properties)


def repeat(random: Random) -> str:
    shape, dtype = wide(random, random.choice([2, 4, 8]))
    counts = [random.choice([1, 1, 2]) for _ in shape[:-1]]
    counts.append(random.choice([1 + (max(counts, default=1) == 1), 2, 4]))
    result = tensor([size * count for size, count in zip(shape, counts, strict=True)], dtype)
    properties = f"repeat_dimensions = {array(counts, 'i64')}"
    return program("repeat", [tensor(shape, dtype)], [result], properties)


def turned(random: Random, shape: list[int]) -> list[int]:
    """Now and then, the long axis is the height."""
    return [*shape[:-2], *shape[:-3:-1]] if random.random() < 0.25 else shape


def repeat_interleave(random: Random) -> str:
    shape, dtype = wide(random, 1.5)
    shape = turned(random, shape)
    axis = random.randrange(len(shape))
    result = [size * (2 if i == axis else 1) for i, size in enumerate(shape)]
    properties = f"repeats = 2 : ui32, dim = {axis} : si32"
    return program("repeat_interleave", [tensor(shape, dtype)], [tensor(result, dtype)], properties)


def concat(random: Random) -> str:
    shape, dtype = wide(random, random.choice([1, 2]))
    shape = turned(random, shape)
    axis = random.choice([len(shape) - 1, random.randrange(len(shape))])
    extra = random.choice([0, 0, 1, 16])
    other, result = (
        [*shape[:axis], n, *shape[axis + 1 :]]
        for n in (shape[axis] + extra, 2 * shape[axis] + extra)
    )
    operands = [tensor(shape, dtype), tensor(other, dtype)]
    return program("concat", operands, [tensor(result, dtype)], f"dim = {axis} : si32")


def reshape(random: Random) -> str:
    (*_, width), dtype = wide(random, 3)
    factor = random.choice([2, 3, 8, 32])
    shapes = [
        [factor, width],
        random.choice([[width, factor], [factor * width], [1, factor * width]]),
    ]
    random.shuffle(shapes)
    source, result = (tensor(shape, dtype) for shape in shapes)
    return program("reshape", [source], [result], f"shape = {listed(shapes[1])}")


def permute(random: Random) -> str:
    (*_, width), dtype = wide(random, 2)
    shape, order = [2, 3, width], random.choice([[1, 0, 2], [1, 0, 2], [0, 2, 1], [2, 0, 1]])
    result = tensor([shape[axis] for axis in order], dtype)
    return program(
        "permute", [tensor(shape, dtype)], [result], f"permutation = {array(order, 'i64')}"
    )


def add(random: Random) -> str:
    shape, dtype = wide(random, 2)
    other = random.choice([shape, [*shape[:-1], 1], [1] * (len(shape) - 1) + shape[-1:]])
    return program("add", [tensor(shape, dtype), tensor(other, dtype)], [tensor(shape, dtype)])


def reduction(random: Random) -> str:
    (*_, width), dtype = wide(random, 2)
    shape = random.choice([[3, 2, width], [width, 3], [2, width, 2], [5, width]])
    axis = random.randrange(len(shape))
    result = tensor([*shape[:axis], *shape[axis + 1 :]], dtype)
    properties = f"dim_arg = {listed([axis])}, keep_dim = false"
    return program("sum", [tensor(shape, dtype)], [result], properties)


def argmax(random: Random) -> str:
    dtype, count = random.choice(["bf16", "f32"]), random.choice([2, 10, 64, 1000, 8000])
    if random.random() < 0.3:
        shape, axis = [min(count, 10), near(random, L1 / 4)], 0
    else:
        shape, axis = [near(random, L1 / 8 / min(count / 16 + 1, 110)), count], 1
    properties = f"dim_arg = {listed([axis])}, keep_dim = false"
    return program("argmax", [tensor(shape, dtype)], [tensor([shape[1 - axis]], "i32")], properties)


def ranking(random: Random) -> str:
    width = near(random, random.choice([2048, 16384, 65536]))
    source = tensor([random.choice([1, 40]), width], "bf16")
    if random.random() < 0.25:
        results = [source, source.replace("bf16", "i32")]
        return program("sort", [source], results, "dim = 1 : si32, stable = true")
    k = min(near(random, 3000), width)
    kept = source.replace(f"x{width}x", f"x{k}x")
    properties = f"k = {k} : i32, dim = 1 : i32, largest = true, sorted = true"
    return program("topk", [source], [kept, kept.replace("bf16", "i32")], properties)


def indexing(random: Random) -> str:
    kind = random.choice(["embedding", "gather", "scatter"])
    if kind == "embedding":
        count, width = random.choice([5, 32, 64]), near(random, random.choice([11000, 500000]))
        operands = [tensor([1, count], "i32"), tensor([16, width], "bf16")]
        return program(kind, operands, [tensor([1, count, width], "bf16")])
    (*_, width), dtype = wide(random, 4)
    shape, axis = [3, width], random.randrange(2)
    data, index = tensor(shape, dtype), tensor(shape, "i32")
    if kind == "gather":
        return program(kind, [data, index], [data], f"dim = {axis} : i32")
    properties = f"dim = {axis} : i32, scatter_reduce_type = #ttcore.reduce_type<invalid>"
    return program(kind, [data, index, data], [data], properties)


def normalization(random: Random) -> str:
    dtype, width = random.choice(["bf16", "f32"]), near(random, random.choice([3000, 6000]))
    x, vector = tensor([40, width], dtype), tensor([width], dtype)
    if random.random() < 0.5:
        return program("softmax", [x], [x], "dimension = 1 : si32")
    properties = (
        f"normalized_shape = {array([width], 'i64')}, operandSegmentSizes = {array([1] * 3)}"
    )
    return program(random.choice(["layer_norm", "rms_norm"]), [x, vector, vector], [x], properties)


def matmul(random: Random) -> str:
    dtype, batch = random.choice(["bf16", "f32"]), random.choice([[], [], [4]])
    sizes = random.choice([(4096, 1024, 4096), (32, 1024, 150000), (150000, 256, 64)])
    m, k, n = (near(random, size) for size in sizes)
    operands = [tensor([*batch, m, k], dtype), tensor([*batch, k, n], dtype)]
    return program("matmul", operands, [tensor([*batch, m, n], dtype)])


def attention(random: Random) -> str:
    if random.random() < 0.3:
        x = tensor([1, 2, random.choice([64, 1024]), near(random, 2200)], "bf16")
        properties = f"is_causal = true, operandSegmentSizes = {array([1, 1, 1, 0, 0])}"
        return program("scaled_dot_product_attention", [x] * 3, [x], properties)
    users, key_heads = random.choice([1, 1, 2, 8, 32]), random.choice([1, 2, 4, 8])
    width, length = random.choice([128, 256, 256, 512]), random.choice([128, 768, 1024, 4096])
    query = tensor([1, users, key_heads * random.choice([1, 4, 16]), width], "bf16")
    keys = tensor([users, key_heads, length, width], "bf16")
    properties = f"is_causal = true, operandSegmentSizes = {array([1, 1, 1, 0, 1, 0])}"
    operands = [query, keys, keys, tensor([users], "i32")]
    return program("scaled_dot_product_attention_decode", operands, [query], properties)


def convolution(random: Random) -> str:
    dtype, stride, dilation, groups = random.choice(["bf16", "f32"]), 1, 1, 1
    match random.choice(["image", "deep", "dilated", "line", "batch"]):
        case "image":
            image = [1, near(random, 400), near(random, 400), random.choice([3, 32, 128])]
            kernel, outputs, stride = [random.choice([3, 7])] * 2, 64, random.choice([1, 2])
        case "deep":
            image = [1, near(random, 24), near(random, 24), near(random, 1280)]
            kernel, outputs = [random.choice([3, 5])] * 2, near(random, 640)
        case "dilated":
            image = [1, 64, 64, near(random, 1024)]
            kernel, outputs, dilation = [3, 3], 256, random.choice([12, 24, 36])
        case "line":
            groups = random.choice([1, 16, 768])
            image = [1, 1, near(random, 1000), 768]
            kernel, outputs = [1, random.choice([3, 31, 63, 127])], 768
        case _:
            image = [near(random, 200), random.choice([2, 7, 14]), random.choice([2, 7, 14]), 256]
            kernel, outputs = [3, 3], near(random, 512)
    padding = [dilation * (size // 2) for size in kernel]
    result = [image[0], *((size - 1) // stride + 1 for size in image[1:3]), outputs]
    operands = [tensor(image, dtype), tensor([outputs, image[3] // groups, *kernel], dtype)]
    properties = (
        f"stride = {stride} : i32, padding = {array(padding)}, dilation = {dilation} : i32, "
        f"groups = {groups} : i32"
    )
    return program("conv2d", operands, [tensor(result, dtype)], properties)


def transposed_convolution(random: Random) -> str:
    dtype, stride = random.choice(["bf16", "f32"]), random.choice([2, 2, 4])
    channels, outputs = near(random, 512), near(random, 256)
    height, width = near(random, 64 / stride), near(random, 128 / stride)
    weight = tensor([channels, outputs, 2 * stride, 2 * stride], dtype)
    properties = (
        f"stride = {stride} : i32, padding = {stride // 2} : i32, output_padding = 0 : i32, "
        "dilation = 1 : i32, groups = 1 : i32"
    )
    result = tensor([1, height * stride, width * stride, outputs], dtype)
    operands = [tensor([1, height, width, channels], dtype), weight]
    return program("conv_transpose2d", operands, [result], properties)


def pooling(random: Random) -> str:
    kind = random.choice(["max_pool2d", "avg_pool2d", "max_pool2d_with_indices"])
    kernel = random.choice([2, 3] if kind.endswith("indices") else [2, 3, 32, 64])
    stride, batch = min(kernel, random.choice([2, 64])), random.choice([1, 1, 4])
    channels = random.choice([16, 64, 256] if kernel < 32 else [256, 1024, 2048])
    side = math.sqrt(30e6 / channels / batch) if kernel < 32 else 2 * kernel
    height, width = (max(near(random, side), kernel) for _ in range(2))
    result = [batch, (height - kernel) // stride + 1, (width - kernel) // stride + 1, channels]
    results = [tensor(result, "bf16"), tensor(result, "i32")][: 1 + kind.endswith("indices")]
    properties = (
        f"kernel = {array([kernel] * 2)}, stride = {array([stride] * 2)}, "
        f"dilation = {array([1, 1])}, padding = {array([0] * 4)}, ceil_mode = false"
    )
    return program(kind, [tensor([batch, height, width, channels], "bf16")], results, properties)


def upsample(random: Random) -> str:
    scale, channels = random.choice([2, 2, 3, 4]), random.choice([32, 64, 256, 512])
    batch, mode = random.choice([1, 1, 3]), random.choice(["bilinear"] * 5 + ["nearest"])
    side = math.sqrt(L1 * 110 / 2 / channels / batch / (scale**2 + 2))
    height, width = near(random, side), near(random, side)
    source, result = (tensor([batch, height * n, width * n, channels], "bf16") for n in (1, scale))
    properties = f'scale_factor = {scale} : si32, mode = "{mode}"'
    return program("upsample2d", [source], [result], properties)


def crowded(random: Random) -> str:
    """TTNN that keeps a shard in L1 while an op on DRAM runs."""

    def laid_out(rows: int, columns: int, space: str, how: str) -> str:
        tiles = f"{rows}x{columns}x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<{space}>"
        layout = f"#ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<{tiles}>, <{how}>>"
        return f"tensor<{32 * rows}x{32 * columns}xf32, {layout}>"

    op, across = random.choice(["softmax", "exp"]), random.randrange(4, 200)
    held = random.randrange(1, 340) if op == "softmax" else random.randrange(200, 380)
    x, y = (laid_out(1, columns, "dram", "interleaved") for columns in (held, across))
    shard = laid_out(1, held, "l1", "height_sharded")
    properties = "<{dimension = 1 : si32}>" * (op == "softmax")
    return f"""func.func @main(%x: {x}, %y: {y}) -> ({x}, {y}) {{
  %0 = "ttnn.to_memory_config"(%x) : ({x}) -> {shard}
  %1 = "ttnn.{op}"(%y) {properties} : ({y}) -> {y}
  %2 = "ttnn.to_memory_config"(%0) : ({shard}) -> {x}
  "ttnn.deallocate"(%0) <{{force = false}}> : ({shard}) -> ()
  return %2, %1 : {x}, {y}
}}
"""


FAMILIES: Sequence[Family] = (
    *(pad, slice_static, repeat, repeat_interleave, concat, reshape, permute, add, reduction),
    *(argmax, ranking, indexing, normalization, matmul, attention),
    *(convolution, transposed_convolution, pooling, upsample, crowded),
)


def case(seed: int) -> tuple[str, str]:
    """A name and a source. The families take turns."""
    family = FAMILIES[seed % len(FAMILIES)]
    return f"{family.__name__}_{seed}", family(Random(seed))
