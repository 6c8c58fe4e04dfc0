import pytest
from bs4 import BeautifulSoup

from invlab import report
from invlab.report import display
from invlab.report.claims import notation
from invlab.theory import Evidence, analyse, counterexample, examples

LEAKY, CHILD = analyse(examples.leaky_z()), analyse(examples.compensated_child())


@pytest.fixture
def claim(monkeypatch):
    """Makes a claim, and returns the text of its box."""
    boxes = []
    monkeypatch.setattr(display, "display", lambda data, **_: boxes.append(data["text/html"]))

    def make(id, **outcome):
        report.claim(id, statement="s", printed="p", measured="2^(n_env)", criterion="c", **outcome)
        return BeautifulSoup(boxes[-1], "html.parser")

    return make


@pytest.mark.parametrize(
    ("id", "holds"),
    [
        ("zin/proposition-2", False),
        ("unit-tests/lemma-a.1", False),
        ("zin/proposition-2", Evidence("zin/proposition-2", [CHILD])),
        ("zin/proposition-2", counterexample("zin/proposition-1", LEAKY)),
    ],
    ids=["no evidence", "an unlisted theorem", "no case covered", "another theorem's evidence"],
)
def test_a_theorem_is_not_corrected_without_a_checked_counterexample(claim, id, holds):
    with pytest.raises(ValueError, match="cannot be called wrong without a counterexample"):
        claim(id, holds=holds, repair_holds=True)


def test_leaving_out_the_repair_does_not_get_round_that(claim):
    with pytest.raises(ValueError, match="cannot be called wrong without a counterexample"):
        claim("zin/proposition-2", holds=False)


def test_a_checked_counterexample_corrects_and_shows_its_hypotheses(claim):
    id = "zin/proposition-1"
    box = claim(id, holds=counterexample(id, LEAKY), repair_holds=True)
    assert box.select_one(".invlab-verdict").text == "corrected"
    assert "Assumption 1; Assumption 2; Assumption 3; Assumption 4" in box.text


@pytest.mark.parametrize("reason", [{"stand_in": True}, {"decisive": False}])
@pytest.mark.parametrize(("holds", "text"), [(True, "met"), (False, "not met")])
def test_a_stand_in_shows_how_its_criterion_came_out(claim, reason, holds, text):
    box = claim("zin/table-5", holds=holds, repair_holds=True, **reason)
    assert f"stand-in (criterion {text})" in box.text
    assert ("too small to decide" in box.text) == ("decisive" in reason)


def test_our_own_check_is_not_put_in_a_papers_mouth(claim):
    box = claim("beyond/idea", holds=True)
    assert "Our own check" in box.text
    assert "Printed" not in box.text
    assert str(box.sup) == "<sup>n<sub>env</sub></sup>"


@pytest.mark.parametrize(
    ("id", "name"),
    [
        ("unit-tests/lemma-a.1", "Lemma A.1 of the unit-tests paper:"),
        ("zin/table-4/ranking", "Table 4 of the ZIN paper:"),
    ],
)
def test_a_box_has_the_papers_name_for_its_statement(claim, id, name):
    assert name in claim(id, holds=True).text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("‖w_spu‖∞ <= 2p_s", "‖w<sub>spu</sub>‖<sub>∞</sub> ≤ 2p<sub>s</sub>"),
        ("10^−3 X_{1,2}", "10<sup>−3</sup> X<sub>1,2</sub>"),
        ("weight_decay < year_built", "weight_decay &lt; year_built"),
    ],
)
def test_notation_is_typeset_and_names_are_not(text, html):
    assert notation(text) == html
