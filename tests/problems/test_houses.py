import numpy as np
import pandas as pd
import pytest
import torch

from invlab.engine import Linear, Predictor
from invlab.problems import houses


def test_the_table_is_whole():
    sales = houses.king_county()
    assert sales.shape == (21_613, 21)
    assert not sales.isna().any(axis=None)
    assert sales.loc[0, ["price", "yr_built"]].tolist() == [221_900, 1955]


@pytest.mark.parametrize(
    ("split", "years", "decades"),
    [("code", (1900, 1969, 1970, 2015), 7), ("text", (1900, 1950, 1951, 2000), 5)],
)
def test_splits_cover_their_years(split, years, decades):
    train, test = houses.split_houses(split)
    assert (train.year.min(), train.year.max(), test.year.min(), test.year.max()) == years
    assert (len(train.decades), len(test.decades)) == (decades, 5)
    for part in (train, test):
        for index, name in enumerate(part.decades):
            inside = part.year[part.env == index]
            assert name == f"{inside.min()}–{inside.max()}"


def test_test_rows_do_not_affect_the_scaling(monkeypatch):
    before, _ = houses.split_houses("code")
    sales = houses.king_county()
    sales.loc[sales.yr_built >= 1970, ["price", "sqft_living"]] *= 10
    monkeypatch.setattr(houses, "king_county", lambda: sales)
    after, _ = houses.split_houses("code")
    np.testing.assert_array_equal(before.x, after.x)
    np.testing.assert_array_equal(before.y, after.y)
    np.testing.assert_allclose([after.y.mean(), after.y.std()], [0, 1], atol=1e-4)


@pytest.mark.parametrize(
    ("scaling", "by_year"),
    [("table", []), ("price-by-year", ["price"]), ("all-by-year", [*houses.FEATURES, "price"])],
)
def test_the_other_scalings_agree_with_pandas(scaling, by_year):
    sales = houses.king_county()
    table = sales[[*houses.FEATURES, "price"]].astype(float)
    expected = (table - table.mean()) / table.std(ddof=0)
    for name in by_year:
        years = table[name].groupby(sales.yr_built)
        spread = years.transform("std", ddof=0)
        expected[name] = ((table[name] - years.transform("mean")) / spread).fillna(0)
    _, test = houses.split_houses("code", scaling)
    found = pd.DataFrame(test.x).assign(price=test.y)
    np.testing.assert_allclose(found, expected[sales.yr_built >= 1970], atol=1e-5)


def test_an_unknown_split_lists_the_choices():
    with pytest.raises(ValueError, match="code, text"):
        houses.split_houses("paper")
    with pytest.raises(ValueError, match="training, table"):
        houses.split_houses("code", "log")


def test_resampled_errors_spread_by_the_standard_error_of_the_test_mean():
    problem = houses.HousePrices(holdout=0, resamples=200)
    splits = problem.sample()
    # One model that predicts 0 for every house, and one that predicts 1.
    weights = torch.zeros(16, 2)
    weights[-1, 1] = 1
    found = problem.measures(Predictor(Linear(), weights, outputs=1, trials=2), splits)
    drawn = torch.stack([found[f"test_resample_{b}"] for b in range(200)])
    y = pd.Series(splits.test.y.numpy())
    assert found["test_bias"].tolist() == pytest.approx([-y.mean(), 1 - y.mean()], abs=1e-5)
    assert drawn.mean(0).tolist() == pytest.approx(found["test_error"].tolist(), rel=0.01)
    # The draws are shared, so a difference between models has the error of the paired houses.
    paired = (y**2 - (y - 1) ** 2).groupby(splits.test.env.numpy()).sem()
    assert (drawn[:, 0] - drawn[:, 1]).std() == pytest.approx(np.linalg.norm(paired) / 5, rel=0.15)
