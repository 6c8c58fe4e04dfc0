"""Prose, tables and figures that look the same in the book, in a report and in JupyterLab.

Only `say` reads markup. Everything else is plain text, so users' names and values are safe in it.
"""

import io
import re
from html import escape
from typing import TYPE_CHECKING, Any

from IPython.display import Markdown, display

from invlab.files import write_csv

if TYPE_CHECKING:  # The book's tooling imports this module, and should not wait for these.
    from matplotlib.figure import Figure
    from pandas import DataFrame

# These classes keep MathJax away from dollar signs.
_PLAIN = "tex2jax_ignore mathjax_ignore"


def show(html: str, text: str = "", png: str = "", **record: Any) -> None:
    """Display `html`, or `png` or `text` where an exporter has no HTML.

    The build reads `record` back from the output's metadata: see `invlab.publish.exhibits`.
    """
    page = f'<div class="invlab {_PLAIN}">{html}</div>'
    forms = {"text/html": page, "image/png": png, "text/plain": text}
    data = {kind: content for kind, content in forms.items() if content}
    display(data, raw=True, metadata={"invlab": record})


def say(markdown: str) -> None:
    """Show a paragraph with computed numbers in it. Not for users' text: see `note`.

    Args:
        markdown: The paragraph, with mathematics between dollar signs.
    """
    display(Markdown(markdown))


def note(text: str) -> None:
    """Show a paragraph of plain text.

    Args:
        text: The paragraph. Nothing in it is read as markup.
    """
    show(f"<p>{escape(text)}</p>", text)


def table(
    frame: "DataFrame", caption: str, *, budget: str = "", digits: int = 3, headline: bool = False
) -> None:
    """Show a table. Its page also offers it as a CSV file.

    Args:
        frame: The cells. An index other than the row numbers is shown too.
        caption: What the table holds.
        budget: The seeds, trials or steps that computed it.
        digits: Decimals shown. The file has six significant digits.
        headline: Whether a recorded run keeps it, for the full-protocol page.
    """
    style: dict[str, Any] = {"index": _labelled(frame), "index_names": False, "na_rep": "–"}
    style["float_format"] = lambda value: f"{value:.{digits}f}"
    body = f'<div class="invlab-table">{frame.to_html(border=0, **style)}</div>'
    html = f"<figure>{caption_html(caption, budget)}{body}</figure>"
    show(html, f"{caption}\n{frame.to_string(**style)}", headline=headline, csv=as_csv(frame))


def figure(
    fig: "Figure", caption: str, *, alt: str, budget: str = "", headline: bool = False
) -> None:
    """Show a figure and close it. A notebook holds it as a PNG image, and a page as an SVG file.

    Args:
        fig: The figure. At 6.5 inches or less it fits a phone.
        caption: The finding.
        alt: What is drawn, for a reader who cannot see it.
        budget: The seeds, trials or steps that computed it.
        headline: Whether a recorded run keeps it, for the full-protocol page.
    """
    from invlab.report.images import draw

    png, svg, sizes = draw(fig)
    metadata = {"image/png": {"width": sizes["width"], "alt": alt}, "invlab-preview": True}
    display({"image/png": png, "text/plain": alt}, raw=True, metadata=metadata)
    html = f"<figure>{caption_html(caption, budget)}</figure>"
    show(html, caption, headline=headline, svg=svg, image=sizes | {"alt": alt})


def download(frame: "DataFrame", name: str, description: str) -> None:
    """Offer a table that is too long to show, such as a sweep's rows, as a CSV file.

    The chapter's page links to the file, and a recorded run keeps it.

    Args:
        frame: The rows. Numbers keep six significant digits.
        name: The file's name without `.csv`, in letters, digits, hyphens and underscores.
        description: What it holds.
    """
    if not re.fullmatch(r"[\w-]{1,80}", name, re.ASCII):
        raise ValueError(f"Name a download in letters, digits, - and _, not {name!r}.")
    text = f"{description.removesuffix('.')} ({len(frame):,} row{'s' * (len(frame) != 1)})."
    show(f"<figure>{caption_html(text)}</figure>", text, csv=as_csv(frame), name=name)


def as_csv(frame: "DataFrame") -> str:
    flat = frame.copy()
    if flat.columns.nlevels > 1:
        flat.columns = [" / ".join(filter(None, map(str, names))) for names in flat.columns]
    if _labelled(flat):
        names = ["" if name is None else name for name in flat.index.names]
        flat = flat.rename_axis(index=names).reset_index(allow_duplicates=True)
    write_csv(flat, text := io.StringIO(), float_format="%.6g")
    return text.getvalue()


def caption_html(caption: str, budget: str = "") -> str:
    spent = f' <span class="invlab-budget">Budget: {escape(budget)}.</span>' if budget else ""
    return f"<figcaption>{escape(caption)}{spent}</figcaption>"


def _labelled(frame: "DataFrame") -> bool:
    from pandas import RangeIndex

    return not isinstance(frame.index, RangeIndex)
