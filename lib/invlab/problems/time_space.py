"""The ZIN paper's synthetic problems: a spurious correlation that changes in time or space."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtr

from invlab.engine import Dataset, Linear, Predictor
from invlab.engine.isolation import isolated
from invlab.problems.benchmark import Benchmark, Protocol, Splits

TEST_CODE = (0.999, 0.8, 0.2, 0.001)
"""p_spu in the four test environments of the authors' code, which made the printed tables."""
TEST_TEXT = (0.999, 0.8, 0.2, 0.1)
"""The same in the paper's text."""

Auxiliary = Literal["position", "r1", "r2", "x", "xy"]


class TimeSpace(Benchmark):
    """Two periods of time, or four quarters of a square: one for each value of `p_spu`.

    A block of features is a sign plus Gaussian noise. The test environments are `TEST_CODE`'s,
    or `TEST_TEXT`'s for the text's generator.

    Args:
        p_spu: In each environment, how often the spurious block's sign agrees with the label.
        p_inv: The same for the invariant block, everywhere.
        generator: "code" has five features in each block. "text" has one, and the label follows
            the sign of the noisy invariant feature.
        samples: Training rows in each environment.
        noise: The noise's standard deviation.
        z: The auxiliary information: the "position" in time or space, one of its coordinates
            ("r1", "r2"), the features ("x"), or the features and the label ("xy").
    """

    name = "time-space"
    has_oracle = True
    protocol = Protocol(
        settings={name: {"lr": 0.005, "decay": 0.002} for name in ("erm", "oracle", "hrm")}
    )

    p_spu: tuple[float, ...] = field(kw_only=False)
    p_inv: float = field(kw_only=False)
    generator: Literal["code", "text"] = field(default="code", kw_only=False)
    samples: int = field(default=2500, kw_only=False)
    noise: float = field(default=1.0, kw_only=False)
    z: Auxiliary = "position"

    def __post_init__(self) -> None:
        if len(self.p_spu) not in (2, 4):
            raise ValueError(f"p_spu needs 2 values (time) or 4 (space), not {len(self.p_spu)}.")
        if not all(0 <= p <= 1 for p in self.p_spu) or not 0.5 <= self.p_inv <= 1:
            raise ValueError("p_spu must lie between 0 and 1, and p_inv between 0.5 and 1.")
        if self.generator not in ("code", "text"):
            raise ValueError(f"generator is {self.generator!r}. Choose from: code, text.")
        if self.z not in get_args(Auxiliary) or (self.z == "r2" and len(self.p_spu) == 2):
            raise ValueError(f"z is {self.z!r}. Choose from: position, r1, r2 (in space), x, xy.")
        if self.samples < 1 or not self.noise > 0:
            raise ValueError("samples and noise must be positive.")

    @property
    def label(self) -> str:
        return f"({', '.join(f'{p:g}' for p in self.p_spu)}), {self.p_inv:g}"

    @property
    def dim(self) -> int:
        """The number of features in each of the two blocks."""
        return 5 if self.generator == "code" else 1

    @property
    def ceiling(self) -> float:
        """The best accuracy of a classifier that reads only the invariant features."""
        if self.generator == "text":
            return self.p_inv
        misread = math.erfc(math.sqrt(self.dim / 2) / self.noise) / 2
        return self.p_inv * (1 - misread) + (1 - self.p_inv) * misread

    def train(self, seed: int = 0) -> Dataset:
        """Draw the training rows. A position is t in [0, 1] or (r₁, r₂) in [0, 1]².

        Args:
            seed: Fixes the draw.

        Returns:
            `samples` rows of each environment.
        """
        return self._placed(seed, stream=0)

    @isolated()
    def sample(self, seed: int = 0, *, oracle: bool = False) -> Splits:
        """The Oracle's spurious sign is a fair coin."""
        test = self.test(seed, TEST_CODE if self.generator == "code" else TEST_TEXT)
        train, validation = (self._placed(seed, stream, oracle) for stream in (0, 2))
        return Splits(train, validation, test, torch.eye(2 * self.dim), self.dim)

    def measures(self, fit: Predictor, splits: Splits) -> dict[str, Tensor]:
        """Mean and worst accuracy and, for a linear model, ‖w_spu‖∞."""
        found = super().measures(fit, splits)
        if isinstance(fit.model, Linear):
            found["spurious_weight"] = splits.spurious_weight(fit.weights)
        return found

    def test_errors(self, fit: Predictor, splits: Splits) -> Tensor:
        """Exact for a linear model on the "code" generator, and otherwise from the test rows."""
        if isinstance(fit.model, Linear) and self.generator == "code":
            return 1 - self.accuracy(fit.weights)
        return super().test_errors(fit, splits)

    def memory(self) -> int:
        return 400 * len(self.p_spu) * self.samples

    def test(
        self, seed: int = 0, p_spu: Sequence[float] = TEST_CODE, samples: int = 10_000
    ) -> Dataset:
        """Draw test rows.

        Args:
            seed: Fixes the draw.
            p_spu: One value for each test environment.
            samples: Rows in each.

        Returns:
            The rows, without z.
        """
        x, y, env = self._draw(p_spu, samples, seed, stream=1)
        return Dataset(x, y, "binary", env)

    def accuracy(self, weights: Tensor, p_spu: Sequence[float] = TEST_CODE) -> Tensor:
        """The exact accuracy of linear classifiers on the "code" generator.

        Args:
            weights: The models' weights, (P, B).
            p_spu: One value for each test environment.

        Returns:
            The accuracies, (E, B).
        """
        if self.generator != "code" or len(weights) != 2 * self.dim + 1:
            raise ValueError('Exact accuracy needs linear models and the "code" generator.')
        w_inv, w_spu, bias = (part.sum(0) for part in weights.double().cpu().split(self.dim))
        spread = (self.noise * weights[:-1].double().cpu().norm(dim=0)).clamp(min=1e-300)

        def right(margin: Tensor) -> Tensor:
            return (ndtr((margin + bias) / spread) + ndtr((margin - bias) / spread)) / 2

        agrees, disagrees = (
            self.p_inv * right(spurious + w_inv) + (1 - self.p_inv) * right(spurious - w_inv)
            for spurious in (w_spu, -w_spu)
        )
        return torch.stack([p * agrees + (1 - p) * disagrees for p in p_spu])

    @isolated()
    def _placed(self, seed: int, stream: int, oracle: bool = False) -> Dataset:
        p_spu = [0.5] * len(self.p_spu) if oracle else self.p_spu
        x, y, env = self._draw(p_spu, self.samples, seed, stream)
        place = torch.arange(self.samples).repeat(len(self.p_spu))
        if len(self.p_spu) == 2:
            r = (env + (place + 0.5) / self.samples).unsqueeze(1) / 2
        else:
            wide = math.isqrt(self.samples)
            high = math.ceil(self.samples / wide)
            r1, r2 = env % 2 + (place % wide + 0.5) / wide, env // 2 + (place // wide + 0.5) / high
            r = torch.column_stack([r1, r2]) / 2
        z = {"position": [r], "r1": [r[:, 0]], "r2": [r[:, -1]], "x": [x], "xy": [x, y]}[self.z]
        return Dataset(x, y, "binary", env, torch.column_stack(z), oracle=oracle)

    def _draw(
        self, p_spu: Sequence[float], samples: int, seed: int, stream: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        # The setting is part of the seed, so that the columns of a table are independent.
        setting = [round(p * 1e6) for p in (self.p_inv, *self.p_spu)]
        rng = np.random.default_rng([seed, stream, *setting])
        env = np.repeat(np.arange(len(p_spu)), samples)

        def signs(p: np.ndarray | float) -> np.ndarray:
            return np.where(rng.random(len(env)) < p, 1.0, -1.0)

        def block(sign: np.ndarray) -> np.ndarray:
            return sign[:, None] + self.noise * rng.standard_normal((len(env), self.dim))

        cause = signs(0.5)
        x_inv = block(cause)
        y = (cause if self.generator == "code" else np.sign(x_inv[:, 0])) * signs(self.p_inv)
        x = np.hstack([x_inv, block(y * signs(np.asarray(p_spu)[env]))])
        return torch.from_numpy(x).float(), torch.from_numpy(y > 0).float(), torch.from_numpy(env)


class Time(TimeSpace):
    """`TimeSpace` in the first setting of Table 1."""

    name = "time"
    p_spu: tuple[float, ...] = (0.999, 0.7)
    p_inv: float = 0.9

    @property
    def label(self) -> str:
        return self.name


class Space(Time):
    """`TimeSpace` in the first setting of Table 2."""

    name = "space"
    p_spu: tuple[float, ...] = (0.999, 0.999, 0.7, 0.7)


TIME = tuple(TimeSpace((0.999, p), p_inv) for p in (0.7, 0.8, 0.9) for p_inv in (0.9, 0.8))
"""The six settings of Table 1, in its order."""
SPACE = tuple(
    TimeSpace(p_spu, p_inv)
    for p_spu in ((0.999, 0.999, 0.7, 0.7), (0.999, 0.9, 0.8, 0.7), (0.999, 0.999, 0.8, 0.8))
    for p_inv in (0.9, 0.8)
)
"""The six settings of Table 2, in its order."""
