"""The plots that most chapters need, drawn by seaborn from a table with one row for each run."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from invlab.report.style import color, label


def by_method(runs: pd.DataFrame) -> dict[str, Any]:
    """Give each method its name and colour, in any seaborn plot.

    Args:
        runs: A row for each run, with the name of its `method`.

    Returns:
        The plot's arguments `data`, `hue` and `palette`.
    """
    palette = {label(name): color(name) for name in runs["method"].unique()}
    named = runs.assign(method=runs["method"].map(label)).reset_index(drop=True)
    return {"data": named, "hue": "method", "palette": palette}


def dots(runs: pd.DataFrame, x: str, ax: Axes | None = None) -> Axes:
    """A line for each `method`, with a dot for every run's `x` and a diamond for their mean.

    Args:
        runs: A row for each run, with the name of its `method`.
        x: The column to draw.
        ax: Where to draw. The default is a new figure.

    Returns:
        The axes.
    """
    ax = ax or plt.subplots(figsize=(6, 0.9 + 0.36 * runs["method"].nunique()))[1]
    common = {**by_method(runs), "x": x, "y": "method", "legend": False, "ax": ax}
    # Not jittered at random, which would change the picture with every build.
    sns.stripplot(**common, jitter=False, alpha=0.5, size=6)
    mean = {"marker": "D", "markersize": 6, "markerfacecolor": "none", "markeredgecolor": "black"}
    sns.pointplot(**common, **mean, errorbar=None, linestyle="none", markeredgewidth=1, zorder=4)
    ax.set(xlabel=x.replace("_", " "), ylabel="")
    return ax


def curves(runs: pd.DataFrame, x: str, y: str, ax: Axes | None = None, **options: Any) -> Axes:
    """Each `method`'s mean `y` against `x`, in a band from its lowest run to its highest.

    Args:
        runs: A row for each run, with the name of its `method`.
        x: The column of the horizontal axis.
        y: The column of the vertical axis.
        ax: Where to draw. The default is a new figure.
        **options: For `seaborn.lineplot`.

    Returns:
        The axes.
    """
    ax = ax or plt.subplots()[1]
    spread = {"errorbar": ("pi", 100), "err_kws": {"alpha": 0.15, "linewidth": 0}}
    sns.lineplot(**(by_method(runs) | spread | options), x=x, y=y, ax=ax)
    ax.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
    if legend := ax.get_legend():
        legend.set_title("")
    return ax
