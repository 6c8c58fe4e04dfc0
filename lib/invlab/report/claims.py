"""A claim of a paper, what we measured, and the verdict that follows."""

import re
from dataclasses import asdict, dataclass
from html import escape
from typing import Literal

from invlab.report.display import show
from invlab.theory import STATEMENTS, Evidence

Verdict = Literal["confirmed", "corrected", "not-reproduced", "stand-in"]

_PAPERS = {"unit-tests": "unit-tests paper", "zin": "ZIN paper"}
_THEOREM = re.compile(r"(unit-tests|zin)/(theorem|proposition|corollary|lemma)-")


@dataclass(frozen=True)
class Claim:
    """One row of the scorecard. `claim` makes it.

    Args:
        id: Its name, such as `"zin/table-4/ranking"`.
        statement: What is claimed.
        printed: The source's value.
        measured: Our value.
        criterion: The test of the claim as printed.
        verdict: What follows from that test.
        data: The data set, where there is a choice.
        holds: The criterion's value, whatever the verdict, or None if it was not recorded.
        decisive: Whether the run was large enough to decide.
        erratum: The label of its entry in the errata, if it has one.
    """

    id: str
    statement: str
    printed: str
    measured: str
    criterion: str
    verdict: Verdict
    data: str
    holds: bool | None = None
    decisive: bool = True
    erratum: str = ""

    @property
    def ours(self) -> bool:
        """Whether this is one of the book's own checks, which no paper printed."""
        return self.id.startswith("beyond/")

    @property
    def source(self) -> tuple[str, str] | None:
        """The paper and its name for the statement, such as `("ZIN paper", "Table 4")`."""
        if not (match := re.match(r"(unit-tests|zin)/([a-z]+)-((?:[a-z]\.)?[\d.]+)", self.id)):
            return None
        return _PAPERS[match[1]], f"{match[2].title()} {match[3].upper()}"


def claim(
    id: str,
    *,
    statement: str,
    printed: str,
    measured: str,
    criterion: str,
    holds: bool | Evidence,
    repair_holds: bool = False,
    stand_in: bool = False,
    decisive: bool = True,
    erratum: str = "",
    data: str = "",
) -> None:
    """Show a claim and record it for the scorecard.

    The texts are plain, but `2^(1 − n)` is shown as a power and `n_env` with a subscript.

    Args:
        id: `unit-tests/` or `zin/` and the paper's name for the statement, such as
            `"zin/table-4/ranking"`; or `beyond/` and a name, for a check of our own.
        statement: What is claimed.
        printed: The source's value.
        measured: Our value.
        criterion: The test, fixed beforehand.
        holds: The criterion, evaluated on the claim as printed. To fault a paper's theorem, it must
            be the `invlab.theory.Evidence` for the same id, with a checked counterexample.
        repair_holds: The criterion, evaluated on the corrected claim.
        stand_in: Whether the data are a substitute, which can neither confirm nor refute.
        decisive: Whether the run is large enough to decide.
        erratum: The label of an entry in the errata.
        data: The data set, where there is a choice.
    """
    verdict: Verdict
    if stand_in or not decisive:
        verdict = "stand-in"
    elif holds:
        verdict = "confirmed"
    else:
        verdict = "corrected" if repair_holds else "not-reproduced"
    evidence = holds if isinstance(holds, Evidence) and holds.id == id else None
    refutes = verdict == "corrected" and _THEOREM.match(id)
    # An experiment may fail to bear a theorem out, but a listed one is judged on its cases alone.
    doubts = verdict == "not-reproduced" and id in STATEMENTS
    if (refutes or doubts) and (evidence is None or not evidence.refuting):
        raise ValueError(
            f"{id} cannot be called wrong without a counterexample that meets all its hypotheses. "
            f"List them in invlab.theory.statements, and pass holds=counterexample({id!r}, case)."
        )
    found = Claim(
        id,
        statement,
        printed,
        measured,
        criterion,
        verdict,
        data,
        bool(holds),
        bool(decisive),
        erratum,
    )
    note = "" if decisive else "This run is too small to decide."
    note = "Substitute data can neither confirm nor refute this." if stand_in else note
    rows = {
        "Expected" if found.ours else "Printed": printed,
        "Measured": measured,
        "Criterion": criterion,
        "Checked": "" if evidence is None else "; ".join(STATEMENTS[id].hypotheses),
        "Data": data,
        "Note": note,
    }
    details = "".join(f"<dt>{k}</dt><dd>{notation(v)}</dd>" for k, v in rows.items() if v)
    show(
        f'<div class="invlab-claim" id="{anchor(id)}"><p>{headline(found)}</p>'
        f"<dl>{details}</dl></div>",
        text="\n".join([f"{verdict}: {statement}", *(f"{k}: {v}" for k, v in rows.items() if v)]),
        claim=asdict(found),
    )


def anchor(id: str) -> str:
    """The HTML id of a claim's box in its chapter, and of its row on the scorecard."""
    return "claim-" + escape(id).replace("/", "-").replace(".", "-")


def headline(claim: Claim) -> str:
    """A claim's verdict and statement, as HTML."""
    kind = "Our own check" if claim.ours else "Claim"
    if claim.source:
        kind = "{1} of the {0}".format(*claim.source)
    return (
        f"{badge(claim.verdict, claim.holds)} {kind}: <strong>{notation(claim.statement)}</strong>"
    )


def badge(verdict: Verdict, holds: bool | None = None) -> str:
    """A verdict as HTML. A stand-in also says how its criterion came out, if that is known."""
    html = f'<span class="invlab-verdict {verdict}">{verdict}</span>'
    if verdict != "stand-in" or holds is None:
        return html
    return f'{html} <span class="invlab-budget">(criterion {"met" if holds else "not met"})</span>'


def notation(text: str) -> str:
    """Plain text as HTML, with powers such as 2^(1 − n), and subscripts on single letters."""
    html = escape(text.replace("<=", "≤").replace(">=", "≥")).replace("‖∞", "‖<sub>∞</sub>")
    html = re.sub(r"\^(?:\(([^()]+)\)|\{([^{}]+)\}|([−-]?\w+|\*))", r"<sup>\1\2\3</sup>", html)
    lower = r"(?:(?<=\b[^\W\d])|(?<=\d[^\W\d])|(?<=[‖)\u0302\u0304]))_(?:\{([^{}]+)\}|([^\W_]+)\b)"
    return re.sub(lower, r"<sub>\1\2</sub>", html)
