"""The sky that a survey covers, as the user states it: a HEALPix mask, or a table of randoms."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits

from sbilens.observations import columns, sky
from sbilens.observations.fields.pointings import Pointings
from sbilens.observations.fields.rings import Rings
from sbilens.observations.galaxies import zones
from sbilens.observations.galaxies.columns import user_rule
from sbilens.observations.galaxies.reading import Galaxies
from sbilens.observations.options import ReadOptions

LEAST_RANDOMS = 25  # to an aperture
_SQUARES = 12  # across an aperture
_CORNER = np.abs(np.arange(_SQUARES) + 0.5 - _SQUARES / 2) + 0.5
_WHOLE_SQUARES = (np.hypot(*np.meshgrid(_CORNER, _CORNER)) <= _SQUARES / 2).ravel()
_PIXEL = r"[ih]?pix(els?)?\d*|(healpix|hpx)(id|index)?\d*"
# The last of these are the names that HEALPix's own writers give to any map.
_COVERAGE = (
    r"frac(good|det|cov|obs|area)?(frac)?|(det|area)?frac(tion)?|cover(age|ed)|completeness|good|"
    r"mask|footprint|weight|value|map|data|signal|t|i|temperature|istokes|(col|unknown)\d"
)
_MOC_ORDER = 29

Lookup = Callable[[np.ndarray], np.ndarray]


def read_footprint(options: ReadOptions) -> "Footprint | None":
    if options.footprint is None:
        return None
    path = Path(options.footprint)
    if not path.is_file():
        raise ValueError(f"--footprint {path}: no such file.")
    try:
        header = fits.getheader(path, 1)
    except (OSError, IndexError):
        return Randoms(path, options)
    is_map = "NSIDE" in header or header.get("ORDERING") in ("NUNIQ", "RANGE")
    return Mask(path, header) if is_map else Randoms(path, options)


class Mask:
    """Each HEALPix pixel's covered share: a whole map, a list of pixels, a MOC or HealSparse."""

    level = None

    def __init__(self, path: Path, header: fits.Header) -> None:
        self.path, self._nside = path, int(header.get("NSIDE", 2**_MOC_ORDER))
        sparse = header.get("PIXTYPE") == "HEALSPARSE"
        ordering = "NESTED" if sparse else str(header.get("ORDERING", "")).upper()
        if not ordering.startswith(("RING", "NEST", "NUNIQ", "RANGE")):
            raise ValueError(f"{path}: has no ORDERING. Add that keyword, as RING or NESTED.")
        if not str(frame := header.get("COORDSYS", "C")).upper().startswith(("C", "Q", "EQ", "I")):
            raise ValueError(f"{path}: has COORDSYS {frame}. Rotate it to equatorial coordinates.")
        self._nested = not ordering.startswith("RING")
        try:
            self._lookup = self._healsparse() if sparse else self._healpix(ordering)
        except (AttributeError, OSError, TypeError):
            raise ValueError(f"{path}: is not a whole HEALPix table. Save it again.") from None

    def _coverage(self, names: Sequence[str]) -> str:
        found = [name for name in names if re.fullmatch(_COVERAGE, columns.bare(name))]
        if len(found) != 1:
            raise ValueError(
                f"{self.path}: its covered share could be {' or '.join(found or names)}. Name "
                "that column FRACGOOD, and remove the others."
            )
        return found[0]

    def _healsparse(self) -> Lookup:
        from healsparse import HealSparseMap

        whole = HealSparseMap.read(str(self.path))
        if whole.is_wide_mask_map:
            raise ValueError(f"{self.path}: is a mask of bits. Convert it to 1 on covered sky.")
        own = whole.get_single(self._coverage(whole.dtype.names)) if whole.is_rec_array else whole
        return own.get_values_pix

    def _healpix(self, ordering: str) -> Lookup:
        data = fits.getdata(self.path, 1, memmap=True)
        if ordering in ("NUNIQ", "RANGE"):
            self._nside, cells = 2**_MOC_ORDER, data.field(0).astype(np.int64)
            if ordering == "RANGE":
                return _in_ranges(cells[::2], cells[1::2], 1)
            order = np.searchsorted(4 ** np.arange(2, _MOC_ORDER + 2), cells, "right")
            size = 4 ** (_MOC_ORDER - order)
            starts = (cells - 4 ** (order + 1)) * size
            return _in_ranges(starts, starts + size, 1)
        listed = [name for name in data.names if re.fullmatch(_PIXEL, columns.bare(name))]
        others = [name for name in data.names if name not in listed]
        if len(listed) == 1:
            pixels = data[listed[0]].ravel().astype(np.int64)
            shares = data[self._coverage(others)].ravel() if others else 1
            return _in_ranges(pixels, pixels + 1, shares)
        if data.field(0).size != 12 * self._nside**2:
            raise ValueError(f"{self.path}: has neither every pixel nor one column named PIXEL.")
        whole = data[self._coverage(others) if others[1:] else others[0]].reshape(len(data), -1)
        return lambda pixels: whole[np.divmod(pixels, whole.shape[1])]

    def _at(self, ra: np.ndarray, dec: np.ndarray, x: object = 0.0, y: object = 0.0) -> np.ndarray:
        import healpy

        vectors = np.moveaxis(sky.unit_vectors(ra, dec, x, y), -1, 0)
        pixels = healpy.vec2pix(self._nside, *vectors, nest=self._nested)
        values = self._lookup(pixels.ravel()).reshape(pixels.shape)
        if np.any(values > 1.001):
            raise ValueError(
                f"{self.path}: holds values up to {np.nanmax(values):g}. A footprint is 1 on "
                "covered sky and 0 elsewhere, or the share between; convert a mask of bits to that."
            )
        return np.where(values > 0, values, 0).astype(np.float32)

    def holds(self, galaxies: Galaxies) -> np.ndarray:
        """Whether each galaxy is on covered sky."""
        pieces = [slice(start, start + 2**18) for start in range(0, len(galaxies.ra), 2**18)]
        held = np.concatenate([self._at(galaxies.ra[p], galaxies.dec[p]) > 0 for p in pieces])
        if held.mean() < 0.25:
            raise ValueError(
                f"{self.path}: is 0 at {1 - held.mean():.0%} of the galaxies. A footprint is 1 on "
                "covered sky: check that it is not the reverse, and check its ORDERING."
            )
        return held

    def shares(self, fields: Pointings, rings: Rings, _: Galaxies) -> np.ndarray:
        """(N, R) covered shares of the rings around these positions."""
        ra, dec = np.nan_to_num(fields.ra)[:, None], np.nan_to_num(fields.dec)[:, None]
        pieces = [slice(start, start + 256) for start in range(0, len(ra), 256)]
        return np.vstack([rings.means(self._at(ra[p], dec[p], *rings.probes)) for p in pieces])


