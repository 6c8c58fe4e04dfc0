"""`invlab run`: one chapter, executed and written as a notebook and a page."""

from pathlib import Path
from typing import Any

from invlab.files import check_replaceable, replacing
from invlab.publish import chapters, outputs, recording, schedule, standalone


def run_chapter(
    name: str,
    *,
    profile: str = "quick",
    parameters: dict[str, Any] | None = None,
    out: Path = Path("_build"),
    sources: Path = chapters.SOURCES,
    record: bool = False,
) -> Path:
    """Execute a chapter in the current folder; write `out/NAME.ipynb` and return `out/NAME.html`.

    The chapter is always executed, and its outputs, which may show your data, are not cached.
    `record` also replaces its part of the recording in `sources`.
    """
    chapter = chapters.load(sources, name, profile, parameters or {})
    cells = chapter.source.cells
    kept = [cell for cell in cells if record or "book-only" not in chapters.tags(cell)]
    chapter.source.cells = kept
    out.mkdir(parents=True, exist_ok=True)
    page, notebook = out.absolute() / f"{name}.html", out / f"{name}.ipynb"

    def check() -> None:
        check_replaceable(page, outputs.is_page)
        check_replaceable(notebook, outputs.is_notebook)

    check()
    with recording.of(sources, profile, [chapter] if record else []) as keep:
        (executed,) = schedule.execute_all(sources, [chapter], folder=Path.cwd())
        keep([executed])
    html = standalone.page(sources, executed, report=len(kept) < len(cells))
    with replacing(page) as new_page, replacing(notebook) as new_notebook:
        new_page.write_bytes(outputs.signed_page(html))
        new_notebook.write_bytes(outputs.signed_notebook(executed.notebook()))
        check()
    return page
