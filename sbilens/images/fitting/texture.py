"""What lets a source reach the noise: small Gaussians of either sign, wherever the arcs show it.

They are as dense as the lens resolves. Each one's prior goes with the smooth source's brightness
at its place, on a level that the residual sets.
"""

from dataclasses import replace

import numpy as np

from .likelihood import likeliest_scale
from .priors import texture_part
from .scene import Drawing, FitScene, Texture
from .solver import BandSolution, Solution

MOST_NODES = 150
SPACING = 2.0  # resolutions between nodes, over the root of the magnification
LARGEST_MAGNIFICATION = 9.0  # since an arc is magnified only along its length
LEAST_SIGNIFICANCE, FULL_SIGNIFICANCE = 1.5, 8.0  # of the arcs: fainter parts get fewer nodes
WIDTH = 0.6  # σ of a node, over their spacing
COARSER = 2.7  # the spacing of a second set of nodes, which holds larger features
FAINT_SHARE = 0.08  # of the peak, added to the brightness, since the smooth source may miss parts
LEVELS = np.geomspace(0.01, 1, 15)


def textured(solution: Solution) -> tuple[FitScene, float]:
    """The scene with a texture that suits it, in place of any that it had, and that one's level."""
    scene = solution.scene
    smooth = replace(scene, lights=tuple(p for p in scene.lights if not isinstance(p, Texture)))
    nodes, sigmas = _nodes(solution.bands[int(solution.arc_powers().argmax())])
    if len(sigmas) < 4:
        return smooth, 0.0
    signed = scene.each(lambda part: isinstance(part, Texture))
    sources, rays = FitScene(smooth.having("source")), nodes.T[:, None].astype(np.float32)
    lit = scene.selects("source") & ~signed
    shapes = Drawing(sources, rays).gaussians()
    brightness = np.array([band.amplitudes[lit] @ shapes for band in solution.bands])
    scatter = brightness + FAINT_SHARE * brightness.max(axis=1, keepdims=True) + 1e-6
    part = texture_part(nodes, sigmas, scatter)
    powers, found = [], []
    for band, own in zip(solution.bands, scatter, strict=True):
        stamp = band.likelihood.stamp
        images = Drawing(FitScene((part,), scene.mass), stamp.rays).gaussians()
        columns = band.likelihood.whiten(stamp.blur(images)) * own[:, None].astype(np.float32)
        power, mixing = np.linalg.eigh((columns @ columns.T).astype(float))
        left = band.residual + (band.amplitudes * signed).astype(np.float32) @ band.columns
        powers.append(np.maximum(power, 1e-6 * power[-1] + 1e-12))
        found.append(mixing.T @ (columns @ left) / np.sqrt(powers[-1]))
    level = likeliest_scale(np.concatenate(powers), np.concatenate(found), LEVELS, 0.1, 1.0)
    return smooth.plus(replace(part, scatter=level * scatter)), level


def _nodes(band: BandSolution) -> tuple[np.ndarray, np.ndarray]:
    """(K, 2) places in the source plane, and their σ."""
    stamp = band.likelihood.stamp
    significance = stamp.significance(band.image("source") * band.likelihood.weight, 1.5)
    beta = np.array(band.drawing.scene.mass.trace(np.array([stamp.x, stamp.y])), float)
    changes = np.array(np.gradient(beta.reshape(2, *stamp.shape), axis=(1, 2)))
    squeeze = np.abs(np.linalg.det(changes.reshape(2, 2, -1).T)) / stamp.pixel**2
    seen = (significance > LEAST_SIGNIFICANCE) & (stamp.weight > 0) & (squeeze < 2)
    spacing = SPACING * stamp.resolution * np.sqrt(squeeze[seen].clip(1 / LARGEST_MAGNIFICATION))
    spacing *= np.sqrt(np.maximum(FULL_SIGNIFICANCE / significance[seen], 1))
    order = np.argsort(spacing * significance[seen] ** -0.05, kind="stable")
    places, spacing = (beta[0] + 1j * beta[1])[seen][order], spacing[order]
    while len(fine := _thinned(places, spacing)) > MOST_NODES:
        spacing = spacing * 1.03 * np.sqrt(len(fine) / MOST_NODES)
    coarse = _thinned(places, COARSER * spacing)
    chosen = places[fine + coarse]
    sigmas = WIDTH * np.append(spacing[fine], COARSER * spacing[coarse])
    return np.column_stack([chosen.real, chosen.imag]), sigmas


def _thinned(places: np.ndarray, spacing: np.ndarray) -> list[int]:
    """In order, the places that lie further than their spacing from all that were kept."""
    kept, left = [], np.arange(len(places))
    while len(left):
        kept.append(int(left[0]))
        left = left[np.abs(places[left] - places[left[0]]) > spacing[left]]
    return kept
