"""The `invlab` command. Each command imports what it needs, so that `--help` is instant."""

import argparse
import atexit
import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_SWEEP_SIZES = {
    "n_envs": "training environments of a unit test (default: 3)",
    "dim_inv": "its invariant features (default: 5)",
    "dim_spu": "its spurious features (default: 5)",
    "samples": "rows in each environment (default: the problem's; 10000 in a unit test)",
    "steps": "training steps (default: the problem's; 10000 in a unit test)",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives a message and status 1; an interruption, status 130."""
    options = vars(_parser().parse_args(argv))
    atexit.register(gc.freeze)  # Or Python ends with a second's search of torch for garbage.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options.pop("command")(**options)
    except (ValueError, OSError) as error:
        print(f"invlab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("invlab: interrupted. Repeat the command to continue.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _book(parameters: list[list[str]], **options: Any) -> None:
    from invlab.publish.book import build_book

    print(f"Open {build_book(parameters=_named(parameters), **options)}")


def _run(parameters: list[list[str]], **options: Any) -> None:
    from invlab.publish.single import run_chapter

    print(f"Open {run_chapter(parameters=_named(parameters), **options)}")


def _named(pairs: list[list[str]]) -> dict[str, Any]:
    from invlab.publish.parameters import Repeated

    given = {name: [text for other, text in pairs if other == name] for name, _ in pairs}
    return {name: Repeated(texts) if texts[1:] else texts[0] for name, texts in given.items()}


def _sweep(
    problems: list[str], methods: list[str], parameters: list[list[str]], **options: Any
) -> None:
    sys.path.append(os.getcwd())  # For package.module:Name. Last, so that it shadows nothing.
    from invlab import search

    if len(settings := dict(parameters)) < len(parameters):  # type: ignore[arg-type]
        raise ValueError("A setting is given twice. A sweep has one value of each.")
    _print(search.summary(search.sweep(problems, methods, settings=settings, **options)))


def _summary(files: list[Path], format: str, measure: str, digits: int) -> None:
    import pandas as pd

    from invlab import search
    from invlab.search.records import read

    table = search.summary(pd.concat(map(read, files)))
    if format == "text":
        _print(table)
    else:
        export = search.to_latex if format == "latex" else search.to_markdown
        print(export(table, measure, digits), end="")


def _print(table: Any) -> None:
    table = table.dropna(axis="columns", how="all")
    print(table.to_string(index=False, float_format="{:.3g}".format, na_rep="-"))


def _seeds(text: str) -> int | list[int]:
    try:
        return [int(seed) for seed in text.strip(",").split(",")] if "," in text else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count or a list such as 3,4") from None


def _data(name: str) -> None:
    from invlab.problems.downloads import download

    print(download(name))


def _parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="invlab", description="An executable book on learning invariant predictors."
    )
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Callable[..., None], text: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(action.__name__[1:], help=text, description=text)
        parser.set_defaults(command=action)
        # argparse would take the values -1e-3 and -1,2 for options.
        parser._negative_number_matcher = re.compile(r"-\.?\d")
        return parser

    book = command(_book, "Execute the chapters; write DIR/html and DIR/claims.json.")
    _add_build_options(book, "CHAPTER.NAME")

    run = command(_run, "Execute one chapter; write DIR/CHAPTER.ipynb and DIR/CHAPTER.html.")
    run.add_argument("name", metavar="CHAPTER", help="such as small-margin")
    _add_build_options(run, "NAME")

    _add_sweep_options(command(_sweep, "Search hyperparameters of methods on problems."))

    add = command(_summary, "Print the selected trials of sweeps as a table.").add_argument
    add("files", type=Path, nargs="+", metavar="FILE.csv", help="what invlab sweep wrote")
    add("--format", choices=("text", "markdown", "latex"), default="text", help="(default: text)")
    add("--measure", default="test_error", help="what a cell shows (default: test_error)")
    add("--digits", type=int, default=3, metavar="N", help="its decimal places (default: 3)")

    data = command(_data, "Download an optional data set into the data folder.")
    data.add_argument("name", metavar="NAME", help="the data set")
    return root


def _add_pairs(parser: argparse.ArgumentParser, name: str, text: str) -> None:
    options: dict[str, Any] = {"nargs": 2, "action": "append", "default": [], "help": text}
    parser.add_argument("-p", dest="parameters", metavar=(name, "VALUE"), **options)


def _add_build_options(parser: argparse.ArgumentParser, parameter: str) -> None:
    add = parser.add_argument
    _add_pairs(
        parser, parameter, "set a parameter; repeats. Write a list as 0.2,0.5, or repeat its name"
    )
    add("--profile", choices=("quick", "paper"), default="quick", help="budgets (default: quick)")
    add("--record", action="store_true", help="keep the results for the full-protocol page")
    add("--out", type=Path, default="_build", metavar="DIR", help="results (default: _build)")
    add(
        "--source",
        dest="sources",
        type=Path,
        default=argparse.SUPPRESS,
        metavar="DIR",
        help="folder with _toc.yml, book and notebooks (default: those installed)",
    )


def _add_sweep_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    for kind, example in (("problem", "example3-modified"), ("method", "and-mask")):
        add(
            f"--{kind}",
            dest=f"{kind}s",
            action="append",
            required=True,
            metavar="NAME",
            help=f"such as {example}, all, or your own as package.module:Name; repeats",
        )
    add("--out", type=Path, required=True, metavar="FILE.csv", help="one row a trial and seed")
    for name, text in _SWEEP_SIZES.items():
        add("--" + name.replace("_", "-"), type=int, metavar="N", help=text)
    _add_pairs(
        parser, "NAME", "set a problem's setting, as p_inv 0.8, or a method's, as irm.lam 100"
    )
    add(
        "--model",
        help="linear, mlp:32,32, glorot:32 or package.module:Name (default: the problem's)",
    )
    add("--trials", type=int, default=20, metavar="N", help="for each method (default: 20)")
    add(
        "--seeds",
        type=_seeds,
        default=3,
        metavar="N",
        help="how many, or a list such as 3,4 (default: 3)",
    )
    add(
        "--search",
        choices=("aubin", "aubin-replay", "figures", "published", "table1", "wide"),
        default="aubin",
        help="hyperparameter ranges; published is one trial with no search (default: aubin)",
    )
    add(
        "--select",
        choices=("validation", "leave-one-out", "test"),
        default="validation",
        help="the error by which a trial is selected (default: validation)",
    )
    add("--rerun", type=_seeds, default=0, metavar="N", help="new seeds for the selected trials")
    add("--jobs", type=int, metavar="N", help="processes of one thread each (default: all cores)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--device", default="cpu", help="cpu or cuda (default: cpu)")
    add("--no-cache", dest="cache", action="store_false", help="neither reuse nor store results")
