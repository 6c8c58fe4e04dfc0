"""The book's sources, and its chapters as notebooks."""

import ast
import copy
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
import yaml
from nbformat import NotebookNode
from sphinx_external_toc.parsing import MalformedError, parse_toc_yaml

from invlab.publish import parameters

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the sources inside the package; a checkout has them at its root.
SOURCES = PACKAGE / "_book" if (PACKAGE / "_book").is_dir() else PACKAGE.parents[1]
# The packages that only compute: importing one reads nothing of a user's, and has no effects.
COMPUTING = re.compile(
    "invlab|torch|numpy|scipy|sklearn|pandas|matplotlib|seaborn|bokeh|IPython|math|fractions|copy"
    "|statistics|itertools|functools|operator|collections|dataclasses|typing|textwrap|re|warnings"
    "|html|inspect|logging|tempfile"
)
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


@dataclass(frozen=True)
class Chapter:
    """A chapter's source, with the values that its parameters take in this run."""

    name: str
    source: NotebookNode
    parameters: tuple[parameters.Parameter, ...]
    values: dict[str, Any]

    @property
    def title(self) -> str:
        return self.source.cells[0].source.splitlines()[0].removeprefix("# ")

    @property
    def paths(self) -> list[str]:
        """The files and folders that the parameters name."""
        texts = [value for value in self.values.values() if isinstance(value, str)]
        return [text for text in texts if os.path.isabs(text) and os.path.exists(text)]

    def notebook(self, values: dict[str, Any] | None = None) -> NotebookNode:
        """A fresh notebook, whose `parameters` cell holds `values` or this run's."""
        notebook = copy.deepcopy(self.source)
        for cell in notebook.cells:
            if "parameters" in tags(cell):
                cell.source = parameters.source(self.parameters, values or self.values)
        return notebook


def tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def imports(nodes: Iterable[ast.AST]) -> set[str]:
    """What these nodes import, in full: `a.b` for `from a import b`."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
            names |= {start + alias.name for alias in node.names}
    return names


def shared_imports(chapters: Iterable[Chapter]) -> list[str]:
    """The computing modules that more than one of the chapters needs."""
    counts: Counter[str] = Counter()
    for chapter in chapters:
        names = set()
        for cell in code_cells(chapter.source):
            with suppress(SyntaxError):  # A magic.
                names |= imports(ast.parse(cell.source).body)
            if "torch.optim" in cell.source:
                names.add("torch._dynamo")  # The first optimiser imports it, which takes a second.
        counts.update(names | {name.rpartition(".")[0] for name in names})
    return sorted(n for n in counts if counts[n] > 1 and COMPUTING.fullmatch(n.partition(".")[0]))


def chapter_names(sources: Path) -> list[str]:
    """The chapters in the order of the table of contents."""
    try:
        files = map(Path, parse_toc_yaml(sources / "_toc.yml"))
    except (MalformedError, yaml.YAMLError) as error:
        raise ValueError(f"Cannot read _toc.yml: {error}") from None
    return [file.name.removesuffix(".py") for file in files if file.parent.name == "notebooks"]


def load(sources: Path, name: str, profile: str, given: dict[str, Any]) -> Chapter:
    """Read a chapter, and check the parameter values `given` for it."""
    if name not in (names := chapter_names(sources)):
        raise ValueError(f"No chapter {name!r}. Choose from: {', '.join(names)}.")
    source = jupytext.read(sources / "notebooks" / f"{name}.py", fmt="py:percent")
    source.metadata = NotebookNode(kernelspec=NotebookNode(_KERNEL))
    for number, cell in enumerate(source.cells, 1):
        cell.id = f"cell-{number}"
    cells = [cell for cell in source.cells if "parameters" in tags(cell)]
    try:
        if len(cells) != 1 or not source.cells[0].source.startswith("# "):
            raise ValueError("A chapter starts with `# Title` and has one `parameters` cell.")
        declared = parameters.parse(cells[0].source)
        return Chapter(name, source, declared, parameters.resolve(declared, profile, given))
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def load_all(sources: Path, profile: str, given: dict[str, Any]) -> list[Chapter]:
    """Every chapter. The parameters `given` are named `CHAPTER.NAME`."""
    values: dict[str, dict[str, Any]] = {name: {} for name in chapter_names(sources)}
    for qualified, value in given.items():
        chapter, dot, name = qualified.rpartition(".")
        if not dot:
            raise ValueError(f"Name the parameter as CHAPTER.NAME, not {qualified!r}.")
        values.setdefault(chapter, {})[name] = value
    return [load(sources, name, profile, own) for name, own in values.items()]
