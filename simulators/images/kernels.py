"""Moved to `lensing.kernels`."""

from ..lensing.kernels import repeatable as repeatable
