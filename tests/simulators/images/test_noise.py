import numpy as np
import pytest
from lenstronomy.SimulationAPI.observation_api import SingleBand

from sbilens.simulators.images.conditions import observing_conditions

KEYS = ("exposure_time", "num_exposures", "magnitude_zero_point", "sky_brightness", "read_noise")


def simapi_sigma(lenses, clean, row, band, **extra):
    """SimAPI's noise for one image, in nanomaggies."""
    settings = {key: np.resize(lenses.values[key][row], band + 1)[band] for key in KEYS}
    camera = SingleBand(pixel_scale=0.263, ccd_gain=6.083, **settings | extra)
    counts = camera.magnitude2cps(22.5)
    return camera.estimate_noise(clean[row, band].astype(float) * counts) / counts


@pytest.mark.parametrize(
    ("dominant", "settings", "magnitude"),
    [
        ("sky", {"sky_brightness": 19, "read_noise": 0}, 30),
        ("read", {"sky_brightness": 40, "read_noise": 7}, 30),
        ("shot", {"sky_brightness": 40, "read_noise": 0}, 15),
        ("all", {"sky_brightness": 24, "read_noise": 7}, 18),
    ],
)
def test_noise_agrees_with_simapi(sample, blocks, drawn, dominant, settings, magnitude):
    del blocks.image["read_noise"]
    for key in ("num_exposures", "magnitude_zero_point"):
        blocks.survey[key] = drawn(f"des_{key}")
    blocks.survey |= {"BANDS": "g,z", **settings}
    blocks.lens_light["magnitude"] = blocks.source_light["magnitude"] = magnitude
    lenses = sample(40)
    clean, noisy = lenses.images(), lenses.images(np.random.default_rng(1))
    conditions = observing_conditions(lenses.values, lenses.config.camera)
    for band in range(2):
        sigma = np.array([simapi_sigma(lenses, clean, row, band) for row in range(40)])
        scores = (noisy - clean)[:, band] / sigma
        print(dominant, scores.std())
        assert scores.std() == pytest.approx(1, abs=0.02)
        assert abs(scores.mean()) < 0.02
        floor, slope = (
            conditions[k][:, band, None, None] for k in ("background_noise", "shot_noise")
        )
        np.testing.assert_allclose(np.sqrt(floor**2 + slope * clean[:, band]), sigma, rtol=1e-5)
    between_bands = np.corrcoef((noisy - clean)[:, 0].ravel(), (noisy - clean)[:, 1].ravel())[0, 1]
    assert abs(between_bands) < 0.05


def test_a_stated_background_is_in_the_configs_units(sample, blocks):
    extra = {"data_count_unit": "ADU", "background_noise": 0.5}
    blocks.image |= extra
    lenses = sample(20)
    clean, noisy = lenses.images(), lenses.images(np.random.default_rng(1))
    sigma = [simapi_sigma(lenses, clean, row, 0, read_noise=None, **extra) for row in range(20)]
    assert ((noisy - clean)[:, 0] / sigma).std() == pytest.approx(1, abs=0.02)


def test_a_noiseless_set(sample, blocks):
    blocks.image["noise"] = False
    lenses = sample(2)
    np.testing.assert_array_equal(lenses.images(np.random.default_rng(1)), lenses.images())
    assert not observing_conditions(lenses.values, lenses.config.camera)["background_noise"].any()


def test_a_poisson_noise_source_adds_counts(sample, blocks):
    blocks.species["NOISE_1"] = {"NAME": "POISSON_NOISE", "PARAMETERS": {"mean": 40.0}}
    blocks.geometry["NOISE_SOURCE_1"] = "POISSON_NOISE"
    lenses = sample(20)
    counts = (lenses.images(np.random.default_rng(1)) - lenses.images()) * 1000  # zero point 30
    assert (counts.mean(), counts.var()) == pytest.approx((40, 40), rel=0.03)
