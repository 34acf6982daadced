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
from sbilens.estimators.estimator import Estimator
from sbilens.runtime.progress import progress_bar
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import Checkpoint, History, weights_of
from sbilens.training.hardware import Hardware
from sbilens.training.optimiser import GRADIENT_CLIP, build_optimisers, learning_rate, take_step
from sbilens.training.settings import Training

log = logging.getLogger(__name__)

MIN_VALIDATION_ROWS = 10
MAX_VALIDATION_ROWS = 8000
SETTLING_START = 0.75  # of all steps


def split_rows(feed: Feed, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows, the latter shuffled. No group is divided between them."""
    rows, generator = feed.usable_rows(), np.random.default_rng(derive_seed(seed, "split"))
    groups = rows if feed.groups is None else feed.groups[rows]
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError(
            "source: lies in one patch of sky, so none can be held out. Simulate more."
        )
    order = generator.permutation(len(sizes))
    wanted = max(min(fraction * len(rows), MAX_VALIDATION_ROWS), MIN_VALIDATION_ROWS)
    held_out = np.isin(
        group, order[: min(np.searchsorted(sizes[order].cumsum(), wanted) + 1, len(order) - 1)]
    )
    return rows[~held_out], generator.permutation(rows[held_out])


@dataclass
class Trainer:
    """Minimises −ln q(θ | embedding), the network's own loss and any alignment loss.

    Every random draw comes from the seed and the step, so a resumed run repeats an unbroken one.
    `target` must be unlabelled, and the checkpoint is chosen on the source's validation rows.
    """

    network: Embedding
    estimator: Estimator
    source: Feed
    target: Feed | None
    settings: Training
    seed: int
    hardware: Hardware

    def __post_init__(self) -> None:
        self.net = nn.ModuleDict({"network": self.network, "estimator": self.estimator})
        self.net.to(self.hardware.device)
        self.source = replace(self.source, device=str(self.hardware.device))
        self.optimisers = build_optimisers(
            self.network, self.estimator, self.settings, self.hardware.dtype
        )
        if self.settings.alignment == "none" or self.settings.alignment_weight == 0:
            self.target = None
        self.target_rows = np.arange(0) if self.target is None else self.target.usable_rows()

    def fit(
        self,
        rows: np.ndarray,
        validation_rows: np.ndarray,
        checkpoint: Checkpoint | None = None,
        *,
        description: str = "Training",
    ) -> History:
        """Train, leave the best epoch's weights on the CPU, and return each epoch's losses."""
        best: dict[str, Tensor] = {}
        history: History = []
        parts: list[Any] = [self.net, *self.optimisers]
        if checkpoint and (stored := checkpoint.load()):
            best, history = stored["best"], stored["history"]
            for part, state in zip(parts, stored["states"], strict=True):
                part.load_state_dict(state)
            log.info("Resuming after epoch %d.", len(history))
        steps = math.ceil(len(rows) / self.settings.batch_size)
        with progress_bar(description, steps * (self.settings.epochs - len(history))) as advance:
            while not self._finished(losses := [past["validation_loss"] for past in history]):
                start, epoch, total = time.perf_counter(), len(history), 0.0
                order = np.random.default_rng(derive_seed(self.seed, "order", epoch)).permutation(
                    rows
                )
                for step, batch in enumerate(np.array_split(order, steps), start=epoch * steps):
                    progress = (step + 0.5) / (steps * self.settings.epochs)
                    self._set_mode(progress)
                    total += self._step(batch, step, learning_rate(self.settings, progress, losses))
                    advance(f"epoch {epoch + 1}" + (f", loss {losses[-1]:.3f}" if losses else ""))
                loss = self._finite(self.validation_loss(validation_rows))
                if loss < min(losses, default=math.inf):
                    best = weights_of(self.net)
                seconds = time.perf_counter() - start
                history.append(
                    {"training_loss": total / steps, "validation_loss": loss, "seconds": seconds}
                )
                log.debug("Epoch %d: %s", epoch + 1, history[-1])
                if checkpoint and self.hardware.rank == 0:
                    states = [part.state_dict() for part in parts]
                    checkpoint.save({"states": states, "best": best, "history": history})
        self.net.cpu().eval().load_state_dict(best)
        return history

    def _finished(self, losses: list[float]) -> bool:
        stale = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
        return len(losses) >= self.settings.epochs or stale >= self.settings.patience

    def _set_mode(self, progress: float) -> None:
        """Training ends without batch statistics, whose noise a density would learn as width."""
        settled = self.settings.schedule == "decay" and progress > SETTLING_START
        for module in self.net.modules():
            module.training = not (settled and isinstance(module, nn.BatchNorm2d))

    def _step(self, batch: np.ndarray, step: int, rate: float) -> float:
        hardware = self.hardware
        torch.manual_seed(derive_seed(self.seed, "dropout", step, hardware.rank))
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
        weights = [weight for weight in self.net.parameters() if weight.grad is not None]
        hardware.add_across_processes([total, *(w.grad for w in weights if w.grad is not None)])
        self._finite(float(total + nn.utils.clip_grad_norm_(weights, GRADIENT_CLIP, foreach=True)))
        take_step(self.optimisers, rate)
        return float(total)

    def _loss(self, rows: np.ndarray, seed: int) -> Tensor:
        inputs, theta = self.source.examples(rows, seed)
        if self.target is None:
            embedding, own_loss = self._embed(inputs)
            return own_loss - self._log_prob(theta, embedding).mean()
        # One pass for both domains, so that batch normalisation cannot tell them apart.
        others = np.random.default_rng(seed).choice(self.target_rows, len(rows))
        both = self.network.join(inputs, self.target.inputs(others)).to(self.hardware.device)
        with self.hardware.autocast():
            embedding, own_loss, compared = self.network.with_aligned(both)
        measure = ALIGNMENT_LOSSES[self.settings.alignment]
        gap = sum(measure(*features.float().chunk(2)) for features in compared)
        loss = own_loss.mean() - self._log_prob(theta, embedding[: len(rows)].float()).mean()
        return loss + self.settings.alignment_weight * gap

    def _embed(self, inputs: Any) -> tuple[Tensor, Tensor]:
        with self.hardware.autocast():
            embedding, own_loss = self.network(inputs.to(self.hardware.device))
        return embedding.float(), own_loss.mean()

    def _log_prob(self, theta: np.ndarray, embedding: Tensor) -> Tensor:
        return self.estimator.log_prob(embedding.new_tensor(theta)[:, None], embedding[:, None])

    @torch.no_grad()
    def validation_loss(self, rows: np.ndarray) -> float:
        """The mean of −ln q in nats, under the same noise every epoch."""
        self.net.eval()
        total = torch.zeros((), device=self.hardware.device)
        for part, batch in enumerate(batches(rows, self.network.rows_per_pass)):
            if part % self.hardware.processes == self.hardware.rank:
                inputs, theta = self.source.examples(
                    batch, derive_seed(self.seed, "validation", part)
                )
                total -= self._log_prob(theta, self._embed(inputs)[0]).sum()
        self.hardware.add_across_processes([total])
        return float(total) / len(rows)

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise ValueError(
                "training: the loss is no longer finite. Check the data for NaN or huge values, or "
                f"lower learning_rate from {self.settings.learning_rate:g}."
            )
        return loss
