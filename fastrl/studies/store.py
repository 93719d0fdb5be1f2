"""Saved runs, in a SQLite file: its transactions survive a kill or a full disk."""

import contextlib
import itertools
import json
import logging
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastrl.studies.records import Cell, Key, Request, Runs

FORMAT = 1
DATABASE = "study.sqlite"
EXPORTS = (
    *("results.csv", "sizes.csv", "curves.csv", "study.json", "report.html"),
    *("scaling.png", "scaling.pdf", "curves.png", "curves.pdf"),
)
_TABLES = (
    "settings (json TEXT, checksum INTEGER)",
    "cells (id INTEGER PRIMARY KEY, json TEXT, checksum INTEGER)",
    "runs (cell INTEGER, seed INTEGER, block INTEGER, seconds REAL, regret BLOB, "
    "checksum INTEGER, UNIQUE (cell, seed))",
)
_READER_WAIT_SECONDS = 120
_REST_SECONDS = 0.02  # between transactions, or tiny runs would each pay for their own


class Store:
    """``folder=None`` keeps the runs in memory. Nothing is written before ``begin``."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.settings: dict[str, Any] = {}
        self.cells: dict[Key, Cell] = {}  # those that have a run, or are about to
        self._ids: dict[Key, int] = {}
        self._database: Any = None
        if folder is not None and (folder / DATABASE).exists():
            with self._explained():
                self._open()
                self._read_index()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._database is not None:
            self._database.close()

    def _open(self) -> None:
        self._database = sqlite3.connect(
            ":memory:" if self.folder is None else self.folder / DATABASE,
            timeout=_READER_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        self._database.execute("PRAGMA trusted_schema = OFF")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        path = (self.folder or Path()) / DATABASE
        try:
            yield
        except (sqlite3.Error, _Damage) as error:
            name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if name.startswith(("FULL", "IOERR", "CANTOPEN", "READONLY", "BUSY", "PERM")):
                raise OSError(
                    f"cannot use {path}: {error}. The runs saved so far are safe; check the "
                    "disk's space and permissions, then run the study again to resume"
                ) from None
            raise ValueError(
                f"{path} is damaged or is not a study ({error}); restore it or use another folder"
            ) from None

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Any]:
        with self._explained(), self._database:
            self._database.execute("BEGIN")
            yield self._database

    def _read_index(self) -> None:
        with self._transaction() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if not version and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                return  # killed as it was being made
            if version != FORMAT:
                raise ValueError(
                    f"{self.folder} holds a study in format {version}, and this fastrl reads "
                    f"format {FORMAT}; use the version that wrote it, or another folder"
                )
            try:
                (self.settings,) = (
                    _decode(*row) for row in database.execute("SELECT json, checksum FROM settings")
                )
                for number, *row in database.execute(
                    "SELECT id, json, checksum FROM cells WHERE id IN (SELECT cell FROM runs)"
                ).fetchall():
                    fields = _decode(*row)
                    key, request = Key(**fields.pop("key")), Request(**fields.pop("request"))
                    self.cells[key], self._ids[key] = Cell(key, request, **fields), number
            except (ValueError, TypeError, KeyError) as error:
                raise _Damage(error) from None

    def read(self, key: Key) -> Runs:
        """A cell's runs, by seed."""
        with self._explained():
            rows = self._database.execute(
                "SELECT cell, seed, block, seconds, regret, checksum FROM runs WHERE cell = ? "
                "ORDER BY seed",
                [self._ids[key]],
            ).fetchall()
            size = 8 * len(self.settings["checkpoints"])
            for *fields, curve, checksum in rows:
                whole = isinstance(curve, bytes) and len(curve) == size
                if not whole or _checksum(fields, curve) != checksum:
                    raise _Damage(f"seed {fields[1]} of {key} fails its checksum")
        _, seeds, blocks, seconds, curves, _ = zip(*rows, strict=True)
        regret = np.frombuffer(b"".join(curves), "<f8").reshape(len(rows), -1)
        return Runs(np.array(seeds), np.array(blocks), np.array(seconds), regret)

    def begin(self, settings: dict[str, Any], cells: Iterable[Cell]) -> None:
        """Record the latest settings, and the cells whose runs are to come."""
        if self._database is None:
            with self._explained():
                self._open()
        with self._transaction() as database:
            for table in _TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            database.execute(f"PRAGMA user_version = {FORMAT}")
            database.execute("DELETE FROM settings")
            database.execute("INSERT INTO settings VALUES (?, ?)", _encode(settings))
            database.execute("DELETE FROM cells WHERE id NOT IN (SELECT cell FROM runs)")
            for cell in cells:
                if cell.key not in self.cells:
                    nested = {"key": cell.key._asdict(), "request": cell.request._asdict()}
                    row = _encode(cell._asdict() | nested)
                    added = database.execute("INSERT INTO cells VALUES (NULL, ?, ?)", row)
                    self.cells[cell.key], self._ids[cell.key] = cell, added.lastrowid
        self.settings = settings

    def _add(self, finished: list[tuple[Key, Runs]]) -> None:
        def rows() -> Iterator[tuple]:
            for key, runs in finished:
                columns = runs.seeds.tolist(), runs.blocks.tolist(), runs.seconds.tolist()
                for *fields, regret in zip(itertools.repeat(self._ids[key]), *columns, runs.regret):
                    curve = regret.astype("<f8", copy=False).tobytes()
                    yield *fields, curve, _checksum(fields, curve)

        with self._transaction() as database:
            database.executemany("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)", rows())

    @contextlib.contextmanager
    def saving(self) -> Iterator[Callable[[Key, Runs], None]]:
        """A function that saves runs without waiting for the disk.

        A thread writes them at once; those that end meanwhile share its next transaction.
        """
        waiting: list[tuple[Key, Runs]] = []
        errors: list[Exception] = []
        wake, closing = threading.Event(), threading.Event()

        def write() -> None:
            try:
                while waiting or not closing.is_set():
                    wake.wait(0.1)
                    wake.clear()
                    if batch := waiting[:]:
                        self._add(batch)
                        del waiting[: len(batch)]
                        closing.wait(_REST_SECONDS)
            except Exception as error:
                errors.append(error)

        def save(key: Key, runs: Runs) -> None:
            if errors:
                raise errors[0]
            waiting.append((key, runs))
            wake.set()

        writer = threading.Thread(target=write, daemon=True)
        writer.start()
        try:
            yield save
        finally:
            closing.set()
            wake.set()
            writer.join()
        if errors:
            raise errors[0]


