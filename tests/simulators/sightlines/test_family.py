"""The family of skies, a catalog's faults, and the settings that files store."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from sbilens.simulators.sightlines.family import draw_sky
from sbilens.simulators.sightlines.settings import BANDS, WMAP7, SightlineSettings, StoredSettings
from sbilens.simulators.sightlines.sky import BuiltInSky

BASE = SightlineSettings(source_redshift=1.0, survey={"depth": 23})
read_stored = TypeAdapter(StoredSettings).validate_json


def describe(settings):
    """The numbers in which members of the family differ, by name."""
    errors = settings.catalog_errors
    return {
        "omega_m": settings.cosmology.omega_m,
        "sigma_8": settings.cosmology.sigma_8,
        **settings.matter.model_dump(),
        "satellite_concentration": settings.relation.satellite_concentration,
        **settings.galaxy_halo.model_dump(),
        **{f"offset_{band}": errors.magnitude_offsets.get(band, 0.0) for band in BANDS},
        "lost_fraction": errors.lost_fraction,
    }


def galaxies(**changes):
    settings = SightlineSettings(**BASE.model_dump() | changes)
    return BuiltInSky(settings, seed=0).open(0).all_galaxies()


def test_the_family_surrounds_the_default_sky_and_keeps_the_survey():
    rng = np.random.default_rng(0)
    skies = [draw_sky(BASE, rng) for _ in range(300)]
    assert all((sky.survey, sky.source_redshift) == (BASE.survey, 1.0) for sky in skies)
    drawn = [describe(sky) for sky in skies]
    for name, default in describe(BASE).items():
        low, high = np.percentile([sky[name] for sky in drawn], [5, 95])
        assert low < high
        assert low < default < high or name == "lost_fraction"
    assert read_stored(skies[0].model_dump_json()) == skies[0]


def test_lost_rows_are_a_random_part_of_the_same_galaxies():
    whole, part = galaxies(), galaxies(catalog_errors={"lost_fraction": 0.3})
    assert np.isin(part.x, whole.x).all()
    assert len(part.x) == pytest.approx(0.7 * len(whole.x), rel=0.05)


def test_offsets_move_colours_and_counts():
    plain, redder = galaxies(), galaxies(catalog_errors={"magnitude_offsets": {"g": 0.1}})
    assert np.allclose(redder.magnitudes - plain.magnitudes, [0, 0.1, 0, 0, 0, 0])
    brighter = galaxies(catalog_errors={"magnitude_offsets": -0.5})
    deeper = galaxies(survey={"depth": 23.5})
    assert len(brighter.x) == pytest.approx(len(deeper.x), rel=0.08)


def test_a_survey_without_i_is_cut_in_r():
    in_r, deep = galaxies(survey={"bands": "gr", "depth": 23}), galaxies(survey={"depth": 24})
    assert in_r.magnitudes[:, 2].max() < 23.1
    counts = [np.sum(found.magnitudes[:, 2] < 23) for found in (in_r, deep)]
    assert counts[0] == pytest.approx(counts[1], rel=0.1)


@pytest.mark.parametrize("cone", [None, {"files": "cone"}])
def test_stored_settings_never_take_a_newer_default(cone):
    newer = {"matter", "relation", "catalog_errors"}
    old = SightlineSettings(cosmology=WMAP7, light_cone=cone).model_dump_json(exclude=newer)
    old = old.replace('"stellar_mass_scatter":0.15', '"stellar_mass_scatter":0.25')
    settings = read_stored(old)
    assert settings.cosmology == WMAP7
    if cone is None:
        assert (settings.matter.feedback, settings.relation.subhalo_amplitude) == (0.2, 0.17)
        assert settings.galaxy_halo.stellar_mass_scatter == 0.25


def test_an_external_cone_has_cosmodc2s_cosmology_unless_told():
    assert SightlineSettings(light_cone={"files": "cone"}).cosmology == WMAP7
    given = SightlineSettings(light_cone={"files": "cone"}, cosmology={"h": 0.7}).cosmology
    assert (given.h, given.omega_m) == (0.7, WMAP7.omega_m)
