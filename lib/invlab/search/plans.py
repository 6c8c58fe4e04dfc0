"""From what a sweep was asked for to its jobs, or to an error before any work is done."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from invlab.methods import METHODS
from invlab.search.draws import Draws
from invlab.search.jobs import Job, Shape
from invlab.search.names import (
    ALL_PROBLEMS,
    MethodLike,
    ProblemLike,
    find_method,
    find_model,
    find_problem,
    setting_names,
)


def plan(
    problems: Any,
    methods: Any,
    sizes: Mapping[str, int],
    settings: Mapping[str, Any],
    model: Any,
    steps: int | None,
    **shared: Any,
) -> list[Job]:
    """A job for each different pair of a problem and a method, whether or not it applies."""
    asked = entries(problems, ALL_PROBLEMS)
    tests = [(key, find_problem(given, **{**sizes, **settings})) for key, given in asked]
    learners = [(key or find_method(given).name, given) for key, given in entries(methods, METHODS)]
    named = [test for (_, test), (_, given) in zip(tests, asked, strict=True) if test is not given]
    known = [name for test in named for name in setting_names(test)]
    known += [f"{m}.{name}" for m, given in learners for name in setting_names(find_method(given))]
    # An instance keeps its own sizes, whatever the sweep's are.
    if unknown := [name for name in [*settings, *(sizes if named else ())] if name not in known]:
        raise ValueError(
            f"Nothing in this sweep has a setting {unknown[0]!r}. "
            f"Choose from: {', '.join(dict.fromkeys(known))}."
        )
    model, jobs = model if model is None else find_model(model), dict[str, Job]()
    draws = Draws()
    for key, problem in tests:
        shape = Shape.of(problem, draws)
        for m, given in learners:
            own = {k.removeprefix(f"{m}."): v for k, v in settings.items() if k.startswith(f"{m}.")}
            job = Job(
                labels=(key or problem.label, m),
                problem=problem,
                shape=shape,
                draws=draws,
                method=find_method(given, problem, own),
                model=problem.protocol.model if model is None else model,
                steps=steps or problem.protocol.steps,
                **shared,
            )
            first = jobs.setdefault(repr(job.columns()), job)
            if (first.problem, first.method) != (job.problem, job.method):
                label = job.labels[first.problem == job.problem]
                raise ValueError(f"Two entries are called {label!r}. Name them in a dictionary.")
    return list(jobs.values())


def obstacle(problem: ProblemLike, method: MethodLike, model: Any = None) -> str | None:
    """Why a sweep would skip this pair.

    Args:
        problem: A name, a class or an instance.
        method: The same.
        model: As in `sweep`.

    Returns:
        The reason in words, or None if the method applies.
    """
    return plan(problem, method, {}, {}, model, None)[0].obstacle()


def entries(given: Any, everything: Iterable[str]) -> list[tuple[str | None, Any]]:
    """Each problem or method that was asked for, with its label if it was given one."""
    if isinstance(given, Mapping):
        return list(given.items())
    several = isinstance(given, Iterable) and not isinstance(given, str)
    listed = given if several else [given]
    return [(None, one) for item in listed for one in (everything if item == "all" else [item])]


def seed_list(name: str, given: Any, first: int = 0) -> Sequence[int]:
    """The seeds that are listed, or that many consecutive ones from the `first`."""
    if isinstance(given, Integral) and int(given) >= 0:
        return range(first, first + int(given))
    seeds = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(s, Integral) and 0 <= int(s) < 2**63 for s in seeds):
        raise ValueError(f"{name} must be a count, or a list of whole numbers from 0: {given!r}.")
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"{name} lists a seed twice: {seeds}.")
    return [int(seed) for seed in seeds]  # type: ignore[arg-type]
