"""The trained chain: a network, a fit to the pixels, and one posterior from both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import Feed
from sbilens.data.posteriors import flag_of
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses import flags
from sbilens.images.lenses.findings import fit_reading, gather_findings
from sbilens.images.lenses.fusion import Batch, Fusion
from sbilens.images.lenses.labels import DIMENSIONS, to_parameters
from sbilens.images.lenses.network.reading import Reader
from sbilens.images.lenses.quantities import is_prior_only, with_derived
from sbilens.models.card import Card
from sbilens.models.model import Model, Rows
from sbilens.observations.exposures.band import Band
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import under

if TYPE_CHECKING:
    from sbilens.images.lenses.kind import LensKind

COLUMNS = ("theta_E_network", "theta_E_fit", "chi2", "arc_snr", "psf_estimated", "noise_estimated")
"""What the table gives of each object beside its posterior."""


@dataclass(frozen=True, kw_only=True)
class FrameFeed(Feed):
    """Objects as lists of frames."""

    objects: Sequence[Sequence[Band]]

    def inputs(self, rows: np.ndarray) -> list[Sequence[Band]]:
        return [self.objects[row] for row in rows]

    def _taken(self, rows: np.ndarray) -> dict[str, Any]:
        return {"objects": self.inputs(rows)}


@dataclass(frozen=True)
class Modelled:
    """One object's (S, 15) draws, its flag, its COLUMNS and `*_prior_only`, and its fit."""

    samples: np.ndarray
    flag: str
    conditions: dict[str, float]
    fit: LensFit


class LensModel(Model):
    """`model_lens` does one object, and `sbilens.infer` many."""

    def __init__(
        self, card: Card, arrays: dict[str, Tensor], reader: Reader, fusion: Fusion
    ) -> None:
        super().__init__(card, arrays)
        self.reader, self.fusion = reader, fusion
        self.net = nn.ModuleDict({"reader": reader, "fusion": fusion}).eval()

    @classmethod
    def load(cls, card: Card, tensors: dict[str, Tensor], network: nn.Module | None) -> Self:
        with torch.random.fork_rng([]):
            model = cls(card, {"prior_samples": tensors["prior_samples"]}, Reader(), Fusion())
        model.net.load_state_dict(under("net/", tensors))
        return model

    @torch.no_grad()
    def model_lens(
        self, frames: Sequence[Band], *, draws: int = 1000, seed: int = 0, fit: bool = True
    ) -> Modelled:
        """Model one object from its bluest band, its reddest and at most one between them."""
        try:
            reading = self.reader.read(frames)
        except ValueError as error:
            return self.refusal(f"unusable: {error}", draws)
        found = fit_reading(reading) if fit else LensFit(failure="not asked for")
        findings = gather_findings(reading, found)
        batch = Batch({name: torch.from_numpy(value[None]) for name, value in findings.items()})
        rng = np.random.default_rng(derive_seed(seed, reading.frames[0].image.tobytes()))
        noise = rng.standard_normal((1, draws, DIMENSIONS + 2), np.float32)
        samples = with_derived(to_parameters(self.fusion.draws(batch, noise)[0], reading.centre))
        kind: LensKind = self.card.inputs  # type: ignore[assignment]
        reasons = [
            *flags.judged_flags(*self.fusion.network.logits(batch)[0].tolist()),
            *(flags.poor_fit_flags(found) if fit else ()),
            *flags.disagreement_flags(findings),
            *flags.range_flags(float(np.median(samples[:, 0])), kind.einstein_radii),
            *(flags.imaging_flags(reading.frames[0]) if kind.any_survey else ()),
        ]
        columns = [np.exp(findings["core_mean"][0]), found.mass[0], found.chi2]
        columns += [found.evidence.arc_snr, frames[0].psf is None, frames[0].noise is None]
        prior_only = is_prior_only(samples, self.arrays["prior_samples"].numpy())
        if prior_only[0] and not reasons:
            reasons.append(flags.UNCONSTRAINED)
        conditions = dict(
            zip(self.condition_names(), map(float, [*columns, *prior_only]), strict=True)
        )
        return Modelled(samples.astype(np.float32), flag_of(*reasons), conditions, found)

    def refusal(self, reason: str, draws: int) -> Modelled:
        """The result for an object that cannot be modelled."""
        samples = np.full((draws, len(self.parameters)), np.nan, np.float32)
        conditions = dict.fromkeys(self.condition_names(), np.nan)
        return Modelled(samples, reason, conditions, LensFit(failure=reason))

    def condition_names(self) -> list[str]:
        return [*COLUMNS, *(f"{name}_prior_only" for name in self.parameters)]

    def infer_rows(self, feed: FrameFeed, *, draws: int, seed: int) -> Rows:
        results = [self.model_lens(frames, draws=draws, seed=seed) for frames in feed.objects]
        arrays = {"samples": np.stack([each.samples for each in results])}
        for name in results[0].conditions:
            arrays[f"conditions/{name}"] = np.array([each.conditions[name] for each in results])
        return Rows([each.flag for each in results], arrays)
