"""Numbers round, overflow and become NaN where they do in eager mode, and nowhere else."""

import math
import operator

import pytest
import torch
from torch.nn import functional as F

from tests.harness import ops_of
from tests.slow.eager import FAMILIES, assert_as_eager, imported, randn

T = torch.tensor
halves = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
attend = F.scaled_dot_product_attention

EDGES = T([200, 250, -120, 1e-3, 0, 1, 0.5, 6, -1, 3, 6e4, -6e4, 0.1, 1.003, math.inf, math.nan])
BINARY = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "mod", "lt")},
    "floordiv": operator.floordiv,
    "trunc": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "alpha": lambda a, b: torch.add(a, b, alpha=0.3),
}


@halves
def test_a_number_or_a_scalar_tensor_on_either_side(dtype):
    def cases(x, large, small, count):
        scalars = {"1.003": 1.003, "0.1": 0.1, "1e5": 1e5, "0-D": large, "small 0-D": small}
        results = {f"x {op} {n}": f(x, s) for op, f in BINARY.items() for n, s in scalars.items()}
        for op in ("sub", "mul", "truediv", "mod"):
            results |= {f"{op} by x": [BINARY[op](0.1, x), BINARY[op](large, x)]}
        return results | {
            "one integer": [x * count, x / count, x / count.expand(len(x))],
            "in place": [x.clone().mul_(1.003), x.clone().div_(large)],
            "three operands": [
                x.addcmul(x, large),
                x.addcdiv(x, small),
                x.addcmul(x, x, value=0.3),
            ],
            "settings": [F.softshrink(x, 0.1), F.threshold(x, 0.1, 0.3), (x / 7).logit(1e-4)],
            "xlogy": [x.xlogy(1e5), torch.xlogy(small, x)],
            "choices": [x.clamp(max=small), x.where(x > 1, small), x.masked_fill(x > 1, small)],
        }

    x = torch.cat([EDGES, randn(48) * 20]).to(dtype)
    assert_as_eager(cases, x, T(1e5), T(0.1, dtype=torch.float64), T([70001]))


@halves
def test_scales_and_floor_division_on_every_family(dtype):
    def cases(x, scale):
        return {"product": x * 1.003, "0-D": x * scale, "floor": x // 0.1}

    assert_as_eager(cases, EDGES.to(dtype), T(1e5), targets=FAMILIES)


def test_a_scale_that_the_type_holds_needs_no_cast():
    source = imported(lambda x: x * 0.125 / 3, randn(4).bfloat16())
    assert "ttnn.typecast" not in ops_of(source)


@halves
def test_what_eager_computes_in_f32_is_rounded_once(dtype):
    def cases(a, many, mask, image):
        factors = T([[2000, -2000, 1, 1]], dtype=dtype)
        unread, bias, rows = a[..., :2] * math.nan, a[0, :, :2] * 1000, T([[0, 1, 1, 0]])
        return {
            "mean by count": many.sum() / mask.sum(),
            "moments": [(many * 9).mean(), (image * 30).var(), (image * 30).norm()],
            "baddbmm": unread.baddbmm(a, a.mT, beta=0, alpha=1 / 8),
            "addmm": bias.addmm(a[0], a[0].T, beta=2, alpha=-0.501),
            "addmv": a[0, :, 0].addmv(a[0], a[0, 0], alpha=1e-5),
            "lerp": (a * 1000).lerp(a * -1000, 0.3),
            "hypot": image.hypot(image.flip(-1)),
            "bag": F.embedding_bag(rows, a[0], mode="sum", per_sample_weights=factors),
            "pool": F.avg_pool2d(image, 3, divisor_override=7),
        }

    inputs = torch.full((1, 2, 64), 40.0), torch.full([70_000], 0.5), randn(1, 2, 6, 6).abs() * 9
    a, many, image = (x.to(dtype) for x in inputs)
    rtol = torch.finfo(dtype).eps
    assert_as_eager(cases, a, many, many > 0, image, targets=("wormhole", "gfx942"), rtol=rtol)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_formulas_overflow_only_with_their_results(dtype):
    top = torch.finfo(dtype).max

    def cases(x, huge, exponent):
        return {
            "sinh": x.sinh(),
            "cosh": x.cosh(),
            "inverses": [huge.acosh(), huge.asinh(), (huge / 2).hypot(huge / 2)],
            "logarithms": [huge.logaddexp(huge), huge.logsumexp(0), F.logsigmoid(-huge)],
            "deviations": [(x * top**0.7).std(), (x * top**-0.7).std()] if top < 1e39 else [],
            "ldexp": torch.ldexp(huge, exponent),
        }

    # So few elements that eager takes them one by one: its vector code overflows early too.
    x = T([math.log(top) + 0.28, -math.log(top) - 0.28, 1e-20], dtype=dtype)
    huge, exponent = T([top, top / 3, 0], dtype=dtype), T([-200, 1, 5000])
    assert_as_eager(cases, x, huge, exponent, rtol=4 * torch.finfo(dtype).eps)


def test_a_float_wraps_around_in_a_short_integer():
    def cases(x):
        return {str(dtype): x.to(dtype) for dtype in (torch.uint8, torch.int8, torch.int16)}

    assert_as_eager(cases, T([-1.0, 255.9, 256, 300, -200.5, 40000]), targets=FAMILIES)


def test_an_f64_model_keeps_every_digit_of_its_settings():
    def cases(x, v):
        return {
            "layer": F.layer_norm(x, [4], v, v, eps=0.1),
            "rms": F.rms_norm(x, [4], v, eps=0.1),
            "group": F.group_norm(x, 2, v, v, eps=0.1),
            "batch": F.batch_norm(x, v, v * v, v, v, eps=0.1),
            "attention": attend(x, x, x, scale=0.1),
            "leaky": F.leaky_relu(x, 0.1),
        }

    x, v = randn(2, 4, 3, 4).double(), randn(4).double()
    assert_as_eager(cases, x, v, targets=FAMILIES, atol=1e-14)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_attention_over_a_row_that_is_all_masked(dtype):
    def cases(q, k, v, seen):
        def lowered(value, dtype=dtype):
            return torch.zeros(seen.shape, dtype=dtype).masked_fill(~seen, value)

        return {
            "zeros": [attend(q, k, v, seen), attend(q, k, v, lowered(-math.inf))],
            "the mean": attend(q, k, v, lowered(torch.finfo(dtype).min)),
            "the mean, by an f32 mask": attend(q, k, v, lowered(torch.finfo().min, torch.float32)),
            "NaN": (q @ k.mT / 8 + lowered(-math.inf)).softmax(-1) @ v,
        }

    seen = torch.ones(4, 4, dtype=torch.bool).tril(-1)
    q, k, v = (randn(1, 2, 4, 32, seed=seed).to(dtype) for seed in range(3))
    assert_as_eager(cases, q, k, v, seen, atol=8 * torch.finfo(dtype).eps)


def test_a_dilated_convolution_skips_what_lies_between_its_taps():
    def cases(x, weight):
        return {
            "plain": F.conv3d(x, weight, None, (1, 2, 3), (2, 0, 1), (2, 3, 1)),
            "transposed": F.conv_transpose3d(x, weight, None, (2, 1, 1), 1, 0, 1, (1, 2, 3)),
        }

    x = randn(2, 2, 5, 7, 6)
    x[0, 0, 2, 3, 3] = math.inf
    assert_as_eager(cases, x, randn(2, 2, 2, 2, 3), atol=1e-5)
