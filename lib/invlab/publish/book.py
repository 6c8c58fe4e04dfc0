"""`invlab book`: Jupyter Book with parameters, which replaces the last good book only whole."""

import gc
import io
import re
import shutil
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from jupyter_book.config import get_final_config
from sphinx.application import Sphinx
from sphinx.environment.collectors.toctree import TocTreeCollector
from sphinx.errors import SphinxError
from sphinx.util.docutils import docutils_namespace, patch_docutils
from tqdm import tqdm

from invlab.files import check_replaceable, replacing
from invlab.publish import chapters, outputs, pages, recording, schedule
from invlab.publish.kernel import BuildError


def build_book(
    *,
    profile: str = "quick",
    parameters: dict[str, Any] | None = None,
    out: Path = Path("_build"),
    sources: Path = chapters.SOURCES,
    record: bool = False,
) -> Path:
    """Write `out/claims.json` and `out/html`, and return the page to open.

    `parameters` are named `CHAPTER.NAME`. `record` also keeps this run's summary in `sources`.
    """
    loaded = chapters.load_all(sources, profile, parameters or {})
    config = configuration(sources)
    pages.repository()  # A bad one is refused before the work.
    out.mkdir(parents=True, exist_ok=True)
    claims, html = out / "claims.json", out.absolute() / "html"
    check_replaceable(claims, outputs.is_claims)
    with replacing(claims) as new_claims, outputs.folder(html) as new_html:
        with recording.of(sources, profile, loaded if record else []) as keep:
            executed = schedule.execute_changed(sources, loaded, lambda: _import_api(sources))
            keep(executed)
        print("Rendering the pages", file=sys.stderr)
        render(sources, new_html, config | {"invlab_executed": executed, "invlab_profile": profile})
        shutil.copyfile(new_html.parent / "claims.json", new_claims)
        check_replaceable(claims, outputs.is_claims)
    return html / "index.html"


def _import_api(sources: Path) -> None:
    """Import what the pages document, while a core is idle because no kernel has started."""
    pages = "".join(page.read_text("utf-8") for page in sources.glob("book/*.md"))
    for name in re.findall(r"_generated/api-(invlab\S*)\.md", pages):
        with suppress(Exception):  # Sphinx will report it.
            module = import_module(name)
            for member in getattr(module, "__all__", ()):
                getattr(module, member)


def configuration(sources: Path) -> dict[str, Any]:
    """What `jupyter-book build` makes of `_config.yml`."""
    options = {"external_toc_path": "_toc.yml", "latex_individualpages": False}
    file = sources / "_config.yml"
    config, _ = get_final_config(user_yaml=file, cli_config=options, sourcedir=sources)
    return config | {"extensions": [*config["extensions"], "invlab.publish.extension"]}


def render(sources: Path, html: Path, config: dict[str, Any]) -> None:
    """Render with warnings as errors. Sphinx also writes beside `html`."""
    log, doctrees = io.StringIO(), html.parent / ".doctrees"
    layout = "pages |{bar:10}| {elapsed}, about {remaining} left"
    bar = tqdm(total=1, bar_format=layout, smoothing=0, disable=None, leave=False)

    def advance(app: Sphinx, *_: Any) -> None:
        # Each page is read and then written, and each module's source is listed.
        bar.total = 2 * len(app.env.found_docs) + len(getattr(app.env, "_viewcode_modules", ()))
        bar.update(bar.n < bar.total)

    gc.disable()  # Sphinx keeps nearly all that it makes, so searching it for garbage is slow.
    try:
        with bar, patch_docutils(None), docutils_namespace(), warnings.catch_warnings():
            # An extension inspects every live object, among them one that torch has deprecated.
            warnings.filterwarnings("ignore", "`torch.distributed.reduce_op`")
            _retire_collectors()
            app = Sphinx(sources, None, html, doctrees, "html", config, status=None, warning=log)
            app.connect("doctree-read", advance)
            app.connect("html-page-context", advance)
            app.build()
    except SphinxError as error:
        log.write(str(error.__cause__ or error))
    finally:
        gc.freeze()  # These two calls make it all old, or the very next search would go through it.
        gc.unfreeze()
        gc.enable()
    if text := re.sub(r"\x1b\[[\d;]*m", "", log.getvalue()).replace(f"{sources.resolve()}/", ""):
        raise BuildError(f"Jupyter Book could not render the pages:\n{text.strip()}")


def _retire_collectors() -> None:
    """Make harmless what earlier builds in this process left behind.

    sphinx-external-toc disconnects every live collector from the new build, by its listeners'
    numbers. An earlier build's numbers would there be those of other extensions.
    """
    for found in gc.get_objects():
        if issubclass(type(found), TocTreeCollector):
            found.listener_ids = None
