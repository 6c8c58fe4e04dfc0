"""House sales in King County, split by the year of construction as in Lin et al. (2022).

The source and licence of the table are in king-county.txt.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from invlab.engine import Dataset, Predictor
from invlab.engine.isolation import isolated
from invlab.engine.models import Glorot
from invlab.problems.benchmark import Benchmark, Protocol, Splits

FEATURES = (
    "bedrooms", "bathrooms", "sqft_living", "sqft_lot", "floors", "waterfront", "view",
    "condition", "grade", "sqft_above", "sqft_basement", "lat", "long", "sqft_living15",
    "sqft_lot15",
)  # fmt: skip

# The first year of each decade, and the year after the last decade: training, then test.
SPLITS = {
    "code": (range(1900, 1971, 10), (1970, 1980, 1990, 2000, 2010, 2016)),
    "text": ((1900, *range(1911, 1952, 10)), range(1951, 2002, 10)),
}
SCALINGS = ("training", "table", "price-by-year", "all-by-year")


@dataclass(frozen=True)
class Houses:
    """One side of a split.

    Args:
        x: The standardised features, (n, d).
        y: The standardised price, (n,).
        year: The year built, (n,).
        env: Its decade as an index, (n,).
        decades: The decades' names.
    """

    x: np.ndarray
    y: np.ndarray
    year: np.ndarray
    env: np.ndarray
    decades: tuple[str, ...]


class HousePrices(Benchmark):
    """The ZIN paper's Table 4. The environments are decades, and z is the year built.

    Args:
        split: The years of the authors' "code" or of the paper's "text": see `split_houses`.
        scaling: How the columns are standardised: see `split_houses`.
        year_feature: Whether the year is a feature too, as in the paper's "+Z" rows.
        holdout: The share of the training houses kept for validation. The paper keeps none.
        resamples: How often to draw each decade's test houses again, with replacement. The mean
            error on draw b is `test_resample_b`. All models meet the same draws.
    """

    name = "houses"
    protocol = Protocol(
        steps=5901,
        model=Glorot((32,)),
        settings={
            "erm": {"lr": 0.005, "decay": 0.002},
            **{
                name: {"lam": 1000.0, "warmup": 5000 / 5901, "k": 4, "hidden": 64}
                for name in ("irm", "eiil", "eiil-joint", "zin-gradient")
            },
        },
        pooled=("erm", "zin"),
    )

    split: str = "code"
    scaling: str = "training"
    year_feature: bool = False
    holdout: float = 0.1
    resamples: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.holdout <= 0.5:
            raise ValueError(f"holdout must lie between 0 and 0.5, not {self.holdout}.")
        if not 0 <= self.resamples <= 200:
            raise ValueError(f"resamples must lie between 0 and 200, not {self.resamples}.")

    @isolated()
    def sample(self, seed: int = 0, *, oracle: bool = False) -> Splits:
        """The seed chooses which houses of each decade are held out."""
        train, test = map(self._dataset, _split_once(self.split, self.scaling))
        if not self.holdout:
            return Splits(train, None, test)
        rng, held = np.random.default_rng(seed), torch.zeros(len(train.x), dtype=torch.bool)
        for decade in range(train.n_envs):
            rows = np.flatnonzero(train.environment == decade)
            held[rng.permutation(rows)[: max(1, round(self.holdout * len(rows)))]] = True
        return Splits(train.take(~held), train.take(held), test)

    def measures(self, fit: Predictor, splits: Splits) -> dict[str, Tensor]:
        """Also each test decade's error, and `test_bias`: the mean of prediction minus price.

        The training error is a mean over houses, and not over decades.
        """
        errors, firsts = self.test_errors(fit, splits), SPLITS[self.split][1]
        decades = {f"test_error_{year}": e for year, e in zip(firsts, errors, strict=False)}
        seen = {"train_error": fit.error(splits.train.pooled())[0]}
        misses = (fit.scores(splits.test.x)[:, 0].cpu() - splits.test.y).double()
        drawn = _resampled(self.split, self.resamples) @ misses.square().T
        more = {"test_bias": misses.mean(1)}
        more |= {f"test_resample_{b}": error for b, error in enumerate(drawn)}
        return seen | super().measures(fit, splits) | decades | more

    def _dataset(self, houses: Houses) -> Dataset:
        x, y, decade, year = map(torch.tensor, (houses.x, houses.y, houses.env, houses.year))
        z = year[:, None].float()
        # The year is scaled to about the spread of the other features.
        x = torch.hstack([x, (z - 1940) / 20]) if self.year_feature else x
        return Dataset(x, y, "regression", decade, z)


def king_county() -> pd.DataFrame:
    """Read the table.

    Returns:
        All 21,613 sales, in raw units.
    """
    return _sales().copy()


@cache
def _sales() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("king-county.csv.xz"), parse_dates=["date"])


def split_houses(split: str = "code", scaling: str = "training") -> tuple[Houses, Houses]:
    """Split the houses by age.

    Args:
        split: The paper's `"text"` trains up to 1950 and tests up to 2000. The authors' `"code"`
            trains before 1970 and tests on the rest.
        scaling: Columns are standardised over the `"training"` houses. The other scalings are
            guesses at the authors', and read the test houses: over the whole `"table"`, and within
            each year built for the price alone (`"price-by-year"`) or for every column (`"all-by-
            year"`).

    Returns:
        The older houses to train on, and the newer ones to test on.
    """
    for kind, name, names in (("split", split, SPLITS), ("scaling", scaling, SCALINGS)):
        if name not in names:
            raise ValueError(f"No {kind} {name!r}. Choose from: {', '.join(names)}.")
    sales = king_county()
    raw = sales[[*FEATURES, "price"]].to_numpy(np.float64)
    year = sales["yr_built"].to_numpy()
    values = _standardised(raw, raw[year < SPLITS[split][0][-1]] if scaling == "training" else raw)
    if scaling.endswith("by-year"):
        columns = slice(-1 if scaling == "price-by-year" else 0, None)
        for built in np.unique(year):
            alike = raw[year == built, columns]
            values[year == built, columns] = _standardised(alike, alike)

    def between(edges: list[int]) -> Houses:
        rows = (edges[0] <= year) & (year < edges[-1])
        names = tuple(f"{first}–{after - 1}" for first, after in pairwise(edges))
        env = np.digitize(year[rows], edges) - 1
        return Houses(values[rows, :-1], values[rows, -1], year[rows], env, names)

    train, test = (between(list(edges)) for edges in SPLITS[split])
    return train, test


# A sweep asks for the same houses for every method and seed.
_split_once = cache(split_houses)


@cache
def _resampled(split: str, count: int) -> Tensor:
    """The weight (count, n) of each test house in the mean of the decades, in each draw."""
    decade, rng = _split_once(split, "training")[1].env, np.random.default_rng(0)
    weights, sizes = np.zeros((count, len(decade))), np.bincount(decade)
    for number, n in enumerate(sizes):
        weights[:, decade == number] = rng.multinomial(n, np.full(n, 1 / n), count) / n
    return torch.from_numpy(weights / len(sizes))


def _standardised(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    # In some years no house is on the waterfront, and that column is constant.
    spread = np.where(by.std(0) > 0, by.std(0), 1)
    return ((values - by.mean(0)) / spread).astype(np.float32)
