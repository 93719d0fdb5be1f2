"""Turning columns of cells into numbers, flags and labels, or saying which cell is wrong."""

import re
import unicodedata
from collections.abc import Hashable
from typing import Any

import numpy as np

from fastrl.kernels import short_text
from fastrl.kernels.rows import MAX_REWARD
from fastrl.storage.extra import library
from fastrl.storage.table import Table

BLANK = -1
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n"), False)
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(?:\.0+)?")
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[%s]\d{3}$"


def distinct(column: Any) -> tuple[list[str], np.ndarray]:
    """The distinct cells as text, which is empty for a missing one, and each row's among them."""
    pa = library("pyarrow")
    if short := _distinct_short(column):
        return column.take(short[0]).fill_null("").to_numpy(False).tolist(), short[1]
    encoded = column.dictionary_encode()
    values, indices = encoded.dictionary, encoded.indices
    if column.type == pa.string():
        texts = values.to_numpy(zero_copy_only=False).tolist()
    else:
        texts = [_as_text(value) for value in values.to_pylist()]
    if indices.null_count:
        indices, texts = indices.fill_null(len(texts)), [*texts, ""]
    return texts, indices.to_numpy()


def _distinct_short(column: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Where each distinct cell first appears, and each row's among them, if they are few and short
    texts. That is the usual case, and this is several times faster than Arrow's encoding."""
    if column.type != library("pyarrow").string():
        return None
    _, offsets, data = (column.fill_null("") if column.null_count else column).buffers()
    offsets = np.frombuffer(offsets, np.int32)[column.offset :][: len(column) + 1]
    padded = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    padded[:-8] = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    slots = np.full(2**short_text.SLOT_BITS, -1, np.int16)
    keys, firsts = np.empty((2, short_text.MOST_DISTINCT), np.uint64)
    numbers = np.empty(len(column), np.intp)
    size = short_text.number_cells(offsets - offsets[0], words, slots, keys, firsts, numbers)
    return None if size < 0 else (firsts[:size], numbers)


def _as_text(value: Any) -> str:
    if isinstance(value, float) and (value != value or value.is_integer()):
        return "" if value != value else str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def read_flags(table: Table, position: int, rows: np.ndarray, column: Any) -> np.ndarray:
    texts, indices = distinct(column)
    flags = [_FLAGS.get(text.strip().lower()) for text in texts]
    if None in flags:
        at = np.array([flag is None for flag in flags])[indices].argmax()
        found = _shown(texts[indices[at]])
        raise table.fault(rows[at], position, f"{found}; write true or false, or 1 or 0")
    return np.array(flags).take(indices)


def _shown(cell: Any) -> str:
    return "the cell is empty" if cell is None or not str(cell).strip() else f"found {cell!r:.60}"


class Numbers:
    """Reads one column, batch by batch; ``finish`` refuses it if its marks are ambiguous."""

    def __init__(
        self, table: Table, position: int, minus_infinity: bool = False, advice: str = ""
    ) -> None:
        self._table, self._position = table, position
        self._minus_infinity, self._advice = minus_infinity, advice
        self._first: dict[str, tuple[int, str]] = {}  # the first row and cell with each mark
        self._decimal = {"," if table.delimiter == ";" else "."}  # marks that are not for thousands

    def read(self, rows: np.ndarray, column: Any) -> np.ndarray:
        if short := _distinct_short(column):
            return self._read(rows[short[0]], column.take(short[0])).take(short[1])
        return self._read(rows, column)

    def _read(self, rows: np.ndarray, column: Any) -> np.ndarray:
        pa, cells = library("pyarrow"), column
        try:
            numbers = column.cast(pa.float64(), safe=False)
        except pa.ArrowInvalid:
            pc = library("pyarrow.compute")
            cells = pc.replace_substring(pc.utf8_trim_whitespace(column), "\N{MINUS SIGN}", "-")
            self._note(",", rows, cells)
            pointed = pc.replace_substring(cells, ",", ".")
            numeric = pc.match_substring_regex(pointed, _NUMBER)
            numbers = pc.if_else(numeric, pointed, None).cast(pa.float64())
        except pa.ArrowNotImplementedError:
            numbers = pa.nulls(len(column), pa.float64())
        values = numbers.to_numpy(zero_copy_only=False, writable=True)
        sound = np.abs(values) <= MAX_REWARD
        if self._minus_infinity:
            sound |= values == -np.inf
        if not sound.all():
            at = int(sound.argmin())
            problem = f"{_shown(column[at].as_py())}; write a plain finite number, such as -1.5"
            raise self._table.fault(rows[at], self._position, problem + self._advice)
        if column.type == pa.string():
            self._note(".", rows, cells)
        return values

    def _note(self, mark: str, rows: np.ndarray, cells: Any) -> None:
        if mark in self._first and mark in self._decimal:
            return
        pc = library("pyarrow.compute")
        marked = pc.match_substring(cells, mark)
        if marked.true_count:
            at = pc.index(marked, True).as_py()
            self._first.setdefault(mark, (rows[at], cells[at].as_py()))
            if marked.true_count > pc.match_substring_regex(cells, _THOUSANDS % mark).true_count:
                self._decimal.add(mark)

    def finish(self) -> None:
        for mark, (row, cell) in sorted(self._first.items()):
            if len(self._first) > 1 or mark not in self._decimal:
                problem = f"the {mark!r} in {cell!r} could mark decimals or thousands"
                if len(self._first) > 1:
                    problem += f", since the column also has {self._first['.'][1]!r}"
                usual = "comma" if self._table.delimiter == ";" else "point"
                remedy = f"write every number with a decimal {usual} and no thousands separator"
                raise self._table.fault(row, self._position, f"{problem}; {remedy}")


class Labels:
    """Gives each spelling a code when first seen, and settles what they stand for at the end."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._codes: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._codes)

    def read(
        self,
        position: int,
        rows: np.ndarray,
        cells: tuple[list[str], np.ndarray],
        may_be_blank: Any = False,
    ) -> np.ndarray:
        """The codes of ``cells``, which come from ``distinct``."""
        (texts, indices), known = cells, self._codes
        codes = [known.setdefault(text, len(known)) if text.strip() else BLANK for text in texts]
        coded = np.array(codes, np.int32).take(indices)
        if BLANK in codes and (wrong := (coded == BLANK) & ~np.asarray(may_be_blank)).any():
            raise self._table.fault(rows[wrong.argmax()], position, "the cell is empty; fill it in")
        return coded

    def settle(self) -> tuple[tuple[Hashable, ...], np.ndarray]:
        """The sorted labels, integers if all are whole numbers, and each code's among them."""
        spellings = list(self._codes)
        labels: list[Any] = [text.strip() for text in spellings]
        if all(map(_WHOLE.fullmatch, labels)):
            labels = [int(label.partition(".")[0]) for label in labels]
        elif len(set(labels)) < len(labels) and len(set(map(len, spellings))) == 1:
            labels = spellings  # of fixed width, like game boards, so their spaces carry meaning
        else:  # an accent is the same whether it is stored with its letter or after it
            composed = [unicodedata.normalize("NFC", label) for label in labels]
            labels = composed if len(set(composed)) < len(set(labels)) else labels
        positions = {label: position for position, label in enumerate(sorted(set(labels)))}
        return tuple(positions), np.array([positions[label] for label in labels], np.int64)
