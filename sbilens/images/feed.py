"""Images as the trainer and the models see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from sbilens.data.feeds import Feed
from sbilens.images.adaptation.degradation import Degradation, degrade
from sbilens.images.adaptation.foregrounds import Foregrounds
from sbilens.images.adaptation.real_galaxies import RealGalaxies
from sbilens.images.blemishes import blemish
from sbilens.images.symmetries import Symmetry
from sbilens.runtime.seeds import derive_seed

if TYPE_CHECKING:
    from sbilens.observations.cutouts import Cutouts

ASSUMED = ("north_assumed", "bands_assumed")  # conditions of real cutouts, 1 or 0


@dataclass(frozen=True, kw_only=True)
class ImageFeed(Feed):
    """(N, bands, y, x) images in nanomaggies, which may stay on disk.

    Attributes:
        variances: (N, bands) background variances from noise maps, if there are any.
        psf_transfers: (N, bands, K) `spectra.psf_transfer` of the PSFs, NaN where unknown.
        cutouts: Real objects as they were read, with their masks, noise maps and PSFs.
        preparation: Per band, what is always done to an image, by a draw that it alone decides.
        foregrounds: The galaxies that are added afresh to each training example.
        degradation: Per band, what is done afresh to each training example.
        backgrounds: Real galaxies and their noise, on which each is then laid.
        symmetries: The moves from which each training example takes one.
        blemishes: Whether training examples get the flaws of real cutouts.
    """

    images: np.ndarray
    variances: np.ndarray | None = None
    psf_transfers: np.ndarray | None = None
    cutouts: "Cutouts | None" = None
    preparation: Sequence[Degradation] = ()
    foregrounds: Foregrounds | None = None
    degradation: Sequence[Degradation] = ()
    backgrounds: RealGalaxies | None = None
    symmetries: Sequence[Symmetry] = (Symmetry(),)
    blemishes: bool = False

    def inputs(self, rows: np.ndarray) -> Any:
        return self.with_context(self.pixels(rows), rows)

    def _taken(self, rows: np.ndarray) -> dict[str, Any]:
        as_read = dict.fromkeys(("variances", "psf_transfers", "cutouts"))
        return {"images": np.asarray(self.images[rows])} | as_read

    def pixels(self, rows: np.ndarray) -> Tensor:
        images = torch.from_numpy(np.asarray(self.images[rows], np.float32))
        if not self.preparation:
            return images
        return torch.cat(
            [
                degrade(
                    one,
                    self.preparation,
                    torch.Generator().manual_seed(derive_seed(one.numpy().tobytes())),
                )
                for one in images.split(1)
            ]
        )

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        images, theta = self.pixels(rows).to(self.device), self.labels(rows)
        choices = np.random.default_rng(seed).integers(len(self.symmetries), size=len(rows))
        for index, move in enumerate(self.symmetries[1:], start=1):
            moved = np.flatnonzero(choices == index)
            images[moved] = move.move_images(images[moved])
            theta[moved] = theta[moved] @ move.matrix(self.parameters)
        generator = torch.Generator(self.device).manual_seed(seed)
        if self.foregrounds:
            images = self.foregrounds.add(images, generator)
        images = degrade(images, self.degradation, generator)
        if self.backgrounds:
            images = sum(self.backgrounds.draw(len(rows), generator), images)
        images = blemish(images, generator) if self.blemishes else images
        return self.with_context(images, rows), theta
