"""The training loop: any network, any estimator, with or without a target domain."""

import logging
import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import Feed, batches
from sbilens.embeddings.alignment import ALIGNMENT_LOSSES
from sbilens.embeddings.base import Embedding
from sbilens.estimators.autoregressive import Autoregressive
from sbilens.estimators.estimator import Estimator
from sbilens.estimators.sketch import Sketch
from sbilens.runtime.progress import progress_bar
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import Checkpoint, History
from sbilens.training.hardware import Hardware
from sbilens.training.optimiser import GRADIENT_CLIP, build_optimisers, learning_rate, take_step
from sbilens.training.selection import BestEpoch, BestOfEach
from sbilens.training.settings import Training, sketch_settings

log = logging.getLogger(__name__)

MIN_VALIDATION_ROWS = 10
MAX_VALIDATION_ROWS = 8000
CHECKPOINT_SECONDS = 2.0  # the least training between two
SCALE_ROWS = 512
REGRESSION_ROWS = 20_000
SETTLING_START = 0.75  # of all steps


def split_rows(
    feed: Feed, fraction: float, seed: int, seen: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows, the latter shuffled. No group is divided between them.

    `seen` (N,) marks rows that the model has already been trained on, which cannot validate it.
    """
    rows, generator = feed.usable_rows(), np.random.default_rng(derive_seed(seed, "split"))
    groups = rows if feed.groups is None else feed.groups[rows]
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError(
            "source: lies in one patch of sky, so none can be held out. Simulate more."
        )
    order = generator.permutation(len(sizes))
    if seen is None or not seen.any():
        order = order[:-1]  # one group at least is trained on
    else:
        order = order[~np.isin(order, group[seen[rows]])]
        if sizes[order].sum() < MIN_VALIDATION_ROWS:
            raise ValueError(
                "source: the model has been trained on its rows, and none is left to judge it. "
                "Add new simulations."
            )
    wanted = max(min(fraction * len(rows), MAX_VALIDATION_ROWS), MIN_VALIDATION_ROWS)
    held_out = np.isin(group, order[: np.searchsorted(sizes[order].cumsum(), wanted) + 1])
    return rows[~held_out], generator.permutation(rows[held_out])


@dataclass
class Trainer:
    """Minimises −ln q(θ | embedding), the network's own loss and any alignment loss.

    Every random draw comes from the seed and the step, so a resumed run repeats an unbroken one.
    `target` must be unlabelled, and the checkpoint is chosen on the source's validation rows.
    An autoregressive density needs a network without weights.
    """

    network: Embedding
    estimator: Estimator | Sketch
    source: Feed
    target: Feed | None
    settings: Training
    seed: int
    hardware: Hardware

    def __post_init__(self) -> None:
        self.net = nn.ModuleDict({"network": self.network, "estimator": self.estimator})
        self.weights = list(self.net.parameters())
        if self.settings.alignment == "none" or self.settings.alignment_weight == 0:
            self.target = None
        self.target_rows = np.arange(0) if self.target is None else self.target.usable_rows()

    @torch.no_grad()
    def start(
        self, rows: np.ndarray, bounds: np.ndarray, validation_rows: np.ndarray | None = None
    ) -> None:
        """Fit a new model's scales to the training rows, and its support to (D, 2) bounds.

        A density's sketch is trained here, and needs `validation_rows`.
        """
        assert isinstance(self.estimator, Estimator)
        generator = np.random.default_rng(self.seed)
        density = self.estimator.density
        regressed = isinstance(density, Autoregressive)
        sample = generator.permutation(rows)[: REGRESSION_ROWS if regressed else SCALE_ROWS]
        inputs, theta = self.source.examples(sample, self.seed)
        self.network.fit_scales(inputs)
        if self.target is not None:
            others = np.random.default_rng(self.seed).permutation(self.target_rows)
            self.network.cover_scales(self.target.inputs(others[:SCALE_ROWS]))
        labels = torch.from_numpy(theta if regressed else self.source.labels(rows)).float()
        if not isinstance(density, Autoregressive):
            self.estimator.support.fit(labels, torch.from_numpy(bounds))
            return
        condition = self.network(inputs)[0]
        if sketch := density.sketch:
            assert validation_rows is not None
            sketch.start(labels, condition, sample)
            settings = sketch_settings(len(rows), self.settings.epochs)
            trainer = replace(self, estimator=sketch.requires_grad_(), settings=settings)
            with torch.enable_grad():
                trainer.fit(rows, validation_rows, description="Sketching")
            sketch.requires_grad_(False)
        density.start(labels, torch.from_numpy(bounds), condition, sample)

    def fit(
        self,
        rows: np.ndarray,
        validation_rows: np.ndarray,
        checkpoint: Checkpoint | None = None,
        *,
        description: str = "Training",
        further: bool = False,
    ) -> History:
        """Train, leave the best weights on the CPU, and return each epoch's losses.

        A model that is trained `further` keeps the weights that it has, unless it finds better.
        """
        self.net.to(self.hardware.device)
        self.source = replace(self.source, device=str(self.hardware.device))
        self.optimisers = build_optimisers(
            self.network, self.estimator, self.settings, self.hardware.dtype
        )
        stacked = self.estimator.terms > 1
        kept = BestOfEach(self.net, self.estimator.terms) if stacked else BestEpoch(self.net)
        history: History = []
        parts: list[Any] = [self.net, kept, *self.optimisers]
        if checkpoint and (stored := checkpoint.load()):
            history = stored["history"]
            for part, state in zip(parts, stored["states"], strict=True):
                part.load_state_dict(state)
            log.info("Resuming after epoch %d.", len(history))
        elif further or stacked:  # with few rows, nothing may beat the regression
            kept.consider(self._validation_losses(validation_rows, kept.candidate))
        steps, due = math.ceil(len(rows) / self.settings.batch_size), 0.0
        with progress_bar(description, steps * (self.settings.epochs - len(history))) as advance:
            while not self._finished(losses := [past["best_loss"] for past in history], kept):
                start, epoch, total = time.perf_counter(), len(history), 0.0
                order = np.random.default_rng(derive_seed(self.seed, "order", epoch)).permutation(
                    rows
                )
                self.net.train()
                for step, batch in enumerate(np.array_split(order, steps), start=epoch * steps):
                    progress = (step + 0.5) / (steps * self.settings.epochs)
                    self._settle(progress)
                    rate = learning_rate(self.settings, progress, losses)
                    total += self._step(batch, step, rate)
                    kept.follow()
                    advance(f"epoch {epoch + 1}" + (f", loss {losses[-1]:.3f}" if losses else ""))
                terms = self._validation_losses(validation_rows, kept.candidate)
                kept.consider(terms)
                history.append(
                    {
                        "training_loss": total / steps,
                        "validation_loss": self._finite(float(terms.sum())),
                        "best_loss": float(kept.least.sum()),
                        "learning_rate": rate,
                        "seconds": time.perf_counter() - start,
                    }
                )
                log.debug("Epoch %d: %s", epoch + 1, history[-1])
                if checkpoint and self.hardware.rank == 0 and time.perf_counter() >= due:
                    states = [part.state_dict() for part in parts]
                    checkpoint.save({"states": states, "history": history})
                    due = time.perf_counter() + CHECKPOINT_SECONDS
        self.net.cpu().eval().load_state_dict(kept.best)
        return history

    def _finished(self, best_losses: list[float], kept: BestEpoch) -> bool:
        earlier = best_losses[: -self.settings.patience]
        stale = bool(earlier) and earlier[-1] - best_losses[-1] <= kept.tolerance
        return stale or len(best_losses) >= self.settings.epochs

    def _settle(self, progress: float) -> None:
        """Training ends without batch statistics, whose noise a density would learn as width."""
        if self.settings.schedule == "decay" and progress > SETTLING_START:
            for module in self.network.modules():
                module.training = not isinstance(module, nn.BatchNorm2d)

    def _step(self, batch: np.ndarray, step: int, rate: float) -> float:
        hardware = self.hardware
        hardware.seed(derive_seed(self.seed, "dropout", step, hardware.rank))
        mine = batch[hardware.rank :: hardware.processes]
        passes = (
            1
            if hardware.device.type == "cuda"
            else math.ceil(len(mine) / self.network.rows_per_pass)
        )
        total = torch.zeros((), device=hardware.device)
        for part, rows in enumerate(np.array_split(mine, passes)):
            seed = derive_seed(self.seed, "noise", step, hardware.rank, part)
            loss = self._loss(rows, seed) * len(rows) / len(batch)
            loss.backward()
            total += loss.detach()
        weights = [weight for weight in self.weights if weight.grad is not None]
        hardware.add_across_processes([total, *(w.grad for w in weights if w.grad is not None)])
        self._finite(float(total + nn.utils.clip_grad_norm_(weights, GRADIENT_CLIP, foreach=True)))
        take_step(self.optimisers, rate)
        return float(total)

    def _loss(self, rows: np.ndarray, seed: int) -> Tensor:
        inputs, theta = self.source.examples(rows, seed)
        if self.target is None:
            embedding, own_loss = self._embed(inputs)
            return own_loss + self._density_loss(theta, embedding, rows)
        # One pass for both domains, so that batch normalisation cannot tell them apart.
        others = np.random.default_rng(seed).choice(self.target_rows, len(rows))
        both = self.network.join(inputs, self.target.inputs(others)).to(self.hardware.device)
        with self.hardware.autocast():
            embedding, own_loss, compared = self.network.with_aligned(both)
        measure = ALIGNMENT_LOSSES[self.settings.alignment]
        gap = sum(measure(*features.float().chunk(2)) for features in compared)
        loss = own_loss.mean() + self._density_loss(theta, embedding[: len(rows)].float(), rows)
        return loss + self.settings.alignment_weight * gap

    def _embed(self, inputs: Any) -> tuple[Tensor, Tensor]:
        with self.hardware.autocast():
            embedding, own_loss = self.network(inputs.to(self.hardware.device))
        return embedding.float(), own_loss.mean()

    def _density_loss(self, theta: np.ndarray, embedding: Tensor, rows: np.ndarray) -> Tensor:
        return self.estimator.losses(embedding.new_tensor(theta), embedding, rows).mean(dim=1).sum()

    def validation_loss(self, rows: np.ndarray) -> float:
        """The mean of −ln q in nats, under the same noise every time."""
        return float(self._validation_losses(rows, self.net.to(self.hardware.device)).sum())

    @torch.no_grad()
    def _validation_losses(self, rows: np.ndarray, net: Any) -> Tensor:
        """The mean of each term of the estimator's loss."""
        self.net.eval()
        total = torch.zeros(self.estimator.terms, device=self.hardware.device)
        for part, batch in enumerate(batches(rows, self.network.rows_per_pass)):
            if part % self.hardware.processes == self.hardware.rank:
                inputs, theta = self.source.examples(
                    batch, derive_seed(self.seed, "validation", part)
                )
                embedding, _ = self._embed(inputs)
                total += net.estimator.losses(embedding.new_tensor(theta), embedding).sum(dim=1)
        self.hardware.add_across_processes([total])
        return total.cpu() / len(rows)

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise ValueError(
                "training: the loss is no longer finite. Check the data for NaN or huge values, or "
                f"lower learning_rate from {self.settings.learning_rate:g}."
            )
        return loss
