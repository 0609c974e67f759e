"""Call the library as tt-mlir's runtime would, on its mock device, with less and less L1 free.

This runs in the Python that has ttnn, and prints a line of JSON for each seed.
"""

import json
import os
import sys
from random import Random

import numpy as np
import ttnn
from l1_dump_cases import COLUMNS, ROWS, case, parts

L1_SMALL, STEP = 1 << 16, 2048
DTYPES = {"bf16": ttnn.bfloat16, "f32": ttnn.float32, "bfp_bf8": ttnn.bfloat8_b, "si32": ttnn.int32}
WORDS = DTYPES | {
    "hifi4": ttnn.MathFidelity.HiFi4,
    "height_sharded": ttnn.TensorMemoryLayout.HEIGHT_SHARDED,
    "width_sharded": ttnn.TensorMemoryLayout.WIDTH_SHARDED,
    "block_sharded": ttnn.TensorMemoryLayout.BLOCK_SHARDED,
    "l1_full": ttnn.Conv2dL1Full,
    "dram_width": ttnn.Conv2dDRAMSliceWidth,
    "dram_height": ttnn.Conv2dDRAMSliceHeight,
}
_MATMUL = "matmul_multi_core_reuse{}_program_config".format
CONFIGS = {
    _MATMUL(""): ttnn.MatmulMultiCoreReuseProgramConfig,
    _MATMUL("_multi_cast"): ttnn.MatmulMultiCoreReuseMultiCastProgramConfig,
    _MATMUL("_multi_cast_1d"): ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig,
    _MATMUL("_multi_cast_dram_sharded"): ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig,
    "sdpa_program_config": ttnn.SDPAProgramConfig,
    "device_compute_kernel_config": ttnn.WormholeComputeKernelConfig,
    "conv2d_config": ttnn.Conv2dConfig,
    "conv2d_slice_config": ttnn.Conv2dSliceConfig,
}
RENAMED = {
    **{"per_core_m": "per_core_M", "per_core_n": "per_core_N", "dimension": "dim"},
    **{"conv2d_config": "conv_config", "conv2d_slice_config": "slice_config"},
    "device_compute_kernel_config": "compute_kernel_config",
}


