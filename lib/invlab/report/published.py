"""Numbers as their authors printed them. The first line of each file names its source."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

_FOLDER = Path(__file__).parent / "printed"


def printed(name: str) -> "DataFrame":
    """A published table.

    Args:
        name: Which, such as `"unit-tests-table-1"` or `"zin-table-3"`.

    Returns:
        Its numbers as printed, with a row for each method and setting.
    """
    import pandas as pd

    names = sorted(path.stem for path in _FOLDER.glob("*.csv"))
    if name not in names:
        raise ValueError(f"No printed table {name!r}. Choose from: {', '.join(names)}.")
    return pd.read_csv(_FOLDER / f"{name}.csv", skiprows=1)
