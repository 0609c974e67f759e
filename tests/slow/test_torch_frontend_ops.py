"""Every family of ATen ops, compiled and run, against PyTorch's eager result."""

import inspect
import math
from itertools import chain

import ml_dtypes  # noqa: F401 (it gives numpy the name "bfloat16")
import numpy as np
import pytest

import tcomp

torch = pytest.importorskip("torch")
F = torch.nn.functional
nn = torch.nn
T = torch.tensor


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + len(shape)))


# A case's parameters name its inputs.
INPUTS = {
    "x": randn(3, 4),
    "y": randn(4, 3).T.flip(0).contiguous(),
    "v": randn(4),
    "s": T(1.5),
    "t": randn(2, 3, 4),
    "pos": randn(3, 4).abs() + 0.25,
    "odd": T([[0.5, 1.5, 2.5, -0.5], [-1.5, math.inf, -math.inf, math.nan], [0, -3.7, 3.7, 30]]),
    "half": randn(3, 4).half(),
    "brain": randn(3, 4).bfloat16(),
    "double": randn(3, 4).double() / 3,
    "i": T([[7, -7, 3, 0], [-8, 8, 100, -1], [2**40, 5, -5, 3]]),
    "j": T([2, -2, 3, -5], dtype=torch.int32),
    "byte": T([0, 7, 200, 255], dtype=torch.uint8),
    "m": randn(3, 4) > 0,
    "n": T([True, False, False, True]),
    "rows": T([2, 0]),
    "back": T([-1, 1]),
    "grid": T([[0, 2, 1, 1], [2, 2, 0, 1]]),
    "signal": randn(2, 4, 11),
    "image": randn(2, 4, 9, 7),
    "volume": randn(1, 2, 5, 6, 7),
    "q": randn(2, 4, 5, 8),
    "k": randn(2, 4, 7, 8),
    "kv": randn(2, 2, 7, 8),
    "seen": (randn(2, 1, 5, 7) > -0.5) & T([True, True, False, True, True])[:, None],
    "bias": randn(5, 7),
}

W = randn(5, 4)
CHOSEN = int(INPUTS["m"].sum())
attend = F.scaled_dot_product_attention


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def through_views(x):
    y = x * 2
    row, flat = y[1], y.view(-1)
    row.add_(1).relu_()
    flat[::5] *= 3
    y.t()[0].zero_()
    y.diagonal().sub_(4)
    return y, row, flat


def without_gradients(x):
    with torch.no_grad():
        y = x + 1
    return y * 2


def autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = F.linear(x, W)
        with torch.autocast("cpu", enabled=False):
            return y, x @ W.T


