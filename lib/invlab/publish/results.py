"""What a build cost, and the page of the recorded run."""

import re
from html import escape

from invlab.publish.markup import block, link, table
from invlab.publish.scorecard import claims_table, differences, totals
from invlab.publish.summary import Cost, Run
from invlab.report.claims import anchor


def costs(run: Run) -> str:
    """When and where each chapter was executed, and how long it took."""
    setups = list(dict.fromkeys(_setup(chapter.cost) for chapter in run.chapters))
    rows = [
        [
            link(c.name, c.title),
            c.cost.date,
            _duration(c.cost.seconds),
            str(setups.index(_setup(c.cost)) + 1),
        ]
        for c in run.chapters
    ]
    total = _duration(sum(chapter.cost.seconds for chapter in run.chapters))
    peak = max((chapter.cost.peak_bytes for chapter in run.chapters), default=0)
    text = (
        f"Under the {run.profile} profile, the chapters' times add up to {total}. The resident "
        f"memory of all of a command's processes together peaked at {peak / 1e9:.1f} GB."
    )
    notes = "".join(f"<p>Set-up {n}: {escape(setup)}</p>" for n, setup in enumerate(setups, 1))
    head = ["Chapter", "Executed on", "Wall time", "Set-up"]
    return block(f"<p>{text}</p>") + table(head, rows, "invlab-costs") + block(notes)


def full_protocol(recorded: Run, build: Run) -> str:
    """The recorded run, and where this build's verdicts differ from it."""
    if not recorded.chapters:
        return "No run has been recorded in these sources yet.\n"
    parts = [
        f"## The recorded verdicts\n\n{totals(build, recorded)}",
        f"## Verdicts that differ from this build\n\n{differences(recorded, build)}",
    ]
    for chapter in recorded.chapters:
        if chapter.headlines or chapter.claims or chapter.downloads:
            values = ", ".join(f"{name} = {value!r}" for name, value in chapter.parameters.items())
            note = f"Recorded on {chapter.cost.date}, with {escape(values)}."
            parts += [f"## {chapter.title}\n\n", *map(block, chapter.headlines + chapter.downloads)]
            parts.append(block(f'<p class="invlab-budget">{note}</p>'))
            if chapter.claims:
                parts.append(f"```{{dropdown}} Recorded claims\n{claims_table(chapter)}```\n\n")
    page = "".join([*parts, f"## What the recording cost\n\n{costs(recorded)}"])
    # The recording may name chapters and claims that this build does not have.
    here = {f"{chapter.name}.html" for chapter in build.chapters}
    here |= {f"{chapter.name}.html#{anchor(id)}" for id, (chapter, _) in build.claims().items()}
    links = r'<a href="\.\./notebooks/([^"]+)">(.*?)</a>'
    return re.sub(links, lambda found: found[0] if found[1] in here else found[2], page)


def _setup(cost: Cost) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in cost.versions.items())
    cache = "was empty at the start" if cost.cold else "may have held finished sweeps"
    shared = f" The cores were shared by a whole book, which took {_duration(cost.shared_seconds)}."
    return f"{cost.hardware}; {versions}.{shared * bool(cost.shared_seconds)} The cache {cache}."


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
