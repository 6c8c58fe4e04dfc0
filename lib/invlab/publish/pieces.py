"""What a page can ask for with `{include} _generated/NAME.md`."""

from pathlib import Path

from invlab.publish import errata, markup, recording, reference, results, scorecard
from invlab.publish.kernel import BuildError
from invlab.publish.summary import Executed, Run


def generate(
    sources: Path, executed: list[Executed], run: Run, shown: dict[str, list[str]], name: str
) -> str:
    """The piece `name`, as Markdown. `shown` is the HTML of what each chapter displayed."""
    match name.split("-", 1):
        case ["totals"]:
            return scorecard.totals(run, recording.read(sources))
        case ["statements"]:
            return scorecard.statements(run, recording.read(sources))
        case ["scorecard"]:
            return scorecard.scorecard(run, recording.read(sources))
        case ["errata"] | ["erratum", _]:
            return errata.piece(name, sources, run, recording.read(sources))
        case ["costs"]:
            return results.costs(run)
        case ["recorded"]:
            return results.full_protocol(recording.read(sources), run)
        case ["parameters"]:
            return reference.parameters([item.chapter for item in executed])
        case ["help", command]:
            return reference.command(command)
        case ["api", module]:
            return f"```{{eval-rst}}\n.. automodule:: {module}\n   :members:\n```\n"
    for chapter, exhibits in shown.items():
        for kind, marker in (("figure", '<div class="invlab-figure">'), ("table", "<table ")):
            for number, html in enumerate((html for html in exhibits if marker in html), 1):
                if name == f"{chapter}-{kind}-{number}":
                    return markup.block(html)
    raise BuildError(f"A page includes _generated/{name}.md, which the build does not generate.")
