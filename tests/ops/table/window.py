from tests.ops.case import case


def _conv(name, channels, weight, **how):
    return case(
        f"conv2d-{name}",
        lambda x, w, b: x.conv2d(w, b, layout="NCHW", **how),
        lambda t, x, w, b: t.nn.functional.conv2d(x, w, b, **how),
        (2, channels, 11, 9),
        weight,
        weight[:1],
    )


def _pool(op, name, kernel, **how):
    return case(
        f"{op}-{name}",
        lambda x: getattr(x, op)(kernel, layout="NCHW", **how),
        lambda t, x: getattr(t.nn.functional, op)(x, kernel, **how),
        (2, 5, 12, 9),
    )


CASES = [
    _conv("plain", 3, (5, 3, 3, 3)),
    _conv("pointwise", 6, (5, 6, 1, 1), stride=2),
    _conv("uneven", 3, (5, 3, 3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 3)),
    _conv("grouped", 6, (4, 3, 3, 3), groups=2, padding=1),
    _conv("depthwise", 6, (6, 1, 3, 3), groups=6, padding=1),
    case(
        "conv2d-four-paddings",
        lambda x, w: x.conv2d(w, padding=(1, 2, 3, 0)),
        lambda t, x, w: t.nn.functional.conv2d(
            t.nn.functional.pad(x.permute(0, 3, 1, 2), (2, 0, 1, 3)), w
        ).permute(0, 2, 3, 1),
        (1, 7, 8, 3),
        (4, 3, 3, 3),
    ),
    _pool("max_pool2d", "plain", 2),
    _pool("max_pool2d", "dilated", (3, 2), stride=(2, 1), padding=1, dilation=(1, 2)),
    _pool("max_pool2d", "ceil", 3, stride=2, padding=1, ceil_mode=True),
    _pool("avg_pool2d", "padded", 3, stride=2, padding=1),
    _pool("avg_pool2d", "ceil", 3, stride=2, padding=1, ceil_mode=True),
    _pool("avg_pool2d", "uncounted", 3, stride=2, padding=1, count_include_pad=False),
]
