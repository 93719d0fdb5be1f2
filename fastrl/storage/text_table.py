"""Delimited text. DuckDB reads it, told where the header is so that it guesses nothing."""

import contextlib
import csv
import glob
import gzip
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastrl.storage.extra import database, library
from fastrl.storage.table import BATCH_ROWS, Batch, Table

_DELIMITERS = ",;\t|"
_SPACES = " \t\r\n"
_HEAD_LINES = 100
_HEAD_CHARACTERS = 2**20
_FARTHEST_LINE = 10**6  # finding a row's line reads the file again, in Python


class TextTable(Table):
    """The header is the first of the early lines that ``score`` likes best."""

    delimiter: str

    def __init__(self, path: Path, zipped: bool, score: Callable[[list[str]], int]) -> None:
        self.name, self._path, self._zipped = str(path), path, zipped
        with self._open() as file:
            head = file.read(_HEAD_CHARACTERS)
            while zipped and file.buffer.read(2**22):  # type: ignore[attr-defined]
                pass  # DuckDB does not test the checksum, and gzip does so at the end
        if "\0" in head[:1000]:
            raise ValueError(
                f"{path} is not UTF-8 text, Parquet or Arrow; save it as one of those "
                "(in a spreadsheet, as CSV UTF-8)"
            )
        candidates = [
            (number + 1, delimiter, [cell.strip() for cell in cells])
            for number, line in enumerate(re.split("\r\n|\r|\n", head, maxsplit=_HEAD_LINES)[:-1])
            for delimiter in _DELIMITERS
            for cells in csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
            if cells
        ]
        if not candidates:
            raise ValueError(f"{path} has no rows; give it a header and one row a line")
        best = max(candidates, key=lambda line: (score(line[2]), -line[0], len(line[2])))
        self._header_line, self.delimiter, self.header = best
        while len(self.header) > 1 and not self.header[-1]:
            self.header.pop()  # DuckDB allows empty cells past the last column

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[str]]:
        opener = gzip.open if self._zipped else open
        try:
            with opener(self._path, "rt", encoding="utf-8-sig", errors="replace", newline="") as f:
                yield f
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{self.name} is damaged or cut short ({error}); copy or export it again"
            ) from None

    def batches(self, positions: list[int]) -> Iterator[Batch]:
        duckdb, pa = library("duckdb"), library("pyarrow")
        first, lenient = 0, False
        while True:
            try:
                for batch in self._scan(positions, first, lenient):
                    *columns, blank = batch.columns
                    rows, first = np.arange(first, first + len(batch)), first + len(batch)
                    if blank.true_count:
                        kept = ~blank.to_numpy(zero_copy_only=False)
                        rows, columns = rows[kept], [column.filter(kept) for column in columns]
                    if len(rows):
                        yield Batch(rows, columns)
                return
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                line = re.search("Original Line: (.*)", str(error))
                if lenient or not line or line[1].strip(_SPACES + self.delimiter):
                    raise ValueError(self._explain(str(error))) from None
                lenient = True

    def _scan(self, positions: list[int], first: int, lenient: bool) -> Iterator[Any]:
        """The columns from row ``first`` on, and whether each row is blank.

        DuckDB takes a line of spaces for a short row. A ``lenient`` scan sets such faults aside,
        and at its end reports the first that is not a blank line.
        """
        names = [f"c{position}" for position in range(len(self.header))]
        picked = ", ".join(names[position] for position in positions)
        path = glob.escape(str(self._path.absolute())).replace("'", "''")
        query = f"""
            select {picked}, coalesce({", ".join(names)}) is null from read_csv(
                '{path}', columns = {dict.fromkeys(names, "VARCHAR")}, skip = {self._header_line},
                delim = '{self.delimiter}', compression = '{"gzip" if self._zipped else "none"}',
                quote = '"', escape = '"', comment = '', header = false, auto_detect = false,
                hive_partitioning = false, buffer_size = {2**22}, store_rejects = {lenient}
            ) {f"offset {first}" if first else ""}"""
        with database() as connection:
            connection.execute("set streaming_buffer_size = '16MB'")
            yield from connection.sql(query).to_arrow_reader(BATCH_ROWS)
            if lenient:
                faults = (
                    "select line, error_message from reject_errors where trim(csv_line, ?) != ''"
                )
                blank = _SPACES + self.delimiter
                if fault := connection.execute(f"{faults} order by all", [blank]).fetchone():
                    raise ValueError(self._explain(f"Error on Line: {fault[0]}. {fault[1]}"))

    def _explain(self, message: str) -> str:
        """DuckDB's complaint, without its advice on options that our users cannot set."""
        line = re.search(r"Error on Line: (\d+)", message)
        where = self.name + (f", line {line[1]}" if line else "")
        if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            wanted, found = int(cells[1]), int(cells[2])
            if found < wanted:
                return (
                    f"{where}: the row ends before column {self.header[found]!r}; if the file was "
                    "cut short export it again, or else complete or remove the row"
                )
            return (
                f"{where}: the row has more cells than the header's {wanted}; put quotes round "
                f"any value that holds {self.delimiter!r}"
            )
        if "Invalid unicode" in message:
            return f"{where}: the text is not UTF-8; save the file as CSV UTF-8"
        if "unterminated quote" in message:
            return f"{where}: a quote is never closed; close it, or export the file again"
        if "invalid state" in message:
            return f"{where} mixes kinds of line ending or has a stray quote; save it again as CSV"
        return f"{where} cannot be read: {message.partition('Possible')[0].strip()}"

    def place(self, row: int) -> str:
        with contextlib.suppress(csv.Error), self._open() as file:
            reader = csv.reader(
                itertools.islice(file, self._header_line, _FARTHEST_LINE), delimiter=self.delimiter
            )
            rows = (c for c in reader if len(c) >= len(self.header) or "".join(c).strip())
            if next(itertools.islice(rows, row, None), None):
                return f"row {row + 1} (line {self._header_line + reader.line_num})"
        return f"row {row + 1}"
