"""From a frame, a CSV file or a Parquet file to the cells of the wanted columns, some rows at a time."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd
import pyarrow
import pyarrow.parquet

from dreamer.common.errors import UserError, suggest
from dreamer.data.cells import NOT_READ

CHUNK_CELLS, HEAD_BYTES = 1_000_000, 1 << 17
DELIMITERS = ",;\t| "


class Cells(NamedTuple):
    """Each chunk has the wanted columns, and as its index the numbers by which messages name its rows."""

    chunks: Iterator[pd.DataFrame]
    origin: str
    decimal: str = "."


def frame_cells(frame: pd.DataFrame, wanted: Sequence[str]) -> Cells:
    """The levels of the index count as columns. Rows are numbered by position, from 0."""
    levels = ["index" if name is None else name for name in frame.index.names]
    header = [*frame.columns, *(None if name in frame.columns else name for name in levels)]
    places, width = _places(header, wanted, "The frame"), len(frame.columns)

    def chunks() -> Iterator[pd.DataFrame]:
        size = max(1, CHUNK_CELLS // len(wanted))
        for start in range(0, len(frame), size):
            part = frame.iloc[start : start + size]
            columns = [part.iloc[:, at] if at < width else part.index.get_level_values(at - width) for at in places]
            cells = {name: column.array for name, column in zip(wanted, columns, strict=True)}
            yield pd.DataFrame(cells, range(start, start + len(part)))

    return Cells(chunks(), "The frame")


def file_cells(path: Path, wanted: Sequence[str], as_text: Sequence[str] = ()) -> Cells:
    """A CSV file's rows are numbered as a spreadsheet shows them, and a Parquet file's from 0."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES) + file.readline(HEAD_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if head.startswith(b"PAR1"):
        return Cells(_parquet_chunks(path, wanted), str(path))
    # The byte that is added completes a character of UTF-16.
    found = charset_normalizer.from_bytes(
        head + b"\0" * (len(head) % 2), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if not found or not (text := str(found).rstrip("\0")).strip() or "\0" in text[:1000]:
        raise UserError(f"{path} is empty, or is neither CSV nor Parquet. Unpack it, or save it as one of these.")
    delimiter, at, rows = _header(text, wanted)
    header = rows[at][1:] if delimiter == " " and rows[at][:1] == ["#"] else rows[at]
    places = _places(header, wanted, str(path))
    decimal = _decimal([row[place] for row in rows[at + 1 :] for place in places if place < len(row)], delimiter)
    options = {"sep": delimiter, "decimal": decimal, "encoding": found.encoding, "skiprows": at + 1}
    options["dtype"] = {places[wanted.index(name)]: str for name in as_text}
    return Cells(_csv_chunks(path, dict(zip(places, wanted, strict=True)), len(header), options), str(path), decimal)


def _places(header: Sequence[Any], wanted: Sequence[str], origin: str) -> list[int]:
    """A name that no column has exactly may be in another case of letters."""
    names, places = [str(name).strip() for name in header], []
    for name in wanted:
        found = [at for at, own in enumerate(names) if (own == name if name in names else _loose(own) == _loose(name))]
        if not found:
            hint = suggest(name, names) or f" It has: {', '.join(name for name in names if name != 'None'):.300}."
            raise UserError(f"{origin} has no column {name}.{hint}")
        if len(found) > 1 or found[0] in places:
            raise UserError(f"{origin} does not have exactly one column that is called {name}. Rename the others.")
        places += found
    return places


def _loose(name: str) -> str:
    """NumPy begins a header with #."""
    return name.strip().lstrip("# ").casefold()


def _header(text: str, wanted: Sequence[str]) -> tuple[str, int, list[list[str]]]:
    """The delimiter and the row that show the most of the wanted names, and the rows. A title may stand above."""
    readings = []
    for delimiter in DELIMITERS:
        try:
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        for at, row in enumerate(rows[:200]):
            named = len(set(map(_loose, row)).intersection(map(_loose, wanted)))
            readings.append(((named, len(row) > 1 and delimiter != " ", -at), (delimiter, at, rows)))
    return max(readings, key=lambda reading: reading[0])[1] if readings else (",", 0, [[]])


def _decimal(cells: Sequence[str], delimiter: str) -> str:
    """Commas that might separate thousands, as in 1,234, count only between semicolons. Elsewhere they are refused."""
    if any(re.fullmatch(r"[-+\d\s,']*\.\d+([eE][-+]?\d+)?\s*", cell) for cell in cells):
        return "."
    commas = any(re.fullmatch(r"[-+\d\s.']*,(\d{1,2}|\d{4,})([eE][-+]?\d+)?\s*", cell) for cell in cells)
    return "," if commas or delimiter == ";" else "."


def _csv_chunks(path: Path, names: dict[int, str], width: int, options: dict[str, Any]) -> Iterator[pd.DataFrame]:
    """All columns are read, and one more, since pandas would otherwise let a row with too many cells pass."""
    try:
        with pd.read_csv(
            path,
            **options,
            header=None,
            names=range(width + 1),
            index_col=False,
            chunksize=max(1, CHUNK_CELLS // width),
            low_memory=False,
            compression=None,
            encoding_errors="replace",
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[spelled for word in NOT_READ for spelled in (word, word.upper())] + ["NaN"],
        ) as reader:
            for chunk in reader:
                chunk.index += options["skiprows"] + 1
                if (row := chunk[width].first_valid_index()) is not None:
                    raise UserError(
                        f"{path}, row {row}: there are more cells than the header's {width}. "
                        f"A value may hold the delimiter {options['sep']!r}."
                    )
                yield chunk.dropna(how="all")[list(names)].rename(columns=names)
    except pd.errors.ParserError as error:
        raise UserError(f"Cannot read {path}: {str(error).strip()}.") from None


def _parquet_chunks(path: Path, wanted: Sequence[str]) -> Iterator[pd.DataFrame]:
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            header, start = file.schema_arrow.names, 0
            own = [header[place] for place in _places(header, wanted, str(path))]
            for batch in file.iter_batches(max(1, CHUNK_CELLS // len(wanted)), columns=own):
                chunk = batch.to_pandas(ignore_metadata=True)[own].set_axis(wanted, axis=1)
                yield chunk.set_axis(range(start, start := start + len(chunk)))
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None
