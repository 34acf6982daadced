import tracemalloc

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.options import ReadOptions

CALIBRATED = {"PIXSCALE": 0.2, "MAGZERO": 22.5}


def read(*paths, bands="g", num_pix=32, scale=0.2, named=None, **options):
    options = ReadOptions(bands=named, **options)
    return read_cutouts(paths, options, bands=list(bands), num_pix=num_pix, pixel_scale=scale)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape or (32, 32)).astype(np.float32)


def sky_header(scale, angle=0.0, parity=-1, size=91):
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [40, 60]
    wcs.wcs.crpix = [(size + 1) / 2] * 2
    wcs.wcs.cd = scale / 3600 * np.array([[parity * cos, sin], [-parity * sin, cos]])
    return wcs.to_header()


def star(header, *, east, north, size=91, width=0.3):
    """A Gaussian of unit flux, placed through astropy's WCS."""
    ra, dec = WCS(header).pixel_to_world_values(*np.indices((size, size))[::-1])
    squared = ((ra - 40) * 1800 - east) ** 2 + ((dec - 60) * 3600 - north) ** 2
    image = np.exp(-squared / 2 / width**2)
    return image / image.sum()


def centroid(image, scale=0.2):
    y, x = (np.indices(image.shape) - (len(image) - 1) / 2) * scale
    return np.array([(image * x).sum(), (image * y).sum()]) / image.sum()


@pytest.mark.parametrize(
    ("scale", "angle", "parity"),
    [(0.2, 0, -1), (0.07, 0, 1), (0.11, 37, -1), (0.3, 200, 1), (0.1, 90, -1)],
)
def test_flux_is_conserved_with_north_up_and_east_left(write_fits, scale, angle, parity):
    header = sky_header(scale, angle, parity)
    path = write_fits("a.fits", 1000 * star(header, east=1.0, north=0.5), header, MAGZERO=30)
    image = read(path).images[0, 0]
    assert image.sum() == pytest.approx(1, rel=1e-4)
    np.testing.assert_allclose(centroid(image), [-1.0, 0.5], atol=0.01)


def test_a_flat_image_stays_flat_when_rotated(write_fits):
    path = write_fits("a.fits", np.ones((91, 91)), sky_header(0.13, 28), MAGZERO=22.5)
    np.testing.assert_allclose(read(path).images, (0.2 / 0.13) ** 2, rtol=1e-4)


def test_orientation_and_center_options(write_fits):
    header = sky_header(0.1, 30)
    image = star(header, east=1.0, north=0.5)
    bare = read(write_fits("a.fits", image), pixel_scale=0.1, zero_point=22.5, orientation=30)
    path = write_fits("b.fits", image, header, MAGZERO=22.5)
    np.testing.assert_allclose(bare.images, read(path).images, atol=1e-5)
    moved = read(path, center=f"{40 + 1 / 1800} {60 + 0.5 / 3600}")
    np.testing.assert_allclose(centroid(moved.images[0, 0]), 0, atol=0.01)


def test_calibration_is_never_guessed(write_fits):
    path = write_fits("a.fits", noise(), PHOT_C=26.5, CTYPE1="RA---TAN", CTYPE2="DEC--TAN")
    with pytest.raises(ValueError, match=r"a\.fits.*--pixel-scale"):
        read(path)
    with pytest.raises(ValueError, match=r"a\.fits.*--zero-point"):
        read(path, pixel_scale=0.2)


def test_an_option_outranks_a_header(write_fits, caplog):
    path = write_fits("a.fits", noise(), sky_header(0.1, 30, size=32), BUNIT="nJy", FILTER="H")
    cutouts = read(path, pixel_scale=0.2, zero_point=25, orientation=0, named="g")
    np.testing.assert_allclose(cutouts.images[0, 0], noise() / 10, rtol=1e-5)
    assert cutouts.flags == [""] and "31.40" in caplog.text and "0.1″" in caplog.text


