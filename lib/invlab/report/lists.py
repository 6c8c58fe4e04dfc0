"""List parameters, which a command line gives as one value."""

import re
from collections.abc import Callable
from typing import Any

import yaml

_ITEM = re.compile(r"""\s*(?:("(?:[^"\\]|\\.)*"|'(?:[^']|'')*')|([^,]*?))\s*(?:,|\Z)""")


def as_list(value: Any, kind: Callable[[Any], Any] = str) -> list[Any]:
    """A chapter's list parameter, with items of the type `kind`.

    `papermill -p` passes one number or text, such as `0.5`, `"0.2,0.5"` or `"[0.2, 0.5]"`.
    An item in quotes may contain commas.

    Args:
        value: The parameter as it was given.
        kind: Converts each item.

    Returns:
        The items.
    """
    if isinstance(value, str):
        text = value.strip()
        items = _ITEM.findall(text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text)
        value = [yaml.safe_load(quoted) if quoted else bare for quoted, bare in items]
        value = [item for item in value if item]
    return [kind(item) for item in (value if isinstance(value, list | tuple) else [value])]
