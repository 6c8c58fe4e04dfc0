"""CPU time of the estimators, the selector and `read_table`, at a usual size and at ten times it.

It also runs on invlab 0.1.0, which has no selector: put that version's `lib` on PYTHONPATH.
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import invlab

# Rows and columns: the usual size, then ten times the rows, then ten times the columns.
SIZES = [(10_000, 20), (100_000, 20), (10_000, 200)]


def tasks(n, dim, folder):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(n, dim)), rng.random(n)
    y = x[:, :4].sum(1) + rng.normal(size=n)
    x[:, 4] += np.where(z < 0.5, 1.0, 0.2) * y
    env, classes, file = (
        (4 * z).astype(int),
        np.digitize(y, [-1, 1]),
        Path(folder, f"{n}-{dim}.csv"),
    )
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((900 * z).round(), "D")
    table = pd.DataFrame(x.round(3)).add_prefix("x")
    table.assign(day=days, shop=[f"shop {e}" for e in env]).to_csv(file, index=False)
    found = {
        "ZINRegressor": partial(invlab.ZINRegressor().fit, x, y, z=z),
        "ZINClassifier, 3 classes": partial(invlab.ZINClassifier().fit, x, classes, z=z),
        "InvariantRegressor, irmv1": partial(invlab.InvariantRegressor("irmv1").fit, x, y, env=env),
        "InvariantClassifier, v-rex": partial(
            invlab.InvariantClassifier("v-rex").fit, x, y > 0, env=env
        ),
        "read_table": partial(invlab.read_table, file),
    }
    if "ZINSelector" in dir(invlab):
        found["ZINSelector"] = partial(invlab.ZINSelector().fit, x, y, z=z)
    return found


def seconds(task):
    start = time.process_time()
    task()
    return time.process_time() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for task in tasks(500, 10, folder).values():  # Imports and compilation.
            task()
        times = {
            f"{n:,} x {dim}": {name: seconds(task) for name, task in tasks(n, dim, folder).items()}
            for n, dim in SIZES
        }
    print(pd.DataFrame(times).round(2))
