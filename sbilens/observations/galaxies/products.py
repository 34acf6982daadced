"""What the columns of known catalogs mean. Names are in lower case, without punctuation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

NANOJANSKY, MICROJANSKY, NANOMAGGY = 31.4, 23.9, 22.5  # AB zero points
UNSTATED = np.nan

# A / E(B − V) of Schlegel et al.'s map. DES's are those of its DR2, with the recalibration of
# Schlafly & Finkbeiner (2011), whose Table 6 gives u and V.
EXTINCTION_PER_EBV = {"u": 4.239, "g": 3.186, "r": 2.140, "i": 1.569, "z": 1.196, "y": 1.048}
EXTINCTION_PER_EBV["v"] = 2.742
EBV = ("ebv", "ebvsfd98", "ebvsfd", "ebvmw", "mwebv")
# Euclid gives Planck's map, which needs no recalibration.
PLANCK_EBV, SFD_RECALIBRATION = "galebv", 0.86
EXTINCTION = ("a{}", "extinction{}", "ext{}", "{}extinction", "ased{}", "asedsfd98{}")
# KiDS DR3 gives its magnitudes before these two corrections.
KIDS_OFFSET, KIDS_EXTINCTION = "zptoffset{}", "extsfd{}"
TRANSMISSION = "mwtransmission{}"
DEREDDENED = r"dereddened|dered|(ext|dust)?corr(ected)?"


class Scheme(NamedTuple):
    """One kind of magnitude or flux. Patterns are regular expressions, with {} for the band.

    `zero_point` is None for magnitudes. `generic` names mean nothing after a prefix. A flux times
    `total` over `matched` is a total flux.
    """

    product: str
    pattern: str
    zero_point: float | None = None
    generic: bool = False
    dereddened: bool = False
    aperture: bool = False
    total: str = ""
    matched: str = ""


# Best first: named total measures, then plain names, which in several archives are PSF magnitudes.
SCHEMES = (
    Scheme("Rubin or HSC", "{}cmodelmag"),
    Scheme("Rubin", "mag{}cmodel"),
    Scheme("SDSS", "cmodelmag{}"),
    Scheme("Rubin or HSC", "{}cmodelflux", NANOJANSKY),
    Scheme("Rubin", "{}sersicmag"),
    Scheme("Rubin", "{}sersicflux", NANOJANSKY),
    Scheme("DES Y6 Gold", "bdfmag{}"),
    Scheme("DES Y6 Gold", "bdfflux{}", 30.0),
    Scheme("DES Y3 Gold", "(sof|mof)cmmag{}"),
    Scheme("DES or SExtractor", "magauto{}"),
    Scheme("SExtractor", "{}magauto|mag{}auto|{}automag"),
    Scheme("Pan-STARRS", "{}(mean|f)?kronmag|{}kmag"),
    Scheme("any", "mag{}(kron|total|tot)|mag(kron|total|tot){}|{}mag(kron|total|tot)"),
    Scheme("SDSS", "modelmag{}"),
    Scheme("SDSS", "petromag{}"),
    Scheme(
        "Euclid",
        "flux{}ext(decam|lsst|hsc|megacam|panstarrs|jpas)templfit",
        MICROJANSKY,
        total="fluxdetectiontotal",
        matched=r"fluxvisto{}ext\1templfit",
    ),
    Scheme("Euclid", "flux{}ext(decam|lsst|hsc|megacam|panstarrs|jpas)sersic", MICROJANSKY),
    *(
        Scheme("any", pattern, generic=True)
        for pattern in (
            *("{}", "mag{}", "{}mag", "mag{}lsst", "lsst{}"),
            *("{}band", "{}magnitude", "magnitude{}"),
        )
    ),
    Scheme("any", "flux{}|{}flux", UNSTATED, generic=True),
    # GAaP is for colours. KiDS's is dereddened, and its MAG_AUTO, in r, is not.
    Scheme("KiDS", "maggaap{}[12]?", dereddened=True, aperture=True, total="magauto"),
    Scheme("Rubin", "{}gaap1p0flux", NANOJANSKY, aperture=True),
)
# With one of these beside it, a bare flux is the Legacy Survey's, in nanomaggies.
LEGACY_SURVEY = r"fluxivar[griz]|mwtransmission[griz]|brick(id|name|primary)|lsid|fluxw1|maskbits"
SDSS = r"(c?model|psf|petro)mag[ri]|dered[ri]|camcol|probpsf|mode"


class Exclusion(NamedTuple):
    """Rows that are not galaxies: a column, a test of its numbers, and a column that vouches."""

    pattern: str
    test: Callable[[np.ndarray], np.ndarray]
    beside: str = ""


def _among(*values: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda column: np.isin(column, values)


# The first that a table has is used.
STARS = (
    Exclusion("(ref)?extendedness", lambda value: value < 0.5),  # Rubin
    Exclusion("iextendedness(value)?|iclassificationextendedness", lambda value: value < 0.5),
    Exclusion("rextendedness(value)?", lambda value: value < 0.5),
    Exclusion("extmash|extendedclassmash(sof|mof)", _among(0, 1)),  # DES Gold
    Exclusion("extxgb|extcoadd|extendedclasscoadd", _among(0, 1)),
    Exclusion("sg2dphot", _among(1, 4, 5)),  # KiDS
    Exclusion("sgflag", _among(0)),
    Exclusion("type|objctype|class|cl", _among(6), beside=SDSS),
    Exclusion("probpsf|isstar|star", _among(1)),
    Exclusion("isgalaxy", _among(0)),
    Exclusion("classstar[ri]?", lambda value: value > 0.95),  # SExtractor
)
# All of these are used. Euclid's flag is unset where a detection has any doubt, and stars brighter
# than VIS = 17, or 575 µJy, saturate and look extended.
EUCLID_STARS = (
    Exclusion("pointlikeflag", _among(1)),
    Exclusion("pointlikeprob", lambda value: value > 0.96),
    Exclusion("fluxvispsf|fluxdetectiontotal", lambda flux: flux > 575, "pointlike(flag|prob)"),
)
STAR_HINTS = "classstar|star(gal|flag|class|prob)|stellarity|pstar|spreadmodel|extendedness"
# A column of words, as in the Legacy Survey and SDSS.
STAR_COLUMN, STAR_WORDS = "type|morphtype|objtype|class", ("psf", "dup", "star")
# Pan-STARRS has no flag. Its archive's rule holds down to i = 21.
PSF_AND_KRON = ("i(mean|f)?psfmag|imag", "i(mean|f)?kronmag|ikmag")
POINT_LIKE_EXCESS, POINT_LIKE_DEPTH = 0.05, 21.0
# Parents of blends, second copies and artefacts. All that a table has are used.
NOT_PRIMARY = (
    Exclusion("(detect)?isprimary|brickprimary|primarydetection", _among(0)),
    Exclusion("mode", _among(2, 3, 4), beside="(c?model|psf|petro)mag[ri]|camcol|[ri]mag"),
    Exclusion("spuriousflag", _among(1)),
    Exclusion("visdet", _among(0)),
    Exclusion("sg2dphot", _among(2)),  # KiDS: unreliable, as with a cosmic ray
    Exclusion("imaflagsisor?", lambda bits: bits % 256 >= 128, "maggaap.*"),  # satellites' tracks
)
