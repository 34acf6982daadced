import numpy as np
import pytest
from astropy.io import fits
from astropy.modeling.models import Moffat2D

import sbilens
from sbilens.images.context import measure_context

QUICK = ["epochs=1", "width=4", "context=true"]


def test_a_cutouts_context_is_its_psfs_width_and_its_noise():
    profile, (y, x) = Moffat2D(gamma=3, alpha=2.5), np.mgrid[-12:13, -12:13]
    image = 5 * profile(x / 3, y / 3)
    noise = np.where(x > 9, np.nan, np.sqrt(0.3**2 + 0.02 * image))
    found = measure_context(image, noise, profile(x, y), 0.2)
    assert found == pytest.approx((0.2 * profile.fwhm, 0.3, 0.02), rel=0.02)


def test_a_real_cutout_gets_the_context_of_its_simulation(tmp_path, target_images, few_images):
    model = sbilens.train(
        "images-des", source=target_images, output=tmp_path / "m", overrides=QUICK
    )
    data = sbilens.ImageData.read(target_images)
    true = {name: values[0, 0] for name, values in data.conditions.items()}
    y, x = np.mgrid[-10:11, -10:11] * data.pixel_scale
    files = {
        "full/image": data.images[0, 0],
        "full/noise": np.sqrt(
            true["background_noise"] ** 2 + true["shot_noise"] * data.images[0, 0]
        ),
        "full/psf": 0.5 ** (4 * (x**2 + y**2) / true["seeing"] ** 2),
        "bare/image": data.images[0, 0],
    }
    for name, pixels in files.items():
        (tmp_path / "real" / name).parent.mkdir(parents=True, exist_ok=True)
        fits.writeto(tmp_path / f"real/{name}.fits", pixels)
    options = sbilens.ReadOptions(pixel_scale=data.pixel_scale, zero_point=22.5)
    (feed,) = model.card.inputs.read([tmp_path / "real"], options)
    assert feed.names == ("bare", "full") and "needs each image's PSF" in feed.flags[0]
    assert feed.context[1] == pytest.approx([true[name] for name in model.context_names], rel=0.03)
    with pytest.raises(ValueError, match="takes no --target"):
        sbilens.train(
            "images-des",
            source=few_images,
            target=few_images,
            output=tmp_path / "m",
            overrides=QUICK,
        )
