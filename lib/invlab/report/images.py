"""A matplotlib figure as a PNG image for notebooks and as an SVG file for pages."""

import base64
import io
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import Collection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

_INCH = 96  # In a browser's pixels. Bitmaps get twice as many, for dense screens.
_MOST_MARKS = 1500  # Each takes over 100 bytes of SVG, so more are drawn as a bitmap.
_LEAST_TEXT = 8.3  # Pixels. A figure shrinks until its smallest text is this high, then scrolls.


def draw(fig: Figure) -> tuple[str, str, dict[str, Any]]:
    """Close `fig`. Return its PNG in base64, its SVG, and the sizes at which to show it."""
    marks = {artist: _marks(artist) for artist in fig.findobj(lambda a: _marks(a) > 50)}
    if sum(marks.values()) > _MOST_MARKS:
        for artist in marks:
            artist.set_rasterized(True)
    png, svg = io.BytesIO(), io.StringIO()
    style: dict[str, Any] = {"dpi": 2 * _INCH, "facecolor": "white"}
    # Without a date or random ids, the same figure gives the same file.
    with plt.rc_context({"svg.hashsalt": "invlab", "svg.fonttype": "path"}):
        fig.savefig(svg, format="svg", metadata={"Date": None}, **style)
    with plt.rc_context({"figure.constrained_layout.use": False}):
        fig.set_layout_engine(None)  # The layout is done, and takes most of the time.
        fig.savefig(png, format="png", pil_kwargs={"compress_level": 3}, **style)
    plt.close(fig)
    width, height = (round(inches * _INCH) for inches in fig.get_size_inches())
    points = [float(t.get_fontsize()) for t in fig.findobj(Text) if t.get_text()]
    shrunk = min(1, _LEAST_TEXT / (min(points, default=72) * _INCH / 72))
    sizes = {"width": width, "height": height, "least": round(width * shrunk)}
    return base64.b64encode(png.getvalue()).decode(), svg.getvalue(), sizes


def _marks(artist: Artist) -> int:
    if isinstance(artist, QuadMesh):
        return np.size(artist.get_coordinates()) // 2
    if isinstance(artist, Collection):
        return max(len(artist.get_offsets()), len(artist.get_paths()))  # type: ignore[arg-type]
    if isinstance(artist, Line2D) and str(artist.get_marker()).lower() not in ("none", "", " "):
        return len(artist.get_xydata())  # type: ignore[arg-type]
    return 0
