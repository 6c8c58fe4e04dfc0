"""Tables and figures as a page shows them: with their vector images, and links to their files.

`invlab.report` leaves the files' text in each output's record, as `svg` and `csv`.
"""

import base64
from collections import Counter
from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from invlab.publish.kernel import BuildError

_TYPES = {"svg": "image/svg+xml", "csv": "text/csv"}
Keep = Callable[[str, str], str]  # Stores a file's text under its name, and returns its address.


def linked(chapter: str, records: Iterable[tuple[dict[str, Any], str]], keep: Keep) -> list[str]:
    """The HTML of each record. Files with no name of their own are `figure-N` or `table-N`."""
    numbers: Counter[str] = Counter()
    taken, pages = set(), []
    for record, html in records:
        if formats := [extension for extension in _TYPES if extension in record]:
            if not (stem := record.get("name")):
                numbers[kind := "figure" if "svg" in record else "table"] += 1
                stem = f"{kind}-{numbers[kind]}"
            if stem.lower() in taken:
                raise BuildError(f"Chapter {chapter} has two downloads named {stem}.")
            taken.add(stem.lower())
            addresses = {end: keep(f"{stem}.{end}", record[end]) for end in formats}
            links = " ".join(
                _link(address, f"{chapter}-{stem}.{end}", "name" in record)
                for end, address in addresses.items()
            )
            html = html.replace("</figcaption>", f" {links}</figcaption>", 1)
            if image := record.get("image"):
                html = html.replace("<figure>", f"<figure>{_image(addresses['svg'], **image)}", 1)
        pages.append(html)
    return pages


def embedded(name: str, text: str) -> str:
    """An address that holds the file itself."""
    return f"data:{_TYPES[name[-3:]]};base64,{base64.b64encode(text.encode()).decode()}"


def _link(address: str, name: str, named: bool) -> str:
    text = name[-3:].upper()
    name += ".gz" * address.endswith(".gz")
    return (
        f'<a class="invlab-file" href="{address}" download="{escape(name)}" '
        f'title="Download {escape(name)}">{escape(name) if named else text}</a>'
    )


def _image(address: str, alt: str, width: int, height: int, least: int) -> str:
    return (
        f'<div class="invlab-figure"><img src="{address}" alt="{escape(alt)}" width="{width}" '
        f'height="{height}" style="min-width:{least}px"></div>'
    )
