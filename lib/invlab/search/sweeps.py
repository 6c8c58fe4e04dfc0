"""Every method on every problem, over random trials and data seeds."""

import logging
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from invlab.cache import Cache
from invlab.engine.batch import check_device
from invlab.machine import default_jobs
from invlab.methods import METHODS
from invlab.search import columns, memory, records, selection
from invlab.search.jobs import Job
from invlab.search.names import ALL_PROBLEMS, MethodLike, ProblemLike
from invlab.search.pieces import Piece, cut
from invlab.search.plans import entries, plan, seed_list
from invlab.search.resuming import compute
from invlab.search.spaces import SEARCHES, Published, Search

MOST_ROWS = 1_000_000
# What a worker takes before it holds any data.
_WORKER_MEMORY = 400 * 2**20


def sweep(
    problems: ProblemLike | Iterable[ProblemLike] | Mapping[str, ProblemLike],
    methods: MethodLike | Iterable[MethodLike] | Mapping[str, MethodLike],
    *,
    n_envs: int | None = None,
    dim_inv: int | None = None,
    dim_spu: int | None = None,
    samples: int | None = None,
    settings: Mapping[str, Any] | None = None,
    model: Any = None,
    steps: int | None = None,
    trials: int = 20,
    seeds: int | Iterable[int] = 3,
    search: str | Search = "aubin",
    select: str = "validation",
    rerun: int | Iterable[int] = 0,
    record: Iterable[int] = (),
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    device: str = "cpu",
    cache: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """Search each method's hyperparameters on each problem.

    A pair that does not apply is reported and skipped. Finished pieces are cached, so an
    interrupted sweep continues where it stopped.

    Args:
        problems: Names, classes or instances; a dictionary's keys label them. "all" is the unit
            tests. An instance keeps its own sizes and settings.
        methods: The same, and "all" is every method. A hyperparameter that is set is not searched.
        n_envs: Training environments of a unit test (3).
        dim_inv: Its invariant features (5).
        dim_spu: Its spurious features (5).
        samples: Rows in each environment (10,000 in a unit test).
        settings: Other settings of the problems, as `{"p_inv": 0.8}`, and of one method, as
            `{"irm.lam": 100}`.
        model: A model, a torch module or its builder, or a name such as "mlp:32,32". By default,
            the problem's: linear, for a unit test.
        steps: Training steps. By default, the problem's: 10,000 for a unit test.
        trials: Draws of the hyperparameters.
        seeds: How many data seeds, from 0, or a list of them.
        search: A `Search`, or a name in `SEARCHES`. "published" runs one trial, with no search.
        select: By the error on "validation" rows, on each training environment when it is left
            out of training ("leave-one-out"), or on the "test" rows.
        rerun: New seeds, or how many, on which the selected trials are then trained again.
        record: Steps at which to measure too, in columns such as `test_error@100`.
        out: A CSV file for the rows. A JSON file beside it says what made them.
        jobs: Processes of one thread each. By default, one for each core.
        scheduler: A Dask `Client`, or the address of a scheduler.
        device: "cpu" or "cuda".
        cache: Whether to reuse and store finished pieces.
        progress: Whether to show a progress bar.

    Returns:
        One row for each problem, method, trial and seed, with the selected trials marked.
    """
    jobs = default_jobs() if jobs is None else jobs
    for name, value in {
        "steps": 1 if steps is None else steps,
        "trials": trials,
        "jobs": jobs,
    }.items():
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{name} must be a whole number from 1, not {value!r}.")
    if not (seeds := seed_list("seeds", seeds)):
        raise ValueError("seeds must be at least one.")
    last = seeds[-1] if isinstance(seeds, range) else max(seeds)
    rerun = seed_list("rerun", rerun, first=last + 1)
    if select not in columns.SELECTIONS:
        raise ValueError(
            f"Unknown selection {select!r}. Choose from: {', '.join(columns.SELECTIONS)}."
        )
    search_name = search if isinstance(search, str) else "custom"
    if isinstance(search, str):
        if search not in SEARCHES:
            raise ValueError(f"Unknown search {search!r}. Choose from: {', '.join(SEARCHES)}.")
        search = SEARCHES[search]
    trials = 1 if isinstance(search, Published) else trials
    record = tuple(sorted({int(step) for step in record}))
    if scheduler is None:
        check_device(device)
    if out is not None:
        records.check(Path(out))

    # Lists, since a generator can be read only once.
    problems, methods = (
        given if isinstance(given, Mapping) else [one for _, one in entries(given, everything)]
        for given, everything in ((problems, ALL_PROBLEMS), (methods, METHODS))
    )
    asked = dict(zip(columns.SIZES, (n_envs, dim_inv, dim_spu, samples), strict=True))
    sizes = {name: size for name, size in asked.items() if size is not None}
    shared = {"device": device, "record": record, "selection": select}
    planned = plan(problems, methods, sizes, settings or {}, model, steps, **shared)
    todo, skipped = _applicable(planned)
    if not 0 < (total := len(todo) * (trials * len(seeds) + len(rerun))) <= MOST_ROWS:
        raise ValueError(f"A sweep has 1 to {MOST_ROWS:,} runs; this one would have {total:,}.")
    if used := set(seeds) & set(rerun):
        raise ValueError(f"rerun needs new seeds, but {min(used)} is among the search's.")
    for job in todo:
        _check(job, trials, total, scheduler is None)

    def run(pieces: list[Piece]) -> pd.DataFrame:
        """The pieces' rows, indexed by their job's place in `todo`."""
        need = max(piece.job.memory(len(piece.draws), piece.models) for piece in pieces)
        room = memory.available() // (need + _WORKER_MEMORY)
        workers = max(1, min(jobs if device == "cpu" else 1, room))
        results = compute(pieces, workers, scheduler, Cache("sweeps") if cache else None, progress)
        rows = pd.concat(piece.rows(results[i], places) for i, piece in enumerate(pieces))
        return _flagged(rows.join(about))

    places = {job: place for place, job in enumerate(todo)}
    about = pd.DataFrame(job.columns(search_name) for job in todo)
    rows = run(list(cut(todo, search, seeds, range(trials)))).assign(rerun=False)
    rows = selection.select(rows, columns.SELECTIONS[select])
    if rerun and rows["selected"].any():
        best = rows.loc[rows["selected"], "trial"].groupby(level=0).first()
        again = [p for place, t in best.items() for p in cut([todo[place]], search, rerun, [t])]
        rows = pd.concat([rows, run(again).assign(rerun=True, selected=True)])
    rows = _ordered(rows)
    if out is not None:
        request = {**sizes, "settings": settings, "model": model, "steps": steps, "trials": trials}
        request |= {"seeds": seeds, "search": search_name if search_name in SEARCHES else search}
        request |= {"select": select, "rerun": rerun, "record": record, "device": device}
        command = records.command(problems, methods, request, Path(out))
        records.write(rows, Path(out), command, skipped, None if scheduler else jobs, device)
    return rows


def _applicable(planned: list[Job]) -> tuple[list[Job], list[str]]:
    """The jobs that can run, and a sentence for each of the others."""
    reasons = {job: job.obstacle() for job in planned}
    todo = [job for job in planned if not reasons[job]]
    skipped = [
        f"{job.labels[1]} cannot be used on {job.labels[0]}: {reason}."
        for job, reason in reasons.items()
        if reason
    ]
    if skipped and not todo:
        raise ValueError(" ".join(skipped))
    for sentence in skipped:
        logging.getLogger("invlab").warning("Skipped: %s", sentence)
    return todo, skipped


def _check(job: Job, trials: int, total: int, here: bool) -> None:
    if job.record and not 0 <= job.record[0] <= job.record[-1] <= job.steps:
        raise ValueError(f"Steps to record must lie between 0 and {job.steps}.")
    if job.selection == "validation" and trials > 1 and not job.shape.validated:
        raise ValueError(
            f"{job.labels[0]} has no validation rows on which to select a trial. Give it some, "
            "select by leave-one-out, or run one trial."
        )
    if here:
        memory.require(job.memory(1, 1) + 32 * total * (2 * len(job.record) + 20))


def _flagged(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with their flags, and with the columns that every sweep has, if only empty."""
    always = {
        name: rows.get(name, float("nan")) for name in ("validation_error", "spurious_weight")
    }
    flags = {"failed": rows["train_error"].isna(), "collapsed": rows["collapsed"] == 1}
    return rows.assign(**always, **flags)


def _ordered(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.rename_axis("job.").sort_values(
        ["job.", "rerun", "trial", "seed"], ignore_index=True
    )
    errors = [name for name in columns.ERRORS if name in rows]
    measures = sorted(columns.measures(rows), key=lambda name: "@" in name)
    first = [*columns.RUN, *columns.hyperparameters(rows), *errors, *measures]
    return rows[[*first, *columns.FLAGS, *columns.settings(rows)]]
