"""How often independent fair signs agree: the probabilities behind AND-mask's guarantees."""

import math
from numbers import Integral

MAX_ENVS = 100_000


def mask_pass_probability(n_envs: int, tau: float) -> float:
    """The chance that AND-mask lets a spurious coordinate through.

    >>> mask_pass_probability(3, 1.0)
    0.25

    Args:
        n_envs: The number of environments, at most 100,000.
        tau: τ, the least agreement, from 0 to 1.

    Returns:
        P(|mean of `n_envs` fair signs| ≥ `tau`), summed in integers and rounded once.
    """
    n = _count("n_envs", n_envs, least=1)
    if n > MAX_ENVS:
        raise ValueError(f"n_envs must be at most {MAX_ENVS:,}, not {n:,}.")
    if not 0 <= tau <= 1:
        raise ValueError(f"tau must be between 0 and 1, not {tau!r}.")
    passing, patterns = 0, 1
    for minority in range(n // 2 + 1):
        # Divide, because 7 / 25 is the float 0.28 while 0.28 * 25 lands above 7.
        if (n - 2 * minority) / n < float(tau):
            break
        passing += patterns if 2 * minority == n else 2 * patterns
        patterns = patterns * (n - minority) // (minority + 1)
    return passing / 2**n


def sign_consistency_probability(n_envs: int, dim_spu: int) -> float:
    """Proposition 2 of the unit-tests paper.

    >>> sign_consistency_probability(3, 5) == 781 / 1024
    True

    Args:
        n_envs: The number of environments.
        dim_spu: The number of spurious features.

    Returns:
        P(some spurious coordinate has one sign in every environment).
    """
    unanimous = 2.0 ** (1 - _count("n_envs", n_envs, least=1))
    # 1 - (1 - u)^d by binary powering of the complement: nothing cancels when u is tiny.
    some = 0.0
    for bit in f"{_count('dim_spu', dim_spu, least=0):b}":
        some *= 2 - some
        if bit == "1":
            some += unanimous * (1 - some)
    return some


def hoeffding_tail(n_envs: int, tau: float) -> float:
    """Hoeffding's bound on one tail of the mean sign. `mask_pass_probability` has two tails.

    Args:
        n_envs: The number of environments.
        tau: τ, the least agreement, from 0 to 1.

    Returns:
        exp(−τ²·n_envs / 2).
    """
    return math.exp(-(tau**2) * n_envs / 2)


def _count(name: str, value: int, *, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)