@pytest.mark.parametrize(("role", "power"), [("rms", 1), ("var", 2), ("wht", -2)])
def test_noise_maps_are_propagated(write_fits, role, power):
    path = write_fits("a_sci.fits", 3 * noise(150, 150), PIXSCALE=0.13, MAGZERO=25)
    write_fits(f"a_{role}.fits", np.full((150, 150), 3.0**power))
    cutouts = read(path, num_pix=90)
    assert cutouts.names == ["a"]
    assert np.std(cutouts.images / cutouts.noise) == pytest.approx(1, abs=0.03)


def test_relative_weights_are_scaled_to_the_pixels(write_fits):
    path = write_fits("a.fits", noise(), CALIBRATED)
    write_fits("a.weight.fits", np.full((32, 32), 2000.0))
    np.testing.assert_allclose(read(path).noise, 1, rtol=0.1)


@pytest.mark.parametrize("filler", [0, -0.37, -999])
@pytest.mark.parametrize("region", ["edge", "column", "corner"])
def test_a_filled_edge_is_masked_as_nan_is(tmp_path, filler, region):
    y, x = np.indices((32, 32))
    missing = {"edge": x >= 22, "column": x == 0, "corner": x + 2 * y < 9}[region]
    stack = np.where(missing, np.float32([filler, np.nan])[:, None, None], noise())
    stack[:, 20, 10] = 0  # noise may be zero by chance
    np.save(tmp_path / "a.npy", stack)
    cutouts = read(tmp_path / "a.npy", pixel_scale=0.2, zero_point=22.5)
    assert (cutouts.mask == missing).all()
    np.testing.assert_array_equal(*cutouts.images)


def test_a_chip_gap_of_zeros_is_masked_and_an_empty_image_flagged(write_fits, tmp_path):
    gap = np.indices((32, 32))[0] // 2 == 4
    write_fits("a.fits", noise() * ~gap, CALIBRATED)
    write_fits("b.fits", 0 * noise(), CALIBRATED)
    cutouts = read(tmp_path)
    assert (cutouts.mask[0] == gap).all() and not cutouts.flags[0] and "100%" in cutouts.flags[1]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a/x/lens.fits", "b/x/lens.fits", "b/own.fits"], ["a/x/lens", "own", "b/x/lens"]),
        (["a/y/x/image.fits", "b/y/x/image.fits"], ["a/y/x", "b/y/x"]),
        (["a/lens.fits", "b/lens_sci.fits"], ["a/lens", "b/lens"]),
        (["x/image.fits", "x/x.fits"], ["image.fits", "x.fits"]),
    ],
)
def test_namesakes_are_told_apart(write_fits, tmp_path, files, names):
    for name in files:
        write_fits(name, noise(), CALIBRATED)
    assert read(tmp_path).names == names


def test_every_kind_of_bad_pixel_is_masked_and_zero(write_fits):
    image, sigma, mask = noise(28, 28), np.ones((28, 28)), np.zeros((28, 28))
    image[3, 4], sigma[5, 6], sigma[7, 8], mask[9, 1] = np.nan, 1e8, 0, 4
    write_fits("lens/noise.fits", sigma)
    write_fits("lens/mask.fits", mask)
    cutouts = read(write_fits("lens/image.fits", image, CALIBRATED))
    wanted = np.pad(np.isnan(image) | (sigma != 1) | (mask != 0), 2, constant_values=True)
    np.testing.assert_array_equal(cutouts.mask[0, 0], wanted)
    np.testing.assert_array_equal(cutouts.images[0, 0], np.where(wanted, 0, np.pad(image, 2)))
    assert (cutouts.names, cutouts.flags) == (["lens"], [""])


def test_mask_conventions(write_fits):
    y, x = (np.indices((32, 32)) - 15.5) * 0.2
    radius = np.hypot(x, y)
    arcs, trail, region = (abs(radius - 1.3) < 0.4) & (abs(x) > 0.4), abs(y - 1) < 0.6, radius < 3
    for name, mask in {"arcs": arcs, "trail": trail, "region": region, "all": radius > 0}.items():
        write_fits(f"{name}_mask.fits", mask.astype(np.uint8))
        folder = write_fits(f"{name}.fits", noise(), CALIBRATED).parent
    cutouts = read(folder)
    masks = dict(zip(cutouts.names, cutouts.mask[:, 0], strict=True))
    assert not masks["arcs"].any() and (masks["trail"] == trail).all()
    assert (masks["region"] == ~region).all() and "--mask" in cutouts.flags[0]
    assert (read(folder / "arcs.fits", mask="bad").mask == arcs).all()


