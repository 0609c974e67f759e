"""ResNet-50 (f32, batch 1), built with `Graph` and with PyTorch from the same weights."""

import numpy as np
import torch
from timing import medians
from torch import nn

import tcomp


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    norm = nn.BatchNorm2d(outputs)
    for statistic in (norm.weight, norm.running_var):
        nn.init.uniform_(statistic, 0.5, 1.5)
    for statistic in (norm.bias, norm.running_mean):
        nn.init.normal_(statistic, 0, 0.1)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), norm)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            convolution(width, 4 * width, 1),
        )
        same = inputs == 4 * width
        self.shortcut = nn.Sequential() if same else convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet50() -> nn.Module:
    layers, inputs = [convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, count, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for number in range(count):
            layers.append(Bottleneck(inputs, width, 1 if number else stride))
            inputs = 4 * width
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000)
    return nn.Sequential(*layers, *head).eval()


def build(layer: nn.Module, x: tcomp.Tensor) -> tcomp.Tensor:
    weights = [tensor.numpy() for tensor in layer.state_dict().values()]
    match layer:
        case nn.Sequential():
            for inner in layer:
                x = build(inner, x)
            return x
        case Bottleneck():
            return (build(layer.body, x) + build(layer.shortcut, x)).relu()
        case nn.Conv2d():
            return x.conv2d(*weights, stride=layer.stride, padding=layer.padding, layout="NCHW")
        case nn.BatchNorm2d():
            return x.batch_norm_inference(*weights[:4], axis=1)
        case nn.MaxPool2d():
            return x.max_pool2d(3, stride=2, padding=1, layout="NCHW")
        case nn.AdaptiveAvgPool2d():
            return x.mean((2, 3))
        case nn.Linear():
            return x.linear(*weights, transpose_b=True)
    return x.relu() if isinstance(layer, nn.ReLU) else x


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    model, image, graph = resnet50(), torch.randn(1, 3, 224, 224), tcomp.Graph()
    graph.output(build(model, graph.input(image.shape)))
    binary, expected = tcomp.compile(graph), model(image).numpy()
    (result,) = binary.run(image.numpy())
    tcomp.testing.assert_close(result, expected)
    times = medians(tcomp=lambda: binary.run(image.numpy()), eager=lambda: model(image))
    error = np.abs(result - expected).max() / np.abs(expected).max()
    print(f"results agree to {error:.1e} of their scale; {torch.get_num_threads()} threads")
    print(f"tcomp {times['tcomp'] * 1e3:.1f} ms, PyTorch eager {times['eager'] * 1e3:.1f} ms")
    print(f"ratio {times['tcomp'] / times['eager']:.2f}")


if __name__ == "__main__":
    main()
