"""The `kappa` part of an experiment: what the model is trained for, and on how much sky."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from sbilens.runtime.settings import Settings
from sbilens.simulators.sightlines.deflectors import LensGalaxies
from sbilens.simulators.sightlines.family import SkyFamily, rising
from sbilens.training.settings import Part, Size

LENS_RADIUS = 1.5  # arcsec, within which a row is the lens itself

_Depth = Annotated[float, Field(ge=21.0, le=26.0)]
_Aperture = Annotated[float, Field(ge=45.0, le=120.0)]
_Source = Annotated[float, Field(ge=0.2, le=4.0)]
_Lens = Annotated[float, Field(ge=0.05, le=2.0)]
_Error = Annotated[float, Field(gt=0.0, le=0.3)]
_RISING = AfterValidator(rising)


class KappaPrior(Settings):
    """The least and the most of what a model takes, and its skies. Apertures are in arcsec.

    With no `lenses` it is trained on random directions alone.
    """

    source_redshifts: Annotated[tuple[_Source, _Source], _RISING] = (0.3, 4.0)
    lens_redshifts: Annotated[tuple[_Lens, _Lens], _RISING] = (0.05, 2.0)
    depths: Annotated[tuple[_Depth, _Depth], _RISING] = (22.0, 26.0)
    apertures: Annotated[tuple[_Aperture, _Aperture], _RISING] = (45.0, 120.0)
    shear_errors: Annotated[tuple[_Error, _Error], _RISING] = (0.003, 0.1)
    family: SkyFamily = SkyFamily()
    lenses: LensGalaxies | None = LensGalaxies()

    @property
    def inner_mask(self) -> float:
        """Of real fields. A model that knows no lens galaxies must keep well clear of them."""
        return LENS_RADIUS if self.lenses else 5.0


class KappaPart(Part):
    """`size` is for `simulate`. With no source, `train` simulates `skies` of `patches` each."""

    recipes: ClassVar = {
        "default": {
            "width": 160,
            "epochs": 6,
            "batch_size": 1024,
            "learning_rate": 2e-3,
            "weight_decay": 0.1,
        }
    }
    size: Size = 1000
    prior: KappaPrior = KappaPrior()
    skies: int = Field(default=766, ge=3, le=20_000)
    patches: int = Field(default=16, ge=1, le=256)
