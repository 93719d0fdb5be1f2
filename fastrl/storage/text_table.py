"""Delimited text.

Python's strict reader says what a file means and what is wrong with it. Arrow's is many times
faster, but lets an unclosed quote swallow rows, so it reads only as far as the rows are plain.
"""

import contextlib
import csv
import gzip
import itertools
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastrl.storage.extra import library
from fastrl.storage.table import BATCH_ROWS, Batch, Table, read_ahead

_DELIMITERS = ",;\t|"
_BLOCK_BYTES = 2**22
_HEAD_LINES = 100
_HEAD_CHARACTERS = 2**20
_FARTHEST_ROW = 10**6  # finding a row's line reads the file again, in Python


class TextTable(Table):
    """The header is the first of the early lines that ``score`` likes best."""

    delimiter: str

    def __init__(self, path: Path, zipped: bool, score: Callable[[list[str]], int]) -> None:
        self.name, self._path, self._zipped = str(path), path, zipped
        with self._open() as file:
            head = file.read(_HEAD_CHARACTERS)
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
            self.header.pop()  # empty cells may follow the last column

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[str]]:
        opener = gzip.open if self._zipped else open
        try:
            with opener(
                self._path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline=""
            ) as f:
                yield f
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{self.name} is damaged or cut short ({error}); copy or export it again"
            ) from None

    def batches(self, positions: list[int]) -> Iterator[Batch]:
        pa, first = library("pyarrow"), 0
        try:
            for block in self._plain_blocks():
                yield Batch(np.arange(first, first + len(block)), block.select(positions).columns)
                first += len(block)
            return
        except (_NotPlain, pa.ArrowException, OSError):
            rows = itertools.islice(self._rows(), first, None)
        while picked := [
            cells[p] for _, cells in itertools.islice(rows, BATCH_ROWS) for p in positions
        ]:
            columns = [pa.array(picked[i :: len(positions)]) for i in range(len(positions))]
            yield Batch(np.arange(first, first + len(columns[0])), columns)
            first += len(columns[0])

    def _plain_blocks(self) -> Iterator[Any]:
        """Record batches of the rows that are not blank."""
        pa, arrow_csv = library("pyarrow"), library("pyarrow.csv")
        with contextlib.closing(self._rows()) as rows:
            names = [str(position) for position in range(len(next(rows, (0, self.header))[1]))]

        reader = arrow_csv.open_csv(
            pa.input_stream(str(self._path), "gzip" if self._zipped else None),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self._header_line,
                column_names=names,
            ),
            arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        for block in read_ahead(reader):
            spare = block.columns[len(self.header) :]
            if not (all(map(_is_plain, block.columns)) and _blank_rows(spare, len(block)).all()):
                raise _NotPlain
            blank = _blank_rows(block.columns, len(block))
            block = block.filter(~blank) if blank.any() else block
            for first in range(0, len(block), BATCH_ROWS):
                yield block.slice(first, BATCH_ROWS)

    def _rows(self) -> Generator[tuple[int, list[str]], None, None]:
        """The line and the cells of each row that is not blank."""
        width, line, mark = len(self.header), self._header_line + 1, re.escape(self.delimiter)
        quoted = re.compile(rf'(^|{mark}) *("(?:[^"]|"")*+") *(?={mark}|[\r\n]|$)')

        def tidied(text: str) -> str:
            text.encode()  # raises if the bytes were not UTF-8
            return quoted.sub(r"\1\2", text) if '"' in text and " " in text else text

        with self._open() as file:
            lines = map(tidied, itertools.islice(file, self._header_line, None))
            reader = csv.reader(lines, delimiter=self.delimiter, strict=True)
            try:
                for cells in reader:
                    if "".join(cells).strip():
                        if len(cells) != width:
                            self._require_width(line, cells)
                        yield line, cells
                    line = self._header_line + reader.line_num + 1
            except UnicodeEncodeError:
                raise self._fault(line, "the text is not UTF-8; save it as CSV UTF-8") from None
            except csv.Error as error:
                problem = f"a quote is never closed or misplaced, or a cell is too long ({error})"
                raise self._fault(line, f"{problem}; mend it, or export the file again") from None

    def _require_width(self, line: int, cells: list[str]) -> None:
        if len(cells) < len(self.header):
            raise self._fault(
                line,
                f"the row ends before column {self.header[len(cells)]!r}; if the file was cut "
                "short export it again, or else complete or remove the row",
            )
        if "".join(cells[len(self.header) :]).strip():
            raise self._fault(
                line,
                f"the row has more cells than the header's {len(self.header)}; put quotes round "
                f"any value that holds {self.delimiter!r}",
            )

    def _fault(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.name}, line {line}: {problem}")

    def place(self, row: int) -> str:
        with contextlib.suppress(ValueError), contextlib.closing(self._rows()) as rows:
            for line, _ in itertools.islice(rows, row, row + 1) if row < _FARTHEST_ROW else ():
                return f"row {row + 1} (line {line})"
        return f"row {row + 1}"


class _NotPlain(Exception):
    """The two readers might differ on these rows."""


def _is_plain(column: Any) -> bool:
    """Whether no cell spans lines, or has spaces before its opening quote."""
    text = bytes(column.buffers()[2] or b"")
    if b"\n" in text or b"\r" in text:
        return False
    pc = library("pyarrow.compute")
    return b'"' not in text or not pc.match_substring_regex(column, '^ +"').true_count


def _blank_rows(columns: list[Any], size: int) -> np.ndarray:
    pc, blank = library("pyarrow.compute"), np.ones(size, bool)
    for column in columns:
        if blank.any():
            empty = pc.binary_length(column).to_numpy() == 0
            blank &= empty | pc.utf8_is_space(column).to_numpy(zero_copy_only=False)
    return blank
