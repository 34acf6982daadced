"""Networks for plain arrays: vectors, and images of any shape."""

import math

import torch
from torch import Tensor, nn

from .base import DropoutLinear, Embedding, Standardise, perceptron
from .cnn import MIN_PIXELS, ResidualCNN


def array_network(shape: tuple[int, ...], *, width: int, dropout: float = 0.0) -> Embedding:
    """A CNN for (y, x), (channels, y, x) or (y, x, channels), and else a perceptron."""
    if len(shape) in (2, 3) and sorted(shape)[-2] >= MIN_PIXELS:
        axis = None if len(shape) == 2 else shape.index(min(shape))
        if axis != 1:
            return ImageNetwork(shape, axis, width=width, dropout=dropout)
    return VectorNetwork(math.prod(shape), width=width, dropout=dropout)


class VectorNetwork(Embedding):
    """A linear map of the standardised values, plus a perceptron."""

    rows_per_pass = 4096

    def __init__(self, length: int, *, width: int, dropout: float = 0.0) -> None:
        super().__init__(features=2 * width)
        self.scale = Standardise(length)
        self.linear = DropoutLinear(length, self.features, dropout)
        hidden = perceptron(4 * width, 4 * width, self.features, dropout=dropout, smooth=True)
        self.curved = nn.Sequential(DropoutLinear(length, 4 * width, dropout), *hidden)

    def fit_scales(self, inputs: Tensor) -> None:
        self.scale.fit(inputs.flatten(1))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        # Half precision would be coarser than a narrow posterior, and saves little here.
        with torch.autocast(inputs.device.type, enabled=False):
            values = self.scale(inputs.flatten(1))
            return self.linear(values) + self.curved(values), inputs.new_zeros(())


class ImageNetwork(ResidualCNN):
    """The residual CNN, on images less their typical level. `axis` is that of their channels."""

    level: Tensor

    def __init__(
        self, shape: tuple[int, ...], axis: int | None, *, width: int, dropout: float
    ) -> None:
        height, length = (size for index, size in enumerate(shape) if index != axis)
        channels = 1 if axis is None else shape[axis]
        super().__init__(channels, (height, length), width=width, dropout=dropout)
        self.axis = axis
        self.register_buffer("level", torch.zeros(channels, 1, 1))

    def _channels_first(self, inputs: Tensor) -> Tensor:
        return inputs[:, None] if self.axis is None else inputs.movedim(self.axis + 1, 1)

    def fit_scales(self, inputs: Tensor) -> None:
        images = self._channels_first(inputs)
        self.level[:, 0, 0] = images.transpose(0, 1).flatten(1).median(dim=1).values
        super().fit_scales(images)

    def cover_scales(self, inputs: Tensor) -> None:
        super().cover_scales(self._channels_first(inputs))

    def _views(self, inputs: Tensor) -> Tensor:
        return super()._views(self._channels_first(inputs) - self.level)
