"""What the linear unit tests share: environments, splits, the test shift and scrambling."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from invlab.engine import Dataset, Linear, Predictor, Task
from invlab.engine.isolation import isolated
from invlab.problems.benchmark import Benchmark, Splits


class Problem(Benchmark):
    """A unit test. A subclass is a frozen dataclass that defines `environments` and `draw`.

    In the test split, the spurious block is shuffled across the rows of each environment.

    Args:
        n_envs: Training environments.
        dim_inv: Invariant features.
        dim_spu: Spurious features.
        samples: Rows in each environment of each split.
        scrambled: Whether the features are seen after a random rotation.
    """

    task: ClassVar[Task] = "binary"
    has_oracle = True

    n_envs: int = 3
    dim_inv: int = 5
    dim_spu: int = 5
    samples: int = 10_000
    scrambled: bool = False

    def __post_init__(self) -> None:
        for name, least in (("n_envs", 2), ("dim_inv", 1), ("dim_spu", 0), ("samples", 2)):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")

    def environments(self, rng: np.random.Generator) -> list[Any]:
        """Draw the environments.

        Args:
            rng: The source of all randomness.

        Returns:
            The parameters of each of the `n_envs`, in any form that `draw` takes.
        """
        raise NotImplementedError(f"{self.name} must define environments(rng).")

    def draw(self, env: Any, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Draw `samples` rows of one environment.

        Args:
            env: Its parameters, from `environments`.
            rng: The source of all randomness.

        Returns:
            x_inv, x_spu and y. A fourth array, (samples, d_z), is the auxiliary information z.
        """
        raise NotImplementedError(f"{self.name} must define draw(env, rng).")

    @property
    def label(self) -> str:
        return self.name + "-scrambled" * self.scrambled

    def parameters(self, seed: int) -> list[Any]:
        """Look behind a draw.

        Args:
            seed: The seed of `sample`.

        Returns:
            The parameters of its environments.
        """
        return self.environments(np.random.default_rng([seed, 0]))

    def memory(self) -> int:
        """About how many bytes `sample` needs at its peak."""
        dim = self.dim_inv + self.dim_spu
        splits = 4 * (4 * self.n_envs + 6) * self.samples * (dim + 4)
        return splits + 1000 * self.n_envs + 40 * dim**2 * self.scrambled

    @isolated()
    def sample(self, seed: int = 0, *, oracle: bool = False) -> Splits:
        """The three splits. For the `oracle`, the spurious block is shuffled in all of them."""
        envs = self.parameters(seed)
        if len(envs) != self.n_envs:
            raise ValueError(f"{self.name} made {len(envs)} environments, not {self.n_envs}.")
        turn = self._rotation(np.random.default_rng([seed, 1]))
        train, validation, test = (
            self._split(envs, np.random.default_rng([seed, stream]), shuffle, turn)
            for stream, shuffle in ((2, oracle), (3, oracle), (4, True))
        )
        return Splits(train, validation, test, turn, self.dim_inv)

    def measures(self, fit: Predictor, splits: Splits) -> dict[str, Tensor]:
        """The test error and, for a linear model with one output, ‖w_spu‖∞."""
        found = {"test_error": self.test_errors(fit, splits).mean(0)}
        if isinstance(fit.model, Linear) and fit.outputs == 1:
            found["spurious_weight"] = splits.spurious_weight(fit.weights)
        return found

    def _rotation(self, rng: np.random.Generator) -> Tensor:
        dim = self.dim_inv + self.dim_spu
        if self.scrambled:
            q, r = np.linalg.qr(rng.normal(size=(dim, dim)))
            return torch.from_numpy(q * np.sign(r.diagonal())).float()  # QR alone is not uniform.
        if dim <= 1000:
            return torch.eye(dim)
        with torch.sparse.check_sparse_tensor_invariants():  # Without a choice, torch warns.
            return torch.sparse_coo_tensor(torch.arange(dim).expand(2, -1), torch.ones(dim))

    def _split(
        self, envs: list[Any], rng: np.random.Generator, shuffle: bool, rotation: Tensor
    ) -> Dataset:
        # A stream of its own, so that the oracle gets the same rows as everyone else.
        (shuffler,) = rng.spawn(1)
        n, xs, ys, zs = self.samples, [], [], []
        for env in envs:
            drawn = tuple(map(np.asarray, self.draw(env, rng)))
            shapes = [a.shape for a in drawn[:3]]
            wanted = [(n, self.dim_inv), (n, self.dim_spu), (n,)]
            if shapes != wanted:
                raise ValueError(f"{self.name}.draw gave shapes {shapes}, not {wanted}.")
            x_inv, x_spu, y, *z = drawn
            zs += [torch.tensor(values, dtype=torch.float32) for values in z]
            x_spu = x_spu[shuffler.permutation(n)] if shuffle else x_spu
            x = torch.from_numpy(np.hstack([x_inv, x_spu])).float()
            xs.append(x @ rotation if self.scrambled else x)
            ys.append(torch.tensor(y, dtype=torch.float32))
        env = torch.arange(self.n_envs).repeat_interleave(n)
        aside = torch.column_stack([torch.cat(zs)]) if zs else None
        return Dataset(torch.cat(xs), torch.cat(ys), self.task, env, aside, oracle=shuffle)
