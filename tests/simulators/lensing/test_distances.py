import numpy as np
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM

from sbilens.simulators.lensing.distances import DAYS_PER_MPC_ARCSEC2, lens_distances


def test_distances_are_astropys():
    z_lens, z_source = np.array([0.05, 0.5, 1.5]), np.array([0.3, 2.0, 9.0])
    cosmology = FlatLambdaCDM(H0=67, Om0=0.25)
    lens, source = cosmology.angular_diameter_distance([z_lens, z_source]).value
    between = source - lens * (1 + z_lens) / (1 + z_source)
    expected = [lens, source, between, (1 + z_lens) * lens * source / between]
    assert np.allclose(lens_distances(z_lens, z_source, 67, 0.25), expected, rtol=1e-7)
    day = (units.Mpc / constants.c * units.arcsec.to("rad") ** 2).to_value("day")
    assert np.isclose(DAYS_PER_MPC_ARCSEC2, day, rtol=1e-8)


def test_a_source_that_is_not_behind_its_lens_has_no_distance():
    assert np.isnan(lens_distances([0.5, 0.5, np.nan], [0.5, 0.2, 2]).time_delay).all()
