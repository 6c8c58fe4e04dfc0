"""The API page, and the links to it from the library's names in prose and in code."""

import ast
import inspect
import re
from collections import defaultdict
from contextlib import suppress
from pydoc import locate
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

_NAME = r'<span class="(?:n|nn)">[\w.]+</span>'
# In highlighted code: `a` or `a.b.c`, but not an attribute of something else, nor `a=`.
_IN_CODE = re.compile(
    rf'(?<!>\.</span>){_NAME}(?:<span class="o">\.</span>{_NAME})*(?!<span class="o">=<)'
)
_IN_PROSE = re.compile(
    r'<a\b.*?</a>|<code class="docutils literal notranslate">(.*?)</code>', re.DOTALL
)
_TAG = re.compile("<[^>]*>")


def setup(app: Sphinx) -> None:
    for name in ("autodoc", "napoleon", "viewcode"):
        app.setup_extension(f"sphinx.ext.{name}")
    app.connect("autodoc-process-docstring", _inherited, priority=300)
    app.connect("autodoc-process-docstring", _plain_text, priority=400)  # Before Napoleon.
    app.connect("autodoc-skip-member", _foreign, priority=400)
    app.connect("html-page-context", _link_names)


def _foreign(app: Sphinx, kind: str, name: str, member: Any, *_: Any) -> bool | None:
    """Skip what a class has from other libraries, its fields, and overrides that add no words."""
    code = getattr(member, "fget", getattr(member, "func", member))
    ours = str(getattr(code, "__module__", "")).startswith("invlab")
    silent = kind == "class" and (isinstance(code, float) or not code.__doc__)
    setting = name in ("name", "label", "steps") and isinstance(member, str | int)
    return None if (ours and not silent) or setting else True


def _inherited(app: Sphinx, kind: str, name: str, member: Any, _: Any, lines: list[str]) -> None:
    """Describe the arguments and the result here too, where it is a base class that does."""
    owner, _, key = name.rpartition(".")
    if kind == "class" and member.__module__.startswith("invlab"):
        docstrings = [base.__doc__ for base in member.__mro__]
    elif kind == "method":
        bases = inspect.getmro(locate(owner))  # type: ignore[arg-type]
        docstrings = [getattr(base, key).__doc__ for base in bases if key in vars(base)]
    else:
        return
    own, inherited = arguments(member.__doc__), dict[str, str]()
    for docstring in reversed(docstrings):
        inherited |= arguments(docstring)
    names = inspect.signature(member).parameters if inherited else ()
    if rest := [f"    {n}: {inherited[n]}" for n in names if n in inherited and n not in own]:
        lines += ["", "Args:", *rest, ""]
    results = list(filter(None, (_section(docstring, "Returns") for docstring in docstrings)))
    if results and "Returns:" not in lines:
        lines += ["", "Returns:", *results[0].split("\n"), ""]


def _section(docstring: str | None, title: str) -> str:
    return inspect.cleandoc(docstring or "").partition(f"{title}:\n")[2].partition("\n\n")[0]


def arguments(docstring: str | None) -> dict[str, str]:
    """The entries of a docstring's section `Args`, by name."""
    section = _section(docstring, "Args")
    entries = re.findall(r"^ {4}\**(\w+): (.+(?:\n {8}.+)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def _plain_text(*event: Any) -> None:
    """Docstrings are text with `code`, sections and indented blocks. Escape RST's other signs."""
    lines, parts = event[-1], []
    for text in "\n".join(lines).split("\n\n"):
        if not text.startswith((" ", ">>>")):
            kept = r"`+[^`]*`+|^\S+ : |^ {4}\S+(?=:)"  # Code, and the name of an argument.
            text = re.sub(rf"({kept})|[*|]|_\b", _escaped, text, flags=re.MULTILINE)
        parts.append("::\n\n" * text.startswith(" ") + text)
    lines[:] = "\n\n".join(parts).split("\n")


def _escaped(match: re.Match[str]) -> str:
    return match[1] or f"\\{match[0]}"


def _link_names(app: Sphinx, page: str, _: str, context: dict[str, Any], tree: Any) -> None:
    if tree is None:
        return
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    for name, _title, kind, document, anchor, rank in app.env.get_domain("py").get_objects():
        if rank >= 0:  # Not an alias.
            short = name.split(".")[-2 if kind in ("method", "property", "attribute") else -1 :]
            address = f"{app.builder.get_relative_uri(page, document)}#{anchor}"
            entries[".".join(short)][name] = address
    imported = _imports(tree)

    def link(html: str, name: str) -> str:
        """Of the entries that end like `name`, take the one that shares most of it."""
        words = name.split(".")
        found = entries.get(".".join(words[-2:])) or entries.get(words[-1])
        if not found:
            return html
        best = min(found, key=lambda full: (-len({*full.split(".")} & {*words}), len(full)))
        return f'<a class="invlab-name" href="{found[best]}">{html}</a>'

    def in_code(match: re.Match[str]) -> str:
        first, dot, rest = _TAG.sub("", match[0]).partition(".")
        return link(match[0], imported[first] + dot + rest) if first in imported else match[0]

    def in_prose(match: re.Match[str]) -> str:
        first, dot, rest = _TAG.sub("", match[1] or "").partition("(")[0].partition(".")
        ours = first in entries or first in imported or first in ("invlab", "IF")
        # A plain word, such as `table`, is more often a parameter than the function of that name.
        word = not dot and first.isalpha() and first.islower() and "(" not in match[0]
        if not ours or (word and first not in imported and first != "sweep"):
            return match[0]
        return link(match[0], imported.get(first, first) + dot + rest)

    context["body"] = _IN_PROSE.sub(in_prose, _IN_CODE.sub(in_code, context["body"]))


def _imports(tree: nodes.document) -> dict[str, str]:
    """The full names of what a page's code imports from the library, by their local names."""
    names: dict[str, str] = {}
    for code in (block.astext() for block in tree.findall(nodes.literal_block)):
        with suppress(SyntaxError):  # Not Python.
            for node in ast.walk(ast.parse(code)) if "import " in code else ():
                if isinstance(node, ast.ImportFrom):
                    names |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
                elif isinstance(node, ast.Import):
                    names |= {a.asname or a.name: a.name for a in node.names}
    return {local: full for local, full in names.items() if full.split(".")[0] == "invlab"}
