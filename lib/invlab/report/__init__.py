"""What a chapter shows: prose, tables, figures and claims, and the papers' printed values."""

from invlab.report.boards import leaderboard
from invlab.report.claims import Claim, Verdict, claim
from invlab.report.display import download, figure, note, say, table
from invlab.report.lists import as_list
from invlab.report.published import printed
from invlab.report.style import PALETTE, color, label, setup

__all__ = [
    "PALETTE",
    "Claim",
    "Verdict",
    "as_list",
    "claim",
    "color",
    "download",
    "figure",
    "label",
    "leaderboard",
    "note",
    "printed",
    "say",
    "setup",
    "table",
]
