"""One band of an object, placed on the sky and calibrated, ready for the model's grid."""

from dataclasses import dataclass

import numpy as np

from sbilens.observations import headers, quality
from sbilens.observations.options import ReadOptions
from sbilens.observations.planes import Plane
from sbilens.observations.resampling import Resampler, resample, resample_kernels, resampler


@dataclass(frozen=True)
class Exposure:
    """`scale` is the file's arcsec per pixel, and `steps` maps the grid's axes to the file's.

    `doubt` is "" or the reason to flag a result that can still be computed.
    """

    planes: dict[str, Plane]
    to_grid: Resampler
    steps: np.ndarray
    scale: float
    to_nanomaggies: float
    mask_meaning: str | None
    doubt: str

    def __len__(self) -> int:
        return len(self.planes["image"].data)

    def on_grid(self, rows: slice) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Nanomaggies, their sigma if there is a map, and the mask, for some rows of a stack."""
        with np.errstate(over="ignore"):
            pixels = np.multiply(self._cut("image", rows), self.to_nanomaggies, dtype=np.float32)
        bad = ~np.isfinite(pixels)
        if "mask" in self.planes:
            bad |= [
                quality.bad_pixels(mask, self.mask_meaning, self.to_grid.middle, self.scale)
                for mask in self._cut("mask", rows)
            ]
        sigma = None
        if role := next((role for role in quality.NOISE_ROLES if role in self.planes), None):
            counts = np.where(bad, np.nan, self._cut("image", rows))
            sigma = quality.sigma_from_map(role, self._cut(role, rows), counts)
            sigma *= self.to_nanomaggies
            bad |= np.isnan(sigma)
        return resample(self.to_grid, pixels, sigma, bad)

    def kernels(self) -> np.ndarray | None:
        """PSFs on the grid: one, or one per row. They have the image's scale unless they say."""
        if "psf" not in self.planes:
            return None
        psf = self.planes["psf"]
        oversampling = self.scale / (headers.stated_scale(psf.header) or self.scale)
        return resample_kernels(psf.data, self.steps * oversampling)

    def _cut(self, role: str, rows: slice) -> np.ndarray:
        data = self.planes[role].data
        return data[rows if len(data) > 1 else slice(None), *self.to_grid.window]


def place(
    layers: list[dict[str, Plane]],
    position: tuple[float, float] | None,
    options: ReadOptions,
    *,
    num_pix: int,
    pixel_scale: float,
) -> list[Exposure]:
    """Each band's planes, centred on `position`, or else on the middle of the first band."""
    exposures = []
    count = len(layers[0]["image"].data)
    for planes in layers:
        if options.mask == "ignore":
            planes = {role: plane for role, plane in planes.items() if role != "mask"}
        _check_shapes(planes, count)
        header, shape = planes["image"].header, planes["image"].data.shape[1:]
        center = (np.array(shape[::-1]) - 1) / 2
        scale: float | None
        if wcs := headers.celestial_wcs(header):
            position = position or headers.position_at(wcs, center)
            center = headers.pixel_at(wcs, position)
            if not ((center > -1) & (center < shape[::-1])).all():
                raise ValueError("the position is off the image. Check --center and the WCS.")
            axes = headers.pixel_axes(wcs, center)
            scale = float(np.sqrt(abs(np.linalg.det(axes))))
        elif options.center is not None:
            raise ValueError("has no WCS to find --center with. Leave the option out.")
        else:
            scale = headers.stated_scale(header) or options.pixel_scale
            turn = np.radians(options.orientation or 0)
            axes = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
            axes *= scale or 1
        zero_point = headers.stated_zero_point(header, scale or 1)
        zero_point = options.zero_point if zero_point is None else zero_point
        if scale is None or zero_point is None:
            raise ValueError(_unknown(scale, zero_point))
        if not 1 / 30 < scale / pixel_scale < 30:
            raise ValueError(
                f"its pixels are {scale:.3g}″ and the model's {pixel_scale:g}″. Check that the "
                "scale is in arcsec, or retrain for this one."
            )
        steps = np.linalg.inv(axes) * pixel_scale
        exposures.append(
            Exposure(
                planes=planes,
                to_grid=resampler(shape, center, steps, num_pix),
                steps=steps,
                scale=scale,
                to_nanomaggies=float(10 ** (0.4 * (headers.NANOMAGGY_ZERO_POINT - zero_point))),
                mask_meaning=options.mask,
                doubt=_disagreement(scale, zero_point, options),
            )
        )
    return exposures


def _check_shapes(planes: dict[str, Plane], count: int) -> None:
    shape = (count, *planes["image"].data.shape[1:])
    for role, plane in planes.items():
        counts = (count,) if role == "image" else (1, count)
        sized = role == "psf" or plane.data.shape[1:] == shape[1:]
        if len(plane.data) not in counts or not sized:
            raise ValueError(
                f"its {role} plane in {plane.path.name} has shape {plane.data.shape}, and the "
                f"image {shape}. Cut them alike, or remove that file."
            )


def _unknown(scale: float | None, zero_point: float | None) -> str:
    needs = {}
    if scale is None:
        needs["pixel scale"] = "--pixel-scale in arcsec"
    if zero_point is None:
        needs["zero point"] = "--zero-point as an AB magnitude (22.5 for nanomaggies)"
    return f"states no {' or '.join(needs)}. Give {' and '.join(needs.values())}."


def _disagreement(scale: float, zero_point: float, options: ReadOptions) -> str:
    if options.pixel_scale is not None and abs(options.pixel_scale / scale - 1) > 0.02:
        return f"--pixel-scale disagrees with its header's {scale:.4g}″, which was used."
    if options.zero_point is not None and abs(options.zero_point - zero_point) > 0.1:
        return f"--zero-point disagrees with its header's {zero_point:.2f}, which was used."
    return ""
