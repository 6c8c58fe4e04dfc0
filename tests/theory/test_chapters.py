"""Break the code behind a claim, and see its verdict change."""

import contextlib
from dataclasses import replace

import matplotlib.pyplot as plt
import pytest
from tiny_book import ROOT

from invlab import report, theory
from invlab.problems.unit_tests import Example3
from invlab.report import claims
from invlab.theory import examples, identification


class Reached(Exception):
    """The chapter need not run past the claim that a test is about."""


@pytest.fixture
def verdicts(monkeypatch):
    """Runs a chapter under the quick profile up to the claim `until`, without drawing."""

    def run(chapter, until):
        found = {}

        def keep(html, claim, **_):
            found[claim["id"]] = claim["verdict"]
            if claim["id"] == until:
                raise Reached

        monkeypatch.setattr(claims, "show", keep)
        monkeypatch.setattr(report, "figure", lambda fig, *_, **__: plt.close(fig))
        source = (ROOT / "notebooks" / f"{chapter}.py").read_text("utf-8")
        with plt.rc_context(), contextlib.suppress(Reached):
            exec(source, {})
        return found

    return run


def wrap(monkeypatch, owner, name, change):
    """Pass the result of `owner.name` through `change`."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **given: change(original(*args, **given)))


def test_a_chapter_fails_if_its_counterexample_breaks_a_hypothesis(verdicts, monkeypatch):
    model = examples.compensated_child()
    monkeypatch.setattr(examples, "leaky_z", lambda: model)
    monkeypatch.setattr(examples, "random_model", lambda *_, **__: examples.example_1())
    with pytest.raises(ValueError, match=r"zin/proposition-1\. It breaks: Assumption 2"):
        verdicts("necessity", until="zin/proposition-1")


def test_proposition_2_is_not_confirmed_if_assumption_2_goes_unchecked(verdicts, monkeypatch):
    def blind(checks):
        return checks | {"Assumption 2": replace(checks["Assumption 2"], holds=True)}

    wrap(monkeypatch, identification, "check_hypotheses", blind)
    assert verdicts("necessity", until="zin/proposition-2") == {
        "zin/proposition-2": "not-reproduced"
    }


def test_too_small_a_lambda_fails_theorems_2_and_3(verdicts, monkeypatch):
    wrap(monkeypatch, theory.Guarantee, "interval", lambda ends: (ends[0] / 100, ends[1]))
    monkeypatch.setattr(theory.Guarantee, "admits", lambda *_: True)
    found = verdicts("identifiability", until="beyond/weaker-hypotheses")
    assert found.pop("zin/theorem-2/epsilon") == "confirmed"
    assert list(found.values()) == ["not-reproduced"] * 3


def test_a_wrong_conditional_law_fails_theorem_1(verdicts, monkeypatch):
    original = theory.FiniteModel.conditional
    monkeypatch.setattr(
        theory.FiniteModel, "conditional", lambda self, name, given: original(self, name, given[1:])
    )
    found = verdicts("impossibility", until="zin/theorem-1/several-causes")
    assert list(found.values()) == ["confirmed", "not-reproduced", "not-reproduced"]


def test_a_wrong_formula_fails_the_count_of_signs(verdicts, monkeypatch):
    wrap(monkeypatch, theory, "sign_consistency_probability", lambda p: p / 2)
    id = "unit-tests/proposition-2/formula"
    assert verdicts("sign-consistency", until=id) == {id: "not-reproduced"}


def test_a_noisier_generator_fails_example_3_and_its_lemma(verdicts, monkeypatch):
    wrap(monkeypatch, Example3, "draw", lambda drawn: (drawn[0] * 2 - 0.1, *drawn[1:]))
    found = verdicts("mask-probabilities", until="unit-tests/lemma-a.1")
    assert list(found.values()) == ["not-reproduced"] * 2
