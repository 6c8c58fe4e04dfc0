"""Lemma A.1 of the unit-tests paper: the population gradient of the logistic risk on Example 3."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

MAX_SPREAD = 1000


def population_gradient(weights: ArrayLike, mean: ArrayLike, noise: float = 0.1) -> np.ndarray:
    """E[σ(w·x) x] for x ~ N(mean, noise²·I), which Stein's lemma reduces to one integral.

    >>> population_gradient([0, 0], [0.1, 0.7]).round(6).tolist()
    [0.05, 0.35]

    Args:
        weights: w, with the features on the last axis. The other axes broadcast.
        mean: The mean of class 0, likewise. Class 1 has its negative.
        noise: The features' standard deviation. noise·‖w‖ may be at most 1,000.

    Returns:
        The gradient of the logistic risk, in the broadcast shape.
    """
    w, m = np.broadcast_arrays(np.asarray(weights, dtype=float), np.asarray(mean, dtype=float))
    spread = noise * np.linalg.norm(w, axis=-1, keepdims=True)
    if not (noise >= 0 and spread.max() <= MAX_SPREAD):
        raise ValueError(f"noise·‖weights‖ must be between 0 and {MAX_SPREAD:,}.")
    # The trapezoid rule converges geometrically here, once its step resolves the sigmoid.
    nodes = np.linspace(-9, 9, 36 * int(spread.max() + 1) + 1)
    density = np.exp(-(nodes**2) / 2)
    density /= density.sum()
    sigma = expit((w * m).sum(-1, keepdims=True) + spread * nodes)
    level, slope = sigma @ density, (sigma * (1 - sigma)) @ density
    return m * level[..., None] + noise**2 * w * slope[..., None]
