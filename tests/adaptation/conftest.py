import numpy as np
import pytest
from scipy import ndimage, signal


def _lines(count, seed, *, noise=0.1, correlated=0, blur=0, offset=0, gain=1, brighter=False):
    """A spectral line's height and width. Correlated noise is autoregressive, with ρ = 0.7."""
    rng = np.random.default_rng(seed)
    theta = rng.uniform([1, 2], [3, 5], (count, 2))
    if brighter:
        theta[:, 0] = rng.normal(2.4, 0.15, count).clip(1, 3)
    x = theta[:, :1] * np.exp(-0.5 * (np.arange(-15, 15) / theta[:, 1:]) ** 2)
    x = gain * (ndimage.gaussian_filter1d(x, blur) if blur else x) + offset
    red = signal.lfilter([0.51**0.5], [1, -0.7], rng.normal(size=(count, 60)))[:, 30:]
    x += rng.normal(0, noise, x.shape) + correlated * red
    return {"x": x, "theta": theta, "parameters": ["height", "width"], "bounds": [[1, 3], [2, 5]]}


@pytest.fixture(scope="session")
def lines():
    return _lines
