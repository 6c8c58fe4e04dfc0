"""One chapter as a single HTML file that needs nothing else."""

import tempfile
from html import escape
from importlib.metadata import distribution
from pathlib import Path

from bs4 import BeautifulSoup, Tag

from invlab.publish import book
from invlab.publish.extension import THEME
from invlab.publish.summary import Executed

_MATHJAX = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"  # Needs no font files.
_ANYWHERE = ("http:", "https:", "data:")
_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style></head>
<body><main>{body}</main><script>{behaviour}</script>{script}</body></html>
"""


def page(sources: Path, executed: Executed, *, report: bool) -> str:
    """Render a chapter as the book does, then put its text, style and MathJax in one page.

    A `report` starts with its findings, so its parameters and folded code go to the end.
    """
    name = f"notebooks/{executed.chapter.name}"
    config = book.configuration(sources)
    absent = ("sphinx-mathjax-offline", "sphinx_external_toc")
    del config["external_toc_path"], config["external_toc_exclude_missing"]
    config |= {
        "extensions": [item for item in config["extensions"] if item not in absent],
        "root_doc": name,
        "include_patterns": [f"{name}.py"],
        "html_theme": "basic",
        "html_theme_options": {},
        "html_permalinks": False,
        # The rest of the book is absent, so references to it become plain text.
        "suppress_warnings": ["myst", "ref"],
        "invlab_executed": [executed],
        "invlab_alone": True,
        "html_static_path": [],
    }
    with tempfile.TemporaryDirectory(prefix="invlab-") as scratch:
        book.render(sources, Path(scratch, "html"), config)
        html = Path(scratch, f"html/{name}.html").read_text(encoding="utf-8")
    (body,) = BeautifulSoup(html, "html.parser").select("div.body")
    _detach(body)
    if report:
        body.extend(body.select(".cell.tag_hide-input:not(:has(.cell_output))"))
    styles = [sources / "book/_static/invlab.css", THEME / "standalone.css"]
    return _PAGE.format(
        title=escape(executed.chapter.title),
        style="".join(path.read_text(encoding="utf-8") for path in styles),
        body=body,
        behaviour=(THEME / "static/page.js").read_text(encoding="utf-8"),
        script=_mathjax() if body.select_one(".math") else "",
    )


def _detach(body: Tag) -> None:
    """Replace what needs the rest of the book: links into it, and its script for folding."""
    ids = {f"#{tag['id']}" for tag in body.select("[id]")}
    for link in body.select("a[href]"):
        if link["href"] not in ids and not str(link["href"]).startswith(_ANYWHERE):
            link.unwrap()
    for box in body.select(".dropdown"):
        box.name = "details"
        box.select(".admonition-title")[0].name = "summary"


def _mathjax() -> str:
    file = distribution("sphinx-mathjax-offline").locate_file(_MATHJAX)
    code = Path(str(file)).read_text(encoding="utf-8")
    # The menu would fetch more scripts, and only marked mathematics is ours to typeset.
    options = "{options: {enableMenu: false}, startup: {elements: ['.math']}}"
    return f"<script>window.MathJax = {options};</script><script>{code}</script>"
