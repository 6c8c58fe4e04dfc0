"""The text that `theme/search.js` searches.

Sphinx's own index has only words, without numbers or context. This one has every paragraph, so it
finds phrases. It is a script, because a page opened from file:// may fetch nothing else.
"""

import json
import re
from html import unescape
from pathlib import Path
from typing import Any

from docutils.utils.math import tex2unichar
from sphinx.application import Sphinx

_BLOCK = re.compile(r"(?s)<script\b.*?</script>|<(p|li|dt|dd|tr|pre|h[1-6]|figcaption)(?=[ >])")
_UNSEEN = re.compile(
    r'(?s)<(script|style)\b.*?</\1>|<a class="(headerlink|invlab-file)".*?</a>'
    r'|<summary aria-label="Toggle.*?</summary>|<span class="viewcode-link">.*?</a>'
)
_MATH = re.compile(r'(?s)class="[^"]*\bmath [^>]*>(?:<span class="eqno">.*?</span>)?([^<]*)')
_SIGNS = {name: name for name in ("exp", "log", "min", "max", "Pr")} | {"setminus": "∖"}
for _kind in ("alpha", "bin", "close", "fence", "op", "open", "ord", "rel"):
    _SIGNS |= getattr(tex2unichar, f"math{_kind}")


def setup(app: Sphinx) -> None:
    index: dict[str, list[list[Any]]] = {}

    def start(_: Sphinx) -> None:
        app.builder.search = False  # type: ignore[attr-defined]
        app.config.html_additional_pages = {"search": "search.html"}

    def read(_: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
        if tree is not None:
            context["body"], index[app.builder.get_target_uri(page)] = numbered(context["body"])

    def write(_: Sphinx, error: Exception | None) -> None:
        text = json.dumps(index, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        Path(app.outdir, "searchindex.js").write_text(f"showResults({text});", encoding="utf-8")

    app.connect("builder-inited", start)
    app.connect("html-page-context", read, priority=600)
    app.connect("build-finished", write)


def numbered(html: str) -> tuple[str, list[list[Any]]]:
    """`html` with a number on each block, and each block's number, tag and text."""
    tags: list[str] = []

    def number(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        tags.append(match[1])
        return f'{match[0]} data-at="{len(tags) - 1}"'

    html = _BLOCK.sub(number, html)
    parts = re.split(r'<\w+ data-at="(\d+)"[^>]*>', _UNSEEN.sub("", html))
    texts = zip(map(int, parts[1::2]), map(_text, parts[2::2]), strict=True)
    return html, [[at, tags[at], text] for at, text in texts if text]


def _text(html: str) -> str:
    html = _MATH.sub(lambda math: f">{_spoken(math[1])}", html)
    html = re.sub(r"</t[dh]>|<br>", " ", html).replace("<sub>", "_").replace("<sup>", "^")
    return " ".join(unescape(re.sub("<[^>]*>", "", html)).split())


def _spoken(tex: str) -> str:
    r"""TeX as nearly plain text: `\tau^2 n_\text{env}` is `τ^2 n_env`."""
    tex = re.sub(r"\\(?:begin|end)\{\w+\*?\}|&amp;|\\[^a-zA-Z]", " ", tex.strip()[2:-2])
    tex = re.sub(r"\\[td]?frac\{([^{}]*)\}\{([^{}]*)\}", r"(\1)/(\2)", tex)
    return re.sub(r"\\([a-zA-Z]+)|[{}]", lambda command: _SIGNS.get(command[1], ""), tex)
