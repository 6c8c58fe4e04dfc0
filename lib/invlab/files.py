"""Replacing a file or a folder, so that a failure leaves the old one whole.

Through a link, it is the target that is replaced. Permissions stay as they were.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


class NotOursError(FileExistsError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is not as invlab wrote it, so nothing is replaced. Move it or write elsewhere."
        )


def check_replaceable(path: Path, ours: Callable[[Path], bool]) -> None:
    """Fail now, rather than after long work, unless `path` is free, empty or `ours`."""
    _scratch(path).unlink()
    if path.exists() and path.stat().st_size:
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # Not even our format.
            if ours(path):
                return
        raise NotOursError(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` if the block succeeds."""
    scratch = _scratch(path)
    try:
        _keep_permissions(path, scratch)
        yield scratch
        scratch.replace(os.path.realpath(path))
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `path` if the block succeeds. Its parent is scratch."""
    target = Path(os.path.realpath(path))
    if target.exists() and (os.path.ismount(target) or not os.access(target, os.W_OK)):
        raise OSError(f"Cannot replace {path}: it is read-only or a mount point.")
    with tempfile.TemporaryDirectory(prefix=".building-", dir=target.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        for entry in [*new.rglob("*"), new]:
            _keep_permissions(target / entry.relative_to(new), entry)
        try:
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def write_csv(frame: "pd.DataFrame", target: Path | IO[Any], **options: Any) -> None:
    """Write the columns so that a spreadsheet takes no text for a formula, not even a heading."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
        return f"'{cell}" if risky else cell

    frame = frame.apply(lambda column: column.map(inert) if column.dtype.kind == "O" else column)
    frame.rename(columns=inert).to_csv(target, index=False, **options)


def _keep_permissions(old: Path, new: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.copymode(old, new)
        with suppress(PermissionError, AttributeError):  # Not ours to give, or Windows.
            os.chown(new, old.stat().st_uid, old.stat().st_gid)


def _scratch(path: Path) -> Path:
    scratch = Path(os.path.realpath(path)).with_name(f".{uuid.uuid4().hex}.part")
    try:
        if path.exists() and not path.is_file():
            raise OSError(0, "it is a folder" if path.is_dir() else "it is not a regular file")
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(0, "it is read-only")
        scratch.touch()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from error
    return scratch
