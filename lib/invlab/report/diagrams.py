"""Causal diagrams, drawn with matplotlib."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from invlab.report.style import PALETTE


def causal(
    nodes: Mapping[str, tuple[float, float]],
    arrows: Iterable[tuple[str, ...]],
    *,
    changing: Iterable[tuple[str, ...]] = (),
    hidden: Collection[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw a causal diagram, and return its axes.

    Args:
        nodes: The text of each node, and its position. Put neighbours about 1 apart.
        arrows: The mechanisms that are the same in every environment, drawn in black. Each is
            `(cause, effect)` or `(cause, effect, label)`.
        changing: The arrows whose mechanism changes with the environment, dashed and orange.
        hidden: The nodes that the learner does not observe, drawn grey.
        ax: Where to draw. The default is a new figure, of a size that suits the positions.

    Returns:
        The axes.
    """
    places = np.array(list(nodes.values()), dtype=float)
    low, high = places.min(0) - 0.35, places.max(0) + 0.35
    if ax is None:
        width, height = high - low
        ax = plt.subplots(figsize=(min(1.7 * width, 6.5), height))[1]
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.set_axis_off()

    boxes = {}
    for name, (x, y) in nodes.items():
        fill, edge = ("#dddddd", ":") if name in hidden else ("white", "-")
        box = {"boxstyle": "round,pad=0.55,rounding_size=0.8", "fc": fill, "ls": edge}
        text = ax.text(x, y, name, ha="center", va="center", size=12, bbox=box)
        boxes[name] = text.get_bbox_patch()

    for group, ink, dash in ((arrows, "black", "-"), (changing, PALETTE[1], (0, (3, 1.5)))):
        for cause, effect, *label in group:
            start, end = nodes[cause], nodes[effect]
            # Drawn after the nodes, whose boxes have no size until then.
            ends = {"patchA": boxes[cause], "patchB": boxes[effect], "zorder": 4}
            look: dict[str, Any] = {"mutation_scale": 14, "color": ink, **ends}
            ax.add_patch(FancyArrowPatch(start, end, arrowstyle="-|>", lw=0, **look))
            ax.add_patch(FancyArrowPatch(start, end, arrowstyle="-", ls=dash, shrinkB=6, **look))
            if label:
                # Above the arrow, or beside it if it is steep.
                steep = abs(end[1] - start[1]) > abs(end[0] - start[0])
                ax.annotate(
                    label[0],
                    ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2),
                    (6, 0) if steep else (0, 6),
                    textcoords="offset points",
                    ha="left" if steep else "center",
                    va="center" if steep else "bottom",
                    color=ink,
                )
    return ax
