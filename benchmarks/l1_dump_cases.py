"""Seeded ops as tt-mlir's optimizer leaves them: sharded, in L1, or under a config."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

TILE = 32
ROWS, COLUMNS = 10, 11
"""A P150's cores."""


class Tensor(NamedTuple):
    shape: Sequence[int]
    dtype: str = "bf16"
    memory: str = "dram"
    """system_memory, dram, l1, or one of these two and a sharding: `l1 height`."""
    grid: Sequence[int] = (1, 1)
    shard: Sequence[int] = ()
    """The library works out a result's."""
    tiled: bool = True


class Case(NamedTuple):
    op: str
    operands: Sequence[Tensor | None]
    result: Tensor
    properties: dict[str, Any]
    configs: dict[str, dict[str, Any]]
    """The fields of each, by the name of its attribute."""


def parts(amount: int, size: int) -> int:
    return -(-amount // size)


def sharded(shape: Sequence[int], dtype: str, kind: str, cores: Sequence[int]) -> Tensor:
    """Over as many of the cores as whole tiles can fill."""
    extents = math.prod(shape[:-1]), shape[-1]
    shard = [TILE * parts(extent, TILE * n) for extent, n in zip(extents, cores, strict=True)]
    return Tensor(shape, dtype, f"l1 {kind}", list(map(parts, extents, shard)), shard)


def some_cores(random: Random, kind: str) -> tuple[int, int]:
    if kind == "block":
        return random.randint(2, ROWS), random.randint(2, COLUMNS)
    count = random.choice([8, 32, 64, random.randint(2, ROWS * COLUMNS)])
    return (count, 1) if kind == "height" else (1, count)


def divisor(random: Random, number: int) -> int:
    return random.choice([n for n in range(1, number + 1) if number % n == 0])


def precision(random: Random) -> dict[str, dict[str, Any]]:
    fields = {"math_fidelity": "hifi4", "fp32_dest_acc_en": random.random() < 0.7}
    if random.random() < 0.4:
        fields["packer_l1_acc"] = random.random() < 0.7
    return {"device_compute_kernel_config": fields} if random.random() < 0.7 else {}


def transposed(matrix: Tensor) -> Tensor:
    return matrix._replace(shape=[*matrix.shape[:-2], *matrix.shape[:-3:-1]])


def product(random: Random, a: Tensor, b: Tensor, memory: str, **configs: Any) -> Case:
    result = Tensor([*a.shape[:-1], b.shape[-1]], a.dtype, memory)
    configs |= precision(random)
    turned = {"transpose_a": random.random() < 0.1, "transpose_b": random.random() < 0.3}
    turned = {
        key: x and not each.shard for (key, x), each in zip(turned.items(), (a, b), strict=True)
    }
    a, b = (
        transposed(each) if x else each for x, each in zip(turned.values(), (a, b), strict=True)
    )
    if len(b.shape) == 2 and random.random() < 0.4:
        return Case(
            "linear", [a, b, Tensor([1, result.shape[-1]], a.dtype)], result, turned, configs
        )
    return Case("matmul", [a, b], result, turned, configs)


def factors(random: Random, kind: str) -> tuple[Tensor, Tensor, tuple[int, int], list[int]]:
    """A sharded operand, a weight, the cores, and the tiles of m, k and n that each core has."""
    cores, dtype = some_cores(random, kind), random.choice(["bf16", "bf16", "f32"])
    m, k, n = (random.choice([1, 2, 3, 4, 6, 8, 12]) for _ in range(3))
    a = sharded([TILE * m * cores[0], TILE * k * cores[1]], dtype, kind, cores)
    b = Tensor([a.shape[1], TILE * n * cores[1]], random.choice([dtype, dtype, "bfp_bf8"]))
    return a, b, cores, [m, k, n]


def multicast_matmul(random: Random) -> Case:
    kind = random.choice(["block", "height", "width"])
    a, b, cores, (m, k, n) = factors(random, kind)
    memory = random.choice(["dram", "l1", a.memory, a.memory])
    if random.random() < 0.5:
        a = Tensor(a.shape, a.dtype, random.choice(["dram", "l1"]))
    height = divisor(random, m)
    width = n if memory.endswith(kind) and height > 1 else divisor(random, n)
    fields = {
        "compute_with_storage_grid_size": cores[::-1] if kind == "block" else (COLUMNS, ROWS),
        **{"in0_block_w": divisor(random, k), "out_subblock_h": 1, "out_subblock_w": 1},
        **{"out_block_h": height, "out_block_w": width, "per_core_m": m, "per_core_n": n},
        "fuse_batch": True,
    }
    if kind == "block":
        name, fields["transpose_mcast"] = "multi_cast", False
    else:
        name, fields["mcast_in0"] = "multi_cast_1d", kind == "width"
    config = {f"matmul_multi_core_reuse_{name}_program_config": fields}
    return product(random, a, b, memory, **config)


def batched_matmul(random: Random) -> Case:
    batch, dtype = random.choice([4, 12, 48, 96]), random.choice(["bf16", "f32"])
    m, k, n = (random.choice([1, 2, 4, 7, 8]) for _ in range(3))
    a, b = (Tensor([batch, TILE * i, TILE * j], dtype) for i, j in ((m, k), (k, n)))
    if in_place := random.random() < 0.5:
        a = sharded(a.shape, dtype, "height", (batch, 1))
        b = random.choice([b, sharded(b.shape, dtype, "height", (batch, 1))])
    fields = {
        "compute_with_storage_grid_size": (COLUMNS, ROWS),
        **{"in0_block_w": k if in_place else divisor(random, k), "per_core_m": m, "per_core_n": n},
        **{"out_subblock_h": 1, "out_subblock_w": 1},
    }
    config = {"matmul_multi_core_reuse_program_config": fields}
    config = random.choice([config, {}]) if in_place else config
    return product(random, a, b, random.choice(["dram", a.memory]), **config)


def dram_sharded_matmul(random: Random) -> Case:
    cores, k, n = random.choice([8, 16, 32, 64]), random.choice([1, 2, 4, 8]), random.randint(1, 6)
    a = sharded([TILE, TILE * k * cores], "bf16", "width", (1, cores))
    b = sharded([a.shape[1], TILE * n * cores], random.choice(["bf16", "bfp_bf8"]), "width", (1, 8))
    fields = {"in0_block_w": divisor(random, k), "per_core_m": 1, "per_core_n": n}
    config = {"matmul_multi_core_reuse_multi_cast_dram_sharded_program_config": fields}
    return product(random, a, b._replace(memory="dram width"), a.memory, **config)


def sharded_matmul(random: Random) -> Case:
    a, b, *_ = factors(random, random.choice(["block", "height", "width"]))
    return product(random, a, b, random.choice(["dram", "l1", a.memory, a.memory]))


def interleaved_matmul(random: Random) -> Case:
    a, b, *_ = factors(random, random.choice(["block", "height", "width"]))
    memory = random.choice(["dram", "l1", "l1", a.memory])
    return product(random, Tensor(a.shape, a.dtype, random.choice(["dram", "l1"])), b, memory)


def images(random: Random, place: str, dtype: str, kernel: int) -> tuple[Tensor, int, dict]:
    """They are flattened. The pixels of the result come next, and then the op's properties."""
    kind = random.choice(["height", "height", "block", "block", "width"])
    side, channels = {
        "height": (random.randint(28, 160), random.choice([3, 16, 32, 64, 128])),
        "block": (random.randint(14, 64), random.choice([128, 256, 320, 512])),
        "width": (random.randint(7, 16), random.choice([512, 1024])),
    }[kind]
    batch, width = random.choice([1, 1, 2, 8 if side < 64 else 1]), side + random.choice([0, 0, 9])
    stride, padding = random.choice([1, 1, 2]), random.choice([kernel // 2, (kernel - 1) // 2, 0])
    shape = [1, 1, batch * side * width, channels]
    x = Tensor(shape, dtype, place, tiled=random.random() < 0.6)
    if place == "sharded":
        cores = {"height": (random.randint(48, 110), 1), "width": (1, 16)}
        x = sharded(shape, dtype, kind, cores.get(kind, (random.randint(6, ROWS), 8)))
    down, across = ((size + 2 * padding - kernel) // stride + 1 for size in (side, width))
    properties = {
        **{"batch_size": batch, "input_height": side, "input_width": width, "dilation": [1, 1]},
        **{"kernel_size": [kernel] * 2, "stride": [stride] * 2, "padding": [padding] * 2},
    }
    return x, batch * down * across, properties


def convolution(random: Random, place: str, slicing: str | None) -> Case:
    dtype, kernel = random.choice(["bf16", "bf16", "bf16", "f32"]), random.choice([1, 3, 3, 3, 5])
    x, pixels, properties = images(random, place, dtype, kernel)
    inputs, outputs = x.shape[-1], random.choice([32, 64, 128, 256, 512])
    weight = Tensor([outputs, inputs, kernel, kernel], dtype, "system_memory", tiled=False)
    bias = weight._replace(shape=[1, 1, 1, outputs]) if random.random() < 0.5 else None
    fields = {
        "weights_dtype": random.choice([dtype, dtype, "bfp_bf8"]),
        "deallocate_activation": place != "dram" and random.random() < 0.4,
        "act_block_h_override": random.choice([0, 0, 32, 64, 192, 1024]),
        "enable_act_double_buffer": random.random() < 0.25,
        "enable_weights_double_buffer": random.random() < 0.25,
        "enable_kernel_stride_folding": False,
        "config_tensors_in_dram": random.random() < 0.5,
    }
    if place != "sharded" and random.random() < 0.25:
        fields["shard_layout"] = "block_sharded" if inputs > 128 else "height_sharded"
    configs = {"conv2d_config": fields, **precision(random)}
    if slicing:
        configs["conv2d_slice_config"] = {"slice_type": slicing, "num_slices": 0}
    properties |= {"in_channels": inputs, "out_channels": outputs, "groups": 1}
    result = Tensor([1, 1, pixels, outputs], dtype, random.choice(["dram", x.memory, x.memory]))
    return Case("conv2d", [x, weight, bias], result, properties, configs)


def sharded_convolution(random: Random) -> Case:
    return convolution(random, "sharded", random.choice(["l1_full", None]))


def whole_convolution(random: Random) -> Case:
    return convolution(random, random.choice(["dram", "dram", "l1"]), "l1_full")


def sliced_convolution(random: Random) -> Case:
    return convolution(random, "dram", random.choice(["dram_width", "dram_height", None, None]))


def pooling(random: Random, place: str) -> Case:
    x, pixels, properties = images(random, place, "bf16", random.choice([2, 3, 3, 5, 7]))
    properties |= {"channels": x.shape[-1], "ceil_mode": False}
    properties |= {"config_tensors_in_dram": random.random() < 0.5}
    memory = random.choice(["dram", x.memory])
    result = Tensor([1, 1, pixels, x.shape[-1]], "bf16", memory, tiled=False)
    return Case(random.choice(["max_pool2d", "avg_pool2d"]), [x], result, properties, {})


def pooling_in_l1(random: Random) -> Case:
    return pooling(random, random.choice(["sharded", "sharded", "l1"]))


def sliced_pooling(random: Random) -> Case:
    return pooling(random, "dram")


def decode(random: Random) -> Case:
    users, key_heads = random.choice([1, 2, 8]), random.choice([1, 2, 4])
    width, length = random.choice([64, 128, 256]), random.choice([512, 1024, 4096])
    query = Tensor([1, users, key_heads * random.choice([1, 4, 8]), width])
    keys = Tensor([users, key_heads, length, width], random.choice(["bf16", "bfp_bf8"]))
    fields = {
        "compute_with_storage_grid_size": random.choice([(8, 4), (8, 8), (COLUMNS, ROWS)]),
        **{"q_chunk_size": 0, "k_chunk_size": random.choice([0, 32, 128, 256, 512])},
    }
    if random.random() < 0.5:
        fields["max_cores_per_head_batch"] = random.choice([4, 16, 32])
    operands = [query, keys, keys, None, Tensor([users], "si32", tiled=False), None]
    config = {"sdpa_program_config": fields}
    return Case("scaled_dot_product_attention_decode", operands, query, {"is_causal": True}, config)


def normalization(random: Random) -> Case:
    op = random.choice(["softmax", "layer_norm", "rms_norm"])
    kind = random.choice(["block", "width"] + ["height"] * 2 * (op == "softmax"))
    x, *_ = factors(random, kind)
    if op == "softmax":
        return Case(op, [x], x, {"dimension": 1}, precision(random))
    weight, bias = (Tensor(x.shape[1:], x.dtype) if random.random() < 0.7 else None for _ in "wb")
    return Case(op, [x, weight, bias], x, {}, precision(random) if op == "rms_norm" else {})


FAMILIES: Sequence[Callable[[Random], Case]] = (
    *(multicast_matmul, batched_matmul, dram_sharded_matmul, sharded_matmul, interleaved_matmul),
    *(sharded_convolution, whole_convolution, sliced_convolution),
    *(pooling_in_l1, sliced_pooling, decode, normalization),
)


def case(seed: int) -> tuple[str, Case]:
    """The families take turns."""
    family = FAMILIES[seed % len(FAMILIES)]
    return family.__name__, family(Random(seed))
