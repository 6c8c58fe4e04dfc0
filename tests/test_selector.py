import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from shifted import table
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from invlab import ZINClassifier, ZINSelector
from invlab.methods import CollapseWarning

TABLE = table(0)
X, Y, Z = TABLE.x, TABLE.y, TABLE.z
STABLE = [0, 1, 2, 3, 7, 8, 9]


def test_it_makes_the_classifiers_choice_whatever_the_form_of_x_and_y():
    model = ZINClassifier().fit(X, Y, z=Z)
    for x, y in ((X, Y), (sparse.csr_array(X), np.where(Y, "sold", "kept"))):
        selector = ZINSelector().fit(x, y, z=Z)
        assert selector.get_support(indices=True).tolist() == STABLE
        assert selector.shift_ == pytest.approx(model.shift_, abs=1e-3)
        assert selector.n_environments_ == model.n_environments_


@pytest.mark.parametrize("classes", [0, 3])
def test_it_tells_numbers_from_classes(classes):
    data = table(0, classes=classes)
    found, told = (
        ZINSelector(task=task).fit(data.x, data.y.round(), z=data.z)
        for task in ("auto", "classification" if classes else "regression")
    )
    assert np.array_equal(found.shift_, told.shift_)
    assert found.support_[:4].all()
    assert found.support_[4:7].sum() <= 1


@pytest.mark.filterwarnings("error")
def test_z_is_routed_to_it_before_trees_and_names_and_gaps_survive():
    gaps = np.random.default_rng(1).random(X.shape) < 0.1
    frame, later = (pd.DataFrame(x).add_prefix("x").mask(gaps) for x in (X, TABLE.x_test))
    trees = HistGradientBoostingClassifier(max_iter=20)
    pipeline = make_pipeline(ZINSelector(), trees).set_output(transform="pandas")
    with config_context(enable_metadata_routing=True):
        runs = cross_validate(pipeline, frame, Y, params={"z": Z}, cv=2, return_estimator=True)
    fitted = runs["estimator"][0]
    assert fitted[0].transform(frame).equals(frame.iloc[:, STABLE])
    assert [*fitted[-1].feature_names_in_] == [f"x{j}" for j in STABLE]
    alone = trees.fit(frame, Y).score(later, TABLE.y_test)
    assert fitted.score(later, TABLE.y_test) > alone + 0.2


def test_a_column_whose_gaps_are_the_shortcut_is_dropped():
    rng = np.random.default_rng(1)
    gaps = (rng.random(len(Y)) < np.where(Z < 0.5, 0.98, 0.7)) == Y
    x = np.column_stack([X[:, :4], np.where(gaps, np.nan, rng.normal(size=len(Y)))])
    selector = ZINSelector().fit(x, Y, z=Z)
    assert selector.support_.tolist() == [True] * 4 + [False]
    assert selector.shift_[4] > 0.03


def test_no_penalty_no_z_or_no_weight_on_the_late_rows_keeps_every_column():
    assert ZINSelector(penalty=0).fit(X, Y, z=Z).support_.all()
    assert ZINSelector().fit(X, Y, z=Z, sample_weight=Z < 0.5).support_.all()
    with pytest.warns(CollapseWarning, match="one environment"):
        assert ZINSelector().fit(X, Y, z=np.random.default_rng(1).random(len(Y))).support_.all()
    with pytest.warns(UserWarning, match="every column is kept"):
        assert ZINSelector().fit(X, Y).support_.all()


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({"task": "binary"}, {}, "Choose from: auto"),
        ({"penalty": np.inf}, {}, "finite"),
        ({}, {"z": Z[:9]}, "z has 9 rows"),
        ({}, {"sample_weight": -Z}, "sample_weight"),
    ],
)
def test_refusals(settings, given, message):
    with pytest.raises(ValueError, match=message):
        ZINSelector(**settings).fit(X, Y, **{"z": Z, **given})
