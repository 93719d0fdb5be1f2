"""What lines of delimited text mean: their cells, and which of them is the header."""

import csv
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

BOM = "\ufeff"  # joined files have one at each join
_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_FEWEST_CELLS = 3  # a state, an action and a reward


class Record(NamedTuple):
    first_line: int
    last_line: int
    delimiter: str
    cells: list[str]
    like_data: bool


def strict_reader(lines: Iterable[str], delimiter: str) -> Any:
    """A ``csv.reader`` that refuses misplaced quotes, but allows spaces round quoted cells."""
    mark = re.escape(delimiter)
    quoted = re.compile(rf'(^|{mark}) *("(?:[^"]|"")*+") *(?={mark}|[\r\n]|$)')

    def tidied(line: str) -> str:
        line = line.replace(BOM, "")
        return quoted.sub(r"\1\2", line) if '"' in line and " " in line else line

    return csv.reader(map(tidied, lines), delimiter=delimiter, strict=True)


def plain_lines(delimiter: str) -> str:
    """An RE2 pattern for text whose quotes every reader takes alike."""
    mark = f"[{delimiter}]"
    cell = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^" \r\n{delimiter}][^\r\n{delimiter}]*)?)'
    return rf"\A{cell}(?:(?:{mark}|[\r\n]){cell})*\z"


def find_header(name: str, lines: list[str], score: Callable[[list[str]], int]) -> Record:
    """The record that ``score`` likes best. Of equals it is the first with data under it."""
    ranked = []
    for delimiter in _DELIMITERS:
        records = [_record(lines, first, delimiter) for first in range(len(lines))]
        records = [record for record in records if any(record.cells)]
        for record in records:
            below = next((r for r in records if r.first_line > record.last_line), None)
            liking = score(record.cells) - record.like_data
            rank = liking, bool(below and below.like_data), -record.first_line, len(record.cells)
            ranked.append((rank, record, records))
    if not ranked:
        raise ValueError(f"{name} has no rows; give it a header and one row a line")
    _, header, records = max(ranked, key=lambda entry: entry[0])
    while not header.cells[-1]:
        header.cells.pop()  # empty cells may follow the last column
    above = [r for r in records if r.like_data and r.first_line < header.first_line]
    if len(above) > 1 or (above and len(above[0].cells) >= len(header.cells)):
        raise ValueError(
            f"{name}, line {above[0].first_line}: this looks like a row, but the header is on line "
            f"{header.first_line}; keep one header, above every row, or delete this title"
        )
    return header


def _record(lines: list[str], first: int, delimiter: str) -> Record:
    reader = strict_reader(lines[first:], delimiter)
    try:
        cells, length = next(reader), reader.line_num
    except csv.Error:  # a title's quotes may be anyhow
        cells, length = lines[first].replace(BOM, "").replace('"', "").split(delimiter), 1
    cells = [cell.strip() for cell in cells]
    like_data = sum(map(bool, cells)) >= _FEWEST_CELLS and any(map(_NUMBER.fullmatch, cells))
    return Record(first + 1, first + length, delimiter, cells, like_data)
