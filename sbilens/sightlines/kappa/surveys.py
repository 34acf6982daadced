"""The surveys and masks that the `kappa` model is trained for, drawn at random."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sbilens.sightlines.kappa.rings import MODELLED_EDGES, RING_EDGES, ring_areas
from sbilens.simulators.sightlines.photometry import noisy
from sbilens.simulators.sightlines.settings import BANDS, selection_band
from sbilens.simulators.sightlines.structure import PATCH_SIDE

WIDEST_INNER_MASK = 8.0  # arcsec
LIMIT_MARGINS = (-2.5, 4.5)  # of a band's 5-sigma depth over the cut
LEAST_COVERED = 0.5
MOST_MODELLED = 8

_COMMON_BANDS = ("ugrizy", "ugrizy", "grizy", "griz", "ugriz", "ugri", "gri", "grz")
_USUAL_LIMITS = np.array([-0.6, 0.5, 0.5, 0.0, -0.6, -1.4])  # ugrizy, less that in i
_ONE_SIGMA = float(-2.5 * np.log10(0.08 * np.log(10)))  # below the limit, where a band is lost
_PIXEL = 3.0  # arcsec
_PROBES = 48  # points in each ring, at which a mask is read


@dataclass(frozen=True)
class SurveyBands:
    """A survey's bands, in ugrizy order, with the 5-sigma depth of each; `depth` is its cut."""

    limits: Mapping[str, float]
    depth: float

    def __hash__(self) -> int:
        return hash((*self.limits.items(), self.depth))

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(self.limits)

    @property
    def band(self) -> str:
        """The band in which the depth is cut."""
        return selection_band(self.limits)

    @property
    def true_depth(self) -> float:
        """Noise carries hardly any fainter galaxy through the cut."""
        return self.depth + 0.7 * min(10 ** (0.4 * (self.depth - self.limits[self.band])), 1.0)

    def observe(self, true: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows of (G, 6) true magnitudes that pass the cut, and their noisy magnitudes."""
        limits = np.array(list(self.limits.values()), np.float32)
        columns = [BANDS.index(band) for band in self.bands]
        within_reach = np.flatnonzero(true[:, BANDS.index(self.band)] < self.true_depth)
        true = true[within_reach][:, columns].astype(np.float32)
        # The sky's noise alone, which is 0.2 mag at the limit.
        seen = noisy(true, rng.standard_normal(true.shape, np.float32), limits, 0, 0, 0.2**2)
        seen[seen > limits + _ONE_SIGMA] = np.inf
        rows = np.flatnonzero(seen[:, self.bands.index(self.band)] < self.depth)
        return within_reach[rows], seen[rows]


def draw_survey(depth: float, rng: np.random.Generator) -> SurveyBands:
    bands = set(rng.choice(_COMMON_BANDS))
    if rng.random() < 0.45:
        bands = {str(rng.choice(["r", "i"])), *np.array(BANDS)[rng.random(6) < rng.random()]}
    own = BANDS.index(selection_band(bands))
    margins = _USUAL_LIMITS + rng.normal(0, 0.5, 6)
    # A cut lies between the 5-sigma depth and that of the deepest surveys.
    margins += rng.uniform(0, np.clip(27.7 - depth, 0, 4.0)) - margins[own]
    limits = depth + np.clip(margins, *LIMIT_MARGINS)
    return SurveyBands(
        {b: float(x) for b, x in zip(BANDS, limits, strict=True) if b in bands}, depth
    )


def nearest_survey(bands: Sequence[str], limits: Mapping[str, float], depth: float) -> SurveyBands:
    """A survey as the model was trained to take it. A band of unknown depth gets a usual one."""
    selection = selection_band(bands)
    own = np.clip(limits.get(selection, depth + 1) - depth, 0, min(27.7 - depth, 4.0))
    usual = dict(zip(BANDS, _USUAL_LIMITS - _USUAL_LIMITS[BANDS.index(selection)], strict=True))
    margins = {band: limits.get(band, depth + own + usual[band]) - depth for band in bands}
    margins[selection] = own
    clipped = {b: depth + float(np.clip(margins[b], *LIMIT_MARGINS)) for b in BANDS if b in bands}
    return SurveyBands(clipped, depth)


def choose_modelled(
    fields: int,
    field: np.ndarray,
    radius: np.ndarray,
    magnitude: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Which pairs of field and galaxy are in a lens model: near, bright ones, by varied rules."""
    wanted = np.minimum(rng.geometric(0.3, fields), MOST_MODELLED)
    reach = np.exp(rng.uniform(np.log(8), np.log(70), fields))
    faintest, slope = rng.uniform(20.5, 25, fields), rng.uniform(0, 8, fields)
    pairs = np.flatnonzero(radius < reach[field])
    pairs = pairs[(radius[pairs] > MODELLED_EDGES[0]) & (magnitude[pairs] < faintest[field[pairs]])]
    rank = magnitude[pairs] + slope[field[pairs]] * np.log10(radius[pairs])
    pairs = pairs[np.lexsort((rank + rng.normal(0, 0.3, len(pairs)), field[pairs]))]
    place = np.arange(len(pairs)) - np.searchsorted(field[pairs], field[pairs])
    return pairs[place < wanted[field[pairs]]]


@dataclass(frozen=True)
class SurveyMask:
    """A patch's `observed` pixels, with x along the first axis."""

    observed: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "SurveyMask":
        """Holes around stars, and strips such as chip gaps and edges."""
        centres = np.arange(_PIXEL / 2, PATCH_SIDE, _PIXEL, dtype=np.float32)
        observed = np.ones((len(centres), len(centres)), bool)
        radii = np.minimum(rng.uniform(4, 20) * (1 + rng.pareto(2, rng.integers(150))), 100)
        for radius, (x, y) in zip(radii, rng.uniform(0, PATCH_SIDE, (len(radii), 2)), strict=True):
            xs, ys = (slice(*np.searchsorted(centres, [c - radius, c + radius])) for c in (x, y))
            observed[xs, ys] &= (centres[xs, None] - x) ** 2 + (centres[ys] - y) ** 2 > radius**2
        for _ in range(rng.integers(4)):
            angle, (x, y) = float(rng.uniform(0, np.pi)), rng.uniform(0, PATCH_SIDE, 2).tolist()
            across = (centres[:, None] - x) * np.cos(angle) + (centres - y) * np.sin(angle)
            observed &= np.abs(across) > np.exp(rng.uniform(np.log(4), np.log(100)))
        return cls(observed)

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        rows, columns = ((c / _PIXEL).astype(int) % len(self.observed) for c in (x, y))
        return self.observed[rows, columns]

    def areas(
        self, x: np.ndarray, y: np.ndarray, inner_mask: np.ndarray, aperture: np.ndarray
    ) -> np.ndarray:
        """(N, RINGS) observed arcmin² around these places."""
        edges = np.clip(RING_EDGES, inner_mask[:, None], aperture[:, None]) ** 2
        steps = (np.arange(_PROBES) + 0.5) / _PROBES
        radii = np.sqrt(edges[:, :-1, None] + np.diff(edges)[..., None] * steps)
        probes = radii * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(_PROBES))
        held = self.holds(x[:, None, None] + probes.real, y[:, None, None] + probes.imag)
        return held.mean(axis=2) * ring_areas(inner_mask, aperture)
