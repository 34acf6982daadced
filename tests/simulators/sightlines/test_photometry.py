import numpy as np
import pandas as pd
import pytest
from photerr import LsstErrorModelV1
from pydantic import ValidationError

from sbilens.simulators.sightlines.photometry import Catalogs, observe, true_depth
from sbilens.simulators.sightlines.settings import BANDS, SightlineSettings, Survey


def identical_galaxies(magnitudes, rows=200, per_row=200):
    count = rows * per_row
    x = np.tile(np.linspace(0, 59, per_row, dtype=np.float32), rows)
    magnitudes = np.full((count, 6), magnitudes, np.float32)
    return Catalogs(np.arange(rows + 1) * per_row, x, 0 * x, magnitudes, x + 1, x + 2)


def see(truth, rows=None, seed=0, **survey):
    rows = np.arange(len(truth)) if rows is None else rows
    return observe(truth.take(rows), rows, stored_bands=BANDS, survey=Survey(**survey), seed=seed)


@pytest.mark.parametrize("magnitude", [18.0, 22.0, 24.0])
def test_errors_are_those_of_the_papers_photerr_model(magnitude):
    model = LsstErrorModelV1(nYrObs=5, highSNR=True, decorrelate=False)
    errors = model(pd.DataFrame({band: [magnitude] for band in BANDS}), random_state=0)
    noise = see(identical_galaxies(magnitude)).magnitudes - magnitude
    np.testing.assert_allclose(noise.std(axis=0), [errors[f"{b}_err"][0] for b in BANDS], rtol=0.03)
    assert np.abs(np.corrcoef(noise.T) - np.eye(6)).max() < 0.02
    assert abs(np.corrcoef(noise[200:, 0], noise[:-200, 0])[0, 1]) < 0.02


def test_non_detections_are_as_common_as_in_photerrs_flux_model():
    truth = identical_galaxies([27.0, 28.5, 24, 24, 24, 26.0])
    model = LsstErrorModelV1(nYrObs=5, sigLim=1)
    expected = model(pd.DataFrame(truth.magnitudes, columns=BANDS), random_state=0)[list(BANDS)]
    missed = np.isposinf(see(truth).magnitudes).mean(axis=0)
    np.testing.assert_allclose(missed, np.isinf(expected).mean(), atol=0.025)


def test_a_given_depth_sets_the_errors():
    seen = see(identical_galaxies(23.0), limiting_magnitudes={"g": 23.0})
    flux = 10 ** (-0.4 * (seen.magnitudes[:, 1] - 23))
    assert flux.std() == pytest.approx(0.2 / 1.0857, rel=0.02)


def test_the_cut_is_on_the_observed_magnitude_and_storage_goes_deep_enough():
    at_cut = see(identical_galaxies(25.3))
    assert at_cut.magnitudes[:, 3].max() < 25.3
    assert len(at_cut.x) == pytest.approx(20_000, rel=0.02)
    assert len(see(identical_galaxies(true_depth(Survey()))).x) < 40


def test_noise_depends_only_on_seed_row_galaxy_and_band():
    truth = identical_galaxies(24.0)
    whole = see(truth)
    np.testing.assert_array_equal(see(truth, [7, 3]).magnitudes, whole.take([7, 3]).magnitudes)
    assert not np.array_equal(see(truth, seed=1).magnitudes, whole.magnitudes)
    part = see(truth, bands="ig", aperture=30, inner_mask=5)
    ring = (whole.x >= 5) & (whole.x <= 30)
    np.testing.assert_array_equal(part.magnitudes, whole.magnitudes[ring][:, [3, 1]])
    np.testing.assert_array_equal(part.redshift, part.x + 1)


def test_empty_requests_and_rows_that_do_not_fit():
    truth = identical_galaxies(26.5, rows=3)
    assert see(truth).offsets.tolist() == [0, 0, 0, 0]
    assert len(see(truth, [])) == len(truth.take([])) == 0
    with pytest.raises(ValueError, match="one for each of the 3"):
        observe(truth, [0, 1], stored_bands=BANDS, survey=Survey(), seed=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"survey": {"bands": "gz"}}, "lacks i and r"),
        ({"survey": {"bands": "iK"}}, "list some of"),
        ({"survey": {"inner_mask": 60}}, "inner_mask"),
        ({"survey": {"bands": "ri", "limiting_magnitudes": {"u": 25}}}, "limiting_magnitudes"),
        ({"label": "kappa_ext"}, "set lens_redshift"),
        ({"lens_redshift": 2.5}, "below source_redshift"),
        ({"lens_redshift": 0.5, "light_cone": {"files": "a.csv"}}, "built-in sky"),
        ({"kappa": {"mean": 0, "sigma": 0.1}}, "sigma"),
    ],
)
def test_impossible_settings_are_refused(change, message):
    with pytest.raises(ValidationError, match=message):
        SightlineSettings(**change)
