"""Sharded and configured ops, against what ttnn 0.81.1 took on its mock P150."""

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.layout.placement import ON_HOST, Layout, Placement, Sharding, Shards, Space
from tcomp.targets.tenstorrent import DEVICES, IN_DRAM
from tcomp.targets.ttnn.l1 import TABLES, Launch, kernel_bytes
from tests.harness import refusal
from tests.runtime.ttnn_text import program, tensor

P150, TILE = DEVICES["p150"], 2048
F32_SUMS = {"fp32_dest_acc_en": True, "packer_l1_acc": False}


def bf16(*shape, on=None, shard=None, placement=IN_DRAM):
    """`on` is a grid of shards in L1, and `shard` the tiles of each."""
    if on:
        kind = Sharding.HEIGHT if on[1] == 1 else Sharding.WIDTH if on[0] == 1 else Sharding.BLOCK
        shards = Shards(kind, on, tuple(32 * size for size in shard))
        placement = Placement(Space.L1, Layout.TILE, shards)
    return TensorSpec(shape, DType.BF16), placement


def launch(operands, result, config, crowd=0, **attributes):
    in_l1 = [each for each in (*operands, result) if each and each[1].space is Space.L1]
    held = crowd + sum(P150.bank_bytes(*each) for each in in_l1)
    return Launch(P150, operands, [result], attributes, config, held)


def blocks(depth, share, block=None):
    fields = {"in0_block_w": depth, "per_core_m": share[0], "per_core_n": share[1]}
    return fields | ({"out_block_h": block[0], "out_block_w": block[1]} if block else {})


