"""The trained chain: a network, a fit to the pixels, and one posterior from both."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from sbilens.data.posterior_fields import REDSHIFTS
from sbilens.data.posteriors import Posteriors, flag_of
from sbilens.images.fitting import FIT_VERSION
from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses import flags, measured, page
from sbilens.images.lenses.feed import LensFeed
from sbilens.images.lenses.findings import NO_FIT, fit_reading, gather_findings
from sbilens.images.lenses.fusion import Batch, Fusion
from sbilens.images.lenses.labels import DIMENSIONS, to_parameters
from sbilens.images.lenses.network.reading import Reader
from sbilens.images.lenses.products.files import print_files
from sbilens.images.lenses.products.physical import (
    COSMOLOGY,
    POSITIONS,
    physical_quantities,
    sky_places,
)
from sbilens.images.lenses.quantities import QUANTITIES, is_prior_only, with_derived
from sbilens.images.lenses.steering import UNSTEERED, LabelMixture, Steering
from sbilens.models.card import Card
from sbilens.models.model import Model
from sbilens.models.passes import Rows
from sbilens.observations.exposures.band import Band
from sbilens.observations.exposures.psfs import TOO_WIDE
from sbilens.observations.exposures.repeats import repeat_flags
from sbilens.observations.native import ObservedObject
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import under

log = logging.getLogger(__name__)

OCCASIONAL = (*POSITIONS, *measured.COLUMNS)  # left out where no row has them
COLUMNS = (
    *POSITIONS,
    *("theta_E_network", "theta_E_fit", "chi2", "noise_scale", "arc_snr"),
    *("psf_estimated", "noise_estimated", "north_assumed", "bands_assumed"),
    *measured.COLUMNS,
)
"""What the table gives of each object beside its posterior."""
PLACE = ("place_x", "place_y", "place_z", "place_mark")  # kept only until repeats are found
OTHER_FIT = (
    "This chain learnt the errors of version %d of the pixel fit, and this is version %d. So its "
    "posteriors are its network's alone, which are wider, and the fit only checks them. To have "
    "both, train it again: `sbilens train lens -o MODEL`, with your own recipe or --source."
)


@dataclass(frozen=True)
class Modelled:
    """One object's (S, D) draws, its flag, what is known of its COLUMNS, and its fit.

    `quantities` are (S,) draws, by name, of whatever else could be measured of it. `words` are
    its columns of text. Where values were fixed, `fit` holds them too.
    """

    samples: np.ndarray
    flag: str
    conditions: dict[str, float]
    fit: LensFit
    quantities: dict[str, np.ndarray] = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)


class LensModel(Model):
    """`model_lens` does one object, and `sbilens.infer` many."""

    rows_per_pass = 4

    def __init__(
        self, card: Card, arrays: dict[str, Tensor], reader: Reader, fusion: Fusion
    ) -> None:
        super().__init__(card, arrays)
        self.reader, self.fusion = reader, fusion
        self.net = nn.ModuleDict({"reader": reader, "fusion": fusion}).eval()

    @classmethod
    def load(cls, card: Card, tensors: dict[str, Tensor], network: nn.Module | None) -> Self:
        # Cards of format 2 give a width and components that are not the network's.
        with torch.random.fork_rng([]):
            reader, fusion = Reader(len(tensors["net/reader.network.gather.bias"])), Fusion()
        card.architecture = reader.architecture
        model = cls(card, {"prior_samples": tensors["prior_samples"]}, reader, fusion)
        reader.load_state_dict(under("net/reader.", tensors))
        fusion.load_state_dict(fusion.migrated(under("net/fusion.", tensors)))
        if (version := dict(card.inputs)["fit_version"]) != FIT_VERSION:
            log.warning(OTHER_FIT, version, FIT_VERSION)
        if version == 1:  # its network learnt the noise that all the pixels show
            reader.faint_share = 100
        return model

    def restricted(self, names: Collection[str]) -> Self:
        """The model of just those of its parameters that are named, if any are."""
        kept = tuple(name for name in names if name in self.parameters) or self.parameters
        bounds = [(None, None)] * len(kept)
        card = self.card.model_copy(update={"parameters": kept, "bounds": bounds})
        prior = self.arrays["prior_samples"][:, list(map(self.parameters.index, kept))]
        return type(self)(card, {"prior_samples": prior}, self.reader, self.fusion)

    def posteriors(
        self,
        feeds: Sequence[Any],
        *,
        each: Callable[[np.ndarray, Rows], None] | None = None,
        **settings: Any,
    ) -> Posteriors:
        """With what was known of each object, and a flag on one that lies where an earlier does."""
        words: list[dict[str, str]] = []

        def keep_words(places: np.ndarray, rows: Rows) -> None:
            words.extend(map(page.words_of, rows.attachments))
            if each:
                each(places, rows)

        found = super().posteriors(feeds, each=keep_words, **settings)
        conditions, categories = dict(found.conditions), {}
        repeats = repeat_flags(found.names, np.column_stack([conditions.pop(n) for n in PLACE]))
        reasons = tuple(map(flag_of, found.flags, repeats))
        for name in OCCASIONAL:
            if np.isnan(conditions[name]).all():
                del conditions[name]
        for name in sorted({name for own in words for name, word in own.items() if word}):
            kinds, conditions[name] = np.unique_inverse([own.get(name, "") for own in words])
            categories[name] = kinds.tolist()
        steering = [own for feed in feeds for own in feed.steering or [UNSTEERED] * len(feed)]
        known = {name: np.array([getattr(own, name) for own in steering]) for name in REDSHIFTS}
        context = {name: z for name, z in known.items() if np.isfinite(z).any()}
        config = found.config.updated(
            table_columns=(*REDSHIFTS, *COLUMNS),
            categories=categories,
            fixed=[name for name in self.parameters if name in steering[0].constant],
            cosmology=COSMOLOGY if context else {},
        )
        return replace(found, flags=reasons, conditions=conditions, context=context, config=config)

    @torch.no_grad()
    def model_lens(
        self,
        frames: Sequence[Band],
        *,
        draws: int = 1000,
        seed: int = 0,
        fit: bool = True,
        steering: Steering = UNSTEERED,
    ) -> Modelled:
        """Model one object from its bluest band, its reddest and any others."""
        try:
            reading = self.reader.read(frames)
        except ValueError as error:
            return self._refusal(f"unusable: {error}", draws)
        kind: Any = self.card.inputs
        fitted = partial(fit_reading, reading, steering.start, satellites=steering.satellites)
        found = fitted() if fit else NO_FIT
        findings = gather_findings(reading, found)
        batch = Batch({name: torch.from_numpy(value[None]) for name, value in findings.items()})
        batch["fitted"] = batch["fitted"] * (kind.fit_version == FIT_VERSION)
        rng = np.random.default_rng(derive_seed(seed, reading.frames[0].image.tobytes()))
        samples, contradictions = self._draws(batch, reading.centre, steering, draws, rng)
        quantities = {}
        if batch["fitted"]:
            features = self.fusion.network.standard(batch)
            measures = self.fusion.spreads.draws(found.measures, features, draws, rng)
            quantities = measured.quantities_of(found, measures, samples)
        quantities |= physical_quantities(
            samples[:, 0], quantities, steering.z_lens, steering.z_source
        )
        lens_logit, point_logit = self.fusion.network.logits(batch)[0].tolist()
        reasons = [
            *flags.judged_flags(lens_logit, point_logit, modelled="image2_fermat" in quantities),
            *(flags.fit_flags(found) if fit else ()),
            *(() if len(found.images) or steering.start else flags.disagreement_flags(findings)),
            *flags.range_flags(float(np.median(samples[:, 0])), kind.einstein_radii),
            *(flags.imaging_flags(reading.frames[0]) if kind.any_survey else ()),
            *flags.unseen_flags(reading.imaging, kind.imaging),
            *contradictions,
        ]
        shown = fitted(held=steering.held_mass) if found.ok and steering.fix else found
        samples = samples[:, list(map(QUANTITIES.index, self.parameters))]
        prior_only = is_prior_only(samples, self.arrays["prior_samples"].numpy())
        conditions = {
            "theta_E_network": np.exp(findings["core_mean"][0]),
            "theta_E_fit": shown.named["theta_E"],
            "chi2": shown.chi2,
            "noise_scale": shown.noise_scale,
            "arc_snr": found.evidence.arc_snr,
            "psf_estimated": any(frame.psf is None for frame in frames),
            "noise_estimated": any(frame.noise is None for frame in frames),
            **measured.facts_of(found),
            **dict(zip(self._prior_columns(), prior_only, strict=True)),
        }
        if conditions.get("theta_E_prior_only") and not reasons:
            reasons.append(flags.UNCONSTRAINED)
        words = {"steered": str(steering)}
        if found.ok:
            words["lens_band"] = found.bands[found.reddest].name
            words["source_band"] = found.bands[found.leading].name
        flag = flag_of(*reasons)
        return Modelled(samples.astype(np.float32), flag, conditions, shown, quantities, words)

    def _draws(
        self, batch: Batch, centre: np.ndarray, steering: Steering, count: int, rng: Generator
    ) -> tuple[np.ndarray, list[str]]:
        """(count, 15) QUANTITIES, and the flags of any steering that the image contradicts."""
        if not steering.moves_posterior:
            noise = rng.standard_normal((1, count, DIMENSIONS + 2), np.float32)
            return with_derived(to_parameters(self.fusion.draws(batch, noise)[0], centre)), []
        density: Any = self.fusion.estimator.density
        parts = density.components(self.fusion.network(batch)[0].double())
        log_weights, means, factors, _ = (part[0].numpy() for part in parts)
        roots = np.linalg.inv(factors)
        mixture = LabelMixture(log_weights, means, roots @ roots.mT)
        return steering.draws(mixture, centre, count, rng)

    def infer_rows(self, feed: LensFeed, *, draws: int, seed: int) -> Rows:
        results, records = [], []
        for row, own in enumerate(feed.inputs(np.arange(len(feed)))):
            result = self._refusal(own.flag, draws)
            if own.bands:
                steering = feed.steering[row] if feed.steering else UNSTEERED
                result = self.model_lens(
                    chosen_bands(own.bands), draws=draws, seed=seed, fit=feed.fit, steering=steering
                )
                corrected = flags.has_corrected_psf(result.fit) and own.flag.startswith(TOO_WIDE)
                result = replace(result, flag=flag_of(own.flag * (not corrected), result.flag))
            named = dict(zip(self.parameters, result.samples.T, strict=True))
            result.conditions.update(_placed(own, named))
            results.append(result)
            fit = result.fit if feed.records else NO_FIT
            files = {}
            if feed.figures and fit.ok:
                files = print_files(fit, named, own, flagged=bool(result.flag))
            records.append(page.record(fit, result.words, files, pictures=feed.pictures))
        arrays = {"samples": np.stack([each.samples for each in results])}
        for name in (*COLUMNS, *PLACE, *self._prior_columns()):
            values = [each.conditions.get(name, np.nan) for each in results]
            arrays[f"conditions/{name}"] = np.array(values, float)
        for name in dict.fromkeys(name for each in results for name in each.quantities):
            absent = np.full(draws, np.nan, np.float32)
            arrays[f"quantities/{name}"] = np.stack(
                [r.quantities.get(name, absent) for r in results]
            )
        return Rows([each.flag for each in results], arrays, records)

    def _refusal(self, reason: str, draws: int) -> Modelled:
        samples = np.full((draws, len(self.parameters)), np.nan, np.float32)
        return Modelled(samples, reason, {}, NO_FIT)

    def _prior_columns(self) -> list[str]:
        return [f"{name}_prior_only" for name in self.parameters]


def _placed(own: ObservedObject, draws: dict[str, np.ndarray]) -> dict[str, float]:
    """What reading an object told of its place, and what was assumed of it."""
    if not own.bands:
        return {}
    found = dict(zip(PLACE, own.place, strict=True))
    found |= {"north_assumed": own.north_assumed, "bands_assumed": own.bands_assumed}
    if own.position is not None:
        centre = (np.median(draws.get(name, np.nan)) for name in ("center_x", "center_y"))
        found |= sky_places(own.position, *map(float, centre))
    return found
