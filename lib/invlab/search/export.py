"""A sweep's summary as a table for a paper or a README."""

import re

import pandas as pd
from docutils.utils.math.unichar2tex import uni2tex_table

from invlab.methods import METHODS
from invlab.search import columns

_RULES = {
    "validation": "validation error",
    "leave-one-out": "the error on each training environment when it is left out",
    "test": "TEST error, which no user could do",
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}"} | {sign: rf"\{sign}" for sign in "&%$#_{}"}
# pdfLaTeX stops at a Greek letter or a mathematical sign in text.
_LATEX |= {
    chr(code): f"${tex.strip()}$"
    for code, tex in uni2tex_table.items()
    if "Α" <= chr(code) <= "ω" or chr(code) in "−≤≥≈≠∞"
}


def to_markdown(summary: pd.DataFrame, measure: str = "test_error", digits: int = 3) -> str:
    """A Markdown table of methods by problems, with mean ± standard deviation over the seeds.

    Args:
        summary: What `summary` gives.
        measure: The column to show, such as "test_worst_accuracy".
        digits: Decimal places.

    Returns:
        The table, and under it a sentence on the seeds and the selection.
    """
    grid, caption = _grid(summary, measure, digits)
    head, *body = ([re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", cell) for cell in row] for row in grid)
    lines = [head, [":--", *["--:"] * (len(head) - 1)], *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{caption}\n"


def to_latex(summary: pd.DataFrame, measure: str = "test_error", digits: int = 3) -> str:
    """The table of `to_markdown`, for LaTeX with the booktabs package.

    Args:
        summary: What `summary` gives.
        measure: The column to show, such as "test_worst_accuracy".
        digits: Decimal places.

    Returns:
        A `table` environment, with a caption on the seeds and the selection.
    """
    grid, caption = _grid(summary, measure, digits)
    escapes = str.maketrans(_LATEX)
    head, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in grid)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(escapes)}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _grid(summary: pd.DataFrame, measure: str, digits: int) -> tuple[list[list[str]], str]:
    """The cells as plain text, headings included, and the caption."""
    known = [name for name in summary if f"{name}_sd" in summary]
    if measure not in known:
        raise ValueError(
            f"No measure {measure!r} in this summary. Choose from: {', '.join(known)}."
        )
    if digits < 0:
        raise ValueError(f"digits must be 0 or more, not {digits}.")
    labels = summary["method"].map(lambda name: getattr(METHODS.get(name), "label", name))
    settings, table = columns.settings(summary), summary.assign(method=labels, whole=0)
    of_problem = [n for n in settings if n in columns.SIZES or n.startswith("problem.")]
    of_method = [n for n in settings if n.startswith("method.")]
    shared = [n for n in settings if n not in [*of_problem, *of_method, "selection"]]
    # A setting is shown where two searches would otherwise share a cell, or look comparable.
    table["problem"] = across = _headings(table, "problem", of_problem, ["problem"])
    table["method"] = _headings(table, "method", of_method, ["problem", "method"])
    table["method"] = _headings(table, "method", shared, ["problem"])
    down = _headings(table, "method", [n for n in settings if n == "selection"], ["whole"])
    cells = {
        at: "no result" if pd.isna(mean) else f"{mean:.{digits}f} ± {sd:.{digits}f}"
        for at, mean, sd in zip(
            zip(down, across, strict=True), summary[measure], summary[f"{measure}_sd"], strict=True
        )
    }
    grid = [["Method", *across.unique()]]
    grid += [[m, *(cells.get((m, p), "n/a") for p in across.unique())] for m in down.unique()]
    seeds = " or ".join(map(str, sorted(summary["seeds"].dropna().unique()))) or "no"
    name = measure.replace("_", " ").capitalize()
    caption = f"{name}: mean ± standard deviation over {seeds} seed{'s' * (seeds != '1')}."
    if "selection" in summary and len(rules := summary["selection"].dropna().unique()):
        caption += (
            f" Hyperparameters were selected by {', or by '.join(_RULES.get(r, r) for r in rules)}."
        )
    return grid, caption


def _headings(
    summary: pd.DataFrame, label: str, settings: list[str], within: list[str]
) -> pd.Series:
    """The `label` column, with each setting that differs among rows that are alike `within`."""
    found = summary[label].astype(str)
    for name in settings:
        shown = summary.groupby(within)[name].transform("nunique", dropna=False) > 1
        values = summary[name].map(lambda v: f"{v:.12g}" if isinstance(v, float) else str(v))
        found = found.mask(
            shown & summary[name].notna(), found + f", {name.rpartition('.')[2]} = " + values
        )
    return found.str.replace(r"\s+", " ", regex=True)
