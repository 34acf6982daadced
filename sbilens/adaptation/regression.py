"""A quick, rough regression between an observation and its parameters, in either direction."""

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, RidgeCV
from torch import Tensor, nn

from sbilens.embeddings.base import perceptron

COMPONENTS = 64
LEAST_NOISE = 0.01  # of a value's scatter, for one that has none
WIDTH = 64
STEPS = 600
BATCH_SIZE = 128
LEARNING_RATE = 0.03
CURVED_SHARE = 0.98  # of the held-out error, which the perceptron must get below to be used


class Compression:
    """The leading principal components of (N, ...) rows, in units of the first one's scatter.

    Each value counts by its signal-to-noise ratio, for which `residuals` give the noise.
    """

    def __init__(self, rows: np.ndarray, residuals: np.ndarray, count: int = COMPONENTS) -> None:
        flat, self.shape = rows.reshape(len(rows), -1), rows.shape[1:]
        self.mean = flat.mean(axis=0)
        noise = residuals.reshape(flat.shape).var(axis=0) + LEAST_NOISE**2 * flat.var(axis=0)
        noise = np.sqrt(noise, where=noise > 0, out=np.ones_like(noise))
        found = PCA(min(count, *flat.shape), random_state=0).fit((flat - self.mean) / noise)
        unit = noise * (found.explained_variance_[0] ** 0.5 or 1)
        self.into, self.back = (found.components_ / unit).T, found.components_ * unit

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (rows.reshape(len(rows), -1) - self.mean) @ self.into

    def restore(self, components: np.ndarray) -> np.ndarray:
        return (components @ self.back + self.mean).reshape(-1, *self.shape)


class Regression:
    """A ridge regression, and a perceptron for what it leaves. Columns should be of order 1."""

    def __init__(self, inputs: np.ndarray, outputs: np.ndarray, seed: int) -> None:
        linear = RidgeCV(np.logspace(-4, 3, 15)).fit(inputs.astype(float), outputs)
        self.slopes = np.atleast_2d(linear.coef_).T.astype(np.float32)
        self.intercept = np.asarray(linear.intercept_, np.float32)
        left = outputs - inputs @ self.slopes - self.intercept
        self.unit = float(left.std()) + 1e-30
        x, y = torch.from_numpy(inputs), torch.from_numpy(left / self.unit)
        # The first rows are held out, with any other view of them, which follows directly.
        held = 2 * (len(x) // 16 + 1)
        with torch.random.fork_rng([]), torch.enable_grad():
            torch.manual_seed(seed)
            self.network = _trained(x[held:], y[held:])
        with torch.no_grad():
            errors = (self.network(x[:held]) - y[:held]).square().sum()
        self.curved = bool(errors < CURVED_SHARE * y[:held].square().sum())

    @torch.no_grad()
    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        linear = inputs @ self.slopes + self.intercept
        if not self.curved:
            return linear
        return linear + self.unit * self.network(torch.from_numpy(inputs)).numpy()


def _trained(x: Tensor, y: Tensor) -> nn.Module:
    hidden = perceptron(WIDTH, WIDTH, y.shape[1], dropout=0, smooth=True)
    network = nn.Sequential(nn.Linear(x.shape[1], WIDTH), *hidden)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, STEPS)
    for rows in torch.randint(len(x), (STEPS, BATCH_SIZE)):
        optimiser.zero_grad()
        nn.functional.mse_loss(network(x[rows]), y[rows]).backward()
        optimiser.step()
        rates.step()
    return network


class Emulator:
    """The expected observation, from (N, K) standardised parameters and context."""

    def __init__(self, causes: np.ndarray, rows: np.ndarray, seed: int) -> None:
        flat = rows.reshape(len(rows), -1)
        residuals = flat - LinearRegression().fit(causes, flat).predict(causes)
        self.compression = Compression(rows, residuals)
        self.regression = Regression(causes, self.compression(rows), seed)

    def __call__(self, causes: np.ndarray) -> np.ndarray:
        return self.compression.restore(self.regression(causes))
