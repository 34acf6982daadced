"""Lens parameters as the densities see them: unbounded, about a centre, and in scale-free units.

The columns are those of PARAMETERS. The Einstein radius and the magnification become
logarithms, the centre is taken from the view's, and the source is taken from the lens's centre, in
Einstein radii.
"""

import numpy as np

from sbilens.images.fitting.masses import CENTER, MASS, THETA_E

RENAMED = {"gamma": "slope"}
PARAMETERS = (*(RENAMED.get(name, name) for name in MASS), "source_x", "source_y", "magnification")
SOURCE = [PARAMETERS.index("source_x"), PARAMETERS.index("source_y")]
LOGARITHMS = [THETA_E, PARAMETERS.index("magnification")]
DIMENSIONS = len(PARAMETERS)
GROUPS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6]  # the two components of a vector share one
VECTORS = {1: 2, 3: 1, 5: 2, 8: 1}  # the first column of each pair, and its spin


def to_labels(theta: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(..., 11) labels of (..., 11) parameters, for a view about `centre`."""
    labels = np.array(theta, float)
    labels[..., SOURCE] = (theta[..., SOURCE] - theta[..., CENTER]) / theta[..., [THETA_E]]
    labels[..., CENTER] -= centre
    labels[..., LOGARITHMS] = np.log(theta[..., LOGARITHMS])
    return labels


def to_parameters(labels: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The inverse of `to_labels`."""
    theta = np.array(labels, float)
    theta[..., LOGARITHMS] = np.exp(labels[..., LOGARITHMS].clip(-10, 10))
    theta[..., CENTER] += centre
    theta[..., SOURCE] = theta[..., CENTER] + labels[..., SOURCE] * theta[..., [THETA_E]]
    return theta


def move_matrix(angle: float, *, mirrored: bool) -> np.ndarray:
    """(11, 11): the map of labels when y is negated, if `mirrored`, and the sky then turned."""
    matrix = np.eye(DIMENSIONS)
    for column, spin in VECTORS.items():
        cos, sin, sign = np.cos(spin * angle), np.sin(spin * angle), -1 if mirrored else 1
        matrix[column : column + 2, column : column + 2] = [[cos, -sin * sign], [sin, cos * sign]]
    return matrix
