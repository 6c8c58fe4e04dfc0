"""Curves with two sliders. Every value is computed here, so the page needs no server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from bokeh.document import Document
from bokeh.embed import components
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, CustomJS, Range1d
from bokeh.models.annotations import Legend, Span
from bokeh.models.widgets import Div, Slider
from bokeh.plotting import figure
from bokeh.resources import Resources

from invlab.report.display import as_csv, caption_html, show
from invlab.report.images import draw
from invlab.report.style import PALETTE

_DASHES = ("solid", "dashed", "dotted", "dashdot")
_UPDATE = """
const index = (slider) => Math.round((slider.value - slider.start) / slider.step);
source.data = frames[index(family)];
cursor.location = across.value;
readout.text = texts[index(family)][index(across)];
"""
# Bokeh leaves a handle without a name for screen readers.
_NAME_HANDLES = """
for (const slider of sliders) {
  const handle = Bokeh.index.find_one(slider).shadow_el.querySelector("[role=slider]");
  handle.setAttribute("aria-label", slider.title);
}
"""


@dataclass(frozen=True)
class Axis:
    """The values of one slider.

    Args:
        title: What the slider sets.
        start: The first value.
        stop: The last value.
        step: The distance between values.
        initial: The value at which it first stands.
    """

    title: str
    start: float
    stop: float
    step: float
    initial: float

    @property
    def values(self) -> list[float]:
        """Every value, from `start` to `stop`."""
        count = round((self.stop - self.start) / self.step) + 1
        # Rounded, so that the slider's 0.6 is 0.6 and not 0.6000000000000001.
        return [round(self.start + i * self.step, 10) for i in range(count)]


def explore(
    curves: Callable[..., Mapping[str, float]],
    *,
    across: Axis,
    family: Axis,
    y_label: str,
    y_range: tuple[float, float],
    caption: str,
    alt: str,
    remark: Callable[..., str] = lambda x, member: "",
) -> None:
    """Show curves that a reader changes with two sliders.

    Args:
        curves: `curves(x, member)` gives the value of each curve, by its name.
        across: The horizontal axis, `x`. Its slider moves a cursor, whose values are printed.
        family: The slider that chooses `member`.
        y_label: The title of the vertical axis.
        y_range: Its lowest and highest value.
        caption: The finding.
        alt: What is drawn, for a reader who cannot see it.
        remark: `remark(x, member)` is printed after the cursor's values.
    """
    frames, texts = [], []
    for member in family.values:
        points = {x: curves(x, member) for x in across.values}
        names = list(points[across.values[0]])
        columns = {name: [float(point[name]) for point in points.values()] for name in names}
        frames.append({across.title: across.values, **columns})
        texts.append([_describe(point) + remark(x, member) for x, point in points.items()])
    first = family.values.index(family.initial)
    source = ColumnDataSource(frames[first])
    plot = figure(height=340, sizing_mode="stretch_width", tools="", toolbar_location=None)
    plot.y_range = Range1d(start=y_range[0], end=y_range[1])
    plot.xaxis.axis_label, plot.yaxis.axis_label = across.title, y_label
    plot.axis.axis_label_text_font_style = "normal"
    plot.add_layout(Legend(ncols=2, border_line_color=None, spacing=10), "above")
    for name, color, dash in zip(names, PALETTE, _DASHES * 2, strict=False):
        style: dict[str, Any] = {"color": color, "line_dash": dash, "line_width": 2.5}
        plot.line(across.title, name, source=source, legend_label=name, **style)
    cursor = Span(location=across.initial, dimension="height", line_color="#777777")
    plot.add_layout(cursor)
    text = texts[first][across.values.index(across.initial)]
    readout = Div(text=text, render_as_text=True, sizing_mode="stretch_width", min_height=40)
    sliders = {"across": _slider(across), "family": _slider(family)}
    parts = {"source": source, "frames": frames, "texts": texts, "cursor": cursor}
    update = CustomJS(args={**parts, **sliders, "readout": readout}, code=_UPDATE)
    for slider in sliders.values():
        slider.js_on_change("value", update)
    layout, document = (
        column(plot, *sliders.values(), readout, sizing_mode="stretch_width"),
        Document(),
    )
    document.add_root(layout)
    name_handles = CustomJS(args={"sliders": list(sliders.values())}, code=_NAME_HANDLES)
    document.js_on_event("document_ready", name_handles)
    script, div = components(layout)
    library = Resources(mode="inline", components=["bokeh", "bokeh-widgets"]).render_js()
    # A white card, like the book's other figures, reads the same in dark mode.
    card = "background:#fff;color:#222;padding:0.5rem;text-align:left;width:100%"
    # For exporters and for download: the curves as they first stand, and every value.
    tables = [pd.DataFrame(frame).set_index(across.title) for frame in frames]
    still = {"ylabel": y_label, "ylim": y_range, "title": f"{family.title}: {family.initial:g}"}
    fig, ax = plt.subplots()
    tables[first].plot(ax=ax, **still)
    png, svg, _ = draw(fig)
    show(
        f'<figure><div class="invlab-sliders" role="group" aria-label="{escape(alt)}" '
        f'style="{card};box-sizing:border-box">{div}</div>'
        f"{caption_html(caption)}</figure>{library}{script}",
        png=png,
        svg=svg,
        csv=as_csv(pd.concat(tables, keys=family.values, names=[family.title])),
    )


def _slider(axis: Axis) -> Slider:
    return Slider(
        title=axis.title,
        start=axis.start,
        end=axis.stop,
        step=axis.step,
        value=axis.initial,
        sizing_mode="stretch_width",
        margin=(5, 15),
    )


def _describe(point: Mapping[str, float]) -> str:
    return "; ".join(f"{name}: {float(value):.4g}" for name, value in point.items()) + ". "
