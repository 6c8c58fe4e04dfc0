"""Random search over hyperparameters, and model selection."""

from invlab.search.export import to_latex, to_markdown
from invlab.search.plans import obstacle
from invlab.search.selection import learning_curves, select, selected_method, summary
from invlab.search.spaces import SEARCHES, Search
from invlab.search.sweeps import sweep

__all__ = [
    "SEARCHES",
    "Search",
    "learning_curves",
    "obstacle",
    "select",
    "selected_method",
    "summary",
    "sweep",
    "to_latex",
    "to_markdown",
]
