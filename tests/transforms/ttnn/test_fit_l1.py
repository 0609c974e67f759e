"""An op that a core has no room for is done another way, with the same values."""

import numpy as np
import pytest

import tcomp
from tcomp.transforms.ttnn.fit_l1 import FitL1
from tests.harness import assert_checks, ops_of, refusal


@pytest.fixture
def card(tmp_path):
    """Four cores, each with 96 KiB."""
    figures = 'base = "p150"\ngrid = [2, 2]\nl1_base = 0\nl1_size = 131072\nl1_small = 32768'
    (tmp_path / "card.toml").write_text(figures)
    return tmp_path / "card.toml"


def source(op, operands, results, properties=""):
    """Types are written without `tensor<>`."""
    takes, gives = ([f"tensor<{each}>" for each in types.split()] for types in (operands, results))
    arguments = ", ".join(f"%a{i}: {type_}" for i, type_ in enumerate(takes))
    names = ", ".join(f"%a{i}" for i in range(len(takes)))
    values = ", ".join(f"%r{i}" for i in range(len(gives)))
    takes, gives = ", ".join(takes), ", ".join(gives)
    return tcomp.parse(
        f"func.func @main({arguments}) -> ({gives}) {{\n"
        f'{values} = "ttir.{op}"({names}) <{{{properties}}}> : ({takes}) -> ({gives})\n'
        f"return {values} : {gives}\n}}"
    )


def pad(*sides):
    return f"padding = array<i32: {str(sides)[1:-1]}>, value = 1.5 : f32"


def window(padding, groups=1, stride=1, dilation=1):
    sizes = {"padding": padding, "groups": groups, "stride": stride, "dilation": dilation}
    return ", ".join(f"{name} = {size} : i32" for name, size in sizes.items())


def bounds(**lists):
    return ", ".join(
        f"{name} = [{', '.join(f'{n} : i32' for n in numbers)}]" for name, numbers in lists.items()
    )


def sliding(**sizes):
    """Sizes for each axis, and four paddings. The dilation is 1 unless it is given."""
    sizes = {"dilation": (1, 1), "padding": (0, 0, 0, 0)} | sizes
    return ", ".join(f"{name} = array<i32: {str(each)[1:-1]}>" for name, each in sizes.items())


