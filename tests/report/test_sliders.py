import pytest
from bokeh.models import CustomJS

from invlab.report import sliders


def test_slider_values_are_the_decimals_that_the_reader_sees():
    assert sliders.Axis("τ", 0, 1, 0.05, initial=0).values == [k / 20 for k in range(21)]


@pytest.fixture
def shown(monkeypatch):
    layouts, pages, embed = [], [], sliders.components
    monkeypatch.setattr(sliders, "components", lambda root: layouts.append(root) or embed(root))
    monkeypatch.setattr(sliders, "show", lambda html, **record: pages.append((html, record)))
    sliders.explore(
        lambda x, power: {"curve": x**power},
        across=sliders.Axis("x", 1, 3, 1, initial=3),
        family=sliders.Axis("power", 1, 3, 1, initial=2),
        y_label="y",
        y_range=(0, 30),
        caption="a < b",
        alt="Powers",
        remark=lambda x, power: f"{x}^{power}",
    )
    return layouts[0].select_one({"type": CustomJS}).args, *pages[0]


def test_every_position_is_precomputed_and_the_initial_one_is_shown(shown):
    state, _, record = shown
    assert record["csv"].splitlines()[::9] == ["power,x,curve", "3,3,27"]
    assert [frame["curve"] for frame in state["frames"]] == [[1, 2, 3], [1, 4, 9], [1, 8, 27]]
    assert state["texts"][2][1] == "curve: 8. 2^3"
    assert state["source"].data["curve"] == [1, 4, 9]
    assert state["readout"].text == "curve: 9. 3^2"


def test_the_page_carries_its_own_scripts(shown):
    _, page, _ = shown
    assert "<script src=" not in page
    assert "BEGIN bokeh-widgets.min.js" in page
    assert "<figcaption>a &lt; b</figcaption>" in page
