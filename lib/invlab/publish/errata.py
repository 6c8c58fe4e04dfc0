"""The verdicts on the errata page. They come from the claims, so the two cannot disagree."""

import re
from collections.abc import Iterable
from dataclasses import replace
from html import escape
from pathlib import Path

from invlab.publish.kernel import BuildError
from invlab.publish.markup import block, link, table
from invlab.publish.summary import Run
from invlab.report import Claim
from invlab.report.claims import anchor, badge, headline

# The verdicts that a claim cannot have, by the part of the page in which its entry stands.
_EXCLUDED = {
    "Errors": {"confirmed", "not-reproduced"},
    "Slips and clarifications": {"corrected", "not-reproduced"},
    "Differences between text and code": set(),
}


def piece(name: str, sources: Path, run: Run, recorded: Run) -> str:
    """`errata` is the page's overview, and `erratum-NAME` the claims behind one entry.

    A claim's verdict is the recorded one, if it has one.
    """
    built, of_record = run.claims(), recorded.claims()
    claims = [
        (chapter, replace(of_record.get(id, (chapter, claim))[1], erratum=claim.erratum))
        for id, (chapter, claim) in built.items()
    ]
    if name != "errata":
        return "".join(
            block(
                f"<p>{headline(claim)} "
                f"({link(chapter.name, 'check', '#' + anchor(claim.id))}, "
                f'<a href="scorecard.html#{anchor(claim.id)}">scorecard</a>)</p>'
            )
            for chapter, claim in claims
            if claim.erratum == name
        )
    page = (sources / "book/errata.md").read_text("utf-8")
    if found := disagreements(page, [claim for _, claim in built.values()]):
        raise BuildError("The errata and the claims disagree.\n" + "\n".join(found))
    rows: dict[str, list[list[str]]] = {}
    for label, (part, title) in _entries(page).items():
        verdicts = dict.fromkeys(badge(c.verdict) for _, c in claims if c.erratum == label)
        row = [f'<a href="#{label}">{escape(title)}</a>', " ".join(verdicts)]
        rows.setdefault(part, []).append(row)
    return "".join(table([part, "Verdict"], entries) for part, entries in rows.items())


def disagreements(page: str, claims: Iterable[Claim]) -> list[str]:
    """Every way in which the text of the errata page and the claims contradict each other."""
    entries, found, named = _entries(page), [], set()
    for claim in claims:
        named.add(claim.erratum)
        if claim.erratum in entries:
            part, _ = entries[claim.erratum]
            if claim.verdict in _EXCLUDED.get(part, ()):
                found.append(f"{claim.id} is {claim.verdict}, but its entry is under {part}.")
        elif claim.erratum:
            found.append(f"{claim.id} names {claim.erratum}, which is not an entry.")
        elif claim.verdict == "corrected":
            found.append(f"{claim.id} is corrected, so it needs an entry: give it erratum=LABEL.")
    for label, (part, _) in entries.items():
        if part not in _EXCLUDED:
            found.append(f"{label} must stand under one of: {'; '.join(_EXCLUDED)}.")
        if label not in named:
            found.append(f"No claim names {label}.")
        text = page.partition(f"({label})=")[2].partition("\n(erratum-")[0]
        if re.findall(r"_generated/(erratum-\S+)\.md", text) != [label]:
            found.append(f"{label} must include _generated/{label}.md, and no other entry's.")
    return found


def _entries(page: str) -> dict[str, tuple[str, str]]:
    """The part and the title of each entry, by its label."""
    entries = {}
    for section in page.split("\n## "):
        for label, title in re.findall(r"^\((erratum-\S+)\)=\n#+ (.+)", section, re.MULTILINE):
            entries[label] = (section.partition("\n")[0], title)
    return entries
