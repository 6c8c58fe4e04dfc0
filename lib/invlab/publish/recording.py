"""The recorded run in the sources: a folder for each chapter, with its results and files."""

import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from invlab.publish import exhibits, outputs
from invlab.publish.chapters import PACKAGE, Chapter, chapter_names
from invlab.publish.summary import ChapterRun, Cost, Executed, Run, summarise
from invlab.report import Claim

_FOLDER = "book/_static/recorded"


@contextmanager
def of(
    sources: Path, profile: str, chapters: list[Chapter]
) -> Iterator[Callable[[list[Executed]], None]]:
    """Yield a function that records `chapters`. What could be refused is refused on entry."""
    if chapters and profile != "paper":
        raise ValueError("Only a run of the full protocol is recorded: add --profile paper.")
    if chapters and PACKAGE in sources.resolve().parents:
        raise ValueError("Recording writes into the sources: name a checkout with --source.")
    with ExitStack() as stack:
        folders = {}
        for chapter in chapters:
            folder = sources / _FOLDER / chapter.name
            folder.parent.mkdir(parents=True, exist_ok=True)
            folders[chapter.name] = stack.enter_context(outputs.folder(folder))

        def keep(executed: list[Executed]) -> None:
            for done, run in zip(executed, summarise(profile, executed).chapters, strict=True):
                if run.name in folders:
                    _write(run, done.records(), folders[run.name])

        yield keep


def _write(chapter: ChapterRun, records: list[tuple[dict[str, Any], str]], empty: Path) -> None:
    headlines = [(record, html) for record, html in records if record.get("headline")]
    downloads = [(record, html) for record, html in records if "name" in record]
    long = {f"{record['name']}.csv" for record, _ in downloads}

    def keep(name: str, text: str) -> str:
        content = text.encode()
        if name in long:
            name, content = f"{name}.gz", gzip.compress(content, mtime=0)
        (empty / name).write_bytes(content)
        return f"../_static/recorded/{chapter.name}/{name}"

    shown = exhibits.linked(chapter.name, headlines + downloads, keep)
    whole = replace(chapter, headlines=shown[: len(headlines)], downloads=shown[len(headlines) :])
    text = json.dumps({"format": 3} | asdict(whole), indent=1, ensure_ascii=False)
    (empty / "run.json").write_text(f"{text}\n", encoding="utf-8")


def read(sources: Path) -> Run:
    """The recorded chapters in the book's order, then those that it no longer has."""
    whole = sources / _FOLDER / "run.json"
    stored = _from_format_1(json.loads(whole.read_bytes())) if whole.exists() else []
    stored += [json.loads(file.read_bytes()) for file in sorted(whole.parent.glob("*/run.json"))]
    found = {item["name"]: _chapter(item) for item in stored}
    order = dict.fromkeys([*chapter_names(sources), *found])
    return Run("paper", [found[name] for name in order if name in found])


def _chapter(item: dict[str, Any]) -> ChapterRun:
    claims, cost = [Claim(**claim) for claim in item["claims"]], Cost(**item["cost"])
    name, title, parameters = item["name"], item["title"], item["parameters"]
    downloads = item.get("downloads", [])  # Formats 1 and 2 have none.
    return ChapterRun(name, title, parameters, claims, cost, item["headlines"], downloads)


def _from_format_1(run: dict[str, Any]) -> list[dict[str, Any]]:
    """Format 1 has one file, date and cost for all chapters. A chapter's folder overrides it."""
    cost = {key: run[key] for key in ("date", "hardware", "versions", "peak_bytes", "cold")}
    cost["shared_seconds"] = run["seconds"]
    return [item | {"cost": cost | {"seconds": item["seconds"]}} for item in run["chapters"]]
