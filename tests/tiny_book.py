"""A book of two small chapters, with the real configuration, that builds in seconds."""

import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The real book's.
SOURCES = [*ROOT.glob("book/*.md"), *ROOT.glob("notebooks/*.py")]
PAGES = sorted(f"{file.parent.name}/{file.stem}" for file in SOURCES)

CHAPTER = """# %% [markdown]
# # Chapter {name}
# Some prose about $\\tau$, with a τ.

# %% tags=["parameters"]
seeds: int = 3  # Data seeds {{min: 1, max: 100, paper: 50}}
taus: list[float] = [0.2, 0.5]  # Thresholds {{min: -1, max: 1}}
rate: float = 0.1  # Step size
table: str = ""  # A file {{path: true}}
"""

REPORTING = """import matplotlib.pyplot as plt
import pandas as pd
from invlab import report

figure, axes = plt.subplots()
axes.plot(taus)
report.figure(figure, f"A line from {table}.", alt="A line", headline=True)
rows = pd.DataFrame({"seed": range(seeds), "file": table, "error": 1 / 3})
report.table(rows.head(2), "Two rows.", headline=True)
report.download(rows, "rows", "Every row")
report.say(f"With $n={seeds}$ seeds.")
report.claim(
    "zin/table-1", statement="Many <seeds>", printed="50", measured=str(seeds),
    criterion="at least 10", holds=seeds >= 10,
)"""


def write_chapter(sources: Path, name: str, *cells: str) -> None:
    text = CHAPTER.format(name=name) + "".join(f"\n# %%\n{cell}\n" for cell in cells)
    (sources / "notebooks" / f"{name}.py").write_text(text, encoding="utf-8")


def create(sources: Path) -> Path:
    (sources / "notebooks").mkdir(parents=True)
    ignore = shutil.ignore_patterns("*.md", "*.json", "recorded")
    shutil.copytree(ROOT / "book", sources / "book", ignore=ignore)
    shutil.copy(ROOT / "_config.yml", sources)
    (sources / "_toc.yml").write_text(
        "format: jb-book\nroot: book/index\nparts:\n- caption: All\n  chapters:\n"
        "  - file: notebooks/one\n  - file: notebooks/two\n  - file: book/parameters\n"
    )
    (sources / "book/index.md").write_text("# Tiny\n```{include} _generated/scorecard.md\n```\n")
    shutil.copy(ROOT / "book/parameters.md", sources / "book")
    write_chapter(sources, "one", "print('one', seeds * 111)")
    write_chapter(sources, "two", "print('two', seeds * 111)")
    return sources


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def snapshot(folder: Path) -> dict[Path, bytes]:
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {file.relative_to(folder): file.read_bytes() for file in files}
