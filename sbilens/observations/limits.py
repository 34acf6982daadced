"""Sizes far past real use, which the readers refuse before they allocate for them."""

MOST_OBJECTS = 1_000_000  # pointings or cutouts
MOST_GALAXIES = 50_000_000  # near the fields, and so in memory

MOST_PLANES = 256  # in one file
MOST_HDU_PIXELS = 2**30  # a scaled or compressed HDU is read whole
MOST_PSF_SIDE = 1024
MOST_GRID_PIXELS = 2**32  # of all cutouts together, on the model's grid


class TooLarge(ValueError):
    """A whole and valid file, but one past a limit."""


def check(count: int, most: int, what: str, fix: str) -> None:
    if count > most:
        raise TooLarge(f"{count:,} {what} are over the limit of {most:,}. {fix}")
