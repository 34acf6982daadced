"""Files of labelled lenses, to model or to train on: a recipe's own, and sets of images."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from sbilens.data.feeds import batches
from sbilens.data.kinds import SimulationRequest
from sbilens.images.dataset import ImageData
from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.fitting.masses import MASS
from sbilens.images.lenses.labels import PARAMETERS, RENAMED
from sbilens.images.lenses.simulation.cutouts import BANDS, SimulatedLens, simulate_lenses
from sbilens.images.lenses.simulation.priors import Dice, Priors
from sbilens.images.lenses.simulation.textures import texture
from sbilens.observations.exposures.band import Band
from sbilens.runtime import files, hdf5
from sbilens.runtime.journal import open_journal
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import resolve_workers
from sbilens.simulators.images.flaws import offsets
from sbilens.simulators.images.observe import noise_level, observe
from sbilens.simulators.images.psf import moffat
from sbilens.simulators.images.scene import Profile, Scene, in_band, nanomaggies
from sbilens.simulators.images.targets import short_names
from sbilens.simulators.lensing.mass import Shear

SHARD_ROWS = 200
ROW_BYTES = 150_000  # on average
FACTS = ("theta", "light_centre", "fwhm", "is_lens", "is_quasar", "measures", "images")
IMPOSTOR_SHARE = 0.15
GAUSSIAN_BETA = 100.0  # a Moffat profile that is as good as Gaussian
_ROUND_ISOTHERMAL = {"e1": 0.0, "e2": 0.0, "gamma1": 0.0, "gamma2": 0.0, "gamma": 2.0}


def write_lens_set(priors: Priors, request: SimulationRequest) -> Path:
    """FACTS and `pixel_scale` by row, and `cutouts/ROW/BAND/{image,noise,psf}`, NaN if masked."""
    output, count, seed = request.output, request.n or 0, request.seed or 0
    if count < 1:
        raise ValueError(f"n: must be 1 or more, not {count}.")
    files.check_space(output, 2 * ROW_BYTES * count)  # the journal holds a copy
    key = derive_seed(seed, count, request.domain, request.test)
    tasks = list(batches(np.arange(count), SHARD_ROWS))
    with (
        open_journal(output, [priors, key]) as journal,
        hdf5.create(output, "lenses", parameters=PARAMETERS, config=priors, seed=seed) as file,
    ):
        work, workers = partial(_shard, priors, key), resolve_workers(request.workers)
        shards = journal.map_shards("set", work, tasks, workers=workers, description="Simulating")
        for rows, arrays in zip(tasks, shards, strict=True):
            for name, values in arrays.items():
                if name.startswith("cutouts/"):
                    file[name] = values
                else:
                    column = file.require_dataset(name, (count, *values.shape[1:]), values.dtype)
                    column[rows] = values
    return output


def _shard(priors: Priors, key: int, rows: np.ndarray) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(derive_seed(key, rows[0]))
    drawn = list(simulate_lenses(len(rows), rng, priors, native=True))
    lenses = [drawn[place] for place in rng.permutation(len(rows))]  # as they come by size
    arrays = {name: np.array([getattr(lens, name) for lens in lenses]) for name in FACTS}
    arrays["pixel_scale"] = np.array([lens.frames[0].pixel_scale for lens in lenses])
    for row, lens in zip(rows, lenses, strict=True):
        arrays[f"cutouts/{row}/arcs"] = lens.arcs
        for band in lens.frames:
            image = np.where(band.good, band.image, np.nan)
            parts = {"image": image, "noise": band.noise, "psf": band.psf}.items()
            arrays |= {f"cutouts/{row}/{band.name}/{k}": v for k, v in parts if v is not None}
    return arrays


class LensSet:
    """A file of `write_lens_set`. `labels` are the true parameters by name."""

    def __init__(self, path: Path) -> None:
        with hdf5.reading(path, "lenses") as file:
            self.path, self.scales = path, file["pixel_scale"][:]
            self.facts = {name: file[name][:] for name in FACTS}
        self.labels = dict(zip(PARAMETERS, self.facts["theta"].T, strict=True))

    def __len__(self) -> int:
        return len(self.scales)

    def bands(self, row: int) -> list[Band]:
        return next(self.lenses(np.array([row]))).frames

    def lenses(self, rows: np.ndarray, dice: Dice | None = None) -> Iterator[SimulatedLens]:
        with hdf5.reading(self.path, "lenses") as file:
            for row in rows:
                own, scale = file[f"cutouts/{row}"], self.scales[row]
                parts = {b: {k: v[:] for k, v in own[b].items()} for b in BANDS if b in own}
                frames = [Band(**arrays, transform=scale, name=b) for b, arrays in parts.items()]
                facts = {name: values[row] for name, values in self.facts.items()}
                yield SimulatedLens(frames, arcs=own["arcs"][:], **facts)


class ImageSet:
    """A set of images on one grid, with the methods of a `LensSet`."""

    def __init__(self, path: Path) -> None:
        self.data = data = ImageData.read(path)
        names = [RENAMED.get(name, name) for name in data.parameters]
        self.labels = {} if data.theta is None else dict(zip(names, data.theta.T, strict=True))

    def __len__(self) -> int:
        return len(self.data)

    def bands(self, row: int) -> list[Band]:
        """With their noise maps and PSFs, where the set records them."""
        data, bands = self.data, []
        for index, name in enumerate(data.bands):
            image = np.array(data.images[row, index], np.float32)
            known = {key: np.float32(table[row, index]) for key, table in data.conditions.items()}
            noise = psf = None
            if known.get("background_noise"):
                noise = noise_level(image, known["background_noise"] ** 2, known["shot_noise"])
            if known.get("seeing") and "psf_stretch" not in known:
                fwhm = float(known["seeing"]) / data.pixel_scale
                psf = moffat(
                    fwhm, float(known.get("moffat_beta", GAUSSIAN_BETA)), int(3 * fwhm + 4)
                )
            bands.append(Band(image, noise, psf, data.pixel_scale, name=name))
        return bands

    def lenses(self, rows: np.ndarray, dice: Dice | None = None) -> Iterator[SimulatedLens]:
        """The lenses among these rows. Their source's place and magnification are worked out.

        With `dice`, some lose their arcs, or nothing would teach the flag `no lens`.
        """
        data = self.data
        camera, scenes, kernels = data.optics()
        names = short_names([*data.drawn, *data.fixed])
        if "theta_E" not in names:
            raise ValueError(f"{data.path}: has no lens with a theta_E. Give its config one.")
        for index in np.unique(data.configuration[rows]):
            scene, mine = scenes[index], rows[data.configuration[rows] == index]
            if not (scene.masses and scene.source_lights):
                continue
            values = data.values(mine)
            lensed = replace(scene, lens_lights=(), unlensed_points=(), noise_sources=())
            arcs = observe(lensed, camera, values, rng=None, kernels=kernels)
            for place, row in enumerate(mine):
                frames = chosen_bands(self.bands(row))
                band = data.bands.index(frames[0].name)
                own = {name: in_band(value, band)[place] for name, value in values.items()}
                lens = SimulatedLens(
                    frames,
                    _parameters(scene, names, own, float(arcs[place, band].sum())),
                    arcs[place, band],
                    _centre(scene.lens_lights[0], own) if scene.lens_lights else np.zeros(2),
                    frames[0].fwhm or 2 * data.pixel_scale,
                    is_lens=True,
                    is_quasar=bool(scene.lensed_points),
                )
                if dice and dice.chance(IMPOSTOR_SHARE):
                    lens = impostor(lens, dict(zip(data.bands, arcs[place], strict=True)), dice)
                yield lens


def open_set(path: Path) -> LensSet | ImageSet:
    return LensSet(path) if hdf5.kind_of(path) == "lenses" else ImageSet(path)


def impostor(lens: SimulatedLens, arcs: dict[str, np.ndarray], dice: Dice) -> SimulatedLens:
    """The same object with no arcs. Half of the time, a spiral galaxy has their light and more."""
    first, disc = lens.frames[0], np.zeros(lens.arcs.shape)
    if dice.chance(0.5):
        radius, shape = (
            lens.theta[0] * dice.log_uniform(0.5, 2),
            dice.ellipticity("spiral.axis_ratio"),
        )
        z = (offsets(len(disc)) * first.pixel_scale - complex(*lens.light_centre)) / radius
        factor, dust = texture(z, shape, "spiral", dice)
        disc = factor * np.exp(-dust - 1.68 * np.abs(z - shape * z.conj()))
        width = lens.fwhm / first.pixel_scale
        disc = fftconvolve(disc, moffat(width, GAUSSIAN_BETA, int(2 * width + 2)), "same")
        disc *= dice.log_uniform(1, 10) / disc.sum()
    frames = [
        replace(own, image=own.image - arcs[own.name] + disc * arcs[own.name].sum())
        for own in lens.frames
    ]
    return replace(lens, frames=frames, arcs=0 * lens.arcs, is_lens=False, is_quasar=False)


def _centre(profile: Profile, values: dict[str, float]) -> np.ndarray:
    return np.array([values.get(f"{profile.prefix}-center_{axis}", 0.0) for axis in "xy"])


def _parameters(
    scene: Scene, names: dict[str, str], values: dict[str, float], lensed_flux: float
) -> np.ndarray:
    own = _ROUND_ISOTHERMAL | {short: values[full] for short, full in names.items()}
    fluxes = nanomaggies(np.array([values[f"{p.prefix}-magnitude"] for p in scene.source_lights]))
    source = fluxes @ [_centre(light, values) for light in scene.source_lights] / fluxes.sum()
    # The config's shear is about (ra_0, dec_0), and ours about the lens.
    x, y = own["center_x"] - own.get("ra_0", 0), own["center_y"] - own.get("dec_0", 0)
    source += Shear(own["gamma1"], own["gamma2"]).deflection(x, y)
    return np.array([*(own[name] for name in MASS), *source, max(lensed_flux / fluxes.sum(), 1)])