def images(batch, height, width, kernel, stride, padding, **others):
    sizes = {"batch_size": batch, "input_height": height, "input_width": width}
    moves = {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": 1}
    return sizes | {name: (size, size) for name, size in moves.items()} | others


def convolution(x, outputs, config, window, crowd=0):
    (*_, channels), kernel = x[0].shape, window["kernel_size"]
    weight = bf16(outputs, channels, *kernel, placement=ON_HOST)
    sizes = {"in_channels": channels, "out_channels": outputs, "groups": 1}
    return launch([x, weight], bf16(1, 1, 1, outputs), config, crowd, **window, **sizes)


BY_BLOCK = bf16(1536, 3072, on=(4, 8), shard=(12, 12))
BY_HEIGHT = bf16(14016, 384, on=(73, 1), shard=(6, 12))
BY_WIDTH = bf16(128, 6144, on=(1, 32), shard=(4, 6))
IN_BANKS = Placement(Space.DRAM, Layout.TILE, Shards(Sharding.WIDTH, (1, 8), (4096, 512)))
MEASURED = {
    "blocks, with a bias": (
        93,
        "linear",
        launch(
            [BY_BLOCK, bf16(3072, 1536), bf16(1, 1536)],
            bf16(1536, 1536),
            blocks(4, (12, 6), (6, 3)),
        ),
    ),
    "a shard that is copied": (
        88,
        "matmul",
        launch([BY_HEIGHT, bf16(384, 192)], bf16(14016, 192), blocks(1, (6, 6), (6, 2))),
    ),
    "batches": (
        116,
        "matmul",
        launch([bf16(12, 128, 128), bf16(12, 128, 224)], bf16(12, 128, 224), blocks(4, (4, 7))),
    ),
    "weights that are sharded in DRAM": (
        66,
        "matmul",
        launch(
            [bf16(32, 4096, on=(1, 64), shard=(1, 2)), bf16(4096, 4096, placement=IN_BANKS)],
            bf16(32, 4096, on=(1, 64), shard=(1, 2)),
            blocks(1, (1, 2)),
        ),
    ),
    "shards and no program config": (
        128,
        "matmul",
        launch([BY_WIDTH, bf16(6144, 4096)], bf16(128, 4096, on=(1, 32), shard=(4, 4)), F32_SUMS),
    ),
    "a halo and blocks of five tiles": (
        341,
        "conv2d",
        convolution(
            bf16(1, 1, 21632, 320, on=(8, 5), shard=(85, 2)),
            128,
            {"act_block_h_override": 192},
            images(8, 52, 52, 3, 1, 1),
        ),
    ),
    "l1_full and double buffers": (
        339,
        "conv2d",
        convolution(
            bf16(1, 1, 6952, 32),
            256,
            {"slice_type": "l1_full", "act_block_h_override": 1024, "enable_act_double_buffer": 1},
            images(1, 79, 88, 3, 1, 0),
        ),
    ),
    "a pool's halo": (
        76,
        "avg_pool2d",
        launch(
            [bf16(1, 1, 324, 1024, on=(1, 16), shard=(11, 2))],
            bf16(1, 1, 324, 1024, placement=Placement(Space.DRAM, Layout.ROW_MAJOR)),
            {},
            **images(2, 9, 18, 7, 1, 3, channels=1024),
        ),
    ),
    "chunks of keys": (
        192,
        "scaled_dot_product_attention_decode",
        launch(
            [bf16(1, 8, 32, 64), bf16(8, 4, 1024, 64), bf16(8, 4, 1024, 64)],
            bf16(1, 8, 32, 64),
            {"rows": 8, "columns": 8, "k_chunk_size": 512},
        ),
    ),
    "a norm's partial sums": (270, "layer_norm", launch([BY_WIDTH], BY_WIDTH, {})),
}


@pytest.mark.parametrize(("tiles", "op", "call"), MEASURED.values(), ids=MEASURED)
def test_buffers_are_as_measured(tiles, op, call):
    assert tiles <= kernel_bytes(f"ttnn.{op}", call) / TILE <= 1.05 * tiles


def test_a_softmax_that_sums_in_bf16_works_in_blocks_of_eight():
    _, placement = bf16(on=(8, 10), shard=(4, 1))
    x = TensorSpec((1024, 320), DType.F32), placement
    call = launch([x], x, {"fp32_dest_acc_en": False})
    assert 86 <= kernel_bytes("ttnn.softmax", call) / TILE <= 1.15 * 86


def test_l1_full_forbids_slicing():
    def need(**config):
        config["config_tensors_in_dram"] = True
        call = convolution(bf16(1, 1, 401408, 3), 64, config, images(8, 224, 224, 7, 2, 3))
        return kernel_bytes("ttnn.conv2d", call._replace(config=config | F32_SUMS))

    assert need() < P150.l1_capacity < 1_410_688 <= need(slice_type="l1_full")


def test_a_crowded_convolution_may_need_more_than_its_thinnest_slice():
    """With 472,256 bytes free, the mock expects room for the whole, and has none."""
    config = {"act_block_h_override": 1024, "enable_act_double_buffer": True}
    crowd, window = P150.l1_capacity - 472_256, images(1, 40, 40, 3, 1, 0)
    call = convolution(bf16(1, 1, 1600, 3), 128, config, window, crowd)
    assert kernel_bytes("ttnn.conv2d", call) > 472_256


def test_tables_are_in_l1_small_unless_the_config_says_dram():
    def tables(config):
        x = bf16(1, 1, 21632, 320, on=(8, 5), shard=(85, 2))
        return TABLES["ttnn.conv2d"](convolution(x, 128, config, images(8, 52, 52, 3, 1, 1)))

    assert tables(None) == tables({"config_tensors_in_dram": True}) == 0
    assert 1632 <= tables({}) <= 2 * 1632


def squared(depth):
    """A matrix of 8x8 tiles of f32, times itself on one core."""
    x = tensor(256, 256)
    config = (
        "#ttnn.matmul_multi_core_reuse_multi_cast_program_config<compute_with_storage_grid_size = "
        f"#ttnn.core_coord<1, 1>, in0_block_w = {depth}, out_subblock_h = 1, out_subblock_w = 1, "
        "out_block_h = 8, out_block_w = 8, per_core_m = 8, per_core_n = 8>"
    )
    properties = f"<{{matmul_program_config = {config}}}>" if depth else ""
    return program(x, f'%0 = "ttnn.matmul"(%a, %a) {properties} : ({x}, {x}) -> {x}')


def test_a_config_reaches_a_saved_binary_and_changes_no_value_and_no_text(tmp_path):
    tcomp.compile(squared(2), target="p150").save(path := tmp_path / "squared.tcb")
    binary, x = tcomp.load(path), np.eye(256, dtype=np.float32) * 3
    assert binary.summary()["programs"][0]["peak_bytes"]["l1"] == (32 + 32 + 64) * 4096
    for device in ("numpy", "native"):
        np.testing.assert_array_equal(binary.to(device).run(x)[0], x @ x)
    assert str(squared(2)) == str(squared(None))


def test_a_count_in_a_config_must_be_one():
    assert "in0_block_w must be a count, true or false, not -2" in refusal(squared, -2)
