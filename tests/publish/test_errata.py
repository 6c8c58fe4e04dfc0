import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from bs4 import BeautifulSoup

from invlab.publish import errata, scorecard
from invlab.publish.kernel import BuildError
from invlab.publish.summary import Run
from invlab.report import Claim


def entry(name):
    return f"(erratum-{name})=\n### On {name}\n```{{include}} _generated/erratum-{name}.md\n```\n"


PAGE = f"# Errata\n## Errors\n{entry('bound')}\n## Slips and clarifications\n{entry('sign')}"


def claim(id, verdict, erratum="", **rest):
    return Claim(
        id, "A <statement>", "printed", "measured", "", verdict, "", erratum=erratum, **rest
    )


def run(*claims):
    chapter = SimpleNamespace(name="one", title="One", claims=claims)
    return Run("quick", [chapter])


BOUND = claim("zin/bound", "corrected", "erratum-bound")
SIGN = claim("zin/sign", "confirmed", "erratum-sign")


@pytest.fixture
def overview(tmp_path):
    def build(page, *claims):
        (tmp_path / "book").mkdir(exist_ok=True)
        (tmp_path / "book/errata.md").write_text(page, encoding="utf-8")
        return BeautifulSoup(errata.piece("errata", tmp_path, run(*claims), run()), "html.parser")

    return build


def test_an_entry_and_its_scorecard_row_link_to_each_other(overview, tmp_path):
    rows = [row.text.strip() for row in overview(PAGE, BOUND, SIGN).select("tbody tr")]
    assert rows == ["On boundcorrected", "On signconfirmed"]
    shown = BeautifulSoup(
        errata.piece("erratum-bound", tmp_path, run(BOUND, SIGN), run()), "html.parser"
    )
    assert [badge.text for badge in shown.select(".invlab-verdict")] == ["corrected"]
    assert "A <statement>" in shown.text
    page, _, target = shown.select("a")[-1]["href"].partition("#")
    card = BeautifulSoup(scorecard.scorecard(run(BOUND, SIGN), run()), "html.parser")
    assert page == "scorecard.html"
    assert card.find(id=target).find_parent("tr").find(href="errata.html#erratum-bound")


@pytest.mark.parametrize(
    ("page", "claims", "message"),
    [
        (PAGE, [BOUND, SIGN, claim("zin/new", "corrected")], "zin/new is corrected, so it needs"),
        (
            PAGE,
            [BOUND, SIGN, claim("zin/new", "confirmed", "erratum-x")],
            "erratum-x, which is not",
        ),
        (PAGE, [BOUND], "No claim names erratum-sign"),
        (PAGE, [claim("zin/a", "confirmed", "erratum-bound"), SIGN], "confirmed, but .* Errors"),
        (PAGE, [BOUND, claim("zin/a", "corrected", "erratum-sign")], "corrected, but .* Slips"),
        (PAGE.replace("erratum-sign.md", "erratum-bound.md"), [BOUND, SIGN], "sign must include"),
        (PAGE.replace("## Errors", "## Faults"), [BOUND, SIGN], "bound must stand under one of"),
    ],
)
def test_the_build_fails_if_errata_and_claims_disagree(overview, page, claims, message):
    with pytest.raises(BuildError, match=message):
        overview(page, *claims)


def test_an_entry_shows_the_recorded_verdict(tmp_path):
    short = replace(BOUND, verdict="stand-in", decisive=False)
    shown = errata.piece("erratum-bound", tmp_path, run(short), run(BOUND))
    assert ">corrected<" in shown
    assert "stand-in" not in shown


def test_our_own_checks_are_counted_and_listed_apart():
    build = run(claim("beyond/idea", "confirmed"), SIGN, claim("zin/other", "confirmed"))
    totals = BeautifulSoup(scorecard.totals(build, run()), "html.parser")
    head, confirmed = ([cell.text for cell in row] for row in totals.select("tr")[:2])
    assert (head[1:], confirmed[1:]) == (["The ZIN paper", "Our own checks"], ["2", "1"])
    papers, _, ours = scorecard.scorecard(build, run()).partition("## Our own checks")
    assert ("beyond/idea" in papers, "beyond/idea" in ours, "zin/" in ours) == (False, True, False)


def test_the_recorded_verdict_comes_first_and_this_builds_beside_it():
    build = run(claim("zin/table-1", "stand-in", holds=False, decisive=False), SIGN)
    recorded = run(claim("zin/table-1", "not-reproduced"), claim("zin/gone", "corrected"))
    card = BeautifulSoup(scorecard.scorecard(build, recorded), "html.parser")
    small, new, gone = card.select("tbody tr")
    assert small.text.startswith("not-reproduced zin/table-1")
    assert "This build: stand-in (criterion not met) measured This run is too small" in small.text
    assert "Not recorded" in new.text
    assert (gone.text.split()[0], gone.a) == ("corrected", None)

    totals = BeautifulSoup(scorecard.totals(build, recorded), "html.parser")
    assert "2 claims: 0 confirmed, 1 corrected, 1 not reproduced, 0 undecided" in totals.p.text
    assert [td.text for td in totals.select("td + td")] == ["0 (1)", "1 (0)", "1 (0)", "0 (1)"]

    index = scorecard.statements(build, recorded)
    assert re.findall("#+ (.+)", index) == ["The ZIN paper", "Table 1"]
    line = BeautifulSoup(index, "html.parser").select("p")[-1]
    assert line.span.text == "not-reproduced"
    assert line.a["href"] == "../notebooks/one.html#claim-zin-table-1"
