"""A sweep is cut into pieces: a few draws and trials that train together in one process.

The cut depends on the request alone, so the rows do not depend on how many workers there are.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from invlab.engine import Dataset, Predictor
from invlab.engine.isolation import isolated
from invlab.methods import Method
from invlab.methods.collapse import Checked
from invlab.problems.benchmark import Splits
from invlab.search import columns
from invlab.search.jobs import Job
from invlab.search.spaces import Search

T = TypeVar("T")

# Multiplications in one step of a piece: enough to hide the step's fixed cost, and little enough
# that an interruption loses about a minute.
_WORK = {"cpu": 6e7, "cuda": 1e10}
_MEMORY = {"cpu": 2**29, "cuda": 2**32}
_MOST_MODELS = 2048
# Bytes that a step may read. Past a core's share of the cache, it waits several times as long.
_CACHE = {"cpu": 10 * 2**20, "cuda": _MEMORY["cuda"]}


@dataclass(frozen=True)
class Piece:
    """Each of the `draws` is a job and a seed. `method` has the values of these `trials`."""

    draws: tuple[tuple[Job, int], ...]
    method: Method
    trials: Sequence[int]

    @property
    def job(self) -> Job:
        """The first job. The others differ from it only in their problem."""
        return self.draws[0][0]

    @property
    def models(self) -> int:
        return len(self.draws) * len(self.trials)

    @property
    def hyperparameters(self) -> dict[str, list[float]]:
        return {name: getattr(self.method, name) for name in self.method.hyperparameters()}

    def rows(self, measured: np.ndarray, places: Mapping[Job, int]) -> pd.DataFrame:
        """The result of calling this piece, as rows of the sweep, indexed by their job's place."""
        per_trial = {"trial": self.trials, **self.hyperparameters}
        rows = pd.DataFrame({k: np.tile(v, len(self.draws)) for k, v in per_trial.items()})
        rows["seed"] = np.repeat([seed for _, seed in self.draws], len(self.trials))
        index = np.repeat([places[job] for job, _ in self.draws], len(self.trials))
        return rows.join(pd.DataFrame(measured)).set_axis(index)

    @isolated()
    def __call__(self) -> np.ndarray:
        """A record of named measures for each model, draw by draw, with NaN where it diverged."""
        splits = [job.sample(seed) for job, seed in self.draws]
        train = [split.train for split in splits]
        fit = self._fit(train, self.job.record)
        each = [self._measures(fit, s, split) for s, split in enumerate(splits)]
        found = pd.concat(each, ignore_index=True)
        if self.job.selection == "leave-one-out":
            held_out = [self._held_out(train, env) for env in range(train[0].n_envs)]
            found["leave_one_out_error"] = torch.stack(held_out).mean(0).flatten().numpy()
        # Not the test error: whether a trial can be selected must not depend on it.
        found.loc[found.filter(items=columns.ERRORS).isna().any(axis=1)] = np.nan
        return found.to_records(index=False)

    def _fit(self, train: list[Dataset], record: Sequence[int] = ()) -> Predictor:
        job, seeds = self.job, [seed for _, seed in self.draws]
        train = [data.pooled() for data in train] if job.pooled else train
        options: dict[str, Any] = {"steps": job.steps, "model": job.model, "device": job.device}
        try:
            return self.method.fit(train, seed=seeds, record=record, **options)
        except torch.OutOfMemoryError as error:
            raise ValueError(
                f"The GPU has too little free memory for {job.labels[1]} on {job.labels[0]}. End "
                "other programs on it, or ask for fewer samples or a smaller model."
            ) from error

    def _measures(self, fit: Predictor, s: int, splits: Splits) -> pd.DataFrame:
        problem, own = self.draws[s][0].problem, fit.on(s)
        found = {"train_error": own.error(splits.train)[0]}
        if splits.validation is not None:
            found["validation_error"] = own.error(splits.validation)[0]
        found |= problem.measures(own, splits)
        if "test_error" not in found or found.keys() - {*columns.ERRORS, *columns.measures(found)}:
            raise ValueError(
                f"{problem.name} must measure test_error, and start its other measures' names "
                f"with test_. It gave {', '.join(found)}."
            )
        found["collapsed"] = torch.zeros(fit.trials)
        if isinstance(own, Checked):
            found["collapsed"] = (own.one_environment | own.collapsed_scores)[0]
        for step, past in fit.history.items():
            then = problem.measures(past.on(s), splits)
            found |= {f"{name}@{step}": then[name] for name in columns.measures(then)}
        return pd.DataFrame({name: np.asarray(v.cpu(), float) for name, v in found.items()})

    def _held_out(self, train: list[Dataset], env: int) -> Tensor:
        """The error (S, T) on one environment, of models trained on the others."""

        def without(data: Dataset) -> Dataset:
            numbers = data.environment
            # That environment becomes the last, so that taking it away leaves no gap.
            moved = (numbers - 1 * (numbers > env)).where(numbers != env, data.n_envs - 1)
            return replace(data, env=moved).take(numbers != env)

        held = [data.pooled().take(data.environment == env) for data in train]
        return self._fit([without(data) for data in train]).error(held)


def cut(
    jobs: Sequence[Job], search: Search, seeds: Sequence[int], trials: Sequence[int]
) -> Iterator[Piece]:
    """The pieces of these jobs. Small ones that differ only in their problem share pieces."""
    alike = defaultdict(list)
    for job in jobs:
        learner = (job.labels[1], repr(job.method), *job.method.left_open())
        alike[learner, repr(job.model), job.shape, job.steps, job.pooled].append(job)
    for group in alike.values():
        job, kind = group[0], group[0].device.partition(":")[0]
        models = min(
            _MOST_MODELS,
            max(32, int(_WORK[kind] / job.work)),
            max(1, _MEMORY[kind] // job.memory(0, 1)),
        )
        for some_trials in _even(trials, models):
            method = search.draw(job.method, some_trials)
            room = min(models // len(some_trials), _MEMORY[kind] // job.memory(1, 0))
            room = max(1, min(room, _CACHE[kind] // job.traffic(len(some_trials))))
            for some_jobs in _even(group, max(1, room // len(seeds))):
                for some_seeds in _even(seeds, room):
                    draws = tuple((job, seed) for job in some_jobs for seed in some_seeds)
                    yield Piece(draws, method, some_trials)


def _even(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """The fewest, equal parts of at most `most` items."""
    count, parts = len(items), -(-len(items) // most)
    return [items[count * i // parts : count * (i + 1) // parts] for i in range(parts)]
