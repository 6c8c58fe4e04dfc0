"""What the README repeats from the recorded run."""

import re
from collections import Counter
from pathlib import Path

from invlab.publish.recording import read as recorded

ROOT = Path(__file__).parents[2]
README = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())


def test_the_totals_are_the_recorded_ones():
    claims = [claim for _, claim in recorded(ROOT).claims().values()]
    counts = Counter(claim.verdict for claim in claims if not claim.ours)
    assert (
        f"of the papers' {counts.total()} claims: **{counts['confirmed']} confirmed, "
        f"{counts['corrected']} corrected, {counts['not-reproduced']} not reproduced, "
        f"{counts['stand-in']} undecided"
    ) in README


def test_the_figure_is_the_one_described():
    (name,) = re.findall(r"recorded/[\w-]+/figure-\d+\.\w+", README)
    (html,) = [h for chapter in recorded(ROOT).chapters for h in chapter.headlines if name in h]
    assert "against the number of environments" in html