POOL = (
    "kernel = 2 : i32, stride = 2 : i32, dilation = 1 : i32, padding = 0 : i32, ceil_mode = false"
)
BILINEAR = 'scale_factor = array<i32: 2, 3>, mode = "bilinear"'
TRANSPOSED = window(1, stride=2) + ", output_padding = 1 : i32"
CASES = {
    "pad-row": ("pad", "2x20000xf32", "3x20005xf32", pad(0, 1, 2, 3)),
    "pad-height": ("pad", "2x20001xf32", "5x20001xf32", pad(1, 2, 0, 0)),
    "pad-vector": ("pad", "20000xf32", "20005xf32", pad(2, 3)),
    "slice-row": (
        *("slice_static", "3x20000xf32", "2x6666xf32"),
        bounds(begins=(1, 2), ends=(3, 20000), step=(1, 3)),
    ),
    "slice-vector": (
        *("slice_static", "20000xf32", "19999xf32"),
        bounds(begins=(1,), ends=(20000,), step=(1,)),
    ),
    "repeat-row": ("repeat", "2x5001xf32", "4x15003xf32", "repeat_dimensions = array<i64: 2, 3>"),
    "repeat-vector": ("repeat", "5001xf32", "15003xf32", "repeat_dimensions = array<i64: 3>"),
    "interleave": (
        "repeat_interleave",
        "30000x2xf32",
        "30000x4xf32",
        "repeats = 2 : ui32, dim = 1 : si32",
    ),
    "concat-height": ("concat", "1x30001xf32 2x30001xf32", "3x30001xf32", "dim = 0 : si32"),
    "concat-row": ("concat", "2x16016xf32 2x16xf32 2x16000xf32", "2x32032xf32", "dim = 1 : si32"),
    "concat-vector": ("concat", "16000xf32 16000xf32", "32000xf32", "dim = 0 : si32"),
    "argmax-rows": ("argmax", "9000x40xf32", "9000xi32", "dim_arg = [1 : i32], keep_dim = false"),
    "argmax-columns": (
        "argmax",
        "3x30000xf32",
        "1x30000xi32",
        "dim_arg = [0 : i32], keep_dim = true",
    ),
    "topk": ("topk", "2x500xbf16", "2x400xbf16 2x400xi32", "k = 400 : i32, dim = 1 : i32"),
    "embedding": ("embedding", "1x32xi32 4x800xbf16", "1x32x800xbf16"),
    "upsample-images": ("upsample2d", "4x10x10x64xbf16", "4x20x30x64xbf16", BILINEAR),
    "upsample-channels": ("upsample2d", "1x10x10x256xbf16", "1x20x30x256xbf16", BILINEAR),
    "upsample-rows": ("upsample2d", "1x61x20x32xbf16", "1x122x60x32xbf16", BILINEAR),
    "upsample-columns": ("upsample2d", "1x2x400x32xbf16", "1x4x1200x32xbf16", BILINEAR),
    "pool": ("max_pool2d_with_indices", "2x32x32x64xbf16", "2x16x16x64xbf16 2x16x16x64xi32", POOL),
    "pool-channels": (
        *("max_pool2d_with_indices", "1x32x32x128xbf16", "1x16x16x128xbf16 1x16x16x128xi32", POOL),
    ),
    "conv-images": ("conv2d", "64x8x8x16xf32 8x16x3x3xf32", "64x8x8x8xf32", window(1)),
    "conv-groups": (
        "conv2d",
        "1x4x4x256xf32 256x32x3x3xf32 1x1x1x256xf32",
        "1x4x4x256xf32",
        window(1, 8),
    ),
    "conv-outputs": (
        "conv2d",
        "1x4x4x8xf32 512x8x3x3xf32 1x1x1x512xf32",
        "1x4x4x512xf32",
        window(1),
    ),
    "conv-inputs": (
        "conv2d",
        "1x4x4x256xbf16 8x256x3x3xbf16 1x1x1x8xbf16",
        "1x4x4x8xbf16",
        window(1),
    ),
    "transposed-outputs": (
        "conv_transpose2d",
        "1x3x3x8xf32 8x512x3x3xf32",
        "1x6x6x512xf32",
        TRANSPOSED,
    ),
    "transposed-inputs": (
        "conv_transpose2d",
        "1x3x3x256xf32 256x8x3x3xf32",
        "1x6x6x8xf32",
        TRANSPOSED,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_fits_with_the_same_values(case, card, monkeypatch):
    program = source(*CASES[case])
    assert_checks(program, target=card, fallback=False)
    monkeypatch.setattr(FitL1, "run", lambda *_: None)
    assert "of L1 on one core" in refusal(tcomp.compile, program, target=card)


ONE_GROUP, TWO_GROUPS = ", groups = 1 : i32", ", groups = 2 : i32"
LARGE_WINDOWS = {
    "stft": (
        *("conv2d", "1x1x2000x1xf32 6x1x1x400xf32", "1x1x12x6xf32"),
        sliding(stride=(1, 160), padding=(0, 200, 0, 30)) + ONE_GROUP,
    ),
    "patches": (
        *("conv2d", "2x50x70x4xbf16 6x2x24x30xbf16 1x1x1x6xbf16", "2x2x3x6xbf16"),
        sliding(stride=(24, 20), padding=(1, 2, 3, 4)) + TWO_GROUPS,
    ),
    "istft": (
        *("conv_transpose2d", "1x1x9x6xbf16 6x1x1x400xbf16", "1x1x1450x1xbf16"),
        sliding(stride=(1, 160), padding=(0, 200, 0, 30), output_padding=(0, 0)) + ONE_GROUP,
    ),
    "deconvolution": (
        *("conv_transpose2d", "2x3x4x4xf32 4x3x16x20xf32 1x1x1x6xf32", "2x29x45x6xf32"),
        sliding(stride=(8, 9), padding=(4, 3, 1, 2), output_padding=(2, 3)) + TWO_GROUPS,
    ),
    "filter": (
        *("conv2d", "1x1x300x1xbf16 2x1x1x101xbf16 1x1x1x2xbf16", "1x1x85x2xbf16"),
        sliding(stride=(1, 2), dilation=(1, 2), padding=(0, 60, 0, 10)) + ONE_GROUP,
    ),
    "transposed-filter": (
        *("conv_transpose2d", "1x1x20x1xf32 1x2x1x75xf32", "1x1x148x2xf32"),
        sliding(stride=(1, 2), dilation=(1, 2), padding=(0, 30, 0, 10), output_padding=(0, 1))
        + ONE_GROUP,
    ),
    "max-pool": (
        *("max_pool2d", "1x90x100x2xbf16", "1x3x6x2xbf16"),
        sliding(kernel=(84, 45), stride=(6, 7), dilation=(1, 2), padding=(4, 9, 0, 12))
        + ", ceil_mode = true",
    ),
    "average-pool": (
        *("avg_pool2d", "1x90x100x2xbf16", "1x3x6x2xbf16"),
        sliding(kernel=(84, 89), stride=(6, 7), padding=(4, 9, 0, 12))
        + ", ceil_mode = true, count_include_pad = false",
    ),
}


@pytest.mark.parametrize("case", LARGE_WINDOWS)
def test_a_large_window_takes_few_ops(case, card, monkeypatch):
    program = source(*LARGE_WINDOWS[case])
    assert_checks(program, target=card, fallback=False)
    ops = ops_of(program, target=card)
    assert sum(ops.values()) - ops["ttnn.deallocate"] < 100
    monkeypatch.setattr(FitL1, "run", lambda *_: None)
    assert "of L1 on one core" in refusal(tcomp.compile, program, target=card)


def test_a_long_transposed_kernel_is_not_left_to_the_library():
    properties = sliding(stride=(1, 2), output_padding=(0, 0)) + ONE_GROUP
    program = source("conv_transpose2d", "1x1x9x1xf32 1x2x1x75xf32", "1x1x91x2xf32", properties)
    assert_checks(program, fallback=False)
    assert "ttnn.conv_transpose2d" not in ops_of(program)


def test_a_pools_halo_has_no_more_pixels_than_a_buffer_can_count():
    properties = sliding(kernel=(189, 189), stride=(1, 1)) + ", ceil_mode = false"
    program = source("avg_pool2d", "1x341x372x8xbf16", "1x153x184x8xbf16", properties)
    assert "ttnn.avg_pool2d" not in ops_of(program, target="p150", fallback=False)


def test_an_infinity_reaches_only_the_windows_that_hold_it(card):
    signal = np.zeros((1, 1, 2000, 1), np.float32)
    signal[0, 0, 250] = np.inf  # Past the first window, but within its last stride.
    binary = tcomp.compile(source(*LARGE_WINDOWS["stft"]), target=card, fallback=False)
    (got,) = binary.run(signal, np.ones((6, 1, 1, 400), np.float32))
    assert got[0, 0, :, 0].tolist() == [0, np.inf, np.inf, *[0] * 9]


@pytest.mark.parametrize(("shape", "begins"), [((20000,), (7,)), ((3, 20000), (1, 9))])
def test_a_long_slice_that_begins_anywhere(card, shape, begins):
    sizes = (2, 19000)[-len(shape) :]
    x, result = ("x".join(map(str, (*each, "f32"))) for each in (shape, sizes))
    program = source("slice_dynamic", f"{x} {len(shape)}xi32 {len(shape)}xi32", result)
    values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    begins, ends = np.int32([begins, np.add(begins, sizes)])
    (got,) = tcomp.compile(program, target=card, fallback=False).run(values, begins, ends)
    np.testing.assert_array_equal(got, values[tuple(map(slice, begins, ends))])


@pytest.mark.parametrize(
    "case",
    [
        ("conv2d", "8x4x4x3xf32 5x3x3x3xf32 1x1x1x5xf32", "8x2x2x5xf32", window(1, stride=2)),
        ("conv_transpose2d", "8x2x1x3xf32 3x5x3x3xf32", "8x4x2x5xf32", TRANSPOSED),
    ],
)
def test_many_narrow_rows_of_a_convolution_are_widened(case):
    """The library's table of a core's rows has no room for them."""
    assert_checks(program := source(*case), fallback=False)
    assert "ttnn.pad" in tcomp.compile(program).summary()["programs"][0]["ops"]


@pytest.mark.parametrize(("image", "result"), [("2x41x9", "2x82x18"), ("1x1x400", "1x2x800")])
def test_a_transposed_convolution_is_not_left_to_the_librarys_slicing(card, image, result):
    program = source(
        "conv_transpose2d", f"{image}x4xf32 4x4x3x3xf32", f"{result}x4xf32", TRANSPOSED
    )
    assert_checks(program, target=card, fallback=False)
    assert ops_of(program, target=card)["ttnn.conv_transpose2d"] > 1


@pytest.mark.parametrize("key_heads", [1, 2])
def test_many_heads_are_decoded_in_groups(card, key_heads):
    query, keys = "1x1x128x32xbf16", f"1x{key_heads}x32x32xbf16"
    segments = "operandSegmentSizes = array<i32: 1, 1, 1, 0, 1, 0>"
    decode = "scaled_dot_product_attention_decode"
    program = source(decode, f"{query} {keys} {keys} 1xi32", query, segments)
    assert_checks(program, target=card, fallback=False)
    assert ops_of(program, target=card)[f"ttnn.{decode}"] > 1


def test_long_rows_are_reshaped_in_tiles(card):
    """Tiles pad a vector 32 times, but in row major the kernel would hold all of it."""
    program = source("reshape", "40000xf32", "2x20000xf32", bounds(shape=(2, 20000)))
    assert_checks(program, target=card, fallback=False)
