import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from diagnosis import known
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from invlab.diagnosis import comparison, diagnose, figures, prepare
from invlab.diagnosis.changes import locate


def names(result):
    return [finding.name for finding in result.findings]


def following(strength, seed=0):
    """A column that follows the target with each row's `strength`, and the target."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=len(strength))
    return strength * y + 0.3 * rng.normal(size=len(y)), y


@pytest.fixture(scope="module", params=["classification", "regression"])
def spurious(request):
    table = known.table("spurious", task=request.param, n=4000)
    # In the test table the echo has changed its sign.
    test = known.table("unrelated", task=request.param, seed=1).assign(echo=lambda t: -t.echo)
    return diagnose(prepare(table, "y", "z", test_table=test))


def test_the_spurious_column_is_given_up_and_dated(spurious):
    assert spurious.dropped() == names(spurious) == ["echo"]
    change = spurious.findings[0].change
    assert change.abrupt
    assert change.span[0] < 2005 <= change.span[1] < change.span[0] + 1
    assert not spurious.leak.found


def test_dropping_it_costs_on_held_out_rows_and_gains_under_a_shift(spurious):
    data = spurious.data
    kept, dropped = (
        spurious.errors(n, data.train, data.held_out, data.test) for n in ([], ["echo"])
    )
    assert dropped[0] > kept[0]
    assert dropped[1] < kept[1]
    if data.task == "regression":
        rest = data.owners != "echo"
        guess = (
            LinearRegression()
            .fit(data.train.x[:, rest], data.train.y)
            .predict(data.test.x[:, rest])
        )
        assert dropped[1] == pytest.approx(np.sqrt(np.mean((guess - data.test.y) ** 2)), rel=0.01)


@pytest.mark.filterwarnings("error::invlab.methods.CollapseWarning")
def test_shuffling_z_tells_a_shift_from_none(monkeypatch):
    monkeypatch.setattr(comparison, "SHUFFLES", 9)
    for case, p_value in {"spurious": 0.1, "unrelated": 1}.items():
        result = diagnose(prepare(known.table(case, n=1000), "y", "z"))
        assert result.heterogeneity.p_value == p_value


@pytest.mark.filterwarnings("error::invlab.methods.CollapseWarning")
@pytest.mark.parametrize("case", ["unrelated", "shifted cause", "trend", "inflation", "classes"])
def test_no_column_is_named_where_no_link_changes(case):
    table = known.table(case, task="regression")
    years = table.z - 1990
    table["y"] = {
        "trend": table.y + years / 6,
        "inflation": (table.y + 20) * 1.02**years,
        "classes": pd.cut(table.y, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"]),
    }.get(case, table.y)
    assert names(diagnose(prepare(table, "y", "z"))) == []


def test_a_link_that_flips_beside_a_trend_is_named():
    table = known.table("unrelated", task="regression")
    table["echo"] *= np.sign(table.z - 2005)
    result = diagnose(prepare(table.assign(y=table.y + table.z / 10), "y", "z"))
    assert names(result) == ["echo"]
    assert (result.leak.moves, result.leak.found) == (True, False)


def test_a_cause_whose_effect_changes_is_named_though_zin_keeps_it():
    table = known.table("unrelated", task="regression", n=4000).drop(columns="echo")
    table["y"] += table.cause * (table.z > 2010)
    result = diagnose(prepare(table, "y", "z"))
    assert (names(result), result.dropped()) == (["cause"], [])
    assert result.findings[0].change.start == pytest.approx(2010, abs=0.5)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(60, 540), st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.booleans())
def test_a_break_is_found_anywhere_and_in_any_units(at, level, unit, effect):
    z = pd.DataFrame({"t": np.arange(600.0)})
    u, y = following(np.where(z.t < at, 1, -1))
    change = locate(level + unit * u, y, z, effect)
    assert abs(change.start - at) <= 10


def test_a_season_a_drift_and_some_places():
    days = pd.Series(pd.date_range("2015", periods=2000))
    summer = days.dt.month.between(6, 8)
    change = locate(*following(1 - 2 * summer), days.to_frame("day"), False)
    assert (change.axis, change.span) == ("the month of ‘day’", None)
    assert change.rows.inside.equals(summer)
    assert not locate(*following(np.linspace(1, -1, 2000)), days.to_frame("day"), False).abrupt
    towns = pd.Series(np.resize(list("abcde"), 2000), dtype="category")
    odd = towns.isin(["b", "d"])
    assert locate(*following(1 - 2 * odd), towns.to_frame("town"), False).rows.inside.equals(odd)


def test_a_chequerboard_gaps_in_z_and_no_change_at_all():
    z = pd.DataFrame(np.random.default_rng(1).random((1000, 2)), columns=["u", "v"])
    dark, gaps = (z.u > z.u.median()) ^ (z.v > z.v.median()), z.u > 0.7
    change = locate(*following(1 - 2 * dark), z, False)
    assert change.axis == "‘u’ / ‘v’"
    assert change.rows.inside.equals(dark) or change.rows.inside.equals(~dark)
    assert locate(*following(1 - 2 * gaps), z[["u"]].mask(gaps), False).rows.inside.equals(gaps)
    assert locate(*following(np.ones(1000)), z, False) is None


def test_the_figure_shows_each_years_correlation_and_the_first_changed_year():
    years = pd.Series(np.repeat(np.arange(2014.0, 2024), 100))
    u, y = following(np.where(years < 2019, 1, -0.2))
    fig, _ = figures.link(locate(u, y, years.to_frame("year"), False), False)
    line, *_, mark = fig.axes[0].lines
    expected = [np.corrcoef(u[years == year], y[years == year])[0, 1] for year in years.unique()]
    np.testing.assert_allclose(line.get_xydata(), np.c_[years.unique(), expected])
    assert mark.get_xdata()[0] == 2019
    plt.close(fig)


@pytest.mark.parametrize(
    ("odd", "drawn"), [(r"$\bad{$", True), ("McAllen", True), ("東京", False), ("x" * 40, False)]
)
def test_a_category_is_drawn_as_it_stands_or_named_in_the_key(odd, drawn):
    towns = pd.Series(np.resize(["a", "b", odd], 300), dtype="category")
    change = locate(*following(1 - 2 * (towns == odd)), towns.to_frame("town"), False)
    fig, key = figures.link(change, False)
    with warnings.catch_warnings(action="error"):
        fig.canvas.draw()  # raises for a missing glyph, or a name parsed as mathematics
    assert (odd in [label.get_text() for label in fig.axes[1].get_xticklabels()]) == drawn
    assert (odd in key) != drawn
    plt.close(fig)
