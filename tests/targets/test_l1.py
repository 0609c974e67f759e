"""What kernels take of L1, against what ttnn 0.81.1 reported on its mock P150."""

import pytest

import tcomp
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.layout.placement import ON_HOST, Layout, Placement, Space
from tcomp.targets.tenstorrent import DEVICES, IN_DRAM
from tcomp.targets.ttnn.l1 import Launch, kernel_bytes
from tests.harness import cli, function, refusal
from tests.runtime.ttnn_text import free, program, tensor, unary

P150, IN_ROWS = DEVICES["p150"], Placement(Space.DRAM, Layout.ROW_MAJOR)


def typed(text):
    """`4x8xf32` is in tiles, and `rows 4x8xf32` in row major."""
    *sizes, dtype = text.removeprefix("rows ").split("x")
    spec = TensorSpec(tuple(map(int, sizes)), DType(dtype))
    return spec, IN_ROWS if text.startswith("rows") else IN_DRAM


def need(op, operands, result, **attributes):
    launch = Launch(P150, list(map(typed, operands.split(", "))), [typed(result)], attributes)
    return kernel_bytes(f"ttnn.{op}", launch)


def window(side, kernel, stride=1, dilation=1, padding=0, **others):
    sizes = {"batch_size": 1, "input_height": side, "input_width": side}
    moves = {"kernel_size": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    return sizes | {name: (size, size) for name, size in moves.items()} | others


def convolution(side, inputs, outputs, dtype, kernel, **moves):
    attributes = window(side, kernel, in_channels=inputs, out_channels=outputs, groups=1, **moves)
    return need("conv2d", f"rows 1x1x{side**2}x{inputs}x{dtype}", f"1x{dtype}", **attributes)


ROW, HEADS = "rows 1x100001xf32", "1x2x1024x512xbf16"
ALL = {"begins": (0, 0), "step": (1, 1)}


@pytest.mark.parametrize(
    ("measured", "op", "operands", "result", "attributes"),
    [
        (24_576, "add", "40x96xf32, 40x96xf32", "40x96xf32", {}),
        (32_768, "add", "40x96xf32, 40x1xf32", "40x96xf32", {}),
        (12_288, "typecast", "99x99xf32", "99x99xbf16", {}),
        (960_320, "pad", "rows 1x40003xf32", "rows 1x40009xf32", {"padding": (0, 0, 3, 3)}),
        (3_840_000, "slice_static", "1x480000xf32", "1x240000xf32", ALL | {"step": (1, 2)}),
        (3_200_336, "repeat", ROW, "rows 1x400004xf32", {}),
        (4_000_064, "concat", "1x1000003xf32, 1x1000003xf32", "2x1000003xf32", {"dim": 0}),
        (2_400_464, "reshape", "rows 40x300003xf32", "rows 300003x40xf32", {}),
        (
            800_000,
            "permute",
            "rows 5x6x100000xf32",
            "rows 6x5x100000xf32",
            {"permutation": (1, 0, 2)},
        ),
        (1_048_704, "embedding", "rows 1x32xui32, rows 50x8192xbf16", "1x32x8192xbf16", {}),
        (753_664, "update_cache", "2x8x128x256xbf16, 1x8x2x256xbf16", "2x8x128x256xbf16", {}),
        (1_245_184, "update_cache", "1x8x128x256xf32, 1x8x1x256xf32", "1x8x128x256xf32", {}),
        (884_000, "argmax", "rows 1000x30000xf32", "rows 1000xui32", {"dim": 1}),
        (1_204_096, "argmax", "rows 300x300000xf32", "rows 300000xui32", {"dim": 0}),
        (798_720, "topk", "32x8192xbf16", "32x2000xbf16", {"k": 2000}),
        (765_952, "topk", "32x100000xbf16", "32x1000xbf16", {"k": 1000}),
        (287_744, "sort", "32x2048xbf16", "32x2048xbf16", {}),
        (1_099_776, "softmax", "32x4096xf32", "32x4096xf32", {}),
        (1_046_528, "softmax", "32x151936xf32", "32x151936xf32", {}),
        (321_632, "scaled_dot_product_attention", f"{HEADS}, {HEADS}, {HEADS}", HEADS, {}),
        (
            823_424,
            "scaled_dot_product_attention_decode",
            "1x1x32x128xbf16, 1x8x1024x128xbf16, 1x8x1024x128xbf16",
            "1x1x32x128xbf16",
            {},
        ),
    ],
)
def test_buffers_are_as_measured(measured, op, operands, result, attributes):
    assert measured <= need(op, operands, result, **attributes) <= 1.03 * measured


def test_bilinear_upsampling_holds_its_operand_a_halo_and_its_result():
    counted = need(
        "upsample", "rows 1x256x256x256xbf16", "rows 1x512x512x256xbf16", mode="bilinear"
    )
    assert 2_070_528 <= counted <= 1.15 * 2_070_528


def test_a_convolution_needs_room_for_its_thinnest_slice():
    """The mock takes the first two by slicing them, and finds no slice of the last that fits."""
    assert convolution(512, 128, 128, "bf16", 3, padding=1) < P150.l1_capacity
    assert convolution(64, 1280, 1280, "f32", 3, padding=1) < P150.l1_capacity
    assert convolution(64, 2048, 256, "f32", 3, dilation=36, padding=36) > P150.l1_capacity


def test_a_pool_with_indices_is_never_sliced():
    image, attributes = "rows 1x1x1048576x64xbf16", window(1024, 2, stride=2, channels=64)
    assert need("max_pool2d", image, image, **attributes) < P150.l1_capacity
    assert need("max_pool2d_with_indices", image, image, **attributes) > P150.l1_capacity


def test_the_host_takes_no_l1():
    spec, _ = typed(ROW)
    assert (
        kernel_bytes("ttnn.to_layout", Launch(P150, [(spec, ON_HOST)], [(spec, ON_HOST)], {})) == 0
    )


def beside_a_shard(tiles):
    """A softmax of 4,096 columns, while so many tiles are in L1."""
    x, part = tensor(32, 4096), tensor(32, 32 * tiles)
    shard = tensor(32, 32 * tiles, "l1", sharding="height_sharded")
    bounds = f"begins = [0 : i32, 0 : i32], ends = [32 : i32, {32 * tiles} : i32]"
    return program(
        x,
        unary("%p", "slice_static", "%a", x, part, f"<{{{bounds}, step = [1 : i32, 1 : i32]}}>"),
        unary("%s", "to_memory_config", "%p", part, shard),
        free("%p", part),
        unary("%0", "softmax", "%a", x, x, "<{dimension = 1 : si32}>"),
        free("%s", shard),
    )


def test_a_kernel_counts_on_top_of_the_tensors_in_l1():
    (summary,) = tcomp.compile(beside_a_shard(60), target="p150").summary()["programs"]
    kernel = summary["kernels_at_peak"]["l1"]
    assert kernel["op"] == "ttnn.softmax"
    assert summary["peak_bytes"]["l1"] == 60 * 4096 + kernel["bytes"]


def test_the_refusal_names_the_op_its_need_and_the_capacity():
    message = refusal(tcomp.compile, beside_a_shard(80), target="p150")
    assert message.startswith("<text>:5:")
    assert "L1 on one core (1,441,792 bytes), and there is 1.3 MiB (1,395,584)" in message
    assert "ttnn.softmax takes 1,114,112 for its kernel's buffers" in message


def upsamples(widths):
    lines = [
        line
        for i, width in enumerate(widths)
        for x, y in [(f"tensor<1x8x{width}x32xbf16>", f"tensor<1x16x{2 * width}x32xbf16>")]
        for line in (
            f'%x{i} = "ttir.full"() <{{shape = array<i32: 1, 8, {width}, 32>, '
            f"fill_value = {i}.0 : f32}}> : () -> {x}",
            f'%y{i} = "ttir.add"(%x{i}, %a) : ({x}, tensor<1x1x1x32xbf16>) -> {x}',
            unary(f"%r{i}", "upsample2d", f"%y{i}", x, y, BILINEAR).replace("ttnn", "ttir"),
        )
    ]
    types = ", ".join(f"tensor<1x16x{2 * width}x32xbf16>" for width in widths)
    values = ", ".join(f"%r{i}" for i in range(len(widths)))
    body = "\n".join([*lines, f"return {values} : {types}"])
    return tcomp.parse(f"func.func @main(%a: tensor<1x1x1x32xbf16>) -> ({types}) {{\n{body}\n}}")


BILINEAR = '<{scale_factor = 2 : si32, mode = "bilinear"}>'


def test_tables_stay_in_l1_small_and_equal_ops_share_them(tmp_path):
    def small(widths):
        summary = tcomp.compile(upsamples(widths), target="p150").summary()
        return summary["programs"][0]["peak_bytes"]["l1_small"]

    assert small([8, 8]) == small([8]) < small([8, 9])
    (card := tmp_path / "card.toml").write_text(f'base = "p150"\nl1_small = {small([8])}')
    message = refusal(tcomp.compile, upsamples([8, 9]), target=card)
    assert "of L1-small on one core" in message
    assert "ttnn.upsample takes" in message


def test_inspect_says_what_cannot_be_helped(tmp_path):
    heads = "tensor<1x1x64x4096xbf16>"
    attention = (
        '%0 = "ttir.scaled_dot_product_attention"(%a, %a, %a) <{is_causal = true, '
        "operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}> "
        f": ({heads}, {heads}, {heads}) -> {heads}"
    )
    (source := tmp_path / "wide.mlir").write_text(function(f"%a: {heads}", attention))
    report = cli("inspect", source, "--target", "p150").out
    assert "2.3 MiB of 1.3 MiB L1: DOES NOT FIT" in report
    assert "L1  ttnn.scaled_dot_product_attention  2.3 MiB" in report
