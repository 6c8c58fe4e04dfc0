"""The Sphinx extension that gives Jupyter Book the executed chapters and the generated pieces."""

import json
import re
from dataclasses import asdict
from functools import partial
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config

from invlab.files import check_replaceable, replacing
from invlab.publish import (
    api,
    chapters,
    exhibits,
    outputs,
    pages,
    pieces,
    schedule,
    search,
    summary,
)

THEME = Path(__file__).with_name("theme")
_INCLUDE = re.compile(r"^(```+|:::+)\{include\} _generated/(\S+)\.md\s+\1$", re.MULTILINE)


def setup(app: Sphinx) -> None:
    app.add_config_value("invlab_profile", "quick", "env")
    app.add_config_value("invlab_executed", None, "")  # Given by `invlab book` and `invlab run`.
    app.add_config_value("invlab_alone", False, "env")  # The one page of `invlab run`.
    app.connect("config-inited", _execute)
    app.connect("doctree-resolved", _answers_first)
    api.setup(app)
    if not app.config.invlab_alone:
        search.setup(app)
        app.connect("config-inited", _theme)


def _theme(app: Sphinx, config: Config) -> None:
    config.templates_path = [*config.templates_path, str(THEME)]
    config.html_static_path = [*config.html_static_path, str(THEME / "static")]
    app.add_js_file("page.js")
    app.add_js_file("search.js")
    if known := pages.repository():
        address = f"https://github.com/{known[0]}"
        buttons = {"use_repository_button": True, "use_issues_button": True}
        config.html_theme_options |= {"repository_url": address, **buttons}


def _execute(app: Sphinx, config: Config) -> None:
    sources, html, profile = Path(app.srcdir), Path(app.outdir), config.invlab_profile
    claims = html.parent / "claims.json"
    check_replaceable(claims, outputs.is_claims)
    theirs = set(outputs.strangers(html))
    executed = config.invlab_executed
    if executed is None:
        executed = schedule.execute_changed(sources, chapters.load_all(sources, profile, {}))
    run = summary.summarise(profile, executed)
    items = {f"notebooks/{item.chapter.name}": item for item in executed}
    others = {f"notebooks/{file.stem}" for file in sources.glob("notebooks/*.py")} - set(items)
    config.exclude_patterns = [*config.exclude_patterns, *(f"{name}.py" for name in others)]
    files: dict[str, str] = {}

    def keep(chapter: str, name: str, text: str) -> str:
        if config.invlab_alone:
            return exhibits.embedded(name, text)
        files[f"{chapter}/{name}"] = text
        return f"../_downloads/chapters/{chapter}/{name}"

    shown = {
        name: exhibits.linked(name, item.records(), partial(keep, name))
        for item in executed
        for name in [item.chapter.name]
    }

    def read(_: Sphinx, page: str, text: list[str]) -> None:
        if item := items.get(page):
            cites = any("{cite" in cell.source for cell in item.chapter.source.cells)
            references = "## References\n```{bibliography}\n```" * cites
            footer = references if config.invlab_alone else pages.footer(item.chapter.name, profile)
            text[0] = pages.page(item, shown[item.chapter.name], footer)
        else:
            generate = partial(pieces.generate, sources, executed, run, shown)
            text[0] = _INCLUDE.sub(lambda include: generate(include[2]), text[0])

    def finish(_: Sphinx, error: Exception | None) -> None:
        if error is None:
            notebooks = {f"{item.chapter.name}.ipynb": pages.download(item) for item in executed}
            _write_downloads(html, files | notebooks)
            rows = [{"chapter": c.name} | asdict(claim) for c, claim in run.claims().values()]
            with replacing(claims) as scratch:
                scratch.write_text(json.dumps(rows, indent=1))
        outputs.sign_folder(html, but=theirs)

    # Sphinx cannot see what outputs depend on, so it reads every page every time.
    app.connect("env-get-outdated", lambda _, env, *changes: env.found_docs)
    app.connect("source-read", read)
    if not config.invlab_alone:
        app.connect("build-finished", finish, priority=900)


def _write_downloads(html: Path, files: dict[str, str]) -> None:
    """Write the chapters' files. Beside them and the recorded ones, put what `page.js` loads."""
    texts = {html / "_downloads/chapters" / name: text for name, text in files.items()}
    for file, text in texts.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
    recorded = [f for f in html.glob("_static/recorded/*/*") if f.suffix in (".svg", ".csv")]
    for file, text in (texts | {file: file.read_bytes().decode() for file in recorded}).items():
        script = f"save(document.currentScript.dataset.name, {json.dumps(text)});"
        file.with_name(f"{file.name}.js").write_text(script)


def _answers_first(app: Sphinx, tree: nodes.document, page: str) -> None:
    for cell in tree.findall(nodes.container):
        if "tag_solution" in cell["classes"] and cell.children:
            cell.children[0].children.reverse()  # Its fold holds the code, then the outputs.
