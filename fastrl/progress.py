"""One progress bar on standard error, and background work that Ctrl-C can leave at once."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

_QUIET_SECONDS = 0.25  # a job this short shows no bar


class Bar:
    """``shown=None`` shows it only on a terminal. Any thread may ``advance`` it."""

    def __init__(self, label: str, total: float, shown: bool | None) -> None:
        self._label, self._total, self._done = label, total, 0.0
        self._shown = bool(sys.stderr and sys.stderr.isatty()) if shown is None else shown
        self._began, self._lock = time.monotonic(), threading.Lock()
        self._display: Any = None
        self._drawn = 0.0

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._display is not None:
            self._display.update(self._task, completed=self._done)
            self._display.stop()

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount

    def draw(self) -> None:
        if (
            self._display is None
            and self._shown
            and time.monotonic() > self._began + _QUIET_SECONDS
        ):
            from rich import progress
            from rich.console import Console

            label, console = (
                progress.TextColumn("{task.description}", markup=False),
                Console(stderr=True),
            )
            columns = (
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
            )
            self._display = progress.Progress(
                label,
                *columns,
                console=console,
                auto_refresh=False,
                transient=console.is_terminal,
                redirect_stdout=False,
            )
            self._task = self._display.add_task(self._label, total=self._total)
            self._display.start()
        if self._display is not None and time.monotonic() > self._drawn + 0.08:
            self._drawn = time.monotonic()
            self._display.update(self._task, completed=self._done, refresh=True)


class Stopped(Exception):
    """Raised inside background work that is no longer wanted."""


def run_in_background(
    work: Callable[[Any, Callable[[float], None]], None],
    items: Sequence[Any],
    threads: int,
    bar: Bar,
) -> None:
    """Call ``work(item, tick)`` for each item on threads, while this one draws the bar.

    ``tick(amount)`` advances the bar, and ends the work if another item failed or Ctrl-C came.
    """
    waiting, stop, errors = iter(items), threading.Event(), []

    def tick(amount: float) -> None:
        bar.advance(amount)
        if stop.is_set():
            raise Stopped

    def serve() -> None:
        try:
            for item in waiting:
                tick(0)
                work(item, tick)
        except BaseException as error:
            errors.append(error)
            stop.set()

    workers = [threading.Thread(target=serve, daemon=True) for _ in range(min(threads, len(items)))]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            while worker.is_alive():
                worker.join(0.1)
                bar.draw()
    finally:
        stop.set()
    if errors:
        raise errors[0]
