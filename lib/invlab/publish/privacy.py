"""Keeping this computer's paths out of the files that people share."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from typing import Any

from invlab.folders import cache_folder, data_folder

_SPELLINGS: list[Callable[[str], str]] = [
    str,
    escape,
    lambda text: escape(text, quote=False),  # In a table's cell.
    lambda text: text.replace('"', '""'),  # In a CSV file.
    lambda text: repr(text)[1:-1],
]


def without_paths(content: Any, inputs: Iterable[str], folders: Iterable[Path]) -> Any:
    """`content`, with each of `inputs` called by its name, and local folders left out of paths."""
    named = [Path(path) for path in inputs]
    usual = [Path.home(), Path.cwd(), Path(tempfile.gettempdir()), data_folder(), cache_folder()]
    usual += [Path(entry) for entry in (sys.prefix, *sys.path) if os.path.isabs(entry)]
    short = dict.fromkeys([*usual, *folders, *(path.parent for path in named)], "…")
    short |= {path: path.name for path in named}
    spellings = {
        spell(str(form)): spell(name)
        for path, name in short.items()
        for form in (path, path.resolve())
        for spell in _SPELLINGS
        if form.name
    }
    longest_first = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    # Not inside a word, a longer path, a closing tag or base64.
    pattern = re.compile(rf"(?:(?<![\w+/<.])|(?<=://))(?:{longest_first})(?![\w-])")

    def clean(item: Any) -> Any:
        if isinstance(item, dict):
            return type(item)({key: clean(value) for key, value in item.items()})
        if isinstance(item, list):
            return [clean(value) for value in item]
        return pattern.sub(lambda m: spellings[m[0]], item) if isinstance(item, str) else item

    return clean(content)
