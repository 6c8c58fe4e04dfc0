"""Prose, tables and figures that look the same in the book, in a report and in JupyterLab.

Only `say` reads markup. Everything else is plain text, so users' names and values are safe in it.
"""

import base64
import io
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure

# These classes keep MathJax away from dollar signs.
_PLAIN = "tex2jax_ignore mathjax_ignore"


def show(html: str, **record: Any) -> None:
    """Display `html`. The build reads `record` back from the output's metadata."""
    page = f'<div class="invlab {_PLAIN}">{html}</div>'
    display({"text/html": page}, raw=True, metadata={"invlab": record})


def say(markdown: str) -> None:
    """A paragraph of Markdown with computed numbers in it. Not for users' text: see `note`."""
    display(Markdown(markdown))


def note(text: str) -> None:
    """A paragraph of plain text."""
    show(f"<p>{escape(text)}</p>")


def table(
    frame: pd.DataFrame, caption: str, *, budget: str = "", digits: int = 3, headline: bool = False
) -> None:
    """Show a table. `budget` says what computed it; a headline joins the full-protocol page."""
    cells = frame.to_html(
        index=not isinstance(frame.index, pd.RangeIndex),
        index_names=False,
        float_format=lambda value: f"{value:.{digits}f}",
        na_rep="–",
        border=0,
    )
    body = f'<div class="invlab-table">{cells}</div>'
    show(f"<figure>{_caption(caption, budget)}{body}</figure>", headline=headline)


def figure(
    fig: Figure, caption: str, *, alt: str, budget: str = "", headline: bool = False
) -> None:
    """Show a figure. The caption states the finding, and `alt` describes what is drawn."""
    png = io.BytesIO()
    fig.savefig(png, format="png", dpi=130, facecolor="white")
    plt.close(fig)
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    image = f'<img src="{source}" alt="{escape(alt)}" style="max-width:100%">'
    show(f"<figure>{image}{_caption(caption, budget)}</figure>", headline=headline)


def download(frame: pd.DataFrame, name: str, description: str) -> None:
    """Offer a table that is too long to show, such as a sweep's rows, as the file `name`.csv."""
    text = frame.to_csv(index=not isinstance(frame.index, pd.RangeIndex), float_format="%.6g")
    source = f"data:text/csv;base64,{base64.b64encode(text.encode()).decode()}"
    link = f'<a download="{escape(name)}.csv" href="{source}">{escape(name)}.csv</a>'
    show(f"<p>{link}: {escape(description)}</p>")


def _caption(caption: str, budget: str) -> str:
    spent = f' <span class="invlab-budget">Budget: {escape(budget)}.</span>' if budget else ""
    return f"<figcaption>{escape(caption)}{spent}</figcaption>"
