"""The linear unit tests of Aubin et al. (2021), and the modified Example 3."""

from typing import Any

import numpy as np
from numpy.random import Generator

from invlab.problems.base import Problem


class Example1(Problem):
    """Regression from causes x_inv and effects x_spu, with a noise scale per environment."""

    name = "example1"
    task = "regression"

    def memory(self) -> int:
        return super().memory() + 16 * self.dim_inv * (self.dim_inv + self.dim_spu)

    def environments(self, rng: Generator) -> list[Any]:
        cause = rng.normal(size=(self.dim_inv, self.dim_inv)) / self.dim_inv
        effect = rng.normal(size=(self.dim_inv, self.dim_spu)) / max(self.dim_spu, 1)
        scales = [0.1, 1.5, 2.0, *10 ** rng.uniform(-2, 1, self.n_envs)]
        return [(scale, cause, effect) for scale in scales[: self.n_envs]]

    def draw(self, env: Any, rng: Generator) -> tuple[np.ndarray, ...]:
        scale, cause, effect = env
        x_inv, noise = scale * rng.normal(size=(2, self.samples, self.dim_inv))
        hidden = x_inv @ cause + noise
        x_spu = hidden @ effect + rng.normal(size=(self.samples, self.dim_spu))
        return x_inv, x_spu, hidden.sum(1)


class Example2(Problem):
    """Cows and camels: a faint animal that decides the label, on a bold background."""

    name = "example2"

    def environments(self, rng: Generator) -> list[Any]:
        """Each environment has its P(cow), and its P(the background matches the animal).

        Args:
            rng: The source of all randomness.

        Returns:
            Those pairs.
        """
        further = rng.uniform((0.3, 0.9), (0.7, 1.0), (self.n_envs, 2))
        return [(0.3, 0.95), (0.5, 0.97), (0.7, 0.99), *map(tuple, further)][: self.n_envs]

    def draw(self, env: Any, rng: Generator) -> tuple[np.ndarray, ...]:
        (cow, matches), n = env, self.samples
        animal = np.where(rng.random((n, 1)) < cow, 1, -1)
        background = np.where(rng.random((n, 1)) < matches, animal, -animal)
        x_inv = 0.01 * rng.normal(animal, 0.1**0.5, (n, self.dim_inv))
        x_spu = rng.normal(background, 0.1**0.5, (n, self.dim_spu))
        return x_inv, x_spu, x_inv.sum(1) > 0


class Example3(Problem):
    """A small invariant margin, and a large spurious one whose direction μ_e changes."""

    name = "example3"

    def environments(self, rng: Generator) -> list[Any]:
        return list(rng.normal(size=(self.n_envs, self.dim_spu)))

    def draw(self, env: Any, rng: Generator) -> tuple[np.ndarray, ...]:
        y = np.arange(self.samples) % 2
        sign = (1 - 2 * y)[:, None]
        x_inv = rng.normal(0.1 * sign, 0.1, (self.samples, self.dim_inv))
        return x_inv, rng.normal(env * sign, 0.1), y


class ModifiedExample3(Example3):
    """Example 3 in which every sign of the last μ_e is opposite to the first's."""

    name = "example3-modified"

    def environments(self, rng: Generator) -> list[Any]:
        *means, last = super().environments(rng)
        return [*means, -np.sign(means[0]) * np.abs(last)]


PROBLEMS: dict[str, type[Problem]] = {
    problem.name: problem for problem in (Example1, Example2, Example3, ModifiedExample3)
}
