"""Which executed chapters can be reused, and under what key."""

import ast
import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import asdict
from glob import glob
from importlib.metadata import distributions

from invlab.cache import Cache, digest, library_digest
from invlab.folders import cache_folder, data_folder
from invlab.publish.chapters import COMPUTING, Chapter, code_cells, imports, tags
from invlab.publish.summary import Cost, Executed

_KEPT = 4  # Entries a chapter: both profiles, and a couple of experiments.
_DYNAMIC = ("__import__", "eval", "exec", "get_ipython")
# A path that leaves the current folder, an address, or the module:Name of a user's method.
_OUTSIDE = re.compile(r"([/~]|\.\.[/\\]|\w:[/\\]|\w+://|[A-Za-z_][\w.]*:[A-Za-z_]\w*$)")


def key(chapter: Chapter) -> str | None:
    """A hash of all that determines the outputs, so not of the prose; None if that is unknown."""
    code = ["" if "parameters" in tags(c) else c.source for c in code_cells(chapter.source)]
    if not all(map(_self_contained, [*code, repr(chapter.values)])):
        return None
    # Downloads run to gigabytes, so their sizes and dates stand for their content.
    names = glob("**", root_dir=data_folder(), recursive=True)  # Through links.
    files = [data_folder() / name for name in sorted(names)]
    ours = [file for file in files if file.is_file() and cache_folder() not in file.parents]
    data = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in ours]
    # Not `package.version`: to parse every package's description takes a quarter of a second.
    heads = (p.read_text("METADATA") or p.read_text("PKG-INFO") or "" for p in distributions())
    packages = sorted({str(re.findall("\n(?:Name|Version): .*", head)) for head in heads})
    return digest(json.dumps([code, chapter.values, data, packages]), sys.version, library_digest())


def _self_contained(code: str) -> bool:
    """A chapter runs in an empty folder: to read anything, it must name a module or a place."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except SyntaxError:  # A magic or a shell command.
        return False
    modules = [*imports(nodes)]
    modules += [n.id for n in nodes if isinstance(n, ast.Name) and n.id in _DYNAMIC]
    tails = {tail for n in nodes if isinstance(n, ast.JoinedStr) for tail in n.values[1:]}
    texts = [str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in tails]
    known = all(COMPUTING.fullmatch(module.partition(".")[0]) for module in modules)
    return known and not any(map(_OUTSIDE.match, texts))


def load(chapter: Chapter, key: str) -> Executed | None:
    if not (stored := Cache(f"chapters/{chapter.name}").get(key)):
        return None
    values, outputs, cost = json.loads(stored)
    return Executed(chapter, values, outputs, Cost(**cost))


def save(done: Executed, key: str) -> None:
    cache = Cache(f"chapters/{done.chapter.name}")
    cache.put(key, json.dumps([done.values, done.outputs, asdict(done.cost)]).encode())
    with suppress(FileNotFoundError):  # Another build may be dropping them too.
        for old in sorted(cache.folder.glob("[!.]*"), key=os.path.getmtime)[:-_KEPT]:
            cache.discard(old.name)