def memory_config(tensor):
    space, _, kind = tensor.memory.partition(" ")
    buffer = getattr(ttnn.BufferType, space.upper())
    if not kind:
        return ttnn.MemoryConfig(ttnn.TensorMemoryLayout.INTERLEAVED, buffer)
    if not tensor.shard:
        return ttnn.MemoryConfig(WORDS[f"{kind}_sharded"], buffer)
    rows, columns = tensor.grid
    grid = ttnn.CoreCoord(columns if kind == "block" else COLUMNS, ROWS)
    cores = ttnn.num_cores_to_corerangeset(rows * columns, grid, True)
    spec = ttnn.ShardSpec(cores, tensor.shard, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(WORDS[f"{kind}_sharded"], buffer, spec)


def allocate(tensor):
    dtype = DTYPES[tensor.dtype]
    layout = ttnn.TILE_LAYOUT if tensor.tiled else ttnn.ROW_MAJOR_LAYOUT
    if tensor.memory == "system_memory":
        return ttnn.Tensor(tensor=np.zeros(tensor.shape, "f"), data_type=dtype, layout=layout)
    shape = ttnn.Shape(list(tensor.shape))
    return ttnn.allocate_tensor_on_device(shape, dtype, layout, device, memory_config(tensor))


def keywords(op):
    given = {RENAMED.get(key, key): value for key, value in op.properties.items()}
    for name, written in op.configs.items():
        fields = {RENAMED.get(key, key): WORDS.get(value, value) for key, value in written.items()}
        if "multi_cast" in name:
            fields["fused_activation"] = None
        given[RENAMED.get(name, "program_config")] = CONFIGS[name](**fields)
    return given


def call(op):
    x, *others = (tensor and allocate(tensor) for tensor in op.operands)
    given, memory = keywords(op), memory_config(op.result)
    if "kernel_size" not in given or not memory.is_sharded():
        given["memory_config"] = memory
    match op.op:
        case "conv2d":
            given["compute_config"] = given.pop("compute_kernel_config", None)
            weights = dict(zip(("weight_tensor", "bias_tensor"), others, strict=True))
            return ttnn.conv2d(input_tensor=x, device=device, **weights, **given)
        case "max_pool2d" | "avg_pool2d":
            given["input_h"], given["input_w"] = given.pop("input_height"), given.pop("input_width")
            given["config_tensor_in_dram"] = given.pop("config_tensors_in_dram")
            if op.op == "avg_pool2d":
                del given["dilation"]
            return getattr(ttnn, op.op)(x, **given)
        case "scaled_dot_product_attention_decode":
            attend = ttnn.transformer.scaled_dot_product_attention_decode
            return attend(x, *others[:2], cur_pos_tensor=others[3], **given)
        case "linear":
            given["bias"] = others.pop()
        case "layer_norm" | "rms_norm":
            given["bias"], given["weight"] = others.pop(), others.pop()
    return getattr(ttnn, op.op)(x, *others, **given)


def attempt(op, held):
    """Where the result is or why there is none, while a tensor holds so much of each core."""
    shape, memory = ttnn.Shape([ROWS * COLUMNS, held // 2]), ttnn.L1_MEMORY_CONFIG
    _crowd = held and ttnn.allocate_tensor_on_device(
        shape, ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, device, memory
    )
    try:
        return placed(op.result, call(op))
    except RuntimeError as error:
        return " ".join(str(error).partition("backtrace")[0].split())


def placed(wanted, result):
    config, tiled = result.memory_config(), result.layout == ttnn.TILE_LAYOUT
    space = config.buffer_type.name.lower()
    if not config.is_sharded():
        return wanted._replace(memory=space, tiled=tiled)
    kind = config.memory_layout.name.lower().removesuffix("_sharded")
    shard = list(config.shard_spec.shape)
    *_, width = padded = result.padded_shape
    grid = [parts(int(np.prod(list(padded))) // width, shard[0]), parts(width, shard[1])]
    return wanted._replace(memory=f"{space} {kind}", grid=grid, shard=shard, tiled=tiled)


def trial(seed):
    """It finds the least L1 that the op runs in, and then tries from half of that to twice it."""
    (_, op), view = case(seed), ttnn.get_memory_view(device, ttnn.BufferType.L1)
    capacity = view.total_bytes_per_bank
    device.clear_program_cache()
    if isinstance(result := attempt(op, 0), str):
        graph = ttnn._ttnn.graph  # The public one needs torch.
        graph.begin_graph_capture(graph.RunMode.NO_DISPATCH)  # Here all things fit.
        planned = attempt(op, 0)
        graph.end_graph_capture()
        if isinstance(planned, str):
            return {"refusal": planned}
        return {"result": planned, "least": capacity + 1, "verdicts": [(capacity, False)]}
    tables = ttnn.get_memory_view(device, ttnn.BufferType.L1_SMALL).total_bytes_allocated_per_bank

    def runs(free):
        if tables:  # Those of other slices would pile up.
            device.clear_program_cache()
        return not isinstance(attempt(op, max(capacity - free, 0) // 64 * 64), str)

    low, least = 0, capacity
    while least - low > max(STEP, least // 50):
        middle = (low + least) // 2 if low else least // 3
        low, least = (low, middle) if runs(middle) else (middle, least)
    random = Random(seed)
    frees = [min(int(least * 2 ** random.uniform(-1, 1)), capacity) // 64 * 64 for _ in range(4)]
    verdicts = [(free, runs(free)) for free in frees]
    return {"result": result, "least": least, "verdicts": verdicts}


if __name__ == "__main__":
    device = ttnn.open_device(device_id=0, l1_small_size=L1_SMALL)
    for seed in map(int, sys.argv[1:]):
        print("\nverdict", json.dumps([seed, trial(seed)]), flush=True)
    os._exit(0)
