"""The leaderboard: every method's test error on every problem, as a heat map."""

from typing import TYPE_CHECKING, Any

import numpy as np

from invlab.report.style import label

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def leaderboard(summary: "DataFrame") -> "Figure":
    """Draw the `summary` of a sweep, with the best method on top.

    A cell's colour runs from the lowest error on its problem (light) to the highest (dark).
    Methods are ranked by the mean of that position over the problems to which they apply.

    Args:
        summary: What `invlab.search.summary` returns.

    Returns:
        The heat map, for `figure`.
    """
    import matplotlib.pyplot as plt
    import seaborn as sns

    errors = summary.pivot(index="method", columns="problem", values="test_error")
    errors = errors[summary["problem"].unique()]
    position = (errors - errors.min()) / (errors.max() - errors.min()).replace(0, 1)
    order = position.mean(axis=1).sort_values().index
    errors, position = errors.loc[order], position.loc[order]
    ran = set(zip(summary["method"], summary["problem"], strict=True))
    fig, ax = plt.subplots(figsize=(7.4, 1.0 + 0.29 * len(errors)))
    text = errors.map(lambda error: f"{error:.{1 if error >= 1 else 3}f}")
    for method, problem in errors.isna().stack().loc[lambda absent: absent].index:
        text.loc[method, problem] = "diverged" if (method, problem) in ran else "n/a"
    style = {"cmap": "YlOrBr", "vmin": 0, "vmax": 1.1, "cbar": False, "annot_kws": {"size": 8.5}}
    # Drawn without the names, which seaborn would read as mathematics if they held dollar signs.
    sns.heatmap(position.fillna(0).to_numpy(), annot=text.to_numpy(), fmt="", ax=ax, **style)
    problems = [name.replace("-", "\n") for name in errors.columns]
    plain: dict[str, Any] = {"rotation": 0, "parse_math": False}
    ax.set_xticks(np.arange(len(problems)) + 0.5, problems, fontsize=8.5, **plain)
    ax.set_yticks(np.arange(len(errors)) + 0.5, map(label, errors.index), fontsize=9, **plain)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    return fig
