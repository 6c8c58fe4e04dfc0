"""Reading a table as people save it: the same result as a clean file, or a message."""

import csv
import gzip
import io
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from statistics import multimode
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine as calamine
from bs4 import UnicodeDammit

from invlab.tables.cells import DATE_ORDERS, any_value, convert

LIMITS = {"bytes": 10**8, "unpacked bytes": 10**9, "cells": 50_000_000, "columns": 20_000}
ROW_LABEL = "(row label)"
_TEXT = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, calamine.CalamineError)
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_ODS_GAP = re.compile(rb'rows-repeated="\d{6,}"(?:(?!</table:table>).)*?office:value-type', re.S)

Rows = Iterator[tuple[int, list[str]]]  # with their line numbers


def read_table(
    path: str | Path,
    *,
    encoding: str = "utf-8",
    sheet: str = "",
    header_line: int = 0,
    decimal: str = "",
    date_order: str = "",
    text: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file into numbers, dates, booleans and text.

    An ambiguous file raises a `ValueError` that names the option which settles it.

    Args:
        path: The file.
        encoding: Tried first, before Windows-1252.
        sheet: The name of a workbook's sheet.
        header_line: The line of the columns' names, from 1; or 0 to find it.
        decimal: The decimal mark, `"."` or `","`; or empty to find it.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`; or empty to find it.
        text: The columns to keep as text.

    Returns:
        The table. Its `attrs["notes"]` lists what was skipped or assumed.
    """
    path, notes = Path(path), list[str]()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        if decimal not in ("", ".", ",") or date_order not in ("", *DATE_ORDERS):
            raise ValueError("`decimal` is '.' or ',', and `date_order` is dmy, mdy or ymd.")
        if not path.stat().st_size:
            raise ValueError("the file is empty.")
        if (name := path.name.lower()).endswith((".parquet", ".pq")):
            table = _parquet(path)
        elif name.endswith(_TEXT + _WORKBOOKS):
            _limit("bytes", path.stat().st_size)
            plain = name.endswith(_TEXT)
            rows, sep = _text(path, encoding, notes) if plain else (_sheet(path, sheet), "")
            table = convert(_grid(rows, header_line, notes), sep, decimal, date_order, text, notes)
        else:
            raise ValueError(f"the name must end in {', '.join(_TEXT + _WORKBOOKS)} or .parquet.")
    except (ValueError, pa.ArrowException, *_DAMAGE) as error:
        raise ValueError(f"Cannot read {path.name}: {error}") from error
    table.attrs = {"notes": notes}
    return table


def _limit(unit: str, size: int) -> None:
    if size > LIMITS[unit]:
        raise ValueError(f"it has more than {LIMITS[unit]:,} {unit}, which is the limit.")


def _parquet(path: Path) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        _limit("cells", sum(group.num_rows * group.num_columns for group in groups))
        _limit("unpacked bytes", sum(group.total_byte_size for group in groups))
        stored = file.read()
    table = stored.cast(pa.schema(map(_plain, stored.schema), stored.schema.metadata)).to_pandas()
    return table.reset_index(drop=not any(table.index.names)).rename(columns=str)


def _plain(field: pa.Field) -> pa.Field:
    """Decimals and dates would otherwise arrive as Python objects."""
    if pa.types.is_decimal(field.type):
        return field.with_type(pa.float64())
    return field.with_type(pa.timestamp("us")) if pa.types.is_date(field.type) else field


def _text(path: Path, encoding: str, notes: list[str]) -> tuple[Rows, str]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        _limit("bytes", len(data := file.read(LIMITS["bytes"] + 1)))
    decoded = UnicodeDammit(data, user_encodings=[encoding, "windows-1252"])
    if (found := decoded.original_encoding) != encoding.lower():
        notes.append(f"The text was read as {found}. If letters look wrong, set `encoding`.")
    data = _tidy(decoded.unicode_markup or "").encode()

    def rows(separator: str, strict: bool) -> Rows:
        lines, start = io.TextIOWrapper(io.BytesIO(data), "utf-8"), 1
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            for row in reader:
                yield start, row
                start = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"check the quotation marks from line {start} on ({error}).") from None

    def even_rows(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(ValueError):
            widths.update(len(row) for _, row in islice(rows(separator, False), 500) if row[1:])
        return max(widths.values(), default=0)

    # Both csv.Sniffer and DuckDB's sniffer fail on a title above semicolons and decimal commas.
    # The comma comes last, to lose ties: it is the likeliest to stand inside a value.
    separator = max("\t;|,", key=even_rows)
    _limit("cells", data.count(separator.encode()) + max(data.count(b"\n"), data.count(b"\r")))
    return rows(separator, True), separator


def _sheet(path: Path, name: str) -> Rows:
    if zipfile.is_zipfile(path):
        _measure_workbook(path)
    with calamine.CalamineWorkbook.from_path(path) as book:
        if name and name not in book.sheet_names:
            raise ValueError(f"there is no sheet {name!r}. Choose from {book.sheet_names}.")
        shown = [s.name for s in book.sheets_metadata if s.visible == s.visible.Visible]
        wanted = [name] if name else shown
        sheets: Any = [book.get_sheet_by_name(each, load_merged_cells=False) for each in wanted]
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or sheets[:1]
    if len(tables) > 1:
        raise ValueError(f"several sheets hold a table. Set `sheet`: {[s.name for s in tables]}.")
    for sheet in (sheet for sheet in tables if sheet.height):
        _limit("cells", sheet.height * sheet.width)
        for line, row in enumerate(sheet.iter_rows(preserve_errors=True), 1):
            yield line, [_written(cell) for cell in row] if row.count("") < len(row) else []


def _measure_workbook(path: Path) -> None:
    """Calamine lays out a sheet's whole rectangle at once, so a stray cell must be found first."""
    with zipfile.ZipFile(path) as archive:
        _limit("unpacked bytes", sum(member.file_size for member in archive.infolist()))
        if "content.xml" in archive.namelist() and _ODS_GAP.search(archive.read("content.xml")):
            raise ValueError("delete the stray cells that lie over 100,000 rows below the table.")
        for member in (name for name in archive.namelist() if "worksheets/" in name):
            height, columns = 0, Counter[bytes]()
            for cell in _FILLED_CELL.finditer(archive.read(member)):
                height, columns[cell[1]] = int(cell[2]), columns[cell[1]] + 1
            places = (sum((c - 64) * 26**i for i, c in enumerate(name[::-1])) for name in columns)
            if height * (width := max(places, default=0)) > 10**6 + 50 * columns.total():
                raise ValueError(f"delete the stray cells out to row {height}, column {width}.")
            _limit("cells", height * width)


def _written(cell: object) -> str:
    """A workbook's cell as text that can be read in one way only."""
    if isinstance(cell, float):  # 1.234 might be taken for thousands; 1.2340 cannot.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    return cell.value if isinstance(cell, calamine.CellError) else _tidy(str(cell))


def _tidy(text: str) -> str:
    """Remove differences that the eye does not see, such as no-break spaces."""
    return re.sub("[\u00a0\u2009\u202f]", " ", unicodedata.normalize("NFC", text)).replace("\0", "")


def _grid(rows: Rows, header: int, notes: list[str]) -> pd.DataFrame:
    """The cells below the header as text, indexed by line."""
    rows = ((line, [cell.strip() for cell in row]) for line, row in rows if "".join(row).strip())
    top = dict(islice(rows, header + 200))
    _limit("columns", max(map(len, top.values()), default=0))
    if len(top) < 2 or (header := header or _find_header(top)) >= max(top):
        raise ValueError("the table is empty: it has no rows below a header.")
    notes += [f"Line {n} was skipped as a title: {_quote(top[n])}." for n in top if n < header]
    advice = f"Line {header} was taken as the header; set `header_line` if it is not."
    names, below = top.get(header, [""]), {line: top[line] for line in top if line > header}
    width = min(multimode(map(len, below.values())))
    if len(names) == width - 1 > 0 and any(row[-1] for row in below.values()):
        names = ["", *names]
        notes.append("The header is one name short, so column 1 holds row labels, as R writes.")
    width = max([width, *(place for place, name in enumerate(names, 1) if name)])
    if width == 1 and all(len(row[0].split()) == len(names[0].split()) > 1 for row in top.values()):
        raise ValueError("spaces seem to separate the values. Use commas, semicolons or tabs.")
    rows, blocks = chain(below.items(), rows), []
    while block := dict(islice(rows, 100 + 10**6 // width)):  # Python's own strings are bulky.
        for line in (line for line, row in block.items() if len(row) != width):
            found = f"{len(block[line])} fields instead of {width}: {_quote(block[line])}"
            raise ValueError(f"line {line} has {found}. Correct or delete it. {advice}")
        blocks.append(pd.DataFrame(block.values(), list(block), dtype="string[pyarrow]"))
    grid, names = pd.concat(blocks), [*names, *[""] * width][:width]
    names[0] = names[0] or ROW_LABEL * bool(grid[0].ne("").all())  # as pandas and R write it
    for place in (place for place in grid if not names[place]):
        for line in grid.index[grid.pop(place) != ""]:
            raise ValueError(f"column {place + 1} has no name but a value on line {line}. {advice}")
    grid.columns = list(filter(None, names))
    for name in grid.columns[grid.columns.duplicated()]:
        raise ValueError(f"two columns are named {name!r}. Rename one. {advice}")
    if width > 2 and not any(grid.iloc[-1, 1:]):
        notes.append(f"Line {grid.index[-1]} was read as data. Delete it if it is a footnote.")
    return grid


def _find_header(top: dict[int, list[str]]) -> int:
    """The first line that is unlike a title, which fills a few cells on the left."""
    filled = {line: [p for p, cell in enumerate(row, 1) if cell] for line, row in top.items()}
    end = max(multimode(places[-1] for places in filled.values()))
    line = next(n for n in top if filled[n][-1] >= end or len(filled[n]) > max(2, end / 2))
    if len(top.get(line - 1, [])) == 2 == end - 1 and any_value(top[line]):
        line -= 1  # R's two names above three columns
    if any_value(top[line]):
        fix = "Add a header, or set `header_line`."
        raise ValueError(f"line {line} should name the columns, not {_quote(top[line])}. {fix}")
    return line


def _quote(row: list[str]) -> str:
    return repr(" | ".join(filter(None, row))[:80])