class _Damage(Exception):
    """What was read is not what was written."""


def _checksum(fields: list, curve: bytes) -> int:
    return zlib.crc32(curve, zlib.crc32(repr(fields).encode()))


def _encode(value: dict[str, Any]) -> tuple[str, int]:
    text = json.dumps(value)
    return text, zlib.crc32(text.encode())


def _decode(text: Any, checksum: Any) -> dict[str, Any]:
    if zlib.crc32(str(text).encode()) != checksum:
        raise ValueError("a record fails its checksum")
    return dict(json.loads(text))


def require_own(folder: Path | None) -> None:
    """Refuse a folder in which a study would replace files that are not a study's."""
    if folder is None or (folder / DATABASE).exists():
        return
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; name a folder for the study")
    for name in EXPORTS:
        if (folder / name).exists():
            raise ValueError(f"{folder} holds a {name} but no {DATABASE}; use another folder")


@contextlib.contextmanager
def exclusive(folder: Path | None) -> Iterator[None]:
    """Wait until no other study is using the folder, and keep others out.

    SQLite's lock ends with its process, and unlike ``flock`` is not inherited by forked workers.
    """
    if folder is None:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        for attempt in itertools.count():
            try:
                lock = sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None)
                held.callback(lock.close)
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
                break
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise OSError(
                        f"cannot lock {folder}: {error}; check its permissions and free space"
                    ) from None
                held.close()
            if attempt == 2:
                logging.getLogger("fastrl").warning("Waiting for another study in %s.", folder)
            time.sleep(0.2)
        yield