def trained(module):
    """In eval mode, and with no weight or statistic left at 0 or 1."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5 if "var" in name else -0.5, 1, generator=generator)
    return module.eval()


POINTWISE = [
    lambda x: (x.abs(), -x, x.exp(), x.expm1(), x.sin(), x.cos(), x.tan(), x.tanh(), x.erf()),
    lambda pos: (pos.log(), pos.log1p(), pos.log2(), pos.log10(), pos.sqrt(), pos.rsqrt(), 1 / pos),
    lambda x: (x.sinh(), x.cosh(), x.asinh(), (x.abs() + 1).acosh(), (x / 4).atanh(), x.atan()),
    lambda x, y: ((x / 4).asin(), (x / 4).acos(), x.atan2(y), x.erfc(), x.exp2(), x.hypot(y)),
    lambda odd: (odd.round(), odd.floor(), odd.ceil(), odd.trunc(), odd.sign(), odd.frac()),
    lambda x, i: (x.round(decimals=2), i.round(), i.floor(), i.sign(), i.abs()),
    lambda odd, i: (odd.isnan(), odd.isinf(), odd.isfinite(), i.isnan(), i.isinf(), i.isfinite()),
    lambda odd, x: (odd.nan_to_num(), odd.signbit(), x.copysign(-odd[0]), odd.fmax(x), odd.fmin(x)),
    lambda x: (x.relu(), x.sigmoid(), F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh")),
    lambda x: (F.leaky_relu(x, 0.2), F.elu(x, 0.7), F.selu(x), F.celu(x, 2), F.relu6(x * 5)),
    lambda x: (F.softplus(x * 20, 2), F.mish(x), F.hardswish(x * 3), F.hardsigmoid(x * 3)),
    lambda x, v: (F.logsigmoid(x), F.softsign(x), F.glu(x), F.prelu(x, v), F.hardtanh(x)),
    lambda x: (F.softshrink(x), F.hardshrink(x), F.threshold(x, 0.1, 2), F.dropout(x, 0.5, False)),
    lambda x, v: (x + v, x - v, x * v, x / v, x.add(v, alpha=2), x.sub(v, alpha=-0.5), 1 - x),
    lambda pos, x: (pos**x, 2**x, x**2, x**3, x**4, pos**0.5, pos**-0.5, pos**-1.5, x**0, x**-1),
    lambda odd, x: (odd.maximum(x), odd.minimum(x), odd.clamp(-1, 2), odd.clamp(max=x)),
    lambda x, y, i: (
        x.clamp(1, -1),
        x.clamp_min(0),
        x.clamp(y, y + 1),
        i.clamp(0.5),
        i.clamp(0, 4),
    ),
    lambda x, y, v: (x.lerp(y, 0.3), x.addcmul(y, v, value=2), x.logaddexp(y), x.square()),
    lambda x, y, m: (x.where(m, y), torch.where(m, 1, 0.5), x.where(m, 0), x.isclose(y, 1.0)),
    lambda x, n, s: (x.masked_fill(n, -math.inf), x.masked_fill(x > 0, s), x.tril(), x.triu(1)),
    lambda t, m: (t.tril(-1), t.triu(-1), m.tril(1)),
    lambda m, n: (m & n, m | n, m ^ n, ~m, m + n, m * n, m & True, m == n, m > n, m.maximum(n)),
    lambda x, i: (x.logical_and(i), i.logical_or(x), i.logical_xor(x), i.logical_not()),
    lambda i, j: (i & j, i | j, i ^ j, ~i, i & 6, j << 2, i >> 1, j >> j.abs(), i << j.abs()),
    lambda j: (torch.bitwise_left_shift(1, j.abs()), torch.bitwise_right_shift(-99, j.abs())),
    lambda byte: (byte >> 1, byte << 1, ~byte, byte + 100, byte - 8, byte * 2, byte // 3),
    lambda i, j: (i // j, i % j, i.fmod(j), i.div(j, rounding_mode="trunc"), i / j, i // -3, i % 3),
    lambda x, y: (x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x % -0.7, 2 % y),
    lambda s: ((s - 0.5) // 0.1, (s - 0.5) % 0.1, s // 0, s // math.inf, -s // math.inf),
    lambda j: (j**2, j**5, 2 ** j.abs(), j.abs() ** 0.5),
]

PROMOTION = [
    lambda i, j, byte, m: (i + j, byte + j, m + j, m + 1, m * 2.5, j * 0.5, byte * i),
    lambda half, brain, x, double: (half + brain, half * x, double + x, brain * 2),
    lambda half, s, j, double: (half * s, j * s, half + j, j + double[0, 0], s * double[0, 0]),
    lambda half: (half / 1e5, (half / 100) * 1e5, half * 1e-5),
    lambda j, m: (j.sqrt().nan_to_num(), j.exp(), j.sigmoid(), m.sin(), j.reciprocal(), j.log2()),
    lambda j, x, i: (j > 2.5, j == 2.0, x < j, i >= j, x != 0, i == 2**40, i < 2**40 + 1),
    lambda x, i: ((x * 3).long(), x.bool(), x.half(), x.double(), i.float(), i.to(torch.int8)),
    lambda x, i, m: (torch.cat([x, i, m]), torch.where(m, i, x), x.type_as(i), m.float()),
    lambda m, byte, x: (m.sum(), byte.sum(), m.cumsum(1), x.sum(dtype=torch.float64), byte.prod()),
    lambda double: (double.exp(), F.pad(double, (1, 1), value=0.1), double * 0.1, double.var()),
    lambda brain: (brain.softmax(1), brain.log_softmax(0), F.gelu(brain), brain.std(1)),
    autocast,
    without_gradients,
]

REDUCTIONS = [
    lambda t: (t.sum(), t.sum(-1), t.sum((0, 2), True), t.mean(), t.mean(1, True), t.prod(1)),
    lambda t: (t.max(), t.min(), t.amax((0, -1)), t.amin(1), *t.max(1), *t.min(-1, True)),
    lambda t: (t.argmax(), t.argmin(), t.argmax(1, True), t.argmin(-1), t.argmax(keepdim=True)),
    lambda odd: (odd.argmax(1), odd.argmin(1), odd.amax(1), odd.nansum(0), *odd.aminmax(dim=0)),
    lambda i, byte, m: (i.argmin(1), byte.argmin(), byte.argmax(), *m.max(1), *m.min(0), i.amax()),
    lambda m, i: (m.any(), m.all(), m.any(1), m.all(0, True), i.all(1), i.any((0, 1))),
    lambda s: (s.sum(0), s.mean(), s.argmax(), s.softmax(0), s.cumsum(0), *s.max(0), s.flip(0)),
    lambda t: (t.var(), t.std(1), t.var((0, 2), correction=0, keepdim=True), *torch.var_mean(t, 1)),
    lambda t: (t.norm(), t.norm(1, 1), t.norm(3, -1), t.norm(math.inf, 0), F.normalize(t)),
    lambda t, x, y: (t.logsumexp(1), F.cosine_similarity(x, y), t.count_nonzero(1), t.diff()),
    lambda t, i: (t.cumsum(1), t.cumsum(-1), t.cumprod(0), i.cumsum(0)),
    lambda t: (*t.sort(), *t.sort(1, True), t.argsort(0), *t.topk(2), *t.topk(2, 1, False)),
    lambda i, odd: (*i.sort(dim=0, stable=True), *odd.sort(), *odd.topk(2), *i.topk(1)),
    lambda m: m.long().sort(descending=True, stable=True),
    lambda x: (x[:0].sum(0), x[:0].prod(0), x[:0] + 1, torch.cat([x[:0], x]), x[:, :0] @ x.T[:0]),
]

MOVEMENT = [
    lambda x, s, v: (
        x.view(torch.int32),
        s[None].squeeze(0),
        s.repeat(2),
        s.t(),
        v[:1].squeeze(),
        x.repeat(0, 1),
    ),
    lambda m, i: (
        F.pad(m, (1, 1), value=1),
        m.flip(0),
        m.roll(1),
        F.pad(i, (-4, 2)),
        *m.split([0, 3]),
    ),
    lambda x, v: (
        *torch.meshgrid(v, x[:, 0], indexing="ij"),
        *x.tensor_split(3, 1),
        torch.block_diag(x, x),
    ),
    lambda x: (
        x.repeat_interleave(T([1, 0, 2]), 0, output_size=3),
        x.T.as_strided((2, 2), (1, 2), 1),
    ),
    lambda t: (
        t.view(-1),
        t.reshape(4, 6),
        t.flatten(1),
        t.unflatten(2, (2, 2)),
        t[None].squeeze(),
    ),
    lambda t: (t.permute(2, 0, -2), t.transpose(0, -1), t.movedim(0, 2), t.mT.reshape(-1)),
    lambda t: (t[1], t[:, -1], t[..., 1:], t[:, ::2], t[:, -9:9], t[0, 1, 2], t.narrow(2, 1, 2)),
    lambda v, s: (v.expand(2, 3, -1), v.repeat(2, 3), s.expand(2), v.tile(2), v[:, None] + v),
    lambda t: (*t.split(3, -1), *t.split([1, 2], 1), *t.chunk(2), *t.unbind(1)),
    lambda x, y: (torch.cat([x, y], -1), torch.stack([x, y], 1), torch.cat([T([]), x])),
    lambda t, signal: (t.flip(0, -1), t.roll(1, 2), t.roll(5), signal.flatten().flip(0), t.rot90()),
    lambda t: (t.repeat_interleave(2, 1), t.repeat_interleave(3), t.diagonal(1, 1, 2)),
    lambda x, v: (x.diag(), v.diag(), v.diag_embed(1), x[:, :3].trace(), torch.outer(v, v)),
    lambda signal, x: (
        signal.unfold(2, 4, 3),
        signal.unfold(1, 2, 1),
        x.as_strided((2, 2), (5, 1)),
    ),
    lambda image: (F.pixel_shuffle(image, 2), F.pixel_unshuffle(image[..., :8, :6], 2)),
    lambda image: (F.unfold(image, 3, padding=1, stride=2), F.channel_shuffle(image, 2)),
    lambda signal: F.fold(signal[..., :6], (3, 4), 2),
    lambda t, i: (
        F.pad(t, (1, 2)),
        F.pad(t, (1, -1, -1, 2), value=3),
        F.pad(i, (1, 0), value=2**31 + 1),
    ),
    lambda image: [
        F.pad(image, (2, 1, 0, 3), mode) for mode in ("reflect", "replicate", "circular")
    ],
    lambda signal, volume: (
        F.pad(signal, (3, -1), "reflect"),
        F.pad(volume, (1,) * 6, "replicate"),
    ),
    lambda x: (
        torch.zeros_like(x),
        torch.full_like(x, 3, dtype=torch.int8),
        x.new_ones(2) + x[0, 0],
    ),
    lambda v: (v + torch.arange(4), v * torch.linspace(0, 1, 4), v @ torch.eye(4), torch.ones(2)),
    lambda x: (
        x,
        x,
        x.detach(),
        x.contiguous(),
        x.clone().fill_(2),
        torch.empty_like(x).copy_(x[0]),
    ),
    lambda v: v + torch.arange(12).view(3, 4).T.as_strided((4,), (2,)),
    through_views,
    lambda x, v: (assigned(x, 1, v), assigned(x, (..., slice(1, 3)), 0), assigned(x, (-1, -1), 5)),
    lambda signal: assigned(signal.flatten(), slice(None, None, 2), signal.flatten()[:44]),
    lambda x, s: torch.cond(s > 1, lambda x: x.sin(), lambda x: x * 2, (x,)),
    lambda x, s: torch.cond(s > 2, lambda x: x.sin(), lambda x: x * 2, (x,)),
]

INDEXING = [
    lambda x, back, s, j: (
        x[back[0]],
        x[:, back[1]],
        x * s.item(),
        j / s.item(),
        j - back[0].item(),
    ),
    lambda x, grid, rows: (
        F.embedding(grid[None, None], x),
        x[rows[:0]],
        x[None, ..., rows],
        x[rows.int()],
    ),
    lambda x, m, y: (
        assigned(x, m, y.flatten()[:CHOSEN]),
        x.index_put((m,), T(2.0), True),
    ),
    lambda i, m, rows, grid: (
        assigned(m, rows, True),
        i.scatter_reduce(0, grid, i, "mean"),
        m.gather(0, grid),
    ),
    lambda x, grid, rows, v: F.embedding_bag(
        grid[0], x, rows.flip(0), mode="sum", per_sample_weights=v, padding_idx=1
    ),
    lambda x, grid: F.embedding_bag(
        grid[0], x, T([0, 0, 3, 4]), mode="max", include_last_offset=True
    ),
    lambda x, rows, grid: (F.embedding(grid, x), F.embedding(rows[0], x), x.index_select(1, rows)),
    lambda x, back, grid: (x[back], x[:, back], x[grid], x[back, back], x[grid, grid]),
    lambda t, rows, back: (t[back, :, rows], t[:, rows, back], t[back[:, None], rows], t[1, rows]),
    lambda image, rows, back: (image[:, rows, :, back], image[:, rows, back], image[..., back]),
    lambda x, rows: (x[[2, 0, -1]], x[:, [1, 3]], x[[0, 1], [3, 2]], x[torch.arange(2), rows]),
    lambda m, i, rows: (m[rows], i[:, rows], m[torch.arange(3)[:, None], torch.arange(4)]),
    lambda x, grid: (
        x.gather(0, grid),
        x.gather(-1, grid),
        x.take_along_dim(grid, 0),
        x.take(grid),
    ),
    lambda x, grid, y: (x.scatter(1, grid[:, :2] + T([0, 1]), y), x.scatter(0, grid[:1], 2.0)),
    lambda x, grid, y: (x.scatter_add(0, grid, y), F.one_hot(grid, 3)),
    lambda x, grid, y: [
        x.scatter_reduce(0, grid, y, how, include_self=own)
        for how in ("sum", "prod", "mean", "amax", "amin")
        for own in (True, False)
    ],
    lambda x, rows, y: (
        x.index_add(0, rows, y[:2]),
        x.index_copy(0, rows, y[:2]),
        x.index_fill(1, rows, 9),
    ),
    lambda x, back, v: (assigned(x, back, v), assigned(x, (slice(None), back), 0.5)),
    lambda t, rows, back, v: (
        assigned(t, (back, slice(None), rows), v[:3]),
        assigned(t, (back, rows), v),
    ),
    lambda x, grid, v: x.index_put((grid, grid), v, accumulate=True),
    lambda x, m, n, s: (assigned(x, m, 0), assigned(x, m, s), assigned(x, (slice(None), n), -1)),
    lambda x, y, v: (assigned(x, [2, 0], y[:2]), assigned(x, x[:, 0] > 0, v)),
    lambda x, m, y: x.masked_scatter(m, y),
    lambda x, v: (torch.bucketize(x, T([-1.0, 0, 1])), torch.isin(x.round(), v.round())),
    lambda x, grid: [F.embedding_bag(grid, x, mode=mode) for mode in ("sum", "mean", "max")],
    lambda x, rows: (F.cross_entropy(x[:2], rows), F.mse_loss(x[0], x[1])),
]

PRODUCTS = [
    lambda q, k, kv, seen: (
        attend(q, k[:, :1], k[:, :1], seen[..., :1]),
        attend(q, kv, k, enable_gqa=True),
    ),
    lambda q, k: (attend(q[..., :3], k[..., :3], k), attend(q.double(), k.double(), k.double())),
    lambda x, y, v, t: (x @ y.T, x @ v, v @ v, v @ y.T, t @ y.T, t @ t.mT, t @ v, x @ t.mT),
    lambda t, v, x: (F.linear(t, W), F.linear(t, W, W[:, 0]), F.linear(v, W), F.linear(x, v)),
    lambda x, y, s: (s.addmm(x, y.T), s.addmm(x, y.T, beta=2, alpha=3), x[:, 0].addmv(x, y[0])),
    lambda t, s: ((s * math.nan).baddbmm(t, t.mT, beta=0), s.baddbmm(t, t.mT), t.bmm(t.mT)),
    lambda i, j: i @ j.long(),
    lambda q, k: (torch.einsum("bhqd,bhkd->bhqk", q, k), torch.einsum("...qd,...kd->qk", q, k)),
    lambda x, y, v: (torch.einsum("ij,kj,j->ki", x, y, v), torch.einsum("ii->i", x[:, :3])),
    lambda t, x, y: (
        torch.tensordot(t, x),
        torch.cdist(x, y),
        torch.cdist(x, y, 1),
        torch.kron(x, y),
    ),
    lambda q, k: (attend(q, k, k), attend(q, k, k.flip(2), scale=0.7), attend(q, k, k[..., :3])),
    lambda q, k: (attend(q, q, q, is_causal=True), attend(q, k, k, is_causal=True)),
    lambda q, k: attend(k, q, q, is_causal=True),
    lambda q, k, seen, bias: (
        attend(q, k, k, seen),
        attend(q, k, k, bias),
        attend(q, k, k, bias[:1]),
    ),
    lambda q, k, seen: attend(q, k, k, torch.where(seen, 0, -math.inf)),
    lambda q, k: [attend(q, k, k, torch.ones(5, 7).bool().tril(n)) for n in (-1, 0, 2, 7)],
    lambda q, kv, seen: attend(q, kv, kv, seen, enable_gqa=True),
    lambda q, k: (
        attend(q[0], k[0], k[0]),
        attend(q[0, 0], k[0, 0], k[0, 0]),
        attend(q, k[:1], k[:1]),
    ),
    lambda q, k, seen: attend(q[None], k[None], k[None], seen),
]

NORMS = [
    lambda brain, v: (
        F.layer_norm(brain, [4], v),
        F.batch_norm(brain, v, v * v),
        F.rms_norm(brain, [4]),
    ),
    lambda double: (
        F.layer_norm(double, [4], eps=2**-16),
        F.rms_norm(double, [4]),
        F.group_norm(double, 2, eps=2**-16),
    ),
    lambda t: (t.softmax(1), t.softmax(-1), t.log_softmax(0), F.softmin(t, 2)),
    lambda t, v, x: (F.layer_norm(t, [4], v, v), F.layer_norm(t, [3, 4], x), F.layer_norm(t, [4])),
    lambda t, v: torch.native_layer_norm(t, [4], v, None, 0.1),
    lambda t, v, x: (
        F.rms_norm(t, [4], v),
        F.rms_norm(t, [3, 4], x, 0.1),
        F.rms_norm(t / 1e4, [4]),
    ),
    lambda image, v: (
        F.group_norm(image, 2, v, -v),
        F.group_norm(image, 4),
        F.instance_norm(image),
    ),
    lambda signal, x, v: (F.group_norm(signal, 1, v), F.group_norm(x, 2, None, v, 0.1)),
    lambda image, x, v: [F.batch_norm(z, v, v * v, v, -v) for z in (image, x, image[..., 0])],
    lambda image, v: (F.batch_norm(image, v, v * v), F.batch_norm(image, None, None, v, v, True)),
    lambda image: F.local_response_norm(image, 3),
]

WINDOWS = [
    lambda odd, i: (*F.max_pool2d(odd[None], 2, 1, return_indices=True), F.max_pool2d(i[None], 2)),
    lambda image: (
        F.max_pool2d(image[..., :2, :2], 3, 2, ceil_mode=True),
        F.avg_pool2d(image, (2, 3), ceil_mode=True),
    ),
    lambda image: (
        F.interpolate(image[..., :1, :1], 3),
        F.interpolate(image, 1, mode="bilinear", align_corners=True),
    ),
    lambda image: (
        torch.ops.aten.upsample_bilinear2d(image, (5, 9), False),
        torch.ops.aten.upsample_nearest2d(image, (5, 9)),
    ),
    lambda image: (F.max_pool2d(image, 2), F.max_pool2d(image, (3, 2), 2, 1, (1, 2), True)),
    lambda image: F.max_pool2d(image.round(), 3, 2, 1, ceil_mode=True, return_indices=True),
    lambda image, signal: (F.max_pool2d(image[0], 3, 1), F.max_pool1d(signal, 3, 2, 1)),
    lambda volume: (F.max_pool3d(volume, 2), *F.max_pool3d(volume, 3, 2, 1, return_indices=True)),
    lambda image: (F.avg_pool2d(image, 2), F.avg_pool2d(image, 3, 2, 1, True, False)),
    lambda image: (
        F.avg_pool2d(image, 2, 2, 1, True),
        F.avg_pool2d(image, 4, 3, 1, True, False, 5),
    ),
    lambda signal, volume: (
        F.avg_pool1d(signal, 3, 2, 1),
        F.avg_pool3d(volume, 3, 2, 1, True, False),
    ),
    lambda image: [F.adaptive_avg_pool2d(image, size) for size in (1, (3, 7), (4, 3), (11, None))],
    lambda signal, volume: (
        F.adaptive_avg_pool1d(signal, 4),
        F.adaptive_avg_pool3d(volume, (2, 3, 4)),
    ),
    lambda image: (
        F.adaptive_max_pool2d(image, (4, 3)),
        *F.adaptive_max_pool2d(image, (3, 1), True),
    ),
    lambda signal, image: (F.adaptive_max_pool1d(signal, 3), F.lp_pool2d(image, 2, 2)),
    lambda image: [F.interpolate(image, scale_factor=s) for s in (2, (3, 1), 0.5, 1.7)],
    lambda image: [
        F.interpolate(image, (20, 5), mode=m) for m in ("nearest", "nearest-exact", "area")
    ],
    lambda image: [
        F.interpolate(image, **size, mode=mode, align_corners=corners)
        for mode in ("bilinear", "bicubic")
        for corners in (False, True)
        for size in ({"size": (4, 16)}, {"scale_factor": 1.7})
    ],
    lambda image: [
        F.interpolate(image, (4, 3), mode=m, antialias=True) for m in ("bilinear", "bicubic")
    ],
    lambda signal, volume: (
        F.interpolate(signal, 5, mode="linear"),
        F.interpolate(signal, 30),
        F.interpolate(volume, scale_factor=1.5, mode="trilinear"),
        F.interpolate(volume, (3, 12, 8)),
    ),
    lambda image, q: [
        F.grid_sample(image, (q[..., :2] * 8).round() / 16, m, align_corners=False)
        for m in ("bilinear", "nearest")
    ],
]

MODULES = [
    (nn.Conv1d(4, 6, 3, 2, 2, 2, 2), "signal"),
    (nn.Conv1d(4, 6, 4, padding="same", bias=False), "signal"),
    (nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2)), "image"),
    (nn.Conv2d(4, 8, 3, padding=1, groups=4, padding_mode="reflect"), "image"),
    (nn.Conv2d(2, 3, 2, padding="valid"), "signal"),
    (nn.Conv3d(2, 4, (2, 3, 2), (2, 1, 2), (1, 0, 1), groups=2), "volume"),
    (nn.Conv3d(2, 3, 2, dilation=(2, 1, 3), bias=False), "volume"),
    (nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2), "signal"),
    (nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (3, 0), (1, 2), 2, dilation=(1, 2)), "image"),
    (nn.ConvTranspose3d(2, 4, 3, 2, (1, 3, 0), (1, 0, 1), 2), "volume"),
    (nn.BatchNorm3d(2), "volume"),
    (nn.InstanceNorm1d(4, affine=True, track_running_stats=True), "signal"),
    (nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)), "x"),
    (nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), "t"),
    (nn.MultiheadAttention(4, 2), "t t t"),
    (nn.LSTM(4, 5, bidirectional=True), "t"),
    (nn.GRU(4, 5, 2), "t"),
    (nn.Bilinear(4, 4, 2), "x y"),
]

FUNCTIONS = [*POINTWISE, *PROMOTION, *REDUCTIONS, *MOVEMENT, *INDEXING, *PRODUCTS, *NORMS, *WINDOWS]
BATCH = 12
"""Cases to a program. PyTorch takes far longer to begin an export than to trace one case."""


class Case(nn.Module):
    def __init__(self, name, function, inputs):
        super().__init__()
        self.name, self.function, self.inputs = name, function, list(inputs)

    def forward(self, *inputs):
        return torch.utils._pytree.tree_leaves(self.function(*inputs))


class Batch(nn.ModuleList):
    """Each case has inputs of its own, so that the compiler can share no work between them."""

    def forward(self, inputs):
        return [case(*own) for case, own in zip(self, inputs, strict=True)]


CASES = [
    *(
        Case(f"line{f.__code__.co_firstlineno}", f, inspect.signature(f).parameters)
        for f in FUNCTIONS
    ),
    *(Case(type(module).__name__, trained(module), names.split()) for module, names in MODULES),
]


def as_array(tensor):
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def assert_matches(result, wanted, which):
    assert (result.shape, f"torch.{result.dtype}") == (wanted.shape, str(wanted.dtype)), which
    if not wanted.is_floating_point():
        np.testing.assert_array_equal(result, as_array(wanted), which)
        return
    tolerance = torch.finfo(wanted.dtype).eps * (2 if wanted.itemsize == 2 else 32)
    wanted = as_array(wanted)
    scale = np.median(np.abs(wanted[np.isfinite(wanted)])) if np.isfinite(wanted).any() else 0
    np.testing.assert_allclose(
        result.astype(float), wanted, tolerance, tolerance * scale, err_msg=which
    )


@pytest.mark.parametrize(
    "cases",
    [CASES[first : first + BATCH] for first in range(0, len(CASES), BATCH)],
    ids=lambda cases: f"{cases[0].name}-{cases[-1].name}",
)
def test_matches_eager(cases):
    inputs = [[INPUTS[name].clone() for name in case.inputs] for case in cases]
    program = torch.export.export(batch := Batch(cases), (inputs,))
    arrays = [as_array(x).astype(str(x.dtype).removeprefix("torch.")) for x in chain(*inputs)]
    expected = [
        (wanted, f"result {number} of {case.name}")
        for case, own in zip(cases, batch(inputs), strict=True)
        for number, wanted in enumerate(own)
    ]
    for result, (wanted, which) in zip(tcomp.compile(program).run(*arrays), expected, strict=True):
        assert_matches(result, wanted, which)
