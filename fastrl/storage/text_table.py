"""A file of delimited text, streamed.

Python's strict reader says what a file means and what is wrong with it. Arrow's is many times
faster, but lets an unclosed quote swallow rows, so it reads only as far as the rows are plain.
"""

import contextlib
import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastrl.storage.delimited import BOM, find_header, plain_lines, strict_reader
from fastrl.storage.extra import library
from fastrl.storage.table import BATCH_ROWS, Batch, Table, read_ahead

_BLOCK_BYTES = 3 * 2**20  # about one batch of a usual log
_HEAD_LINES = 100
_HEAD_CHARACTERS = 2**20
_FARTHEST_ROW = 10**6  # finding a row's line reads the file again, in Python
_AS_TEXT = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}
_NOT_TEXT = "the text is not UTF-8, or is damaged; save it as CSV UTF-8"


class TextTable(Table):
    delimiter: str

    def __init__(self, path: Path, zipped: bool, score: Callable[[list[str]], int]) -> None:
        self.name, self._path, self._zipped = str(path), path, zipped
        self._first_byte = 0
        with self._open(**_AS_TEXT) as file:
            head = file.read(_HEAD_CHARACTERS)
        if "\0" in head[:1000]:
            raise ValueError(
                f"{path} is not UTF-8 text, Parquet or Arrow; save it as one of those "
                "(in a spreadsheet, as CSV UTF-8)"
            )
        lines = list(itertools.islice(io.StringIO(head, newline=""), _HEAD_LINES))
        header = find_header(self.name, lines, score)
        self._header_line, self.delimiter = header.last_line, header.delimiter
        self.header = header.cells
        self._first_byte = len("".join(lines[: header.last_line]).encode(errors=_AS_TEXT["errors"]))
        if not _is_text("".join(self.header)):
            raise self._fault(header.first_line, _NOT_TEXT)

    @contextlib.contextmanager
    def _open(self, **text_options: Any) -> Iterator[Any]:
        """The file from its first row on, as bytes unless there are ``text_options``."""
        try:
            with (gzip.open if self._zipped else open)(self._path, "rb") as file:
                file.seek(self._first_byte)
                yield io.TextIOWrapper(file, **text_options) if text_options else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{self.name} is damaged or cut short ({error}); copy or export it again"
            ) from None

    def batches(self, positions: list[int]) -> Iterator[Batch]:
        pa, first = library("pyarrow"), 0
        try:
            for block in read_ahead(self._plain_blocks()):
                yield Batch(np.arange(first, first + len(block)), block.select(positions).columns)
                first += len(block)
            return
        except (_NotPlain, pa.ArrowException):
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
        pc, plain = library("pyarrow.compute"), plain_lines(self.delimiter)
        for data in self._whole_lines():
            data = data if data.isascii() else data.replace(BOM.encode(), b"")
            quoted = b'"' in data
            if b"\0" in data or (quoted and not pc.match_substring_regex(data, plain).as_py()):
                raise _NotPlain
            block = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(delimiter=self.delimiter, quote_char=quoted and '"'),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            for batch in block.to_batches(BATCH_ROWS):
                if not _blank_rows(batch.columns[len(self.header) :], len(batch)).all():
                    raise _NotPlain
                blank = _blank_rows(batch.columns, len(batch))
                if not blank.all():
                    yield batch.filter(~blank) if blank.any() else batch

    def _whole_lines(self) -> Iterator[bytes]:
        with self._open() as file:
            rest = b""
            while data := file.read(_BLOCK_BYTES):
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                if end:
                    yield b"".join((rest, memoryview(data)[:end]))
                elif rest:
                    raise _NotPlain  # a line longer than a block
                rest = data[end:]
            if rest:
                yield rest

    def _rows(self) -> Generator[tuple[int, list[str]], None, None]:
        """The line and the cells of each row that is not blank."""
        width, line = len(self.header), self._header_line + 1
        with self._open(**_AS_TEXT) as file:
            reader = strict_reader(file, self.delimiter)
            try:
                for cells in reader:
                    if text := "".join(cells).strip():
                        if not _is_text(text):
                            raise self._fault(line, _NOT_TEXT)
                        if len(cells) != width:
                            self._require_width(line, cells)
                        yield line, cells
                    line = self._header_line + reader.line_num + 1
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
                f"any value that holds {self.delimiter!r}, and name every column (in R, write with "
                "row.names=FALSE)",
            )

    def _fault(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.name}, line {line}: {problem}")

    def place(self, row: int) -> str:
        if row < _FARTHEST_ROW:
            with contextlib.suppress(ValueError), contextlib.closing(self._rows()) as rows:
                if found := next(itertools.islice(rows, row, None), None):
                    return f"row {row + 1} (line {found[0]})"
        return f"row {row + 1}"


class _NotPlain(Exception):
    """The two readers might differ on these rows."""


def _is_text(text: str) -> bool:
    """Bytes that are not UTF-8 arrive as surrogates, and a crashed writer leaves zeros."""
    return "\0" not in text and (text.isascii() or not re.search("[\udc80-\udcff]", text))


def _blank_rows(columns: list[Any], size: int) -> np.ndarray:
    pc, blank = library("pyarrow.compute"), np.ones(size, bool)
    for column in columns:
        if blank.any():
            empty = pc.binary_length(column).to_numpy() == 0
            blank &= empty | pc.utf8_is_space(column).to_numpy(zero_copy_only=False)
    return blank
