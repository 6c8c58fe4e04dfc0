"""The claims of a run as tables: totals, the scorecard, and where two runs differ.

The verdict of record is the recorded run's, under the full protocol. A build's stands beside it.
"""

from collections import Counter
from html import escape
from typing import get_args

from docutils.nodes import make_id

from invlab.publish.markup import block, link, table
from invlab.publish.summary import ChapterRun, Run
from invlab.report import Claim, Verdict
from invlab.report.claims import anchor, badge, notation

_SOURCES = {
    "unit-tests": "The unit-tests paper",
    "zin": "The ZIN paper",
    "beyond": "Our own checks",
}


def totals(build: Run, recorded: Run) -> str:
    """How many claims of each paper got each verdict, and apart from them our own."""
    runs = [run for run in (recorded, build) if run.claims()] or [build]
    counts = [
        Counter(
            (_SOURCES.get(id.partition("/")[0], "Other sources"), claim.verdict)
            for id, (_, claim) in run.claims().items()
        )
        for run in runs
    ]
    present = {source for count in counts for source, _ in count}
    sources = [source for source in (*_SOURCES.values(), "Other sources") if source in present]
    cell = "<strong>{}</strong>" + ' <span class="invlab-budget">({})</span>' * len(runs[1:])
    rows = [
        [
            badge(verdict),
            *(cell.format(*(c[source, verdict] for c in counts)) for source in sources),
        ]
        for verdict in get_args(Verdict)
    ]
    theirs = Counter(claim.verdict for _, claim in runs[0].claims().values() if not claim.ours)
    this = f"this build, under the {build.profile} profile"
    text = (
        f"In {'the recorded run of the full protocol' if runs[0] is recorded else this}, "
        f"of the papers’ {theirs.total()} claims: <strong>{theirs['confirmed']} confirmed, "
        f"{theirs['corrected']} corrected, {theirs['not-reproduced']} not reproduced, "
        f"{theirs['stand-in']} undecided or on stand-in data</strong>."
    )
    text += f" In brackets are the counts of {this}." * len(runs[1:])
    return block(f"<p>{text}</p>") + table(["Verdict", *sources], rows)


def scorecard(build: Run, recorded: Run) -> str:
    """The papers' claims under their chapters, and then our own."""
    now, then = build.claims(), recorded.claims()
    titles = {chapter.name: chapter.title for chapter in recorded.chapters + build.chapters}
    parts: dict[str, list[list[str]]] = {c.title: [] for c in build.chapters}
    ours: list[list[str]] = []
    for id in now | then:
        chapter, claim = now.get(id) or then[id]
        first, sides = then.get(id, (chapter, claim))[1], []
        if id in then:
            sides.append(f"<em>Full protocol:</em> {_measured(first)}")
        if id not in now:
            sides.append("<em>This build</em> does not check it.")
        elif id in then and (claim.verdict, claim.measured) == (first.verdict, first.measured):
            sides.append("<em>This build:</em> the same.")
        else:
            name = "This build" if id in then else "Not recorded. This build"
            verdict = badge(claim.verdict, claim.holds)
            sides.append(f"<em>{name}:</em> {verdict} {_measured(claim)}")
        name = _name(chapter, claim) + _erratum(claim) if id in now else _name(None, claim)
        row = _row(first, name, "".join(f"<p>{side}</p>" for side in sides))
        (ours if claim.ours else parts.setdefault(titles[chapter.name], [])).append(row)
    return "".join(
        f"## {title}\n\n" + table(["Claim", expectation, "Measured"], rows, "invlab-rows")
        for expectation, group in (("Printed", parts), ("Expected", {_SOURCES["beyond"]: ours}))
        for title, rows in group.items()
        if rows
    )


def statements(build: Run, recorded: Run) -> str:
    """Each paper's numbered statements, tables and figures, with the checks of each."""
    papers: dict[str, dict[str, list[str]]] = {}
    then = recorded.claims()
    for id, (chapter, claim) in build.claims().items():
        if claim.source:
            paper, name = claim.source
            verdict = badge(then.get(id, (chapter, claim))[1].verdict)
            check = link(chapter.name, "See the check.", f"#{anchor(id)}") + _erratum(claim)
            lines = papers.setdefault(paper, {}).setdefault(name, [])
            where = f"<p>In {link(chapter.name, chapter.title)}:</p>"
            lines += [where] * (where not in lines)
            lines.append(f"<p>{verdict} {notation(claim.statement)} {check}</p>")
    parts = []
    for paper, names in papers.items():
        labels = {name: make_id(f"{paper} {name}") for name in sorted(names)}
        contents = " · ".join(f"[{name}](#{label})" for name, label in labels.items())
        parts.append(f"## The {paper}\n\n{contents}\n\n")
        parts += [f"({labels[n]})=\n### {n}\n\n{block(''.join(names[n]))}" for n in labels]
    return "".join(parts)


def differences(recorded: Run, build: Run) -> str:
    then, now = recorded.claims(), build.claims()
    rows = []
    for id, (chapter, claim) in (then | now).items():
        pair = [claims[id][1] if id in claims else None for claims in (now, then)]
        if len({side and side.verdict for side in pair}) > 1:
            sides = [
                f"{badge(side.verdict, side.holds)} {_measured(side)}" if side else "Not checked"
                for side in pair
            ]
            rows.append(
                [
                    _name(chapter, claim),
                    f"<small>This build</small> {sides[0]}",
                    f"<small>Recorded</small> {sides[1]}",
                ]
            )
    if not rows:
        return f"None: this build, under the {build.profile} profile, has the same verdicts.\n\n"
    return table(["Claim", "This build", "Recorded"], rows, "invlab-rows")


def claims_table(chapter: ChapterRun) -> str:
    rows = [
        _row(claim, _name(chapter, claim), f"<small>Measured</small> {_measured(claim)}")
        for claim in chapter.claims
    ]
    return table(["Claim", "Printed", "Measured"], rows, "invlab-rows")


def _row(claim: Claim, name: str, measured: str) -> list[str]:
    return [
        f'<span id="{anchor(claim.id)}"></span>{badge(claim.verdict, claim.holds)} {name}',
        f"<small>{'Expected' if claim.ours else 'Printed'}</small> {notation(claim.printed)}",
        measured,
    ]


def _name(chapter: ChapterRun | None, claim: Claim) -> str:
    id = link(chapter.name, claim.id, f"#{anchor(claim.id)}") if chapter else escape(claim.id)
    return f"{id}<br>{notation(claim.statement)}"


def _erratum(claim: Claim) -> str:
    href = f"errata.html#{escape(claim.erratum)}"
    return f' <a href="{href}">See the errata.</a>' if claim.erratum else ""


def _measured(claim: Claim) -> str:
    notes = [f"Data: {claim.data}"] * bool(claim.data)
    notes += ["This run is too small to decide."] * (not claim.decisive)
    spans = (f' <span class="invlab-budget">{escape(note)}</span>' for note in notes)
    return notation(claim.measured) + "".join(spans)
