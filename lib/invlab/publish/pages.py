"""An executed chapter as its page shows it, and as the notebook that the page offers."""

import ast
import os
import re
from contextlib import suppress

import nbformat

from invlab.publish.chapters import code_cells, tags
from invlab.publish.summary import Executed

_FOLDS = {"parameters": ("hide-input", "parameters"), "solution": ("hide-cell", "solution")}
_BRANCH = "colab-notebooks"  # Where .github/workflows/book.yml puts the notebooks.
_INSTALL = """# Installs invlab where it is missing, as on Colab.
import importlib.util

if not importlib.util.find_spec("invlab"):
    %pip install --quiet git+https://github.com/{}"""


def repository() -> tuple[str, str] | None:
    """The GitHub repository and revision that `INVLAB_REPOSITORY` names, if it is set."""
    if not (given := os.environ.get("INVLAB_REPOSITORY")):
        return None
    if not (match := re.fullmatch(r"([\w.-]+/[\w.-]+)(?:@([\w./-]+))?", given)):
        raise ValueError(f"INVLAB_REPOSITORY is OWNER/NAME or OWNER/NAME@REVISION, not {given!r}.")
    return match[1], match[2] or "HEAD"


def footer(name: str, profile: str) -> str:
    colab = ""
    if known := repository():
        address = f"https://colab.research.google.com/github/{known[0]}/blob/{_BRANCH}"
        colab = f" [open it in Colab]({address}/{name}.ipynb),"
    return f"""```{{admonition}} Run this chapter
:class: tip
<a href="../_downloads/chapters/{name}.ipynb" download="{name}.ipynb">Download it as a
notebook</a>,{colab} or run `invlab run {name}` with other
[parameters](../book/parameters.md#{name}). This page was computed under the {profile} profile.
```"""


def download(executed: Executed) -> str:
    """The notebook that a reader takes away."""
    notebook = executed.notebook()
    if known := repository():
        cell = nbformat.v4.new_code_cell(_INSTALL.format("@".join(known)), id="install")
        notebook.cells.insert(1, cell)
    return nbformat.v4.writes(notebook)


def page(executed: Executed, exhibits: list[str], ending: str) -> str:
    """The notebook that MyST renders, with `exhibits` for what `invlab.report` displayed."""
    notebook, htmls = executed.notebook(), iter(exhibits)
    notebook.metadata["language_info"] = {"name": "python", "pygments_lexer": "ipython3"}
    for cell in code_cells(notebook):
        cell.outputs = [o for o in cell.outputs if "invlab-preview" not in o.get("metadata", {})]
        for output in cell.outputs:
            if "invlab" in output.get("metadata", {}):
                output.update(data={"text/html": next(htmls)}, metadata={})
        for tag, (fold, noun) in _FOLDS.items():
            if tag in tags(cell):
                cell.metadata.tags = [fold, tag]
                prompts = {"code_prompt_show": f"Show {noun}", "code_prompt_hide": f"Hide {noun}"}
                cell.metadata["mystnb"] = prompts
        if "solution" in tags(cell):
            if code := _without_prose(cell.source):
                cell.source = code
            else:  # Not emptied, because MyST skips an empty cell.
                cell.metadata.tags.append("remove-input")
    notebook.cells.append(nbformat.v4.new_markdown_cell(ending))
    return nbformat.v4.writes(notebook)


def _without_prose(code: str) -> str:
    """A solution's code, less the calls of `report.say` that only word its answer."""
    lines = code.split("\n")
    with suppress(SyntaxError):  # A magic.
        for statement in reversed(ast.parse(code).body):
            if ast.unparse(statement).startswith("report.say("):
                del lines[statement.lineno - 1 : statement.end_lineno]
    return "\n".join(lines).strip()