def _in_ranges(starts: np.ndarray, stops: np.ndarray, values: np.ndarray | int) -> Lookup:
    order, shares = np.argsort(starts), np.broadcast_to(values, starts.shape)

    def lookup(pixels: np.ndarray) -> np.ndarray:
        rows = order[np.searchsorted(starts, pixels, "right", order) - 1]
        return np.where((starts[rows] <= pixels) & (pixels < stops[rows]), shares[rows], 0)

    return lookup


class Randoms:
    """Points spread evenly over the covered sky. A --drop of one of their columns applies.

    `level` is their density on open sky. The first fields measure it, for all later ones.
    """

    level: float | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self._table = columns.open_positions(path, {})
        self._position = columns.position_columns(self._table, {})
        own = {name.lower() for name in self._table.names}
        self._rules = [
            user_rule(self._table, rule, "--drop")
            for rule in options.drop
            if columns.Comparison.parse(rule, "--drop").column.lower() in own
        ]

    def holds(self, galaxies: Galaxies) -> np.ndarray:
        return np.ones(len(galaxies.ra), bool)

    def shares(self, fields: Pointings, rings: Rings, galaxies: Galaxies) -> np.ndarray:
        """(N, R) covered shares of the rings. They are 1 unless the randoms show otherwise."""
        discs, count = zones.Discs(fields.ra, fields.dec, rings.edges[-1]), len(fields)
        counts, squares = np.zeros((count, len(rings.areas))), np.zeros((count, _SQUARES**2))
        for part in self._parts():
            for members in discs.members(*part):
                ring = np.searchsorted(rings.edges, np.hypot(members.x, members.y)) - 1
                counts[members.discs] += _counted(members, ring, len(rings.areas))
                squares[members.discs] += _in_squares(members, discs.radius)
        level = self.level = self.level or _unmasked_level(squares[:, _WHOLE_SQUARES].ravel())
        expected = level / (2 * discs.radius / _SQUARES) ** 2 * rings.areas
        if expected.sum() < LEAST_RANDOMS:
            raise ValueError(
                f"{self.path}: has about {expected.sum():.0f} randoms to an aperture, too few to "
                f"show its holes. Give {LEAST_RANDOMS} at least (better 1,000) or a HEALPix mask."
            )
        if level > 5:
            self._check(galaxies, discs, squares == 0)
        total = counts.sum(axis=1, keepdims=True)
        masked = total < expected.sum() - 2 * np.sqrt(expected.sum())
        masked = masked | (counts < expected - 3 * np.sqrt(expected))
        # A small ring holds few randoms, and leans on the whole aperture.
        shares = (counts + 5 * total / expected.sum()) / (expected + 5)
        return np.where(masked, np.minimum(shares, 1), 1)

    def _parts(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Keys, RA and Dec, in the keys' order."""
        for part, ra, dec, rows in sky.placed_parts(self._table, self._position):
            for rule in self._rules:
                rows = rows[~rule.rows(part(rule.names), self.path)[rows]]
            order = np.argsort(keys := zones.keys(ra[rows], dec[rows]))
            yield keys[order], ra[rows[order]], dec[rows[order]]

    def _check(self, galaxies: Galaxies, discs: zones.Discs, empty: np.ndarray) -> None:
        """Randoms cannot say which galaxies to remove, so the catalog must share their holes."""
        found = np.zeros(empty.shape)
        for members in discs.members(galaxies.keys, galaxies.ra, galaxies.dec):
            found[members.discs] = _in_squares(members, discs.radius)
        outside, inside = found[empty & _WHOLE_SQUARES], found[~empty & _WHOLE_SQUARES]
        chance = len(inside) * np.exp(-5) * inside.mean()  # in squares that are empty by chance
        if outside.sum() > 10 + chance + 0.4 * len(outside) * inside.mean():
            raise ValueError(
                f"{self.path}: the catalog has galaxies where there are no randoms, so κ would "
                "come out too high. Mask both alike, or give a HEALPix mask."
            )


Footprint = Mask | Randoms


def _counted(members: zones.Members, cell: np.ndarray, cells: int) -> np.ndarray:
    fields, known = len(members.offsets) - 1, (cell >= 0) & (cell < cells)
    counts = np.bincount((members.owner * cells + cell)[known], minlength=fields * cells)
    return counts.reshape(fields, cells)


def _in_squares(members: zones.Members, radius: float) -> np.ndarray:
    u, v = (((axis / radius + 1) * (_SQUARES / 2)).astype(int) for axis in (members.x, members.y))
    return _counted(members, u * _SQUARES + v, _SQUARES**2)


def _unmasked_level(counts: np.ndarray) -> float:
    """The mean count of the squares that no mask touches: a Poisson fit to the upper ones."""
    from scipy.stats import poisson

    level = float(np.quantile(counts[counts > 0], 0.75)) if counts.any() else 0.0
    for _ in range(50 * bool(level)):
        least = max(1, int(level - np.sqrt(level)))
        excess = poisson.sf(least - 2, level) / poisson.sf(least - 1, level)
        level = counts[counts >= least].mean() / excess
    return level
