"""From a column's cells to numbers, a chunk at a time. A chunk's index has the numbers of its rows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype, is_timedelta64_dtype
from pandas.tseries.api import guess_datetime_format

from dreamer.data.clock import irregular_steps
from dreamer.data.source import MAX_CHOICES
from dreamer.envs.fields import MAX_MAGNITUDE

NOT_READ = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "-", "--", "?")  # In any case of letters.
WORDS = {"true": "1", "false": "0", "none": "nan"}  # What these mean among numbers.
SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
NUMBER_LIKE = r"\W*\d"  # Also with a unit or a currency, which must not turn numbers into categories.


class CellError(Exception):
    """A problem with the cell in a `row` and a `column`."""

    def __init__(self, row: int, column: Any, problem: str) -> None:
        super().__init__(f"row {row}, column {column}: {problem}")


def refuse(cells: pd.Series, wrong: Any, problem: str) -> None:
    """Name the first of the `wrong` cells. `problem` has {} for its value."""
    if (wrong := np.asarray(wrong)).any():
        value = cells.iloc[at := int(wrong.argmax())]
        raise CellError(cells.index[at], cells.name, problem.replace("{}", f"'{value!s:.60}'"))


def text(cells: pd.Series) -> pd.Series:
    """Without the spaces around them, and with NaN for what says that nothing was read."""
    stripped = cells.astype("str").str.strip()
    return stripped.mask(stripped.str.lower().isin(NOT_READ))


def numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    if is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    spelled = text(cells).str.lower().replace(WORDS).str.replace("\N{MINUS SIGN}", "-")
    # Thousands are set apart beyond doubt by spaces, or by the other mark if a decimal one follows.
    group = "." if decimal == "," else ","
    grouped = rf"[-+]?\d{{1,3}}(([{group}]\d{{3}})+[{decimal}]\d+|([{SPACES}]\d{{3}})+([{decimal}]\d+)?)"
    spelled = spelled.mask(spelled.str.fullmatch(grouped), spelled.str.replace(f"[{group}{SPACES}]", "", regex=True))
    if decimal == ",":
        refuse(cells, spelled.str.contains(".", regex=False), "{} has a point, and other numbers a decimal comma.")
        spelled = spelled.str.replace(",", ".")
    values = pd.to_numeric(spelled, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    wrong = np.isnan(values) & spelled.notna() & (spelled != "nan")
    refuse(cells, wrong, "{} is not a plain number. Write one without a unit or separators, or leave the cell empty.")
    return values


class Values:
    """A column of numbers, or of text. Text becomes the index of its label in `labels`."""

    def __init__(self, decimal: str, may_be_text: bool = True) -> None:
        self.labels: dict[str, int] = {}
        self._decimal, self._may_be_text = decimal, may_be_text

    def __call__(self, cells: pd.Series) -> np.ndarray:
        if self.labels or (self._may_be_text and _holds_labels(cells)):
            return self._codes(cells)
        values = numbers(cells, self._decimal)
        refuse(cells, np.abs(values) > MAX_MAGNITUDE, f"{{}} is beyond the limit of {MAX_MAGNITUDE:g}.")
        self._may_be_text &= bool(np.isnan(values).all())
        return values

    def _codes(self, cells: pd.Series) -> np.ndarray:
        labels = text(cells)
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            refuse(cells, labels.str.match(NUMBER_LIKE), "{} is a number, and the rows above it hold text.")
        for label in labels.dropna().unique():
            if self.labels.setdefault(label, len(self.labels)) == MAX_CHOICES:
                refuse(cells, labels == label, f"with {{}}, this text has more than {MAX_CHOICES} different values.")
        return labels.map(self.labels).to_numpy(np.float64, na_value=np.nan)


def _holds_labels(cells: pd.Series) -> bool:
    if is_numeric_dtype(cells) or (labels := text(cells).dropna()).empty:
        return False
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return not is_numeric_dtype(cells.cat.categories)
    return not (labels.str.match(NUMBER_LIKE).any() or labels.str.lower().isin(WORDS).all())


class Ids:
    """A column that says which episode a row belongs to."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    def __call__(self, cells: pd.Series) -> np.ndarray:
        refuse(cells, cells.isna(), "the episode is missing. Give it in every row.")
        found, ids = pd.factorize(cells)
        codes = [self._codes.setdefault(str(each).strip(), len(self._codes)) for each in ids]
        return np.array(codes, np.int32)[found]

    def ranks(self) -> np.ndarray:
        """The place of each code when the ids are in order, with 9 before 10."""
        ids = list(self._codes)
        return np.argsort(sorted(range(len(ids)), key=lambda code: (len(ids[code]), ids[code]))).astype(np.int32)


class Times:
    """A column of times, as seconds, or of plain numbers. It is `local` if it has clock times without an offset."""

    def __init__(self, decimal: str) -> None:
        self.local, self._decimal = False, decimal
        self._format: dict[str, Any] = {}

    def __call__(self, cells: pd.Series) -> np.ndarray:
        spelled = cells if cells.dtype.kind in "iufmM" else text(cells)
        refuse(cells, spelled.isna(), "the time is missing.")
        if is_timedelta64_dtype(cells):
            return cells.dt.total_seconds().to_numpy()
        if is_datetime64_any_dtype(cells):
            self.local = cells.dt.tz is None
            return _seconds(pd.to_datetime(cells, utc=True))
        if not self._format and (is_numeric_dtype(cells) or spelled[:1].str.fullmatch(r"-?\d+([.,]\d+)?").all()):
            values = numbers(cells, self._decimal)
            refuse(cells, ~np.isfinite(values), "{} is not a time.")
            return values
        spelled = spelled.astype("str")
        self._format = self._format or _time_format(spelled)
        values = _parsed(spelled, self._format)
        refuse(cells, np.isnan(values), "{} is not a time like the others. Write all as 2024-03-31 13:00:00.")
        self.local = pd.to_datetime(spelled.iloc[0], **self._format).tz is None
        return values


def _seconds(times: pd.Series) -> np.ndarray:
    return (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()


def _parsed(spelled: pd.Series, layout: dict[str, Any]) -> np.ndarray:
    return _seconds(pd.to_datetime(spelled, errors="coerce", utc=True, **layout))


def _time_format(spelled: pd.Series) -> dict[str, Any]:
    """Only the steps between times matter. So 01/02/2024 is read in the way that leaves more of them even."""
    first, iso = spelled.iloc[0], {"format": "ISO8601"}
    if not np.isnan(_parsed(spelled[:1], iso)).any():
        return iso
    orders = (True, False) if "." in first[:6] else (False, True)
    with warnings.catch_warnings(action="ignore"):  # It warns of a day that cannot be a month.
        layouts = [{"format": guess_datetime_format(first, order) or "mixed", "dayfirst": order} for order in orders]

    def faults(layout: dict[str, Any]) -> tuple[int, int]:
        times = _parsed(spelled, layout)
        return int(np.isnan(times).sum()), irregular_steps(times, np.zeros(len(times), int))

    return min(layouts, key=faults)
