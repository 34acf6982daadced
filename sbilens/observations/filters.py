"""One short lower-case name for a band, however a header or a file name spells its filter."""

import re
from collections.abc import Sequence

from astropy.io.fits import Header

USUAL_BAND = re.compile(r"[ugrizyjhkv]|ks|vis|f\d{3,4}(w2?|m|n|lp|x)")
FILTER_KEYS = ("BAND", "FILTER", "FILTER1", "FILTER2", "FILTNAM1", "FILTNAME", "FPA.FILTER")
NO_FILTER = re.compile(r"(clear\w*|open|none|n/a|unknown|multi\w*|)")
# Their U, R and I are not the u, r and i of the surveys.
OTHER_SYSTEMS = {"johnson", "cousins", "bessel", "bessell", "harris", "kron"}


def words_of(text: str) -> list[str]:
    return [word for word in re.split(r"[\s_.-]+|(?<=psf)(?=\d)", text.lower()) if word]


def band_among(words: Sequence[str], own_bands: Sequence[str] = ()) -> str | None:
    """The last word that is a usual band or one of a model's `own_bands`."""
    known = [band.lower() for band in own_bands]
    return next((word for word in words[::-1] if word in known or USUAL_BAND.fullmatch(word)), None)


def band_name(text: str) -> str:
    """`g.MP9401`, `HSC-I2` and `r'` give g, i and r. An unknown filter keeps its whole name."""
    words = [re.sub(r"^([ugrizy])[2'*]$", r"\1", word) for word in words_of(text)]
    band = None if OTHER_SYSTEMS & set(words) else band_among(words[::-1])
    return band or text.strip().lower()


def stated_band(header: Header) -> str | None:
    """The header's filter, known or not. A filter in JWST's pupil wheel is the narrower one."""
    pupil = band_among(words_of(str(header.get("PUPIL", ""))))
    values = [str(header.get(key) or "").strip().lower() for key in FILTER_KEYS]
    names = [band_name(value) for value in values if not NO_FILTER.fullmatch(value)]
    return pupil or band_among(names[::-1]) or next(iter(names), None)
