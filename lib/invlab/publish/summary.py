"""An executed chapter, what it cost, and what a build found."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from nbformat import NotebookNode, from_dict

from invlab.machine import hardware, versions
from invlab.publish.chapters import Chapter, code_cells
from invlab.publish.kernel import BuildError
from invlab.report import Claim


@dataclass(frozen=True)
class Cost:
    """When and where a chapter was executed, and what that took."""

    date: str
    hardware: str
    versions: dict[str, str]
    seconds: float
    peak_bytes: int  # Of all the command's processes.
    cold: bool  # Whether the command started with an empty cache.
    shared_seconds: float = 0  # Of the whole book, where `hardware` is what its chapters shared.


@dataclass(frozen=True)
class Executed:
    """A chapter's `values` as pages show them, and the `outputs` of each of its code cells."""

    chapter: Chapter
    values: dict[str, Any]
    outputs: list[list[Any]]
    cost: Cost

    def notebook(self) -> NotebookNode:
        notebook = self.chapter.notebook(self.values)
        for cell, outputs in zip(code_cells(notebook), self.outputs, strict=True):
            cell.outputs = from_dict(outputs)
        return notebook

    def records(self) -> list[tuple[dict[str, Any], str]]:
        """What `invlab.report` displayed: each output's record and its HTML."""
        shown = [o for cell in self.outputs for o in cell if "invlab" in o.get("metadata", {})]
        return [(output["metadata"]["invlab"], output["data"]["text/html"]) for output in shown]


@dataclass(frozen=True)
class ChapterRun:
    """What a chapter found. A recording also has its main exhibits and its downloads, as HTML."""

    name: str
    title: str
    parameters: dict[str, Any]
    claims: list[Claim]
    cost: Cost
    headlines: list[str] = field(default_factory=list)
    downloads: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    """The chapters of a build, or of the recording."""

    profile: str
    chapters: list[ChapterRun]

    def claims(self) -> dict[str, tuple[ChapterRun, Claim]]:
        return {claim.id: (chapter, claim) for chapter in self.chapters for claim in chapter.claims}


def summarise(profile: str, executed: list[Executed]) -> Run:
    runs = [
        ChapterRun(
            name=done.chapter.name,
            title=done.chapter.title,
            parameters=done.values,
            claims=[Claim(**item["claim"]) for item, _ in done.records() if "claim" in item],
            cost=done.cost,
        )
        for done in executed
    ]
    ids = Counter(claim.id for run in runs for claim in run.claims)
    if repeated := [id for id, count in ids.items() if count > 1]:
        raise BuildError(f"Each claim needs its own id. Repeated: {', '.join(repeated)}.")
    return Run(profile, runs)


def cost_here(cores: int, seconds: float, peak_bytes: int, cold: bool) -> Cost:
    today = date.today().isoformat()
    return Cost(today, hardware(cores), versions(), round(seconds, 1), peak_bytes, cold)
