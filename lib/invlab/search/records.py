"""A sweep's two files: its rows as CSV, and beside them what made them, as JSON."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from invlab import machine
from invlab.files import check_replaceable, replacing, write_csv
from invlab.search import columns, keys
from invlab.search.names import find_model, model_name
from invlab.tables.reader import read_table

NEEDED = (*columns.RUN, "train_error", "test_error", "failed", "selected")
"""Every sweep has these columns; the others depend on its methods and settings."""


def check(out: Path) -> None:
    """Refuse to replace anything but an earlier sweep."""
    if out.suffix.lower() == ".json":
        raise ValueError(f"The rows are CSV, and {out.name} is the name of the file beside them.")

    def is_rows(file: Path) -> bool:
        with file.open(encoding="utf-8") as lines:
            return set(lines.readline(100_000).rstrip().split(",")) >= set(NEEDED)

    check_replaceable(out, is_rows)
    check_replaceable(
        out.with_suffix(".json"), lambda file: "rows_sha256" in json.loads(file.read_bytes())
    )


def write(
    rows: pd.DataFrame, out: Path, command: str, skipped: list[str], cores: int | None, device: str
) -> None:
    """Replace both files, or neither. `cores` is None if a cluster did the work."""
    check(out)
    if cores is None:
        hardware = f"a Dask cluster, started from {machine.hardware(machine.default_jobs())}"
    else:
        gpu = "" if device == "cpu" else f", {torch.cuda.get_device_name(device)}"
        hardware = machine.hardware(cores) + gpu
    with replacing(out.with_suffix(".json")) as about, replacing(out) as scratch:
        write_csv(rows, scratch)
        facts = {
            "command": command,
            "date": date.today().isoformat(),
            "versions": machine.versions(),
            "source_sha256": keys.SOURCE,
            "hardware": hardware,
            "skipped": skipped,
            "rows_sha256": hashlib.sha256(scratch.read_bytes()).hexdigest(),
        }
        about.write_text(json.dumps(facts, indent=1, ensure_ascii=False) + "\n", "utf-8")


def read(file: Path) -> pd.DataFrame:
    """A sweep's rows, in any format version, also after a spreadsheet has saved them."""
    rows = read_table(file, text=("problem", "method"))
    rows = rows if "problem" in rows else rows.rename(columns=str.lower)
    if missing := [name for name in NEEDED if name not in rows]:
        raise ValueError(f"{file} does not hold a sweep's rows: it has no column {missing[0]}.")
    if gaps := [name for name in columns.RUN if rows[name].isna().any()]:
        raise ValueError(f"In {file}, a row has no {gaps[0]}.")
    rows = rows.astype({name: float for name in rows if rows[name].isna().all()})
    numbers = [*columns.RUN[2:], *columns.ERRORS, *columns.measures(rows)]
    for names, kinds, what in ((numbers, "if", "numbers"), (columns.FLAGS, "b", "TRUE or FALSE")):
        if wrong := [name for name in names if name in rows and rows[name].dtype.kind not in kinds]:
            raise ValueError(f"In {file}, the column {wrong[0]} must hold only {what}.")
    return rows.replace(r"^'(?=[=+\-@\t\r])", "", regex=True)


def command(problems: Any, methods: Any, request: Mapping[str, Any], out: Path) -> str:
    """What repeats the sweep: a command line if names say it all, and otherwise a Python call."""
    given = {
        name: value for name, value in request.items() if value not in (None, (), {}, range(0))
    }
    named = [*problems, *methods, given.get("model", ""), given["search"]]
    labelled = isinstance(problems, Mapping) or isinstance(methods, Mapping)
    if labelled or "record" in given or not all(isinstance(one, str) for one in named):
        if not isinstance(given.get("model", ""), str):
            given["model"] = model_name(find_model(given["model"]))
        options = "".join(f", {name}={value!r}" for name, value in given.items())
        return f"invlab.sweep({problems!r}, {methods!r}{options}, out={out.name!r})"
    words = ["invlab", "sweep"]
    for flag, names in (("--problem", problems), ("--method", methods)):
        words += [word for name in names for word in (flag, name)]
    for name, value in given.pop("settings", {}).items():
        words += ["-p", name, _text(value)]
    for name, value in given.items():
        # A lone number is a count of seeds, so a list of one needs its comma.
        text = _text(value) + "," * (
            isinstance(value, Sequence) and name in ("seeds", "rerun") and len(value) == 1
        )
        words += [f"--{name.replace('_', '-')}", text]
    return shlex.join([*words, "--out", out.name])


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)
