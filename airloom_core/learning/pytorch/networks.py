"""The networks that `model.kind` names without a module. Each adapts to the size of the images."""

from torch import Tensor, nn

from airloom_core.errors import BadInput
from airloom_core.learning.pytorch.inputs import channels_first

ImageShape = tuple[int, ...] | None


def small_cnn(image_shape: ImageShape, outputs: int) -> nn.Module:
    """Two 5×5 convolutions of 10 and 20 channels, and 50 hidden units: 21,840 weights on MNIST."""
    return _cnn(image_shape, (10, 20), 50, outputs, padded=min(_image(image_shape)[1:]) < 16)


def large_cnn(image_shape: ImageShape, outputs: int) -> nn.Module:
    """The CNN of McMahan et al. (2017), with 32 and 64 channels and 512 hidden units: 1,663,370 on MNIST."""
    return _cnn(image_shape, (32, 64), 512, outputs, padded=True)


def resnet18(image_shape: ImageShape, outputs: int) -> nn.Module:
    """ResNet-18 (He et al., 2016) with the 3×3 first layer that is usual for small images: 11.2 million."""
    return _resnet(image_shape, (64, 128, 256, 512), 2, outputs)


def resnet20(image_shape: ImageShape, outputs: int) -> nn.Module:
    """ResNet-20 for CIFAR-10 (He et al., 2016), with projections where sizes change: 272,474 on CIFAR-10."""
    return _resnet(image_shape, (16, 32, 64), 3, outputs)


def _image(shape: ImageShape) -> tuple[int, ...]:
    if not shape or len(shape) not in (2, 3) or min(channels_first(shape)[1:]) < 4:
        raise BadInput(
            'model.kind: this network needs images of at least 4×4 pixels; use "mlp" for other rows'
        )
    return channels_first(shape)


def _cnn(shape: ImageShape, widths: tuple[int, ...], hidden: int, outputs: int, *, padded: bool) -> nn.Module:
    channels, height, width = _image(shape)
    layers: list[nn.Module] = []
    for count in widths:
        layers += [nn.Conv2d(channels, count, 5, padding=2 * padded), nn.MaxPool2d(2), nn.ReLU()]
        channels, height, width = count, *((size - 4 * (not padded)) // 2 for size in (height, width))
    head = nn.Linear(channels * height * width, hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    return nn.Sequential(*layers, nn.Flatten(), *head)


def _normalised(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _normalised(inputs, outputs, 3, stride), nn.ReLU(inplace=True), _normalised(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _normalised(inputs, outputs, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.relu(self.body(images) + self.shortcut(images), inplace=True)


def _resnet(shape: ImageShape, widths: tuple[int, ...], blocks: int, outputs: int) -> nn.Module:
    channels = widths[0]
    layers = [_normalised(_image(shape)[0], channels, 3), nn.ReLU(inplace=True)]
    for width in widths:
        for _ in range(blocks):
            layers.append(_Residual(channels, width))
            channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, outputs))
