"""Trained models keep all their arithmetic on a GPU, by PyTorch's own count of it."""

import runpy

import pytest

import tcomp
from tcomp.frontend.source import Module, load
from tests.harness import ROOT, assert_checks
from tests.pipelines.gpu.test_windows import cnn

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

MODELS = runpy.run_path(str(ROOT / "benchmarks" / "models.py"))["MODELS"]
SMALL = {"distilbert": {"batch": 2, "length": 12}, "resnet50": {"batch": 2, "size": 64}}


def counted(model, *inputs):
    """The model's result, and its FLOPs. PyTorch counts attention only where it is spelt out."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        result = model(*inputs)
    return result.detach().numpy(), counter.get_total_flops()


@pytest.fixture(scope="module", params=SMALL)
def example(request):
    model, inputs = MODELS[request.param](**SMALL[request.param])
    return Module(load(torch.export.export(model, inputs))), inputs, *counted(model, *inputs)


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_all_its_arithmetic_is_on_the_device(example, target):
    source, _, _, flops = example
    (program,) = tcomp.compile(source, target=target, dtype="bf16").summary()["programs"]
    assert program["flops"] == {"device": flops, "host": 0}
    assert not {"linalg.matmul", "linalg.batch_matmul", "linalg.contract"} & {*program["ops"]}


def test_in_f32_it_matches_pytorch(example):
    source, inputs, expected, _ = example
    (logits,) = tcomp.compile(source, target="gfx942").to("numpy").run(*inputs)
    assert abs(logits - expected).max() <= 1e-3 * abs(expected).max()


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"optimize": False}], ids=str)
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_small_cnn_checks_with_nothing_on_the_host(target, dtype, options):
    assert_checks(cnn(dtype), target=target, fallback=False, **options)


@pytest.mark.parametrize("target", ["gfx942", "wormhole", "npu1", "cpu"])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda nn: nn.Conv1d(4, 16, 3, stride=2, groups=2), (2, 4, 11)),
        (lambda nn: nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=6), (1, 6, 7, 5)),
        (lambda nn: nn.Conv3d(2, 5, (2, 3, 1), padding=1), (1, 2, 4, 5, 6)),
        (lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5, 3)),
        (lambda nn: nn.ConvTranspose1d(4, 3, 4, 3), (2, 4, 5)),
    ],
)
def test_a_convolution_has_pytorchs_values_and_count(layer, shape, target):
    torch.manual_seed(0)
    model, x = layer(torch.nn), torch.randn(shape)
    expected, flops = counted(model, x)
    binary = tcomp.compile(torch.export.export(model, (x,)), target=target)
    assert sum(binary.summary()["programs"][0]["flops"].values()) == flops
    tcomp.testing.assert_close(binary.run(x)[0], expected)