def test_psfs_are_put_on_the_grid(write_fits):
    header = sky_header(0.1, 90)
    path = write_fits("a.fits", noise(91, 91), header, MAGZERO=22.5)
    y, x = (np.indices((41, 41)) - 20) * 0.05
    write_fits("a_psf.fits", 7 * np.exp(-((x / 0.3) ** 2 + (y / 0.15) ** 2) / 2), PIXSCALE=0.05)
    kernel = read(path).psfs[0][0]
    y, x = (np.indices(kernel.shape) - len(kernel) // 2) * 0.2
    widths = np.sqrt([(kernel * axis**2).sum() - 0.2**2 / 12 for axis in (x, y)])
    assert len(kernel) % 2 and kernel.sum() == pytest.approx(1)
    np.testing.assert_allclose(widths, [0.15, 0.3], rtol=0.03)


def test_bands_by_file_name_header_or_option(write_fits, tmp_path):
    cube = noise(3, 32, 32)
    hdus = [fits.PrimaryHDU(header=fits.Header(CALIBRATED))]
    for band, plane in zip("gri", cube, strict=True):
        write_fits(f"split/a_{band}.fits", plane, CALIBRATED)
        hdus.append(fits.ImageHDU(plane, fits.Header({"FILTER": f"HSC-{band.upper()}"}), "SCI"))
        hdus.append(fits.ImageHDU(np.full((32, 32), len(hdus)), name="ERR"))
    fits.HDUList(hdus).writeto(tmp_path / "hdus.fits")
    unnamed = write_fits("cube.fits", cube, CALIBRATED)
    for path in (tmp_path / "split", tmp_path / "hdus.fits"):
        np.testing.assert_array_equal(read(path, bands="ig").images[0], cube[[2, 0]])
        with pytest.raises(ValueError, match="retrain"):
            read(path, bands="z")
    assert read(tmp_path / "hdus.fits", bands="ig").noise[0, :, 0, 0].tolist() == [6, 2]
    with pytest.raises(ValueError, match="--bands"):
        read(unnamed, bands="r")
    options = ReadOptions(bands="g,r,i")
    cutouts = read_cutouts([unnamed], options, bands=["r"], num_pix=32, pixel_scale=0.2)
    np.testing.assert_array_equal(cutouts.images[0, 0], cube[1])


def test_objects_named_by_letter_are_not_bands(write_fits):
    paths = [write_fits(f"lens_{letter}.fits", noise(), CALIBRATED) for letter in "abcdefghi"]
    assert read(paths[0].parent).names == [path.stem for path in paths]


def test_bad_objects_are_flagged_and_the_rest_finish(write_fits, tmp_path):
    good = write_fits("a/image.fits", noise(), CALIBRATED)
    write_fits("b/image.fits", noise(), CALIBRATED).write_bytes(good.read_bytes()[:4000])
    write_fits("c/image.fits", noise()).write_text("not FITS")
    write_fits("d/image.fits", noise())
    write_fits("e/image.fits", np.full((32, 32), np.nan), CALIBRATED)
    write_fits("f/noise.fits", np.ones((32, 32)))
    write_fits("g/image.fits", noise(), CALIBRATED)
    write_fits("g/noise.fits", np.ones((30, 30)))
    (tmp_path / "published.csv").write_text("name,theta_E\n")
    cutouts = read(tmp_path)
    assert cutouts.names == list("abcdefg")
    assert not cutouts.flags[0] and all(cutouts.flags[1:])
    assert cutouts.mask[1:].all() and not cutouts.images[1:].any()
    np.testing.assert_array_equal(cutouts.images[0, 0], noise())


@pytest.mark.parametrize(
    ("shape", "bands", "count"),
    [
        ((32, 32), "g", 1),
        ((5, 32, 32), "g", 5),
        ((3, 32, 32), "gri", 1),
        ((4, 3, 32, 32), "gri", 4),
    ],
)
def test_npy_stacks(tmp_path, shape, bands, count):
    np.save(tmp_path / "low_noise.npy", noise(*shape))
    cutouts = read(tmp_path / "low_noise.npy", bands=bands, pixel_scale=0.2, zero_point=22.5)
    np.testing.assert_array_equal(cutouts.images, noise(*shape).reshape(count, -1, 32, 32))
    assert len(set(cutouts.names)) == count and cutouts.noise is None and not any(cutouts.flags)


@pytest.mark.parametrize("array", [np.array([{}]), np.ones(9), np.ones((4, 3, 32))])
def test_npy_that_holds_no_images(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=r"a\.npy"):
        read(tmp_path / "a.npy", pixel_scale=0.2, zero_point=22.5)


@pytest.mark.parametrize("count", [None, 4])
def test_an_npy_with_its_bands_last(tmp_path, count):
    stack = noise(count or 1, 3, 32, 32)
    np.save(tmp_path / "a.npy", np.moveaxis(stack if count else stack[0], -3, -1))
    cutouts = read(tmp_path / "a.npy", bands="gri", pixel_scale=0.2, zero_point=22.5)
    np.testing.assert_array_equal(cutouts.images, stack)
    assert cutouts.assumed.all()


def test_names_that_differ_only_in_case_or_punctuation(write_fits, tmp_path):
    names = ["Lens.1", "lens-1", "lens_1"]
    for sigma, name in enumerate(names, 1):
        write_fits(f"{name}.fits", noise(seed=sigma), CALIBRATED)
        write_fits(f"{name}_rms.fits", np.full((32, 32), sigma))
    cutouts = read(tmp_path)
    assert cutouts.names == names and cutouts.noise[:, 0, 0, 0].tolist() == [1, 2, 3]


def test_a_large_stack_is_not_held_twice(tmp_path):
    stack = np.ones((20_000, 32, 32), np.float32)
    stack[12_345, 3, 4] = np.nan
    np.save(tmp_path / "a.npy", stack)
    tracemalloc.start()
    cutouts = read(tmp_path / "a.npy", pixel_scale=0.2, zero_point=25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * (cutouts.images.nbytes + cutouts.mask.nbytes)
    assert np.argwhere(cutouts.mask).tolist() == [[12_345, 0, 3, 4]]


def test_slacs(reference_data):
    folder = reference_data / "lenses/slacs"
    cutouts = read(folder, num_pix=67, scale=0.15, pixel_scale=0.05, zero_point=22.5)
    assert cutouts.names == list(Table.read(folder / "published.csv")["lens_name"])
    assert not any(cutouts.flags) and np.nanmax(cutouts.noise) < 1
    image, sigma = (fits.getdata(folder / f"J2341+0000/{name}.fits") for name in ("image", "noise"))
    clean = (sigma < 1e8).reshape(67, 3, 67, 3).all(axis=(1, 3))
    binned = image.reshape(67, 3, 67, 3).sum(axis=(1, 3))
    np.testing.assert_allclose(cutouts.images[-1, 0][clean], binned[clean], atol=1e-4)
    assert cutouts.mask[-1, 0][~clean].mean() > 0.9


@pytest.mark.parametrize(
    ("folder", "count", "scale"),
    [("cfht", 1, 0.186), ("des_cluster", 1, 0.263), ("des_galaxies", 10, 0.263)],
)
def test_ground_based_layouts(reference_data, folder, count, scale):
    size = 41 if folder == "cfht" else 40
    path = reference_data / "lenses" / folder
    cutouts = read(path, bands="gri", num_pix=size, scale=scale, zero_point=30)
    assert cutouts.flags == [""] * count and not cutouts.mask.any()
    assert all(kernel is not None for kernels in cutouts.psfs for kernel in kernels)
    if folder != "des_galaxies":
        # Two pixels apart, since the noise of a coadd is correlated between neighbours.
        scatter = np.std(cutouts.images[0, 0, :, 2:] - cutouts.images[0, 0, :, :-2]) / np.sqrt(2)
        assert scatter == pytest.approx(np.median(cutouts.noise[0, 0]), rel=0.2)
