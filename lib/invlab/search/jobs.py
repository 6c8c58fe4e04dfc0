"""One method on one problem: whether it applies, what it needs, and how its rows describe it."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any, Self

from invlab.engine import MLP, Linear, Model, Task
from invlab.engine.linear import has_closed_form
from invlab.methods import Method, Oracle
from invlab.problems.benchmark import Benchmark, Splits
from invlab.search import columns, memory, user_code
from invlab.search.draws import Draws, size
from invlab.search.names import model_name, setting_names


@dataclass(frozen=True)
class Shape:
    """The sizes of a problem's training rows. Problems of one shape can train side by side."""

    task: Task
    row: tuple[int, ...]
    rows: int
    n_envs: int
    dim: int
    dim_z: int
    outputs: int
    validated: bool
    size: int
    """Bytes, of all the splits."""

    @classmethod
    def of(cls, problem: Benchmark, draws: Draws) -> Self:
        memory.require(problem.memory())
        splits = draws.sample(problem, 0)
        data, validated = splits.train, splits.validation is not None
        dim_z = 0 if data.z is None else data.z.shape[1]
        sizes = (len(data.x), data.n_envs, data.dim, dim_z, data.outputs)
        return cls(data.task, tuple(data.x.shape[1:]), *sizes, validated, size(splits))


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """`labels` name the problem and the method in the rows."""

    labels: tuple[str, str]
    problem: Benchmark
    shape: Shape
    draws: Draws
    method: Method
    model: Model
    steps: int
    device: str = "cpu"
    record: tuple[int, ...] = ()
    selection: str = "validation"

    def __post_init__(self) -> None:
        names = self.method.hyperparameters()
        if taken := names.keys() - columns.hyperparameters(names):
            raise ValueError(f"Rename the hyperparameter {taken.pop()!r}: a column has that name.")

    @property
    def pooled(self) -> bool:
        return self.method.name in self.problem.protocol.pooled

    @property
    def is_ours(self) -> bool:
        """Whether only the library's own code trains and measures."""
        scoring = (self.problem.measures, self.problem.test_errors)
        ours = all(function.__module__.startswith("invlab.") for function in scoring)
        return ours and isinstance(self.model, MLP) and user_code.is_ours(self.method, self.model)

    def obstacle(self) -> str | None:
        """Why the method cannot be used on the problem, if it cannot."""
        shape, method = self.shape, self.method
        if method.needs_z and not shape.dim_z:
            return "it needs auxiliary information z, which this problem does not give"
        if isinstance(method, Oracle) and not self.problem.has_oracle:
            return "nobody knows which of this problem's features are spurious"
        n_envs = shape.n_envs - (self.selection == "leave-one-out")
        if not n_envs:
            return "there is only one environment, so none can be left out"
        return method.obstacle(shape.task, n_envs, shape.dim, self.model)

    def sample(self, seed: int) -> Splits:
        # A user's code may write into its rows, so it gets its own.
        draws = self.draws if self.is_ours else Draws(0)
        if not isinstance(self.method, Oracle):
            return draws.sample(self.problem, seed)
        splits = draws.sample(self.problem, seed, oracle=True)
        # A problem that overrides `sample` need not mark the rows itself.
        return replace(splits, train=replace(splits.train, oracle=True))

    def columns(self, search: str = "") -> dict[str, Any]:
        """The columns that tell this job's rows from those of any other."""
        found: dict[str, Any] = dict(zip(("problem", "method"), self.labels, strict=True))
        found |= {name: getattr(self.problem, name, None) for name in columns.SIZES}
        found |= {"n_envs": self.shape.n_envs, "steps": self.steps, "search": search}
        found |= {"model": model_name(self.model), "selection": self.selection}
        # The others have a column already, or are part of the label.
        shown = {"problem": [*columns.SIZES, "scrambled"], "method": self.method.left_open()}
        for kind, owner in (("problem", self.problem), ("method", self.method)):
            for name in setting_names(owner):
                value = getattr(owner, name)
                value = ",".join(map(str, value)) if isinstance(value, tuple | list) else value
                if name not in shown[kind] and isinstance(value, Number | str):
                    found[f"{kind}.{name}"] = value
        return {name: float("nan") if value is None else value for name, value in found.items()}

    def memory(self, seeds: int, models: int) -> int:
        """A generous estimate of the bytes that a piece needs."""
        rows, dim, envs, weights = self.shape.rows, self.shape.dim, self.shape.n_envs, self.weights
        per_seed = max(self.problem.memory(), self.shape.size) + 12 * rows * (dim + 4)
        per_model = weights * (8 * envs + len(self.record))
        if self._closed_form:
            # A d × d matrix for each environment, and the kernel's padding of its rows.
            per_seed += envs * weights * (32 * weights + 768)
            per_model += (2 if self.device == "cpu" else 6) * rows * (self.shape.task == "binary")
        else:
            per_model += rows * (12 + 6 * envs) * (1 + weights // (dim + 1))
        return seeds * per_seed + 4 * models * per_model

    @property
    def work(self) -> int:
        """About how many multiplications a step of one model takes."""
        return self.weights * self._rows_read

    def traffic(self, trials: int) -> int:
        """About how many bytes a step reads for one data set."""
        return 4 * self._rows_read * (self.shape.dim + 1 + trials)

    @cached_property
    def weights(self) -> int:
        dim, outputs = self.shape.dim, self.shape.outputs
        if isinstance(self.model, Linear):
            return (dim + 1) * outputs
        return len(self.model.initial(dim, outputs, 0))

    @property
    def _rows_read(self) -> int:
        """The data's rows, or those of the matrices of moments that stand for them."""
        by_moments = self._closed_form and self.shape.task == "regression"
        return self.weights * self.shape.n_envs if by_moments else self.shape.rows

    @property
    def _closed_form(self) -> bool:
        shape = self.shape
        return has_closed_form(self.model, shape.task, shape.rows // shape.n_envs, shape.dim)
