"""The checks of the built-in model, at a size that only shows that they work."""

import pytest
from validation import settings
from validation.report import BuiltInChecks, built_in_section, run_checks

from sbilens.reports.page import Verdict
from sbilens.studies.stages import Stages


@pytest.mark.slow
def test_the_checks_find_a_bias_where_there_is_one(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "DEPTHS", (22.3,))
    monkeypatch.setattr(settings, "BINS", {"z_source": (0.3, 4.01)})
    checks = BuiltInChecks(skies=["release 0.1"], patches=16, lenses=100)
    found = run_checks(checks, Stages(tmp_path), seed=0)
    dense = found["skies"]["release 0.1"][2]
    # That sky's galaxies cluster twice as strongly, which relative counts take for more κ.
    assert dense["relative_counts"]["count"] > 0.005
    assert dense["controls"]["bias"] == pytest.approx(0, abs=0.015)

    def first_verdict(bias):
        for case in found["skies"]["release 0.1"]:
            case["controls"]["bias"] = bias
        return next(b for b in built_in_section(found).blocks if isinstance(b, Verdict)).status

    assert (first_verdict(0.002), first_verdict(0.004)) == ("pass", "fail")


def test_an_unknown_sky_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has no 'Mars'"):
        run_checks(BuiltInChecks(skies=["Mars"]), Stages(tmp_path), seed=0)


@pytest.mark.slow
def test_a_dedicated_model_is_trained_and_compared(tmp_path, monkeypatch):
    name = next(name for name in settings.SETTINGS if name.startswith("griz <"))
    monkeypatch.setattr(settings, "SETTINGS", {name: settings.SETTINGS[name]})
    monkeypatch.setattr(settings, "calibration_in_bins", lambda *_, **__: [])
    checks = BuiltInChecks(skies=[], patches=8, lenses=200, dedicated_size=400)
    found = run_checks(checks, Stages(tmp_path), seed=0)
    assert found["dedicated"][name]["built_in"] > found["dedicated"][name]["dedicated"]
    assert any("nats" in getattr(b, "summary", "") for b in built_in_section(found).blocks)
