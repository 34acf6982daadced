"""Networks for plain arrays: vectors, and images of any shape."""

import math

import torch
from torch import Tensor, nn

from .base import DropoutLinear, Embedding, Standardise, Warp, perceptron
from .cnn import MIN_PIXELS, ResidualCNN

SHORTEST_SERIES = 32
BANDS = 8
MOST_PATTERNS = 32
CLEAR_OF_NOISE = 1.3  # times the largest variance that noise alone gives a direction
NOISE_GAIN = 0.2
QUANTILES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether it is (y, x), (channels, y, x) or (y, x, channels), and large enough for a CNN."""
    sides = sorted(shape)
    if len(shape) not in (2, 3) or sides[-2] < MIN_PIXELS:
        return False
    return len(shape) == 2 or shape.index(sides[0]) != 1


def array_network(shape: tuple[int, ...], *, width: int, dropout: float = 0.0) -> Embedding:
    """A CNN for an image, and else a perceptron."""
    if is_image(shape):
        axis = None if len(shape) == 2 else shape.index(min(shape))
        return ImageNetwork(shape, axis, width=width, dropout=dropout)
    return VectorNetwork(math.prod(shape), width=width, dropout=dropout)


class PlainValues(Embedding):
    """Learns nothing, and gives a density the standardised values and any context.

    Along an axis of SHORTEST_SERIES or more it adds their power in bands of frequency, and their
    quantiles. These carry the parameters of a random process, and a perceptron finds them slowly.
    It also turns down all but the patterns that stand out of the noise, which a perceptron would
    otherwise learn by heart. Nothing is removed, since a weak signal may lie there.
    """

    rows_per_pass = 1024
    bands: Tensor
    patterns: Tensor

    def __init__(self, shape: tuple[int, ...], context: int = 0) -> None:
        count, length = math.prod(shape), max(shape)
        added = count // length * (BANDS + len(QUANTILES)) if length >= SHORTEST_SERIES else 0
        super().__init__(features=count + added + context)
        self.axis, self.takes_context = 1 + shape.index(length), context > 0
        self.warp, self.scale = Warp(count), Standardise(added) if added else None
        # Narrower at low frequencies, where a spectrum changes fastest.
        band = (BANDS * torch.linspace(0, 1, length // 2 + 1)[:-1] ** (2 / 3)).long()
        self.register_buffer("bands", torch.eye(BANDS)[band], persistent=False)
        self.register_buffer("patterns", torch.zeros(count, MOST_PATTERNS if added else 0))
        self.places = [round(level * (length - 1)) for level in QUANTILES]

    def fit_scales(self, inputs: Tensor) -> None:
        self.warp.fit(inputs.flatten(1))
        if self.scale:
            values = self.warp(inputs.flatten(1))
            self.scale.fit(self._of_series(values.view(inputs.shape)))
            _, sizes, axes = torch.linalg.svd(values, full_matrices=False)
            # The edge of Marchenko and Pastur's law, with the median variance for the noise's.
            edge = (sizes.median() * (1 + math.sqrt(values.shape[1] / len(values)))) ** 2
            clear = axes[sizes**2 > CLEAR_OF_NOISE * edge][:MOST_PATTERNS]
            self.patterns[:, : len(clear)] = clear.T

    def forward(self, inputs: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        with torch.autocast(inputs.device.type, enabled=False):
            parts = [values := self.warp(inputs.flatten(1))]
            if self.scale:
                quiet = (values @ self.patterns @ self.patterns.T).lerp(values, NOISE_GAIN)
                parts = [quiet, self.scale(self._of_series(values.reshape(inputs.shape)))]
        return torch.cat(parts if context is None else [*parts, context], 1), inputs.new_zeros(())

    def _of_series(self, values: Tensor) -> Tensor:
        series = values.movedim(self.axis, -1)
        modes = torch.fft.rfft(series)[..., 1:]
        power = (modes.real.square() + modes.imag.square()) @ self.bands
        quantiles = series.sort().values[..., self.places]
        return torch.cat([(power + 1e-6).log(), quantiles], dim=-1).flatten(1)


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
