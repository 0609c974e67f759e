from tests.ops.case import case, written


def _conv(name, channels, weight, op="conv2d", layout="NCHW", shape=None, **how):
    return case(
        f"{op}-{name}",
        lambda x, w, b: getattr(x, op)(w, b, layout=layout, **how),
        lambda t, x, w, b: getattr(t, op)(x, w, b, **how),
        shape or (2, channels, 11, 9),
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
    _conv(
        "uneven",
        6,
        (4, 3, 3),
        "conv1d",
        "NCL",
        (2, 6, 35),
        stride=2,
        padding=2,
        dilation=3,
        groups=2,
    ),
    _conv(
        "uneven",
        6,
        (4, 3, 2, 3, 2),
        "conv3d",
        "NCDHW",
        (2, 6, 5, 6, 7),
        stride=(2, 1, 3),
        padding=(1, 2, 0),
        groups=2,
    ),
    case(
        "conv3d-replicate",
        lambda x, w: x.conv3d(w, padding=(1, 0, 2), padding_mode="replicate", layout="NCDHW"),
        lambda t, x, w: t.conv3d(t.nn.functional.pad(x, (2, 2, 0, 0, 1, 1), "replicate"), w),
        (1, 3, 4, 5, 6),
        (2, 3, 3, 3, 3),
    ),
    *(
        case(
            f"conv_transpose2d-{name}",
            lambda x, w, b, how=how: x.conv_transpose2d(w, b, layout="NCHW", **how),
            lambda t, x, w, b, how=how: t.conv_transpose2d(x, w, b, **how),
            (2, 6, 5, 7),
            (6, 4 // how.get("groups", 1), 3, 2),
            (4,),
        )
        for name, how in {
            "plain": {},
            "grouped": {"stride": 2, "padding": (1, 2), "groups": 2},
            "uneven": {"stride": (3, 2), "output_padding": (2, 1), "dilation": (1, 3)},
        }.items()
    ),
    _pool("max_pool2d_with_indices", "plain", 2),
    _pool("max_pool2d_with_indices", "ceil", 3, stride=2, padding=1, dilation=2, ceil_mode=True),
    case(
        "global_avg_pool2d",
        lambda x: x.global_avg_pool2d(),
        lambda t, x: x.mean((1, 2), True),
        (2, 5, 7, 35),
    ),
    *(
        case(
            f"upsample2d-{mode}",
            lambda x, mode=mode: x.upsample2d((3, 2), mode, layout="NCHW"),
            lambda t, x, mode=mode: t.nn.functional.interpolate(x, None, (3, 2), mode),
            (2, 3, 5, 7),
        )
        for mode in ("nearest", "bilinear")
    ),
    written(
        "avg_pool2d-divisor",
        "avg_pool2d",
        "kernel = 3, stride = 2, dilation = 1, padding = 1, ceil_mode = false, "
        "divisor_override = 2",
        "1x3x3x5xTYPE",
        lambda t, x: t.nn.functional.avg_pool2d(
            x.movedim(3, 1), 3, 2, 1, divisor_override=2
        ).movedim(1, 3),
        (1, 6, 5, 5),
        dtypes=("bf16", "f32"),
    ),
    written(
        "conv3d-dilated",
        "conv3d",
        "stride = 1, padding = 1, dilation = [2, 3, 1], groups = 1",
        "1x4x3x4x3xTYPE",
        lambda t, x, w: t.conv3d(x.movedim(4, 1), w, None, 1, 1, (2, 3, 1)).movedim(1, 4),
        (1, 4, 4, 3, 2),
        (3, 2, 2, 2, 2),
    ),
    written(
        "max_pool2d-flattened",
        "max_pool2d",
        "kernel = 2, stride = 2, dilation = 1, padding = 0, ceil_mode = false, "
        "flattened_compat_info = "
        "#ttir<flattened_compat batch_size = 2, input_height = 4, input_width = 6>",
        "1x1x12x5xTYPE",
        lambda t, x: x.view(2, 2, 2, 3, 2, 5).amax((2, 4)).view(1, 1, 12, 5),
        (1, 1, 48, 5),
    ),
]
