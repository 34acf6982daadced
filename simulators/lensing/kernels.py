"""Float32 arithmetic for compiled loops.

It calls nothing from the C maths library, so the compiler can run many rays at once.
numba renews a cached function only when its own file changes: after editing this one or
`rays.py`, delete the `.nbi` files of their callers.
"""

import math

import numpy as np
from numba import float32, int32, njit

Real = float | np.float32

# Code that may regroup its sums rounds differently when it is loaded from the cache than in the
# process that compiled it. These flags forbid that, so that every worker gets the same bits.
_IN_ORDER = {"nnan", "ninf", "nsz", "contract"}
repeatable = njit(cache=True, fastmath=_IN_ORDER, error_model="numpy", nogil=True)
inlined = njit(fastmath=_IN_ORDER, error_model="numpy", forceinline=True)

LOG2_FLOOR = -60.0  # far wings stop here, short of the slow subnormal numbers


@inlined
def exp2(x: Real) -> Real:
    """2ˣ to 3 parts in 10⁷, for x below 127. It is held at 2^LOG2_FLOOR further down."""
    x = max(float32(x), float32(LOG2_FLOOR))
    whole = np.floor(x + float32(0.5))
    u = (x - whole) * float32(math.log(2))
    series = float32(1 / 24) + u * (float32(1 / 120) + u * float32(1 / 720))
    series = float32(1) + u * (float32(1) + u * (float32(0.5) + u * (float32(1 / 6) + u * series)))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inlined
def log2(x: Real) -> Real:
    """log₂ x for a positive x, from the series of artanh((m − 1)/(m + 1)) in its mantissa m."""
    bits = np.float32(x).view(np.int32)
    exponent = int32(int32(bits - 0x3F3504F3) >> 23)  # the bits of √½, so that √½ ≤ m < √2
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    u = s * s
    series = float32(1) + u * (float32(1 / 3) + u * (float32(1 / 5) + u * float32(1 / 7)))
    return float32(exponent) + float32(2 / math.log(2)) * s * series


@inlined
def ellipse_axes(e1: float, e2: float) -> tuple[Real, Real, Real]:
    """xx, xy and yy of the symmetric, area-keeping matrix that makes a light profile round."""
    norm = math.sqrt(1 - e1 * e1 - e2 * e2)
    return float32((1 - e1) / norm), float32(-e2 / norm), float32((1 + e1) / norm)
