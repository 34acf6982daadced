"""Convolutional networks for (B, bands, y, x) images in nanomaggies."""

from functools import reduce

import torch
from torch import Tensor, nn

from .base import DropoutLinear, Embedding, perceptron

MIN_PIXELS = 12
PATCHES = 2  # of each image, in each layer that is aligned


def _channels_last(*layers: nn.Module) -> nn.Sequential:
    """In the faster layout, which an image of one band cannot ask for by its own strides."""
    layers[0].to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return nn.Sequential(*layers)


class PaperCNN(Embedding):
    """The three-layer network of Tamargo-Arizmendi 2023, with 20 summaries, on linear pixels."""

    scale: Tensor

    def __init__(self, bands: int, num_pix: int, *, dropout: float = 0.0) -> None:
        super().__init__(features=20)
        layers: list[nn.Module] = []
        for inputs, outputs, padding in [(bands, 8, 2), (8, 16, 1), (16, 32, 1)]:
            layers += [
                nn.Conv2d(inputs, outputs, 3, padding=padding),
                nn.BatchNorm2d(outputs),
                nn.MaxPool2d(2),
                nn.ReLU(inplace=True),
            ]
        self.convolutions = _channels_last(*layers, nn.Flatten())
        self.summary = DropoutLinear(32 * ((num_pix + 2) // 8) ** 2, self.features, dropout)
        self.register_buffer("scale", torch.ones(bands, 1, 1))

    def fit_scales(self, inputs: Tensor) -> None:
        self.scale[:, 0, 0] = inputs.std(dim=(0, 2, 3)).clamp_min(1e-12)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (inputs / self.scale).contiguous(memory_format=torch.channels_last)
        return self.summary(self.convolutions(pixels)), inputs.new_zeros(())


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def _convolution(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


def _asinh(values: Tensor) -> Tensor:
    """Spelt with vectorised operations, since torch's own is several times slower on a CPU."""
    return (values.abs() + (values.square() + 1).sqrt()).log().copysign(values)


def _unsharp(pixels: Tensor, side: int) -> Tensor:
    """Log-like pixels less their mean in a box: a lens's arcs, without its smooth galaxy."""
    padded = nn.functional.pad(pixels, [side // 2] * 4, mode="replicate")
    for axis in (-1, -2):
        size = pixels.shape[axis]
        padded = reduce(torch.add, (padded.narrow(axis, start, size) for start in range(side)))
    return _asinh(100 / side * (pixels - padded / side**2))


class ResidualCNN(Embedding):
    """A strided residual network on asinh pixels.

    It halves the image until 6 pixels or fewer are left a side and then flattens it, because
    pooling would lose the positions that a lens's centre and radius are read from. `contrast` adds
    views that bring out arcs under a bright galaxy. `context` is the number of known values that
    come with each image.
    """

    softening: Tensor

    def __init__(
        self,
        bands: int,
        num_pix: int | tuple[int, int],
        *,
        width: int = 32,
        dropout: float = 0.0,
        contrast: bool = False,
        context: int = 0,
    ) -> None:
        super().__init__(features=4 * width)
        sides = (num_pix, num_pix) if isinstance(num_pix, int) else num_pix
        channels, (height, length) = width, (side // 2 for side in sides)
        self.contrast = contrast
        layers = _convolution(bands * (3 if contrast else 1), channels, kernel=6, stride=2)
        while max(height, length) > 6:
            wider = min(2 * channels, 3 * width)
            layers += _convolution(channels, wider, stride=2)
            layers.append(_Residual(*_convolution(wider, wider)))
            channels, height, length = wider, (height + 1) // 2, (length + 1) // 2
        self.convolutions = _channels_last(*layers)
        self.flat = DropoutLinear(channels * height * length, 8 * width, dropout)
        self.summary = perceptron(8 * width, 8 * width, self.features, dropout=dropout, smooth=True)
        self.register_buffer("softening", torch.ones(bands, 1, 1))
        self.takes_context = context > 0
        if context:
            # It starts at nothing, so that it adds no noise while the image is being learnt.
            self.given = nn.Linear(context, 8 * width, bias=False)
            nn.init.zeros_(self.given.weight)

    def fit_scales(self, inputs: Tensor) -> None:
        self.softening[:, 0, 0] = _softening(inputs)

    def cover_scales(self, inputs: Tensor) -> None:
        self.softening[:, 0, 0] = self.softening[:, 0, 0].maximum(_softening(inputs))

    def forward(self, inputs: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        maps = self.convolutions(self._views(inputs))
        return self._summarise(maps, context), inputs.new_zeros(())

    def with_aligned(self, inputs: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Small patches are aligned, which show the noise and the blur but hardly the lens.

        Aligned summaries give noisy images the error bars of clean ones, and force the simulated
        population's parameters on the survey's.
        """
        first = self.convolutions[:3](self._views(inputs))
        second = self.convolutions[3:6](first)
        summaries = self._summarise(self.convolutions[6:](second), None)
        return summaries, inputs.new_zeros(()), [_patches(first), _patches(second)]

    def _views(self, inputs: Tensor) -> Tensor:
        pixels = _asinh(inputs / self.softening)
        if self.contrast:
            pixels = torch.cat([pixels / 3, _unsharp(pixels, 3), _unsharp(pixels, 7)], dim=1)
        return pixels.contiguous(memory_format=torch.channels_last)

    def _summarise(self, maps: Tensor, context: Tensor | None) -> Tensor:
        flat = self.flat(maps.permute(0, 2, 3, 1).flatten(1))
        # Half precision is coarser than the posteriors of bright lenses.
        with torch.autocast(flat.device.type, enabled=False):
            return self.summary(flat.float() if context is None else flat + self.given(context))


def _softening(images: Tensor) -> Tensor:
    """(bands,) twice the typical step between pixels: the noise, or faint light if it is absent."""
    steps = images.diff(dim=-1).abs().transpose(0, 1).flatten(1)
    return 2 * steps.median(dim=1).values.maximum(1e-2 * steps.mean(dim=1) + 1e-12)


def _patches(maps: Tensor) -> Tensor:
    """(B PATCHES, C): the features at random places in each of (B, C, y, x) maps."""
    places = maps.permute(0, 2, 3, 1).flatten(1, 2)
    chosen = torch.randint(places.shape[1], (len(maps), PATCHES, 1), device=maps.device)
    return places.take_along_dim(chosen, dim=1).flatten(0, 1)
