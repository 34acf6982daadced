"""The sky that a survey covers, as the user states it: a HEALPix mask, or a table of randoms."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.io import fits

from sbilens.observations import columns, sky
from sbilens.observations.fields.rings import Rings
from sbilens.observations.galaxies import zones
from sbilens.observations.galaxies.columns import user_rule
from sbilens.observations.galaxies.reading import Galaxies
from sbilens.observations.options import ReadOptions
from sbilens.simulators.tables import table as tables

LEAST_RANDOMS = 25  # to an aperture
_SQUARES = 12  # across an aperture
_CORNER = np.abs(np.arange(_SQUARES) + 0.5 - _SQUARES / 2) + 0.5
_WHOLE_SQUARES = (np.hypot(*np.meshgrid(_CORNER, _CORNER)) <= _SQUARES / 2).ravel()


def read_footprint(options: ReadOptions) -> "Mask | Randoms | None":
    if options.footprint is None:
        return None
    path = Path(options.footprint)
    if not path.is_file():
        raise ValueError(f"--footprint {path}: no such file.")
    try:
        header = fits.getheader(path, 1)
    except (OSError, IndexError):
        return Randoms(path, options)
    if "NSIDE" not in header:
        return Randoms(path, options)
    return Mask(path, header)


class Mask:
    """A HEALPix map of the share of each pixel that is covered, whole or as a list of pixels."""

    def __init__(self, path: Path, header: fits.Header) -> None:
        self.path, self._nside = path, int(header["NSIDE"])
        ordering = str(header.get("ORDERING", "")).upper()
        frame = str(header.get("COORDSYS", "C")).upper()
        if header.get("XTENSION") != "BINTABLE" or not ordering.startswith(("RING", "NEST")):
            raise ValueError(
                f"{path}: is not a HEALPix table with ORDERING of RING or NESTED. Save it with "
                "healpy.write_map, or convert a HealSparse map with its generate_healpix_map."
            )
        if not frame.startswith(("C", "Q", "EQ", "ICRS")):
            raise ValueError(f"{path}: has COORDSYS {frame}. Rotate it to equatorial coordinates.")
        self._nested, self._lookup = ordering.startswith("NEST"), self._open(header)

    def _open(self, header: fits.Header) -> Callable[[np.ndarray], np.ndarray]:
        try:
            data = fits.getdata(self.path, 1, memmap=True)
            first = data.field(0)
        except (TypeError, ValueError):
            raise ValueError(f"{self.path}: is cut short or damaged. Save it again.") from None
        explicit = str(header.get("INDXSCHM", "")).upper() == "EXPLICIT"
        if first.size == 12 * self._nside**2 and not explicit:
            whole = first.reshape(len(first), -1)
            return lambda pixels: whole[np.divmod(pixels, whole.shape[1])]
        if first.dtype.kind not in "iu" or not first.size:
            raise ValueError(f"{self.path}: has neither every pixel nor a first column of pixels.")
        order = np.argsort(first.ravel())
        listed = first.ravel()[order].astype(np.int64)
        values = data.field(1).ravel()[order] if len(data.names) > 1 else np.ones(len(order))

        def lookup(pixels: np.ndarray) -> np.ndarray:
            rows = np.minimum(np.searchsorted(listed, pixels), len(listed) - 1)
            return np.where(listed[rows] == pixels, values[rows], 0)

        return lookup

    def _at(self, ra: np.ndarray, dec: np.ndarray, x: object = 0.0, y: object = 0.0) -> np.ndarray:
        import healpy

        vectors = np.moveaxis(sky.unit_vectors(ra, dec, x, y), -1, 0)
        values = self._lookup(healpy.vec2pix(self._nside, *vectors, nest=self._nested))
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

    def shares(self, ra: np.ndarray, dec: np.ndarray, rings: Rings, _: Galaxies) -> np.ndarray:
        """(N, R) covered shares of the rings around these positions."""
        ra, dec = np.nan_to_num(ra)[:, None], np.nan_to_num(dec)[:, None]
        pieces = [slice(start, start + 256) for start in range(0, len(ra), 256)]
        return np.vstack([rings.means(self._at(ra[p], dec[p], *rings.probes)) for p in pieces])


class Randoms:
    """Points spread evenly over the covered sky. A --drop of one of their columns applies."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self._table = tables.open_table(path, lambda names: columns.names_positions(names, {}))
        self._position = columns.position_columns(self._table, {})
        own = {name.lower() for name in self._table.names}
        self._rules = [
            user_rule(self._table, rule, "--drop")
            for rule in options.drop
            if columns.Comparison.parse(rule, "--drop").column.lower() in own
        ]

    def holds(self, galaxies: Galaxies) -> np.ndarray:
        return np.ones(len(galaxies.ra), bool)

    def shares(
        self, ra: np.ndarray, dec: np.ndarray, rings: Rings, galaxies: Galaxies
    ) -> np.ndarray:
        """(N, R) covered shares of the rings. They are 1 unless the randoms show otherwise."""
        discs = zones.Discs(ra, dec, rings.edges[-1])
        counts, squares = np.zeros((len(ra), len(rings.areas))), np.zeros((len(ra), _SQUARES**2))
        for part in self._table:
            for members in discs.members(*self._sorted(part)):
                ring = np.searchsorted(rings.edges, np.hypot(members.x, members.y)) - 1
                counts[members.discs] += _counted(members, ring, len(rings.areas))
                squares[members.discs] += _in_squares(members, discs.radius)
        level = _unmasked_level(squares[:, _WHOLE_SQUARES].ravel())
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

    def _sorted(self, part: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        names = [*self._position, *(rule.names[0] for rule in self._rules)]
        read = part(names)
        ra, dec = sky.positions(self._table, read, self._position)
        kept = ~np.any([np.isnan(ra), *(rule.rows(read, self.path) for rule in self._rules)], 0)
        ra, dec = ra[kept], dec[kept]
        order = np.argsort(keys := zones.keys(ra, dec))
        return keys[order], ra[order], dec[order]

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


def _counted(members: zones.Members, cell: np.ndarray, cells: int) -> np.ndarray:
    fields, known = len(members.offsets) - 1, (cell >= 0) & (cell < cells)
    return np.bincount((members.owner * cells + cell)[known], None, fields * cells).reshape(
        -1, cells
    )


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
